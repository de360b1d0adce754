"""Maps from one row-major index to another: all that reshapes, transposes and broadcasts do.

A layout writes an index as mixed-radix digits, outermost first, and gives each digit a stride.
Transposing a 2x3 matrix is `((3, 1), (2, 3))`, and repeating a vector of 3 in two rows is
`((2, 0), (3, 1))`. Shapes play no part, so a reshape changes nothing. Layouts are kept in their
shortest form, so equal maps compare equal.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from xeschedule.errors import UnsupportedError

Mode = tuple[int, int]  # a digit's radix, and its stride
Layout = tuple[Mode, ...]


def layout_of(modes: Iterable[Mode]) -> Layout:
    merged: list[Mode] = []
    for size, stride in modes:
        if merged and merged[-1][1] == size * stride:
            merged[-1] = (merged[-1][0] * size, stride)
        elif size > 1:
            merged.append((size, stride))
    return tuple(merged)


def identity(size: int) -> Layout:
    return layout_of([(size, 1)])


def repeated(size: int) -> Layout:
    return layout_of([(size, 0)])


def size_of(layout: Layout) -> int:
    return math.prod(size for size, _ in layout)


def is_identity(layout: Layout) -> bool:
    return layout == identity(size_of(layout))


def repeats(layout: Layout) -> bool:
    return any(stride == 0 for _, stride in layout)


def row_major_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def digits(layout: Layout, low: int, high: int) -> Layout | None:
    """The part that maps the multiples of `low` below `high`; None if no digits end there."""
    part, top = [], size_of(layout)
    for size, stride in layout:
        bottom = top // size
        start, end = max(low, bottom), min(high, top)
        if start < end:
            if start % bottom or end % start or top % end:
                return None
            part.append((end // start, stride * (start // bottom)))
        top = bottom
    return layout_of(part) if size_of(tuple(part)) * low == high else None


def compose(first: Layout, then: Layout) -> Layout:
    modes: list[Mode] = []
    for size, stride in first:
        part = digits(then, stride, stride * size) if stride else repeated(size)
        if part is None:
            raise UnsupportedError(
                "a reshape cuts across transposed or broadcast dimensions, which needs a copy; "
                "do it outside the function"
            )
        modes += part
    return layout_of(modes)
