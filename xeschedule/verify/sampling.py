"""Which workgroups there is time to run on the CPU, and to work out in NumPy."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterable
from dataclasses import dataclass

from xeschedule.codegen.build import Kernel, Triple
from xeschedule.kinds.registry import kind_of
from xeschedule.program.spec import KernelSpec
from xeschedule.verify.reference.spec import Region, bands, whole, work

# Roughly what is done in a second: flops in sums of products, and other values.
_CPU_RATES = 4e9, 1e9  # by the software builtins
_HOST_RATES = 4e10, 1e8  # by the reference
_MOST_GROUPS = 64
_MOST_SEARCHED = 2**16  # workgroups, for those that share a tile


@dataclass(frozen=True)
class Sample:
    groups: list[Triple] | None  # those that write the regions; None if they cannot be told
    regions: list[Region]
    count: int  # how many workgroups the regions stand for


def host_seconds(spec: KernelSpec) -> float:
    """A rough guess at how long the reference takes for all that a kernel writes."""
    return _seconds(spec, whole(spec), _HOST_RATES)


def cpu_seconds(kernels: Iterable[Kernel]) -> float:
    """A rough guess at how long running every workgroup takes."""
    total = 0.0
    for kernel in kernels:
        spec, tile = kernel.dispatch.spec, _tile(kernel, (0, 0, 0))
        region = whole(spec)
        if tile:  # A tile that hangs over the edge costs as much as any.
            sizes = zip(map(len, region), map(len, tile), strict=True)
            region = tuple(range(-(-size // step) * step) for size, step in sizes)
        total += _seconds(spec, region, _CPU_RATES)
    return total


def slow_run_notice(kernels: Iterable[Kernel]) -> str | None:
    if (seconds := cpu_seconds(kernels)) < 20:
        return None
    span = f"{seconds:.0f} s" if seconds < 180 else f"{seconds / 60:.0f} minutes"
    return f"running every workgroup on the CPU may take about {span}"


def sample_of(kernel: Kernel, share: float, seed: int) -> Sample | None:
    """About this share of a kernel's work; None if that comes to all of it."""
    spec, grid = kernel.dispatch.spec, kernel.launch.groups
    groups = sample_groups(grid, share, seed)
    if groups is None:
        return None
    tiles = [_tile(kernel, group) for group in groups]
    if None in tiles or (len(kernel.launches) > 1 and math.prod(grid) > _MOST_SEARCHED):
        parts = list(bands(spec, whole(spec)))
        if (chosen := sample_groups((len(parts), 1, 1), share, seed)) is None:
            return None
        count = max(1, math.prod(grid) * len(chosen) // len(parts))
        return Sample(None, [parts[at] for at, _, _ in chosen], count)
    wanted = dict.fromkeys(filter(None, tiles))
    if len(kernel.launches) > 1:  # Several workgroups may each compute a part of one tile's sums.
        every = itertools.product(*map(range, grid))
        groups = [(x, y, z) for x, y, z in every if _tile(kernel, (x, y, z)) in wanted]
    if len(groups) == math.prod(grid):
        return None
    clipped = (
        tuple(axis[part.start : part.stop] for axis, part in zip(whole(spec), tile, strict=True))
        for tile in wanted
    )
    return Sample(groups, [region for region in clipped if all(region)], len(groups))


def sample_groups(grid: Triple, share: float, seed: int) -> list[Triple] | None:
    """The first and last workgroups, other corners, then random ones; None if that is all."""
    (columns, rows, _), total = grid, math.prod(grid)
    count = max(2, int(min(share, 1) * total))
    if count >= total:
        return None
    count = min(count, _MOST_GROUPS)
    ranked = [0, total - 1, columns - 1, total - columns]
    ranked += random.Random(seed).sample(range(total), count)
    chosen = sorted(list(dict.fromkeys(ranked))[:count])
    return [(at % columns, at // columns % rows, at // (columns * rows)) for at in chosen]


def _tile(kernel: Kernel, group: Triple) -> Region | None:
    spec = kernel.dispatch.spec
    if (tile := kind_of(spec).tile_of(spec, kernel.params, group)) is None:
        return None
    return tuple(
        range(tile[axis.name].start, tile[axis.name].stop) if axis.name in tile else every
        for axis, every in zip(spec.axes, whole(spec), strict=True)
    )


def _seconds(spec: KernelSpec, region: Region, rates: tuple[float, float]) -> float:
    flops, values = work(spec, [len(each) for each in region])
    return flops / rates[0] + values / rates[1]
