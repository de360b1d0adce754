"""Who holds which elements under an XeGPU layout, and what a change of layout moves."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import Enum

from xeschedule.errors import InputError, unknown
from xeschedule.targets import LANES

Shape = tuple[int, ...]

_ENTRY = r"(\w+)\s*=\s*\[\s*([0-9]{1,9}(?:\s*,\s*[0-9]{1,9})*)\s*\]"
_ATTRIBUTE = re.compile(rf"\s*#xegpu\.layout\s*<\s*{_ENTRY}(?:\s*,\s*{_ENTRY})*\s*>\s*")


@dataclass(frozen=True)
class Layout:
    """Any `#xegpu.layout`. What it leaves out is None."""

    sg_layout: Shape | None = None
    sg_data: Shape | None = None
    inst_data: Shape | None = None
    lane_layout: Shape | None = None
    lane_data: Shape | None = None
    order: Shape | None = None  # dimensions from the fastest; None is from the last

    @classmethod
    def parse(cls, attribute: object) -> Layout:
        """From the attribute or its text. LLVM 22's bindings have no accessors for it."""
        text = str(attribute)
        if not _ATTRIBUTE.fullmatch(text):
            example = "#xegpu.layout<sg_layout = [4, 8], sg_data = [32, 32]>"
            raise InputError(f"{text[:80]!r} is not a layout such as {example}")
        names = [each.name for each in fields(cls)]
        values: dict[str, Shape] = {}
        for name, numbers in re.findall(_ENTRY, text):
            if name not in names:
                raise unknown("layout field", name, names)
            if name in values:
                raise InputError(f"a layout gives {name} twice; keep one")
            values[name] = tuple(map(int, numbers.split(",")))
        return cls(**values)

    @property
    def subgroups(self) -> int:
        return math.prod(self.sg_layout or ())

    def fields(self) -> dict[str, list[int]]:
        return {name: list(value) for name, value in vars(self).items() if value}

    def __str__(self) -> str:
        return f"#xegpu.layout<{', '.join(f'{k} = {v}' for k, v in self.fields().items())}>"


@dataclass(frozen=True, order=True)
class Block:
    """A box of elements in a tile."""

    offset: Shape
    shape: Shape

    def split(self, shape: Shape) -> list[Block]:
        """Into pieces of a shape that divides it, row by row."""
        spans = zip(self.offset, self.shape, shape, strict=True)
        starts = (range(start, start + size, step) for start, size, step in spans)
        return [Block(offset, shape) for offset in itertools.product(*starts)]


class Movement(Enum):
    """The farthest that a conversion takes any element. The value is a phrase for reports."""

    NONE = "only renames registers"
    PACKING = "moves data within each lane"
    LANES = "moves data between lanes"
    SUBGROUPS = "moves data between subgroups"

    @property
    def moves_data(self) -> bool:
        return self is not Movement.NONE


@dataclass(frozen=True)
class Conversion:
    name: str
    shape: Shape
    dtype: str
    source: Layout
    target: Layout

    @property
    def type(self) -> str:
        return "x".join([*map(str, self.shape), self.dtype])

    @functools.cached_property
    def movement(self) -> Movement:
        return classify(self.shape, self.source, self.target)


def blocks_of(layout: Layout, shape: Sequence[int], subgroup: int) -> list[Block]:
    """What `xegpu-wg-to-sg-distribute` deals to a subgroup. With no sg_layout, the whole tile."""
    grid, data = _subgroup_level(layout, shape)
    place = _delinearize(subgroup, grid, layout.order)
    starts = itertools.starmap(_deal, zip(place, grid, data, shape, strict=True))
    return [Block(offset, data) for offset in itertools.product(*starts)]


def classify(shape: Sequence[int], source: Layout, target: Layout) -> Movement:
    """Nothing moves if each lane already holds all that it is to hold, packed alike.

    A layout with no lane_layout gets that of 2-D block loads and DPAS: a column to each lane.
    """
    subgroups = range(max(source.subgroups, target.subgroups))
    for movement, lanes in ((Movement.SUBGROUPS, [None]), (Movement.LANES, range(LANES))):
        for owner in itertools.product(subgroups, lanes):
            held, wanted = (_indices(layout, shape, *owner) for layout in (source, target))
            if not all(map(set.issuperset, held, wanted)):
                return movement
    repacks = source.lane_data and target.lane_data and source.lane_data != target.lane_data
    return Movement.PACKING if repacks else Movement.NONE


def _indices(
    layout: Layout, shape: Sequence[int], subgroup: int, lane: int | None
) -> list[set[int]]:
    """Along each axis, what a lane holds, or with None its subgroup. It holds their product."""
    grid, data = _subgroup_level(layout, shape)
    levels = [(_delinearize(subgroup, grid, layout.order), grid, data)]
    if lane is not None:
        ones = (1,) * len(shape)
        lanes = layout.lane_layout or (*ones[1:], LANES)
        levels.append(((0,) * len(shape), ones, layout.inst_data or data))
        levels.append((_delinearize(lane, lanes, layout.order), lanes, layout.lane_data or ones))
    held = []
    for axis, size in enumerate(shape):
        starts = [0]
        for place, count, piece in levels:
            inner = _deal(place[axis], count[axis], piece[axis], size)
            starts, size = [outer + each for outer in starts for each in inner], piece[axis]
        held.append({start + step for start in starts for step in range(size)})
    return held


def _subgroup_level(layout: Layout, shape: Sequence[int]) -> tuple[Shape, Shape]:
    grid = layout.sg_layout or (1,) * len(shape)
    even = tuple(max(size // count, 1) for size, count in zip(shape, grid, strict=True))
    return grid, layout.sg_data or even


def _delinearize(number: int, grid: Shape, order: Shape | None) -> Shape:
    """Numbers beyond the grid wrap around it."""
    place = [0] * len(grid)
    for axis in order or reversed(range(len(grid))):
        number, place[axis] = divmod(number, grid[axis])
    return tuple(place)


def _deal(place: int, count: int, piece: int, size: int) -> list[int]:
    """Where the pieces of one of `count` owners start. Too few wrap; too many go round again."""
    return [(start + place * piece) % size for start in range(0, size, count * piece)]
