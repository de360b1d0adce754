"""MLIR's scalar ops, on intervals."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from xeschedule.program.dtypes import Array
from xeschedule.verify.reference import integers
from xeschedule.verify.reference.bounds import Bounds

Function = Callable[..., Array]


def _each(function: Callable[[float], float]) -> Function:
    return lambda x: np.fromiter(map(function, x.ravel().tolist()), float).reshape(x.shape)


def _maximum(x: Array, y: Array) -> Array:
    """NaN wins, and 0 is greater than -0."""
    return np.where(x == y, np.where(np.signbit(x), y, x), np.maximum(x, y))


def _minimum(x: Array, y: Array) -> Array:
    return np.where(x == y, np.where(np.signbit(x), x, y), np.minimum(x, y))


# IEEE 754 fixes every bit of these.
EXACT: dict[str, Function] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.negf": np.negative,
    "arith.maximumf": _maximum,
    "arith.minimumf": _minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.select": np.where,
    "math.clampf": lambda x, least, most: _maximum(_minimum(x, most), least),
    **{f"math.{name}": getattr(np, name) for name in ("isnan", "isinf", "isfinite")},
    "arith.remf": np.fmod,
    "math.absf": np.abs,
    "math.copysign": np.copysign,
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.trunc": np.trunc,
    "math.round": lambda x: np.trunc(x.astype(float) + np.copysign(0.5, x)),
    "math.roundeven": np.rint,
}
# OpenCL lets a device miss these by a few units in the last place.
INEXACT: dict[str, Function] = {
    "arith.divf": np.divide,
    "math.powf": np.power,
    # As a float, a large exponent would lose its parity.
    "math.fpowi": lambda x, n: np.where(np.signbit(x) & (n % 2 == 1), -1, 1) * abs(x) ** n,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.fma": lambda x, y, z: x * y + z,
    "math.erf": _each(math.erf),
    "math.erfc": _each(math.erfc),
    **{
        f"math.{name}": getattr(np, name)
        for names in (
            "exp exp2 expm1 log log2 log10 log1p sqrt cbrt atan2",
            "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh",
        )
        for name in names.split()
    },
}
_OTHERS = (
    "arith.cmpf",
    "arith.cmpi",
    "arith.extf",
    "arith.truncf",
    "arith.bitcast",
    "math.isnormal",
)
OPS = frozenset([*EXACT, *INEXACT, *_OTHERS, *integers.OPS])

# The orderings under which each predicate of arith.cmpf holds, in MLIR's numbering.
_ORDERED = ("=", ">", ">=", "<", "<=", "<>")
_PREDICATES = ("", *_ORDERED, "<=>", *(f"{each}?" for each in _ORDERED), "?", "<=>?")
_INTEGER_PREDICATES = ("=", "<>", *["<", "<=", ">", ">="] * 2)  # signed, then unsigned
_ORDERINGS: dict[str, Function] = {
    "<": np.less,
    "=": np.equal,
    ">": np.greater,
    "?": lambda x, y: np.isnan(x) | np.isnan(y),
}
# These turn or jump at zero, so an interval's ends do not bound them.
_NOT_MONOTONIC = {
    "arith.divf",
    *(f"math.{name}" for name in ("absf", "copysign", "cosh", "powf", "fpowi", "atan2")),
}
# These are computed as differences of numbers near 1, so their error does not shrink with them.
_ABSOLUTE_ERROR = {"math.erf", "math.erfc", "math.tanh", "math.sin", "math.cos"}
_F32_ERROR = 2.0**-19  # 16 units in the last place, the most that OpenCL allows any of them
_UNDERFLOW = 2.0**-100  # Devices may flush what passes near the subnormals of f32.
_F64_ERROR, _F64_UNDERFLOW = 2.0**-47, 2.0**-1000  # NumPy's own error counts here too.
_DOWNWARD, _UPWARD, _TOWARD_ZERO = 1, 2, 3  # as MLIR numbers them; 4 is to nearest, ties away


def apply(op: str, dtype: np.dtype[Any], *operands: Bounds, predicate: int = 0) -> Bounds:
    """Bounds on `op`, one of OPS, whose result has this type."""
    with np.errstate(all="ignore"):
        if op in integers.OPS:
            return integers.apply(op, dtype, *operands)
        if op in ("arith.extf", "arith.truncf"):
            return operands[0].astype(dtype)
        if op == "arith.bitcast":
            return _bitcast(operands[0], dtype)
        if op == "arith.select" and operands[0].is_exact:
            return Bounds.joined(functools.partial(np.where, operands[0].low), *operands[1:])
        if op == "math.isnormal":
            size, info = (
                apply("math.absf", operands[0].dtype, *operands),
                ml_dtypes.finfo(operands[0].dtype),
            )
            least, most = (
                apply(
                    "arith.cmpf", dtype, size, Bounds.exactly(end), predicate=_PREDICATES.index(how)
                )
                for end, how in ((info.tiny, ">="), (info.max, "<="))
            )
            return apply("arith.andi", dtype, least, most)
        if op == "arith.cmpi":
            read = integers.unsigned if predicate >= 6 else integers.signed
            return _compare(_INTEGER_PREDICATES[predicate], *map(read, operands))
        operands = tuple(_widened(x, float if op in INEXACT else np.float32) for x in operands)
        if op == "arith.cmpf":
            return _compare(_PREDICATES[predicate], *operands)
        function = EXACT.get(op) or INEXACT[op]
        result = _hull(function, [_extremes(each, op in _NOT_MONOTONIC) for each in operands])
        if op in INEXACT:
            result = _with_error(op, dtype, result, *operands)
        elif op in ("arith.maxnumf", "arith.minnumf"):
            result = _with_either_zero(result, *operands)
        elif op == "arith.remf":  # It jumps at every multiple.
            x, y = operands
            result = result.or_anything((x.low < x.high) | (y.low < y.high))
    return result.astype(dtype)


def rounded(x: Bounds, dtype: np.dtype[Any], mode: int) -> Bounds:
    """arith.truncf with a rounding mode other than the default."""

    def function(end: Array) -> Array:
        near = Bounds.exactly(end).astype(dtype).low
        below, above = (np.nextafter(near, np.array(to, dtype)) for to in (-np.inf, np.inf))
        down = np.where(near.astype(end.dtype) > end, below, near)
        up = np.where(near.astype(end.dtype) < end, above, near)
        if mode in (_DOWNWARD, _UPWARD):
            return down if mode == _DOWNWARD else up
        if mode == _TOWARD_ZERO:
            return np.where(end < 0, up, down)
        is_tie = end - down.astype(end.dtype) == up.astype(end.dtype) - end
        return np.where(is_tie, np.where(end < 0, down, up), near)

    with np.errstate(all="ignore"):
        return x.map(function)


def _bitcast(x: Bounds, dtype: np.dtype[Any]) -> Bounds:
    if x.is_exact or x.low.dtype == dtype:
        return x.map(lambda end: end.view(dtype))
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind == "i" else (-np.inf, np.inf)
    known = (x.low == x.high) & (x.low != 0)
    low, high = (np.where(known, x.low.view(dtype), end) for end in np.array(ends, dtype))
    return Bounds(low, high)


def _with_either_zero(result: Bounds, x: Bounds, y: Bounds) -> Bounds:
    """Of 0 and -0, maxnumf and minnumf may give either."""
    tie = (x.low == 0) & (y.low == 0) & (np.signbit(x.low) != np.signbit(y.low))
    if not tie.any():
        return result
    return Bounds(np.where(tie, -0.0, result.low), np.where(tie, abs(result.high), result.high))


def _widened(value: Bounds, dtype: Any) -> Bounds:
    """Rounding an f32 sum or product to 16 bits gives what rounding the true one would."""
    is_narrow_float = value.low.dtype.kind not in "biu" and value.low.itemsize < 8
    return value.astype(dtype) if is_narrow_float else value


def _extremes(value: Bounds, around_zero: bool = False) -> list[Array]:
    """The points of an interval at which a function can be least or greatest."""
    if value.is_exact:
        return [value.low]
    points = [value.low, value.high]
    if around_zero and (spans := (value.low <= 0) & (value.high >= 0)).any():
        points += [np.where(spans & (value.low < 0), -0.0, value.low)]
        points += [np.where(spans & (value.high > 0), 0.0, value.high)]
    if value.low.dtype.kind == "f" and (unbounded := value.unbounded()).any():
        points.append(np.where(unbounded, np.nan, value.low))
    return points


def _hull(function: Function, points: Sequence[Sequence[Array]]) -> Bounds:
    results = [function(*corner) for corner in itertools.product(*points)]
    if len(results) == 1:
        return Bounds.exactly(results[0])
    has_zeros = results[0].dtype.kind == "f" and not all(each.all() for each in results)
    picks: Sequence[Function] = (_minimum, _maximum) if has_zeros else (np.minimum, np.maximum)
    low, high = (np.asarray(functools.reduce(pick, results)) for pick in picks)
    if (some := np.isnan(low)).any():
        maybe = some & ~np.isnan(functools.reduce(np.fmin, results))
        return Bounds(np.where(maybe, -np.inf, low), np.where(maybe, np.inf, high))
    return Bounds(low, high)


def _compare(orderings: str, x: Bounds, y: Bounds) -> Bounds:
    def holds(left: Array, right: Array) -> Array:
        never = np.zeros(np.broadcast_shapes(left.shape, right.shape), bool)
        return functools.reduce(
            np.logical_or, (_ORDERINGS[o](left, right) for o in orderings), never
        )

    if x.is_exact and y.is_exact:
        return Bounds.exactly(holds(x.low, y.low))
    shared = np.maximum(x.low, y.low)  # a point of both, if they overlap
    points = [[*_extremes(v), np.clip(shared, v.low, v.high)] for v in (x, y)]
    return _hull(holds, points)


def _with_error(op: str, dtype: np.dtype[Any], result: Bounds, x: Bounds, *rest: Bounds) -> Bounds:
    error, underflow = (
        (_F64_ERROR, _F64_UNDERFLOW) if dtype == np.float64 else (_F32_ERROR, _UNDERFLOW)
    )
    relative = max(error, 2 * float(ml_dtypes.finfo(dtype).eps))
    absolute: Any = error if op in _ABSOLUTE_ERROR else underflow
    if op == "math.fma":  # NumPy rounds the product, and a device may.
        absolute = np.nan_to_num(abs(x.high * rest[0].high), posinf=0) * _F64_ERROR + underflow
    low = result.low * (1 - np.copysign(relative, result.low)) - absolute
    high = result.high * (1 + np.copysign(relative, result.high)) + absolute
    # No rounding error changes a sign.
    low = np.where((result.low >= 0) & (low <= 0), np.copysign(0, result.low), low)
    high = np.where((result.high <= 0) & (high >= 0), np.copysign(0, result.high), high)
    wild: Any = False
    if op in ("math.sin", "math.cos"):  # A crest may lie between the ends.
        crest = np.fmin((x.high - x.low) ** 2, 2)
        low, high = low - crest, high + crest
    elif op == "math.tan":  # So may a pole.
        wild = np.floor(x.low / np.pi - 0.5) < np.floor(x.high / np.pi - 0.5)
    elif op == "math.powf":  # A negative number has only whole powers, and 1 to the NaN is 1.
        [y] = rest
        wild = (x.low <= 0) & (y.low < y.high) | (x.low < x.high) & np.isnan(y.low)
    return Bounds(np.where(wild, -np.inf, low), np.where(wild, np.inf, high))
