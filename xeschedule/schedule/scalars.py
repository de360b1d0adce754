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
from xeschedule.program.indices import DataIndex, IndexOp, Polynomial, at_most
from xeschedule.program.ops import PREDICATES, Op, is_op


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


def needs_f32(op: str, type: ir.Type) -> bool:
    """Upstream's passes would widen these too, but drop the rounding between one and the next."""
    if isinstance(type, ir.BF16Type):
        return op not in ("arith.extf", "arith.bitcast")
    return isinstance(type, ir.F16Type) and op.startswith("math.")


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
    if expr.name in ("arith.maximumf", "arith.minimumf"):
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
    f32, is_test = element_type("f32"), type == element_type("i1")
    operands = [arith.extf(f32, operand) for operand in operands]
    value = ir.Operation.create(op, [type if is_test else f32], operands, attributes).result
    return value if is_test else arith.truncf(type, value)


def _extremum(op: str, x: ir.Value, y: ir.Value) -> ir.Value:
    """-0 is less than 0, but upstream's arith-expand gives the second of two equal operands."""
    winning_sign = 1.0 if op == "arith.maximumf" else -1.0
    for other, bound in ((x, y), (y, x)):
        if (source := producer(bound)) and source.name == "arith.constant":
            number = ir.FloatAttr(source.attributes["value"]).value
            if number != 0 or math.copysign(1, number) == winning_sign:  # as in a ReLU
                return _create(op, x.type, [other, bound])
    f32, equal = element_type("f32"), arith.CmpFPredicate.OEQ
    wide_x, wide_y = (each if each.type == f32 else arith.extf(f32, each) for each in (x, y))
    sign = _create("math.copysign", f32, [constant(f32, 1), wide_x])
    has_winning_sign = arith.cmpf(equal, sign, constant(f32, winning_sign))
    wins_tie = arith.andi(arith.cmpf(equal, wide_x, wide_y), has_winning_sign)
    value = arith.select(wins_tie, wide_x, _create(op, f32, [wide_x, wide_y]))
    return value if x.type == f32 else arith.truncf(x.type, value)
