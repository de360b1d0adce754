"""Shapes, strides and the indices that reshapes compute."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from xeschedule.program.expr import Expr, collect
from xeschedule.program.indices import (
    Axis,
    Index,
    Size,
    Symbol,
    at_most,
    bind,
    dot,
    is_size,
    least,
    limits,
    most,
    product,
    terms_of,
)

Shape: TypeAlias = "tuple[Size, ...]"
ANONYMOUS = "%"  # starts the name of an axis that a kernel's spec may rename
TYPICAL = 128  # what a symbol is taken to be, where a choice cannot wait for its value
_axis = functools.lru_cache(maxsize=2**12)(Axis)


def axes_of(shape: Iterable[Size], prefix: str = "d") -> tuple[Axis, ...]:
    return tuple(_axis(f"{ANONYMOUS}{prefix}{at:02}", size) for at, size in enumerate(shape))


def shape_of(axes: Iterable[Axis]) -> Shape:
    return tuple(axis.size for axis in axes)


def row_major(shape: Sequence[Size]) -> Shape:
    """The strides of a dense array."""
    return tuple(product(shape[at + 1 :]) for at in range(len(shape)))


def linearize(indices: Sequence[Index], shape: Sequence[Size]) -> Index:
    return dot(indices, row_major(shape))


def delinearize(index: Index, shape: Sequence[Size]) -> tuple[Index, ...]:
    digits = []
    for size in reversed(shape[1:]):
        index, digit = index // size, index % size
        digits.append(digit)
    return (index, *reversed(digits)) if shape else ()


def clamp(index: Index, size: Size) -> Index:
    """The nearest index from 0 to below `size`."""
    return 0 if size == 1 else least(most(index, 0), size - 1)


def affine(index: Index, axes: Sequence[Axis]) -> tuple[Shape, Size] | None:
    """The stride of each axis and the offset, if an index is just that, and none is negative."""
    strides: dict[Expr | None, Size] = dict.fromkeys([*axes, None], 0)
    for factors, coefficient in terms_of(index).items():
        varying = [factor for factor in factors if not is_size(factor)]
        if len(varying) > 1 or (axis := next(iter(varying), None)) not in strides:
            return None
        strides[axis] += coefficient * product(factor for factor in factors if factor != axis)
    if not all(at_most(0, stride) for stride in strides.values()):
        return None
    return tuple(strides[axis] for axis in axes), strides[None]


def typical(size: Size) -> int:
    """A number to go by, for choices that affect speed alone."""
    return static(size if isinstance(size, int) else bind(size, typical_values(size)))


def typical_values(*exprs: Expr) -> dict[Symbol, int]:
    return {each: sorted([*limits(each), TYPICAL])[1] for each in collect(Symbol, *exprs)}


def static(size: Size) -> int:
    """For a size of a spec or a buffer whose symbols have been bound."""
    if not isinstance(size, int):
        raise TypeError(f"the size {size} is not known until run time")
    return size


def static_shape(shape: Iterable[Size]) -> tuple[int, ...]:
    return tuple(map(static, shape))
