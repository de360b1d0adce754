"""Evaluate the ops whose operands are all constant, rounding as each op's type does."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from xeschedule.payloads.constants import SCALAR_TYPES
from xeschedule.payloads.dtypes import Array
from xeschedule.payloads.reader.graph import Node, Ref, post_order
from xeschedule.payloads.reader.refusal import Refusal

MAX_EXPANDED = 2**29  # elements, of a splat or a broadcast
# MLIR numbers cmpf's predicates false, then these six ordered, ord, the six unordered, uno, true.
FLOAT_RELATIONS = ("eq", "gt", "ge", "lt", "le", "ne")
_INTEGER_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge", "lt", "le", "gt", "ge")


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
    "arith.divf": np.divide,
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
    "math.fpowi": np.power,
    "math.powf": np.power,
    "math.round": _round_half_away,
    "math.roundeven": np.rint,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
}


def fold(ref: Ref) -> Array:
    """The elements of a constant expression, flat."""

    def unknown_operands(node: Node) -> list[Node]:
        return [operand.node for operand in node.operands if node.data is None]

    for node in post_order([ref.node], unknown_operands):
        if node.data is None:
            known = node.op in _FUNCTIONS or node.op in (
                "arith.cmpf",
                "arith.cmpi",
                "arith.bitcast",
            )
            if not known or node.dtype not in SCALAR_TYPES:
                raise Refusal(node.at, f"this op on {node.dtype} is not supported")
            operands = [_gather(operand) for operand in node.operands]
            node.data = evaluate(node.op, node.dtype, operands, node.value)
    return _gather(ref)


def evaluate(op: str, dtype: str, operands: Sequence[Array], predicate: int | None = None) -> Array:
    if op == "arith.bitcast":
        return operands[0].view(SCALAR_TYPES[dtype])
    wide = [x if x.dtype.kind in "biu" else x.astype(np.float64) for x in operands]
    with np.errstate(all="ignore"):
        if predicate is None:
            return rounded(_FUNCTIONS[op](*wide), dtype)
        if op == "arith.cmpi":
            a, b = map(_unsigned if predicate >= 6 else _signed, wide)
            return getattr(operator, _INTEGER_RELATIONS[predicate])(a, b)
        a, b = wide
        unordered = np.isnan(a) | np.isnan(b)
        if predicate in (0, 7, 14, 15):
            return np.where(unordered, predicate >= 14, predicate in (7, 15))
        relation = getattr(operator, FLOAT_RELATIONS[predicate % 7 - 1])
        return np.where(unordered, predicate > 7, relation(a, b))


def rounded(x: Array, dtype: str) -> Array:
    """To the nearest value of `dtype`, with ties to even. Integers wrap around."""
    if dtype == "i1" and x.dtype != np.bool_:
        return (x.astype(np.int64) & 1).astype(np.bool_)
    with np.errstate(all="ignore"):
        if dtype == "bf16":  # NumPy goes by way of f32, and so would round twice
            x = x.astype(np.longdouble if x.dtype.kind in "iu" else np.float64)
            exponent = np.maximum(np.frexp(x)[1], -125) - 8
            x = np.ldexp(np.rint(np.ldexp(x, -exponent)), exponent).astype(np.float32)
        return x.astype(SCALAR_TYPES[dtype])


def _gather(ref: Ref) -> Array:
    data = ref.node.data
    assert data is not None
    if ref.size > max(data.size, MAX_EXPANDED):
        raise Refusal(
            ref.node.at,
            f"this constant would have to be spelled out as {ref.size} elements; "
            "pass it as an argument",
        )
    sizes = [size for size, _ in ref.layout]
    strides = [stride * data.strides[0] for _, stride in ref.layout]
    bits = as_strided(_bits(data), sizes, strides, writeable=False)
    return np.ascontiguousarray(bits).reshape(-1).view(data.dtype)
