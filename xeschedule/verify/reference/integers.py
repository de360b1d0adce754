"""MLIR's integer ops and casts, on intervals.

An integer is held as a signed one, and an i1 as a bool. Each op chooses how to read its bits.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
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
EXTENDED = ("arith.addui_extended", "arith.mulsi_extended", "arith.mului_extended")


def apply(op: str, dtype: np.dtype[Any], *operands: Bounds) -> Bounds:
    """Bounds on `op`, one of OPS. Where an operand is in doubt, the result may be anything."""
    if op in _CASTS:
        number = _CASTS[op](*operands)
        if dtype.kind not in "bi":
            return number.astype(dtype)
        return _wrapped(number, dtype).or_anything(_is_undefined(op, _bits(dtype), *operands))
    function, read = (_ON_SIGNED[op], signed) if op in _ON_SIGNED else (_ON_UNSIGNED[op], unsigned)
    point = _low_bits(function(_bits(dtype), *(read(each).low for each in operands)), dtype)
    if dtype.kind == "b" and op in ("arith.andi", "arith.ori"):
        return Bounds.joined(functools.partial(function, 1), *operands)
    return _in_doubt(point, operands).or_anything(_is_undefined(op, _bits(dtype), *operands))


def extended(op: str, x: Bounds, y: Bounds) -> list[Bounds]:
    """The two results of one of EXTENDED."""
    is_sum, read = "add" in op, signed if "mulsi" in op else unsigned
    combine = operator.add if is_sum else operator.mul
    low = _exactly(lambda bits, a, b: combine(a, b))
    high = _exactly(lambda bits, a, b: combine(a, b) >> bits)
    return [
        _in_doubt(_low_bits(half(_bits(x.dtype), read(x).low, read(y).low), dtype), (x, y))
        for half, dtype in ((low, x.dtype), (high, np.dtype(bool) if is_sum else x.dtype))
    ]


def _bits(dtype: np.dtype[Any]) -> int:
    return 1 if dtype.kind == "b" else 8 * dtype.itemsize


def _in_doubt(point: Array, operands: Sequence[Bounds]) -> Bounds:
    doubts = (each.low != each.high for each in operands if not each.is_exact)
    return Bounds.exactly(point).or_anything(
        functools.reduce(operator.or_, doubts, np.array(False))
    )


def _is_undefined(op: str, bits: int, x: Bounds, y: Bounds | None = None) -> Array:
    """Where MLIR lets the result be anything."""
    if op.startswith("arith.fpto"):
        x, least = x.astype(float), -(2.0 ** (bits - 1)) if op.endswith("si") else 0
        return ~((np.trunc(x.low) >= least) & (x.high < least + 2.0**bits))
    if y is None:
        return np.array(False)
    if op.startswith("arith.sh"):
        return unsigned(y).low >= bits
    if "div" in op or "rem" in op:
        overflows = (signed(x).low == -(2 ** (bits - 1))) & (signed(y).low == -1)
        return (y.low == 0) | overflows & op.endswith("si")
    return (x.low == 0) & (y.low < 0) if op == "math.ipowi" else np.array(False)


def _low_bits(x: Array, dtype: np.dtype[Any]) -> Array:
    return np.asarray(x % 2 == 1 if dtype.kind == "b" else x.astype(dtype))


def _wrapped(x: Bounds, dtype: np.dtype[Any]) -> Bounds:
    result = x.map(lambda end: _low_bits(end, dtype))
    if x.is_exact:
        return result
    before, after = (each.high.astype(object) - each.low.astype(object) for each in (x, result))
    return result.or_anything(np.asarray(before != after, bool))
