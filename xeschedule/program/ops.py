"""Expressions for the ops of the arith and math dialects, with the identities that are exact."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from xeschedule.program.dtypes import FLOATS, ITEM_BYTES
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.indices import (
    DataIndex,
    Index,
    IndexExpr,
    as_expr,
    as_index,
    at_most,
    least,
    limits,
    most,
)

# In the order in which MLIR numbers them.
PREDICATES = {
    "arith.cmpi": ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"),
    "arith.cmpf": (
        *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
        *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
    ),
}
_MULTIPLIED_POWERS = range(-8, 9)
_ON_INDICES: dict[str, Callable[..., Index]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.minsi": least,
    "arith.maxsi": most,
    **{f"arith.{name}": operator.pos for name in ("index_cast", "extsi", "trunci")},
}
_ON_NATURALS: dict[str, Callable[..., Index]] = {
    **dict.fromkeys(("arith.divsi", "arith.divui", "arith.floordivsi"), operator.floordiv),
    **dict.fromkeys(("arith.remsi", "arith.remui"), operator.mod),
}


class Op(Expr):
    """Made by `apply`. `name` is MLIR's, such as arith.addf."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return self.label[0]

    @property
    def predicate(self) -> str | None:
        """Of a comparison: one of PREDICATES."""
        return self.label[1]

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        return apply(self.name, self.dtype, *operands, predicate=self.predicate)


def apply(name: str, dtype: str, *operands: Expr, predicate: str | None = None) -> Expr:
    """The op's result, of type `dtype`. It may be a constant, an index or another op."""
    operands = tuple(as_expr(each) if isinstance(each, DataIndex) else each for each in operands)
    if all(isinstance(each, Constant) for each in operands):
        from xeschedule.program.folding import fold_constants  # which loads NumPy

        return fold_constants(name, dtype, operands, predicate)
    simpler = (
        _on_indices(name, dtype, operands, predicate)
        or _on_booleans(name, dtype, operands)
        or _on_floats(name, dtype, operands, predicate)
    )
    return simpler or Op(dtype, operands, (name, predicate))


def arith(name: str, *operands: Expr) -> Expr:
    """Short for an op of the arith dialect whose result has the type of its last operand."""
    return apply(f"arith.{name}", operands[-1].dtype, *operands)


def compare(predicate: str, a: Expr, b: Expr) -> Expr:
    name = "arith.cmpf" if a.dtype in FLOATS else "arith.cmpi"
    return apply(name, "i1", a, b, predicate=predicate)


def number(value: float, dtype: str) -> Expr:
    """The nearest constant of that type."""
    if dtype in FLOATS and dtype != "f64" and value not in (0, 0.5, 1):
        return apply("arith.truncf", dtype, Constant(value, "f64"))
    return Constant(value, dtype)


def convert(x: Expr, dtype: str) -> Expr:
    """From one floating-point type to another, rounding once."""
    x = unwidened(x)
    if x.dtype == dtype:
        return x
    if FLOATS[x.dtype] == FLOATS[dtype]:
        x = apply("arith.extf", "f32", x)
    name = "arith.extf" if FLOATS[x.dtype] < FLOATS[dtype] else "arith.truncf"
    return apply(name, dtype, x) if isinstance(x, Constant) else Op(dtype, [x], (name, None))


def unwidened(x: Expr) -> Expr:
    return x.operands[0] if is_op(x, "arith.extf") else x


def is_op(expr: Expr, *names: str) -> bool:
    return isinstance(expr, Op) and expr.name in names


def index_behind(x: Expr) -> Index | None:
    """The index that an integer is known to equal, with no data involved."""
    if is_op(x, "arith.index_cast") and x.operands[0].dtype == "index":
        index = index_behind(x.operands[0])
        return index if index is not None and _fits(index, x.dtype) else None
    if x.dtype in FLOATS or x.dtype == "i1" or not isinstance(x, Constant | IndexExpr):
        return None
    return as_index(x)


def _fits(index: Index, dtype: str) -> bool:
    low, high = limits(index)
    return max(-low - 1, high) < 2 ** (8 * ITEM_BYTES[dtype] - 1)


