"""Quantized weights: a B whose elements are computed from bytes, and from a few values a group."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from xeschedule.program.expr import Expr, collect, substitute
from xeschedule.program.indices import Axis, as_expr
from xeschedule.program.loops import Carry, Load
from xeschedule.program.ops import arith, compare, convert, is_op, unwidened

BYTE = Carry(0, "i8")  # stands for the packed load, in `Weights.elements`


@dataclass(frozen=True)
class Weights:
    """B is `elements[k % per_byte]`, times `scale`. Other loads change only between groups.

    Without a scale, the elements are all that the module computes, roundings included. With one,
    the product is exact in f32, and so a kernel may scale the sum over a group instead.
    """

    packed: Load  # of bytes, along n and k // per_byte
    elements: tuple[Expr, ...]  # in A's type
    scale: Expr | None  # in f32

    @classmethod
    def of(cls, factor: Expr, k: Axis, per_byte: int, dtype: str) -> Weights:
        """From B's factor in a kernel's spec, as `interleaved` makes it."""
        packed = next(
            load
            for load in collect(Load, factor)
            if load.dtype == "i8" and k // per_byte in load.indices[-2:] and len(load.indices) > 1
        )
        value, scale = split_off_scale(substitute(factor, {packed: BYTE}))
        halves = (substitute(value, {as_expr(k % 2): as_expr(n)}) for n in (0, 1))
        elements = [value] if per_byte == 1 else list(halves)
        return cls(packed, tuple(convert(each, dtype) for each in elements), scale)

    @functools.cached_property
    def zero(self) -> int | None:
        """If the elements are the low and the high nibble less a small number, that number."""
        if len(self.elements) != 2 or any(each.free != {BYTE} for each in self.elements):
            return None
        low, high = (table_of(each) for each in self.elements)
        zero = -low[0]
        wanted = [(byte % 16 - zero, byte // 16 - zero) for byte in range(256)]
        return (
            int(zero) if zero in range(16) and list(zip(low, high, strict=True)) == wanted else None
        )


def interleaved(elements: list[Expr], k: Axis) -> Expr:
    if len(elements) == 1:
        return elements[0]
    return arith("select", compare("eq", as_expr(k % 2), as_expr(0)), *elements)


def split_off_scale(factor: Expr) -> tuple[Expr, Expr | None]:
    """A product in f32 of a function of BYTE and something else, as those two."""
    if factor.dtype == "f32" and is_op(factor, "arith.mulf"):
        for value, scale in (factor.operands, factor.operands[::-1]):
            if BYTE not in scale.free:
                return value, scale
    return unwidened(factor), None


def table_of(element: Expr) -> list[float]:
    """The values of a function of BYTE alone, by the byte as an unsigned number."""
    import numpy as np

    from xeschedule.program.evaluate import evaluate

    byte = Axis("byte", 256)
    looked_up = substitute(element, {BYTE: Load(None, "i8", [byte])})
    return evaluate(looked_up, [byte], lambda _: np.arange(256).astype("i1")).astype(float).tolist()
