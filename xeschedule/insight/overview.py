"""Where a program's time goes, by the model. It needs no compiler and no device."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xeschedule.insight.wording import count, duration, rate, size, wrap
from xeschedule.kinds.kind import Estimate
from xeschedule.kinds.registry import kind_of
from xeschedule.params.ranges import stand_in
from xeschedule.params.record import Params
from xeschedule.program.indices import Symbol
from xeschedule.program.program import Program
from xeschedule.program.spec import KernelSpec
from xeschedule.targets import Target

LARGE_FLOPS = 2**20  # A smaller contraction takes little more than its launch, in any kind.
HEADINGS = ("kernel", "runs", "kind", "bytes", "time", "share", "rate")


@dataclass(frozen=True)
class Usage:
    """One kernel, and the dispatches that run it."""

    numbers: tuple[int, ...]  # of those, from 1
    spec: KernelSpec
    estimate: Estimate  # of one run
    warning: str  # why it is not of a better kind, if that matters

    @property
    def seconds(self) -> float:
        return len(self.numbers) * self.estimate.seconds


def usages_of(
    program: Program,
    params: Sequence[Params],
    target: Target,
    values: Mapping[Symbol, int] | None = None,
) -> list[Usage]:
    """In the order of their first runs. `values` are those of the program's symbols."""
    runs = defaultdict(list)
    for number, (dispatch, chosen) in enumerate(zip(program.dispatches, params, strict=True), 1):
        runs[stand_in(dispatch, values), chosen, dispatch.note].append(number)
    return [
        Usage(
            tuple(numbers), spec, kind_of(spec).estimate(spec, chosen, target), _warning(spec, note)
        )
        for (spec, chosen, note), numbers in runs.items()
    ]


def _warning(spec: KernelSpec, note: str) -> str:
    if spec.flops < LARGE_FLOPS or not (note or spec.kind == "generic"):
        return ""
    reason = note or "its sum has the form of no matmul"
    return f"is a {spec.kind} kernel, and multiplies for {size(spec.flops, 'FLOP')}: {reason}."


def kernel_table(name: str, usages: Sequence[Usage], target: Target) -> str:
    """Bytes and time are for one run of a kernel, and its share is for all of its runs."""
    total, runs = sum(each.seconds for each in usages), sum(len(each.numbers) for each in usages)
    title = f"{name}: {count(runs, 'kernel')}, {len(usages)} distinct, on {target.product}"
    rows = [(*HEADINGS, "sizes"), *(_cells(each, total) for each in usages)]
    widths = [max(len(row[column]) for row in rows) for column in range(len(HEADINGS))]
    lines = wrap(f"{title}; {duration(total)} (estimated)", "", "  ")
    for *cells, sizes in rows:
        start = " ".join(map(str.rjust, cells, widths)) + "  "
        lines += wrap(sizes, start, " " * len(start))
    for each in usages:
        if each.warning:
            lines += wrap(f"kernel {each.numbers[0]} {each.warning}", "Note: ", "  ")
    return "\n".join(lines) + "\n"


def _cells(usage: Usage, total: float) -> tuple[str, ...]:
    spec, estimate = usage.spec, usage.estimate
    return (
        str(usage.numbers[0]),
        str(len(usage.numbers)),
        spec.kind,
        size(spec.bytes_moved, "B"),
        duration(estimate.seconds),
        f"{usage.seconds / total:.0%}",
        rate(estimate),
        kind_of(spec).describe(spec),
    )
