"""Expressions as ops of the arith and math dialects."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence

from mlir import ir
from mlir.dialects import arith

from xeschedule.mlir_support import element_type, producer
from xeschedule.program.dtypes import INTEGERS
from xeschedule.program.expr import Constant, Expr, post_order
from xeschedule.program.indices import DataIndex, IndexOp, Polynomial, at_most, limits
from xeschedule.program.ops import PREDICATES, Op, is_op

_EXTREMA = ("arith.maximumf", "arith.minimumf")


def emit(
    roots: Sequence[Expr],
    known: Mapping[Expr, ir.Value],
    other: Callable[[Expr, list[ir.Value]], ir.Value] | None = None,
    index_type: str = "index",
) -> list[ir.Value]:
    """The value of each root, computed at the insertion point.

    Each variable, load and reduction is either `known`, or made by `other` from its operands.
    With another `index_type`, all integers have that type, and must fit it.
    """
    values = dict(known)
    for expr in post_order(roots, lambda each: () if each in known else each.operands):
        if expr not in known:
            operands = [values[each] for each in expr.operands]
            if isinstance(expr, Constant | Op | Polynomial | IndexOp | DataIndex):
                values[expr] = _emit(expr, operands, index_type)
            elif other:
                values[expr] = other(expr, operands)
    return [values[root] for root in roots]


def constant(type: ir.Type, value: float) -> ir.Value:
    return arith.constant(type, float(value) if isinstance(type, ir.FloatType) else int(value))


def combine(op: str, x: ir.Value, y: ir.Value) -> ir.Value:
    """One step of a reduction whose combiner is `op`."""
    return _extremum(op, x, y) if op in _EXTREMA else _create(op, x.type, [x, y])


def divide(x: ir.Value, y: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The quotient and remainder of indices below 2**32. Xe2 emulates a wider division."""
    i32 = element_type("i32")
    narrow = arith.index_castui(i32, x), arith.index_castui(i32, y)
    quotient, remainder = arith.divui(*narrow), arith.remui(*narrow)
    return arith.index_castui(x.type, quotient), arith.index_castui(x.type, remainder)


def needs_f32(op: str, type: ir.Type) -> bool:
    """Upstream's passes would widen these too, but drop the rounding between one and the next."""
    if isinstance(type, ir.BF16Type):
        return op not in ("arith.extf", "arith.bitcast")
    return isinstance(type, ir.F16Type) and (op.startswith("math.") or op == "arith.remf")


def _emit(expr: Expr, operands: list[ir.Value], index_type: str) -> ir.Value:
    is_narrowed = index_type != "index" and expr.dtype in INTEGERS and expr.dtype != "i1"
    if isinstance(expr, Constant):
        return constant(element_type(index_type if is_narrowed else expr.dtype), expr.value)
    if isinstance(expr, DataIndex) or (is_narrowed and is_op(expr, "arith.index_cast")):
        return operands[0]
    if isinstance(expr, Polynomial):
        terms = []
        for places, coefficient in expr.label:
            factors = [operands[place] for place in places]
            if coefficient != 1 or not factors:
                factors.append(constant(element_type(index_type), coefficient))
            terms.append(functools.reduce(arith.muli, factors))
        return functools.reduce(arith.addi, terms)
    if isinstance(expr, IndexOp):
        return _index_op(expr, *operands)
    assert isinstance(expr, Op)
    if expr.name in _EXTREMA:
        return _extremum(expr.name, *operands)
    attributes = {}
    if expr.predicate:
        number = PREDICATES[expr.name].index(expr.predicate)
        attributes["predicate"] = ir.IntegerAttr.get(element_type("i64"), number)
    return _create(expr.name, element_type(expr.dtype), operands, attributes)


def _index_op(expr: IndexOp, x: ir.Value, y: ir.Value) -> ir.Value:
    if expr.name in ("min", "max"):
        return arith.minsi(x, y) if expr.name == "min" else arith.maxsi(x, y)
    if at_most(0, expr.pair[0]):
        if isinstance(x.type, ir.IndexType) and all(limits(each)[1] < 2**31 for each in expr.pair):
            return divide(x, y)[expr.name == "mod"]
        return arith.divui(x, y) if expr.name == "floordiv" else arith.remui(x, y)
    quotient = arith.floordivsi(x, y)
    return quotient if expr.name == "floordiv" else arith.subi(x, arith.muli(quotient, y))


def _create(
    op: str,
    type: ir.Type,
    operands: Sequence[ir.Value],
    attributes: dict[str, ir.Attribute] | None = None,
) -> ir.Value:
    if not needs_f32(op, operands[0].type):
        return ir.Operation.create(op, [type], operands, attributes).result
    f32, is_float = element_type("f32"), isinstance(type, ir.FloatType)
    operands = [arith.extf(f32, x) if isinstance(x.type, ir.FloatType) else x for x in operands]
    value = ir.Operation.create(op, [f32 if is_float else type], operands, attributes).result
    return arith.truncf(type, value) if is_float else value


def _extremum(op: str, x: ir.Value, y: ir.Value) -> ir.Value:
    """-0 is less than 0, but upstream's arith-expand gives the second of two equal operands."""
    winning_sign = 1.0 if op == "arith.maximumf" else -1.0
    for other, bound in ((x, y), (y, x)):
        if (source := producer(bound)) and source.name == "arith.constant":
            number = ir.FloatAttr(source.attributes["value"]).value
            if number != 0 or math.copysign(1, number) == winning_sign:  # as in a ReLU
                return _create(op, x.type, [other, bound])
    wide, equal = x.type if x.type.width > 32 else element_type("f32"), arith.CmpFPredicate.OEQ
    wide_x, wide_y = (each if each.type == wide else arith.extf(wide, each) for each in (x, y))
    sign = _create("math.copysign", wide, [constant(wide, 1), wide_x])
    has_winning_sign = arith.cmpf(equal, sign, constant(wide, winning_sign))
    wins_tie = arith.andi(arith.cmpf(equal, wide_x, wide_y), has_winning_sign)
    value = arith.select(wins_tie, wide_x, _create(op, wide, [wide_x, wide_y]))
    return value if x.type == wide else arith.truncf(x.type, value)