def _on_indices(
    name: str, dtype: str, operands: Sequence[Expr], predicate: str | None
) -> Expr | None:
    """Arithmetic on a loop's indices stays index arithmetic, in whatever integer type it is."""
    indices = [index for index in map(index_behind, operands) if index is not None]
    if len(indices) < len(operands):
        return None
    natural = all(at_most(0, index) for index in indices)
    if predicate and (natural or predicate[0] != "u"):
        return _compared(predicate.replace("u", "s"), *indices)
    function = _ON_INDICES.get(name)
    if natural and name in ("arith.index_castui", "arith.extui"):
        function = operator.pos
    if natural and isinstance(indices[-1], int) and indices[-1] > 0:
        function = _ON_NATURALS.get(name, function)
    if function is None or dtype == "i1":
        return None
    result = indices[0] if function is operator.pos else function(*indices)
    if not _fits(result, dtype):
        return None
    if isinstance(result, int):
        return Constant(result, dtype)
    return as_expr(result) if dtype == "index" else Op(dtype, [result], ("arith.index_cast", None))


def _compared(predicate: str, a: Index, b: Index) -> Expr:
    """What the ranges leave open is `eq`, `ne` or `sle` of two indices."""
    if predicate in ("eq", "ne"):
        if a == b or at_most(a + 1, b) or at_most(b + 1, a):
            return Constant((a == b) == (predicate == "eq"), "i1")
    else:
        a, b = (a, b) if predicate[1] == "l" else (b, a)
        a, predicate = a + (predicate[2] == "t"), "sle"
        if at_most(a, b) or at_most(b + 1, a):
            return Constant(at_most(a, b), "i1")
    return Op("i1", [as_expr(a), as_expr(b)], ("arith.cmpi", predicate))


def _on_booleans(name: str, dtype: str, operands: Sequence[Expr]) -> Expr | None:
    x = operands[0]
    if name == "arith.select":
        if isinstance(x, Constant) or operands[1] == operands[2]:
            return operands[1 if x == Constant(True, "i1") else 2]
    elif name in ("arith.andi", "arith.ori") and dtype == "i1":
        for known, other in (operands, operands[::-1]):
            if isinstance(known, Constant):
                return other if known.value == (name == "arith.andi") else known
    elif name in ("arith.uitofp", "arith.sitofp") and x.dtype == "i1":
        one = Constant(1 if name == "arith.uitofp" else -1, dtype)
        return arith("select", x, one, Constant(0, dtype))
    return None


def _on_floats(
    name: str, dtype: str, operands: Sequence[Expr], predicate: str | None
) -> Expr | None:
    x, last = operands[0], operands[-1]
    if name in ("arith.extf", "arith.truncf"):
        return convert(x, dtype) if is_op(x, "arith.extf") else None
    if name == "math.isnan":
        return compare("uno", x, x)
    if name == "math.clampf":
        return arith("maximumf", arith("minimumf", x, last), operands[1])
    if not isinstance(last, Constant):
        return None
    if name in ("math.fpowi", "math.powf"):
        return _power(x, last.value) if last.value in _MULTIPLIED_POWERS else None
    if predicate and x.dtype == "f64" and is_op(x, "arith.extf"):
        return _compared_in_f32(predicate, convert(x, "f32"), last.value)
    return None


def _power(x: Expr, exponent: float) -> Expr:
    """In f32, so that a 16-bit power is rounded once."""
    if exponent == 0:
        return Constant(1, x.dtype)
    base = x if x.dtype == "f64" else convert(x, "f32")
    if exponent < 0:
        base = arith("divf", Constant(1, base.dtype), base)
    power = base
    for _ in range(abs(int(exponent)) - 1):
        power = arith("mulf", power, base)
    return convert(power, x.dtype)


def _compared_in_f32(predicate: str, x: Expr, bound: float) -> Expr | None:
    """PyTorch compares with a Python number in f64. Some f32 bound draws the same line."""
    import numpy as np

    near, relation = number(bound, "f32").label, predicate[1:]
    if near != bound and not math.isnan(bound):
        if relation in ("eq", "ne"):
            if predicate not in ("oeq", "une"):
                return None
            return Constant(predicate == "une", "i1")
        down = relation in ("gt", "le")
        if relation in ("gt", "le", "ge", "lt") and (near > bound) == down:
            near = float(np.nextafter(np.float32(near), np.float32(-np.inf if down else np.inf)))
    return compare(predicate, x, Constant(near, "f32"))
