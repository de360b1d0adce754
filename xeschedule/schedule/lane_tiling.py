"""How a kernel that is written for one lane is dealt out to lanes and workgroups."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xeschedule.program.indices import Axis, Size, ceil_div
from xeschedule.program.shapes import delinearize
from xeschedule.targets import LANES

MOST_MAPPED = 10  # dimensions of a forall


@dataclass(frozen=True)
class LaneTiling:
    """Each tuple has an entry for each of `axes`. A lane loops over those in `serial`."""

    serial: tuple[Axis, ...]
    axes: tuple[Axis, ...]
    lane: tuple[int, ...]  # a lane's tile
    counts: tuple[int, ...]  # of those tiles in a workgroup's
    k_lanes: int  # that work on each of them together

    @property
    def workgroup(self) -> tuple[int, ...]:
        return tuple(size * count for size, count in zip(self.lane, self.counts, strict=True))

    @property
    def grid(self) -> tuple[Size, ...]:
        return tuple(ceil_div(a.size, n) for a, n in zip(self.axes, self.workgroup, strict=True))

    @property
    def subgroups(self) -> int:
        return -(-math.prod(self.counts) * self.k_lanes // LANES)

    def tile_of(self, group: int, axes: Sequence[Axis]) -> dict[str, slice]:
        """What a workgroup computes of these axes."""
        spans = zip(self.axes, delinearize(group, self.grid), self.workgroup, strict=True)
        tile = {axis.name: slice(at * size, (at + 1) * size) for axis, at, size in spans}
        return {axis.name: tile.get(axis.name, slice(0, axis.size)) for axis in axes}
