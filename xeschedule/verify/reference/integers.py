"""MLIR's integer ops and casts, on intervals.

An integer is held as a signed one, and an i1 as a bool. Each op chooses how to read its bits.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from xeschedule.program.dtypes import Array
from xeschedule.verify.reference.bounds import Bounds


def signed(x: Bounds) -> Bounds:
    if x.low.dtype != bool:
        return x
    negated = x.map(lambda end: -end.astype(np.int8))
    return Bounds(negated.high, negated.low)


def unsigned(x: Bounds) -> Bounds:
    return _wrapped(x, np.dtype(f"u{x.low.itemsize}"))


def _quotient(x: int, y: int) -> int:
    return x // y if (x < 0) == (y < 0) else -(-x // y)


def _exactly(function: Callable[..., int]) -> Callable[..., Array]:
    """From a function of the width and of Python's integers, which cannot overflow."""

    def low_bits(*numbers: int) -> int:
        try:
            return function(*numbers) % 2**64
        except ZeroDivisionError:  # MLIR leaves the result undefined.
            return 0

    return lambda *arrays: np.vectorize(low_bits, [np.uint64])(*arrays)


_DIVISIONS = {
    "divsi": _exactly(lambda bits, x, y: _quotient(x, y)),
    "remsi": _exactly(lambda bits, x, y: x - y * _quotient(x, y)),
    "floordivsi": _exactly(lambda bits, x, y: x // y),
    "ceildivsi": _exactly(lambda bits, x, y: -(-x // y)),
}
_ON_SIGNED: dict[str, Callable[..., Array]] = {
    **{f"arith.{name}": function for name, function in _DIVISIONS.items()},
    "arith.maxsi": lambda bits, x, y: np.maximum(x, y),
    "arith.minsi": lambda bits, x, y: np.minimum(x, y),
    "arith.shrsi": lambda bits, x, y: x >> y,
    "math.absi": lambda bits, x: abs(x),
    "math.ipowi": _exactly(lambda bits, x, y: pow(x, abs(y), 2**64) if y >= 0 or x * x == 1 else 0),
}
_ON_UNSIGNED: dict[str, Callable[..., Array]] = {
    **{
        f"arith.{name}ui": _DIVISIONS[f"{name}si"]  # They agree on numbers that are not negative.
        for name in ("div", "rem", "ceildiv")
    },
    "arith.addi": lambda bits, x, y: x + y,
    "arith.subi": lambda bits, x, y: x - y,
    "arith.muli": lambda bits, x, y: x * y,
    "arith.andi": lambda bits, x, y: x & y,
    "arith.ori": lambda bits, x, y: x | y,
    "arith.xori": lambda bits, x, y: x ^ y,
    "arith.maxui": lambda bits, x, y: np.maximum(x, y),
    "arith.minui": lambda bits, x, y: np.minimum(x, y),
    "arith.shli": lambda bits, x, y: x << y,
    "arith.shrui": lambda bits, x, y: x >> y,
    "math.ctlz": _exactly(lambda bits, x: bits - x.bit_length()),
    "math.cttz": _exactly(lambda bits, x: (x & -x).bit_length() - 1 if x else bits),
    "math.ctpop": _exactly(lambda bits, x: x.bit_count()),
}
_CASTS: dict[str, Callable[[Bounds], Bounds]] = {
    **{f"arith.{name}": signed for name in ("sitofp", "extsi", "index_cast", "trunci")},
    **{f"arith.{name}": unsigned for name in ("uitofp", "extui", "index_castui")},
    "arith.fptosi": lambda x: x.astype(float).astype(np.int64),
    "arith.fptoui": lambda x: x.astype(float).astype(np.uint64),
}
OPS = frozenset([*_ON_SIGNED, *_ON_UNSIGNED, *_CASTS])


def apply(op: str, dtype: np.dtype[Any], *operands: Bounds) -> Bounds:
    """Bounds on `op`, one of OPS. Where an operand is in doubt, the result may be anything."""
    if op in _CASTS:
        number = _CASTS[op](*operands)
        return _wrapped(number, dtype) if dtype.kind in "bi" else number.astype(dtype)
    function, read = (_ON_SIGNED[op], signed) if op in _ON_SIGNED else (_ON_UNSIGNED[op], unsigned)
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    point = _low_bits(function(bits, *(read(each).low for each in operands)), dtype)
    if all(each.is_exact for each in operands):
        return Bounds.exactly(point)
    known = functools.reduce(operator.and_, (each.low == each.high for each in operands))
    return _or_anything(known, point, point)


def _low_bits(x: Array, dtype: np.dtype[Any]) -> Array:
    return np.asarray(x % 2 == 1 if dtype.kind == "b" else x.astype(dtype))


def _wrapped(x: Bounds, dtype: np.dtype[Any]) -> Bounds:
    result = x.map(lambda end: _low_bits(end, dtype))
    if x.is_exact:
        return result
    before, after = (each.high.astype(object) - each.low.astype(object) for each in (x, result))
    return _or_anything(np.asarray(before == after, bool), result.low, result.high)


def _or_anything(known: Array, low: Array, high: Array) -> Bounds:
    limits = (0, 1) if low.dtype == bool else (np.iinfo(low.dtype).min, np.iinfo(low.dtype).max)
    least, most = np.array(limits, low.dtype)
    return Bounds(np.where(known, low, least), np.where(known, high, most))
