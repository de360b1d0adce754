"""The tiles of lanes and of workgroups that a kernel's parameters call for."""

from __future__ import annotations

import math

from xeschedule.kinds.generic.accesses import Pattern, pattern_of
from xeschedule.params.record import Params
from xeschedule.program.indices import Axis, limits
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.lane_tiling import MOST_MAPPED, LaneTiling
from xeschedule.targets import LANES, LINE_BYTES

UNIT = Axis("unit", 1)  # stands in where a result has no axis


def tiling_of(spec: KernelSpec, params: Params) -> LaneTiling:
    """A tile is cut down to an axis that is shorter."""
    pattern = pattern_of(spec)
    ranks = {pattern.rows: 1, pattern.columns: 2}
    ordered = sorted(spec.axes, key=lambda axis: ranks.get(axis.name, 0)) or [UNIT]
    axes = ordered[-MOST_MAPPED:]
    wanted = {pattern.rows: params.lane_d0, pattern.columns: params.lane_d1}
    lane = [min(wanted.get(axis.name, 1), max(1, limits(axis.size)[1])) for axis in axes]
    k_lanes = params.k_lanes if pattern.is_reorderable else 1
    needed = [-(-pattern.sizes.get(a.name, 1) // n) for a, n in zip(axes, lane, strict=True)]
    counts = lane_counts(pattern, needed, lane[-1], params.wg_lanes // k_lanes)
    return LaneTiling(tuple(ordered[:-MOST_MAPPED]), tuple(axes), tuple(lane), counts, k_lanes)


def lane_counts(pattern: Pattern, needed: list[int], columns: int, room: int) -> tuple[int, ...]:
    """Fill a workgroup from the innermost axis outwards.

    In a transposition just a cache line's worth of lanes lie side by side, and the rest of their
    subgroup covers lines in the other direction. A contraction's tile is square, for reuse.
    """
    widest = room
    if pattern.is_transposing:
        widest = max(1, LINE_BYTES // (columns * pattern.accesses[0].item))
    elif pattern.terms and len(needed) > 1:
        widest = max(LANES, room // needed[-2])
    counts: list[int] = []
    for count in reversed(needed):
        most = room if counts else min(room, widest)
        pieces = max(1, -(-count // most))
        even = max(1, -(-count // pieces))
        unit = LANES // math.gcd(math.prod(counts), LANES)  # of which whole subgroups are made
        counts.append(even if pieces == 1 else min(most, even + -even % unit))
        room //= counts[-1]
    return tuple(reversed(counts))
