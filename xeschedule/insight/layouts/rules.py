"""What a conversion must satisfy before it is lowered. LLVM's verifiers check little of it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from xeschedule.insight.conversions import Conversion, Layout, Shape, blocks_of
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.targets import (
    BLOCK_COLUMNS,
    DPAS_K,
    LANES,
    MAX_BLOCK_ROWS,
    MAX_SUBGROUPS,
    REGISTER_BYTES,
)

COLUMNS = (1, LANES)  # the lane_layout of 2-D block loads and stores
PLAIN, PACKED = (1, 1), (2, 1)  # their lane_data
MAX_WRITE_ROWS = 8
MAX_ELEMENTS = 2**20
TYPES = ("f16", "bf16", "f32")


def completed(conversion: Conversion) -> Conversion:
    """With what its layouts leave out: even shares, unpacked columns, and blocks as DPAS takes."""

    def complete(layout: Layout) -> Layout:
        ones = (1,) * len(conversion.shape)
        share = conversion.shape
        if layout.sg_layout:
            even = (max(n // count, 1) for n, count in zip(share, layout.sg_layout, strict=True))
            share = layout.sg_data or tuple(even)
        rows = DPAS_K if layout.lane_data == PACKED else MAX_WRITE_ROWS
        most = (*ones, rows, BLOCK_COLUMNS)[-len(ones) :]
        return replace(
            layout,
            sg_data=layout.sg_layout and share,
            inst_data=layout.inst_data or tuple(map(math.gcd, share, most)),
            lane_layout=layout.lane_layout or (*ones[1:], LANES),
            lane_data=layout.lane_data or ones,
        )

    return replace(
        conversion, source=complete(conversion.source), target=complete(conversion.target)
    )


def misfits(conversion: Conversion) -> Iterator[str]:
    """Ways in which the layouts of a completed conversion do not share out its tile."""
    if math.prod(conversion.shape) > MAX_ELEMENTS:
        yield f"the tile has over {MAX_ELEMENTS} elements, more than a workgroup's registers hold"
    for side, layout in _sides(conversion):
        share, block = layout.sg_data or conversion.shape, layout.inst_data or ()
        if layout.subgroups > (most := max(MAX_SUBGROUPS.values())):
            yield f"the {side} has {layout.subgroups} subgroups; a workgroup holds at most {most}"
        if (lanes := math.prod(layout.lane_layout or ())) != LANES:
            yield f"the {side} has {lanes} lanes; a subgroup has {LANES}"
        if not _divides(share, conversion.shape):
            yield f"the {side}'s sg_data {list(share)} does not divide the tile"
        elif not _divides(block, share):
            yield f"the {side}'s inst_data {list(block)} does not divide a subgroup's {list(share)}"


def obstacles(conversion: Conversion) -> Iterator[str]:
    """Why 2-D block instructions cannot load and store a conversion that has no misfits."""
    if len(conversion.shape) != 2 or conversion.dtype not in TYPES:
        yield f"only two-dimensional tiles of {', '.join(TYPES)} can be loaded and stored"
        return
    size = ITEM_BYTES[conversion.dtype]
    for side, layout in _sides(conversion):
        rows, columns = layout.inst_data or ()
        if layout.lane_layout != COLUMNS or layout.lane_data not in (PLAIN, PACKED):
            yield (
                f"LLVM 22 moves no data between lanes, and 2-D block loads lack the {side}'s "
                f"lanes: they have lane_layout {list(COLUMNS)}, with lane_data {list(PLAIN)} or "
                f"{list(PACKED)}"
            )
        elif columns != BLOCK_COLUMNS or MAX_BLOCK_ROWS % rows:
            yield (
                f"LLVM 22 would make the {side}'s inst_data {[rows, columns]} one block, which the "
                f"hardware lacks: a block has {BLOCK_COLUMNS} columns, and a power of two of rows "
                f"up to {MAX_BLOCK_ROWS}"
            )
        elif layout.lane_data == PACKED and (size != 2 or rows < DPAS_K):
            yield f"the {side}'s lane_data {list(PACKED)} takes 16-bit blocks of 16 or 32 rows"
        held = sum(math.prod(each.shape) for each in blocks_of(layout, conversion.shape, 0)) * size
        if (registers := held // REGISTER_BYTES) > (most := registers_for(conversion)):
            yield f"a subgroup's share of the {side} takes {registers} registers; it has {most}"


def spelled_alike(conversion: Conversion) -> Conversion:
    """With one spelling where both sides deal out the same blocks: LLVM compares only spellings."""
    source, target, shape = conversion.source, conversion.target, conversion.shape
    for subgroup in range(subgroups_of(conversion)):
        if blocks_of(source, shape, subgroup) != blocks_of(target, shape, subgroup):
            return conversion
    level = max(target, source, key=lambda layout: layout.subgroups)
    source, target = (
        replace(each, sg_layout=level.sg_layout, sg_data=level.sg_data, order=level.order)
        for each in (source, target)
    )
    return replace(conversion, source=source, target=target)


def subgroups_of(conversion: Conversion) -> int:
    return max(conversion.source.subgroups, conversion.target.subgroups)


def registers_for(conversion: Conversion) -> int:
    return max(grf for grf, most in MAX_SUBGROUPS.items() if subgroups_of(conversion) <= most)


def _sides(conversion: Conversion) -> list[tuple[str, Layout]]:
    return [("source", conversion.source), ("target", conversion.target)]


def _divides(piece: Shape, whole: Shape) -> bool:
    return all(size % part == 0 for part, size in zip(piece, whole, strict=True))
