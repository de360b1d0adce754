"""Statistics in f32. torch-mlir writes a norm's in f64, which is far slower on Xe2."""

from __future__ import annotations

from xeschedule.payloads.nest import Nest
from xeschedule.program.expr import Constant, Expr, collect, rewrite
from xeschedule.program.loops import Load, Reduce, reduce
from xeschedule.program.ops import Op, apply, convert, is_op, number

# Of f32 operands, these give the same in f32 as they do in f64 and then rounded.
_SAME_IN_F32 = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf")
_NORMAL = (2.0**-126, 2.0**127)


def with_f32_statistics(nest: Nest) -> Nest:
    """Narrow each sum, and the arithmetic on its result, unless the kernel has an array of f64."""
    if any(load.dtype == "f64" for load in collect(Load, *nest.stores, *nest.results)):
        return nest
    statistics: set[Expr] = set()

    def narrowed(expr: Expr) -> Expr:
        if isinstance(expr, Reduce) and (expr.combiner, expr.dtype) == ("arith.addf", "f64"):
            if not all(map(_fits, collect(Constant, expr))):
                return expr
            single = reduce(expr.combiner, expr.axes, _single(expr.term), _single(expr.init))
        elif isinstance(expr, Op) and _is_narrow(expr) and statistics.intersection(expr.operands):
            single = apply(expr.name, "f32", *map(_single, expr.operands))
        else:
            return expr
        statistics.add(wide := convert(single, "f64"))
        return wide

    return nest.with_results(*rewrite(nest.results, narrowed))


def _is_narrow(op: Expr) -> bool:
    """Whether it computes in f64, from numbers that f32 holds."""
    return op.dtype == "f64" and all(
        each.dtype == "f64" and (is_op(each, "arith.extf") or _fits(each)) for each in op.operands
    )


def _fits(expr: Expr) -> bool:
    if not isinstance(expr, Constant):
        return False
    size = abs(expr.value)
    return not (0 < size < _NORMAL[0] or _NORMAL[1] < size < float("inf"))


def _single(expr: Expr) -> Expr:
    if isinstance(expr, Constant):
        return number(expr.value, "f32")
    if is_op(expr, *_SAME_IN_F32) and all(is_op(each, "arith.extf") for each in expr.operands):
        return apply(expr.label[0], "f32", *map(_single, expr.operands))
    return convert(expr, "f32")
