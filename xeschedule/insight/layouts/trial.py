"""Lower a conversion, run it, and count what it adds."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from xeschedule.errors import CompileError, WrongResultError
from xeschedule.insight.conversions import Movement, classify
from xeschedule.insight.layouts import kernels, rules
from xeschedule.insight.layouts.files import Conversion
from xeschedule.kernel.build import Launch
from xeschedule.kernel.native import build_native, disassemble
from xeschedule.payloads.dtypes import NUMPY_TYPES
from xeschedule.runtime.devices import Device
from xeschedule.runtime.session import Session
from xeschedule.runtime.timing import time_kernels
from xeschedule.targets import Target
from xeschedule.tools import find_tool

# An instruction that is no message, with its width: `mov (16|M0) ...`.
_WIDTH = re.compile(r"^(?:\([^)]*\))?\s*(?!send)[a-z]\S*\s+\((\d+)\|M\d+\)", re.MULTILINE)
_NARROWEST_DATA = 8  # Narrower instructions compute addresses.


@dataclass(frozen=True)
class Counts:
    """Of a whole kernel, in ocloc's machine code."""

    instructions: int
    data_instructions: int  # those as wide as a vector, messages apart
    messages: int
    scratch_bytes: int


@dataclass(frozen=True)
class Trial:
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


def try_conversion(given: Conversion, target: Target, device: Device) -> Trial:
    conversion = rules.completed(given)
    if reason := next(rules.misfits(conversion), None):
        return Trial(given, "cannot lower", None, reason)
    movement = classify(conversion.shape, conversion.source, conversion.target)
    if reason := next(rules.obstacles(conversion), None):
        return Trial(given, "cannot lower", movement, reason)
    try:
        launch = kernels.lower(conversion, target)
        session = Session(device, kernels.program_of(conversion))
        check_copy(session, launch, conversion)
    except CompileError as error:
        return Trial(given, "cannot lower", movement, str(error))
    except WrongResultError as error:
        return Trial(given, "wrong", movement, str(error))

    trial = Trial(given, "ok", movement)
    if (conversion.source.lane_data, conversion.target.lane_data) == (rules.PLAIN, rules.PACKED):
        reason = "not costed: a store has to unpack the data again, and the compiler drops both"
        return replace(trial, reason=reason)
    try:
        return _with_costs(trial, conversion, launch, session, target)
    except CompileError as error:
        return replace(trial, reason=f"not costed: {error}")


def check_copy(session: Session, launch: Launch, conversion: Conversion) -> None:
    """Raises WrongResultError unless random bits come through. The CPU copies two of the tiles."""
    buffer, type = session.program.buffers[kernels.INPUT], NUMPY_TYPES[conversion.dtype]
    bits = np.dtype(f"u{type.itemsize}")
    # Finite, and never the zero that the output starts as.
    data = np.random.default_rng(0).integers(1, 7 << (8 * bits.itemsize - 4), buffer.shape, bits)
    session.upload({kernels.INPUT: data.view(type)})
    expected, groups = data, None
    if session.device.kind == "cpu":
        (rows, columns), (across, down, _) = conversion.shape, launch.groups
        expected, groups = np.zeros_like(data), [(1, 0, 0), (across - 2, down - 1, 0)]
        for x, y, _ in groups:
            tile = np.s_[y * rows : (y + 1) * rows, x * columns : (x + 1) * columns]
            expected[tile] = data[tile]
    session.launch(session.load(launch), groups)
    wrong = session.download([kernels.OUTPUT])[kernels.OUTPUT].view(bits) != expected
    if wrong.any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        raise WrongResultError(
            f"the kernel lost or changed {wrong.sum()} elements, the first at row "
            f"{row % conversion.shape[0]}, column {column % conversion.shape[1]} of a tile"
        )


def _with_costs(
    trial: Trial, conversion: Conversion, launch: Launch, session: Session, target: Target
) -> Trial:
    can_count, can_time = find_tool("ocloc"), session.device.kind == "gpu"
    if not (can_count or can_time):
        return trial
    both = launch, kernels.lower(replace(conversion, source=conversion.target), target)
    if can_time:
        timed, baseline = time_kernels(session, [session.load(each) for each in both])
        trial = replace(trial, seconds=timed.seconds, baseline_seconds=baseline.seconds)
    if can_count:
        counts, baseline_counts = (_count(each, target) for each in both)
        trial = replace(trial, counts=counts, baseline_counts=baseline_counts)
    return trial


def _count(launch: Launch, target: Target) -> Counts:
    native = build_native(launch, target)
    assembly, _ = disassemble(native.binary, target)
    wide = sum(int(width) >= _NARROWEST_DATA for width in _WIDTH.findall(assembly))
    stats = native.stats
    return Counts(stats.instructions, wide, stats.messages, stats.scratch_bytes)
