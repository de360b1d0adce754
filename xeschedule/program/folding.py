"""The ops of the arith and math dialects in NumPy, rounding as each op's type does."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from xeschedule.errors import UnsupportedError
from xeschedule.program.dtypes import Array, numpy_type
from xeschedule.program.expr import Constant, Expr


def _bits(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _width(x: Array) -> int:
    return 1 if x.dtype == np.bool_ else 8 * x.itemsize


def _unsigned(x: Array) -> Array:
    return _bits(x).astype(np.uint64)


def _signed(x: Array) -> Array:
    return -x.astype(np.int64) if x.dtype == np.bool_ else x.astype(np.int64)


def _on(read: Callable[[Array], Array], function: Callable[..., Array]) -> Callable[..., Array]:
    """An integer op is computed in 64 bits, and `rounded` keeps those that its type has."""
    return lambda *operands: function(*map(read, operands))


def _ceiling_division(x: Array, y: Array) -> Array:
    return x // y + (x % y != 0)


def _integer_power(x: Array, y: Array) -> Array:
    return np.where((y < 0) & (abs(x) != 1), 0, _bits(x) ** _bits(y))


def _count_shifts(x: Array, holds: Callable[[Array, int], Array]) -> Array:
    bits = _unsigned(x)
    return sum((holds(bits, n) != 0 for n in range(_width(x))), np.zeros(x.shape, np.int64))


def _maximum(x: Array, y: Array) -> Array:
    """NumPy's takes 0 and -0 to be equal."""
    return np.where((x == 0) & (y == 0), x + y, np.maximum(x, y))


def _round_half_away(x: Array) -> Array:
    return np.where(abs(x - np.trunc(x)) == 0.5, x + np.copysign(0.5, x), np.rint(x))


_SIGNED: dict[str, Callable[..., Array]] = {
    "divsi": lambda x, y: (x - np.fmod(x, y)) // y,
    "ceildivsi": _ceiling_division,
    "floordivsi": np.floor_divide,
    "remsi": np.fmod,
    "maxsi": np.maximum,
    "minsi": np.minimum,
    "shrsi": np.right_shift,
}
_UNSIGNED: dict[str, Callable[..., Array]] = {
    **{f"{name}i": getattr(operator, name) for name in ("add", "sub", "mul")},
    **{f"{name}i": getattr(np, f"bitwise_{name}") for name in ("and", "or", "xor")},
    "divui": np.floor_divide,
    "ceildivui": _ceiling_division,
    "remui": np.remainder,
    "maxui": np.maximum,
    "minui": np.minimum,
    "shli": np.left_shift,
    "shrui": np.right_shift,
}
_SAME = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh floor ceil trunc"
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{f"math.{name}": getattr(np, name) for name in [*_SAME.split(), "copysign"]},
    **{
        f"math.a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    **{f"arith.{name}f": getattr(operator, name) for name in ("add", "sub", "mul")},
    **{f"arith.{name}": _on(_signed, function) for name, function in _SIGNED.items()},
    **{f"arith.{name}": _on(_unsigned, function) for name, function in _UNSIGNED.items()},
    **{f"arith.{name}": _signed for name in ("sitofp", "extsi", "index_cast", "trunci")},
    **{f"arith.{name}": _unsigned for name in ("uitofp", "extui", "index_castui")},
    **{f"arith.{name}": np.asarray for name in ("extf", "truncf")},
    "arith.fptosi": lambda x: x.astype(np.int64),
    "arith.fptoui": lambda x: x.astype(np.uint64),
    "math.absi": _on(_signed, np.abs),
    "math.ipowi": _on(_signed, _integer_power),
    "math.ctlz": lambda x: _count_shifts(x, lambda bits, n: bits >> n == 0),
    "math.cttz": lambda x: _count_shifts(x, lambda bits, n: bits << 63 - n == 0),
    "math.ctpop": lambda x: _count_shifts(x, lambda bits, n: bits >> n & 1),
    "math.isnan": np.isnan,
    "math.isinf": np.isinf,
    "math.isfinite": np.isfinite,
    "math.clampf": lambda x, low, high: _maximum(-_maximum(-x, -high), low),
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maximumf": _maximum,
    "arith.minimumf": lambda x, y: -_maximum(-x, -y),
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.select": np.where,
    "math.absf": np.abs,
    "math.erf": np.vectorize(math.erf),
    "math.erfc": np.vectorize(math.erfc),
    "math.fma": lambda a, b, c: a * b + c,
    "math.fpowi": lambda x, n: np.copysign(abs(x) ** n, np.where(n & 1, x, 1)),
    "math.powf": np.power,
    "math.round": _round_half_away,
    "math.roundeven": np.rint,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
}


def fold_constants(op: str, dtype: str, operands: Sequence[Expr], predicate: str | None) -> Expr:
    arrays = [np.array([each.label]).astype(numpy_type(each.dtype)) for each in operands]
    return Constant(compute(op, dtype, arrays, predicate)[0], dtype)


def compute(op: str, dtype: str, operands: Sequence[Array], predicate: str | None = None) -> Array:
    if op == "arith.bitcast":
        return operands[0].view(numpy_type(dtype))
    wide = [x if x.dtype.kind in "biu" else x.astype(np.float64) for x in operands]
    with np.errstate(all="ignore"):
        if predicate is None:
            if op not in _FUNCTIONS:
                raise UnsupportedError(f"{op} is not supported; restate it with other ops")
            return rounded(_FUNCTIONS[op](*wide), dtype)
        if op == "arith.cmpi":
            a, b = map(_unsigned if predicate[0] == "u" else _signed, wide)
            return getattr(operator, predicate[-2:])(a, b)
        a, b = wide
        unordered = np.isnan(a) | np.isnan(b)
        if predicate in ("false", "ord", "uno", "true"):
            return np.where(unordered, predicate in ("uno", "true"), predicate in ("ord", "true"))
        return np.where(unordered, predicate[0] == "u", getattr(operator, predicate[1:])(a, b))


def rounded(x: Array, dtype: str) -> Array:
    """To the nearest value of `dtype`, with ties to even. Integers wrap around."""
    if dtype == "i1" and x.dtype != np.bool_:
        return (x.astype(np.int64) & 1).astype(np.bool_)
    with np.errstate(all="ignore"):
        if dtype == "bf16":  # NumPy goes by way of f32, and so would round twice
            x = x.astype(np.longdouble if x.dtype.kind in "iu" else np.float64)
            exponent = np.maximum(np.frexp(x)[1], -125) - 8
            x = np.ldexp(np.rint(np.ldexp(x, -exponent)), exponent).astype(np.float32)
        return x.astype(numpy_type(dtype))
