"""Lower a conversion, run it, and count what it adds."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

from xeschedule.codegen.build import Launch
from xeschedule.codegen.counts import count_wide
from xeschedule.codegen.native import build_native
from xeschedule.errors import CompileError, WrongResultError
from xeschedule.insight.conversions import Conversion, Movement
from xeschedule.insight.layouts import kernels, rules
from xeschedule.insight.layouts.bench import Bench, GuardedBench
from xeschedule.runtime.devices import Device
from xeschedule.targets import Target
from xeschedule.tools import find_tool

_NARROWEST_DATA = 8  # Narrower instructions compute addresses.


@dataclass(frozen=True)
class Counts:
    """Of a whole kernel, in ocloc's machine code."""

    instructions: int
    data_instructions: int  # those as wide as a vector, messages apart
    messages: int
    scratch_bytes: int


@dataclass(frozen=True)
class Finding:
    """The baseline is the same kernel with no conversion: it loads in the target layout."""

    conversion: Conversion
    outcome: Literal["ok", "wrong", "cannot lower"]
    movement: Movement | None  # None when the layouts do not fit the tile
    reason: str | None = None  # for the outcome, or for a missing count
    counts: Counts | None = None
    baseline_counts: Counts | None = None
    seconds: float | None = None
    baseline_seconds: float | None = None

    def added(self, count: str) -> int | None:
        if self.counts is None or self.baseline_counts is None:
            return None
        return getattr(self.counts, count) - getattr(self.baseline_counts, count)


def try_conversion(given: Conversion, target: Target, device: Device) -> Finding:
    conversion = rules.completed(given)
    if reason := next(rules.misfits(conversion), None):
        return Finding(given, "cannot lower", None, reason)
    movement = conversion.movement
    if reason := next(rules.obstacles(conversion), None):
        return Finding(given, "cannot lower", movement, reason)
    conversion = rules.spelled_alike(conversion)
    finding = Finding(given, "ok", movement)
    if device.kind == "cpu":
        return _run(finding, conversion, Bench(conversion, device), target)
    with closing(GuardedBench(conversion, device)) as bench:
        return _run(finding, conversion, bench, target)


def _run(
    finding: Finding, conversion: Conversion, bench: Bench | GuardedBench, target: Target
) -> Finding:
    try:
        launch = kernels.lower(conversion, target)
        bench.check(launch)
    except CompileError as error:
        return replace(finding, outcome="cannot lower", reason=str(error))
    except WrongResultError as error:
        return replace(finding, outcome="wrong", reason=str(error))

    if (conversion.source.lane_data, conversion.target.lane_data) == (rules.PLAIN, rules.PACKED):
        reason = "not costed: a store has to unpack the data again, and the compiler drops both"
        return replace(finding, reason=reason)
    try:
        gpu = bench if isinstance(bench, GuardedBench) else None
        return _with_costs(finding, conversion, launch, gpu, target)
    except CompileError as error:
        return replace(finding, reason=f"not costed: {error}")


def _with_costs(
    finding: Finding,
    conversion: Conversion,
    launch: Launch,
    bench: GuardedBench | None,
    target: Target,
) -> Finding:
    """Timed too, if there is a bench."""
    can_count = find_tool("ocloc")
    if not (can_count or bench):
        return finding
    both = launch, kernels.lower(replace(conversion, source=conversion.target), target)
    if bench:
        seconds, baseline = bench.time(*both)
        finding = replace(finding, seconds=seconds, baseline_seconds=baseline)
    if can_count:
        counts, baseline_counts = (_count(each, target) for each in both)
        finding = replace(finding, counts=counts, baseline_counts=baseline_counts)
    return finding


def _count(launch: Launch, target: Target) -> Counts:
    native = build_native(launch, target)
    wide = count_wide(native.assembly, _NARROWEST_DATA)
    stats = native.stats
    return Counts(stats.instructions, wide, stats.messages, stats.scratch_bytes)
