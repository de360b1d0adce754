"""The program that a softmax or a norm stands for."""

from __future__ import annotations

from collections.abc import Callable

from xeschedule.kinds.reduction.problem import LayerNorm, Norm, RowProblem
from xeschedule.kinds.reduction.rows import COLUMN, KIND, total_along
from xeschedule.payloads.problem import FUNCTION
from xeschedule.program.buffers import Access, Buffer
from xeschedule.program.expr import Expr
from xeschedule.program.indices import Axis
from xeschedule.program.loops import Load
from xeschedule.program.ops import apply, arith, convert, number
from xeschedule.program.program import Program
from xeschedule.program.shapes import ANONYMOUS, shape_of, static
from xeschedule.program.spec import Dispatch, Operand, View

Element = Callable[[Axis], Expr]  # of a row, at a position along it


def program_of(problem: RowProblem) -> Program:
    """One kernel, on the buffers x, weight, bias and y."""
    row, column = Axis(f"{ANONYMOUS}row", problem.rows), Axis(COLUMN, problem.columns)
    buffers: dict[str, Buffer] = {}

    def element(
        name: str, *axes: Axis, dtype: str = problem.dtype, access: Access = "read"
    ) -> Load:
        buffers[name] = Buffer(name, shape_of(axes), dtype, access)
        return Load(Operand(name, View.dense(dtype, shape_of(axes))), dtype, axes)

    def x(at: Axis) -> Expr:
        return convert(element("x", row, at), "f32")

    if isinstance(problem, Norm):
        y = _normalized(
            _centred(x, column) if isinstance(problem, LayerNorm) else x, column, problem
        )
        y = arith("mulf", y, convert(element("weight", column), "f32"))
        if isinstance(problem, LayerNorm):
            y = arith("addf", y, convert(element("bias", column), "f32"))
    else:
        y = _softmax(x, column)
    out = element("y", row, column, dtype=problem.out_dtype or problem.dtype, access="write")
    dispatch = Dispatch.of(KIND, [row, column], [out], [convert(y, out.dtype)])
    return Program(FUNCTION, buffers, (dispatch,))


def _softmax(x: Element, column: Axis) -> Expr:
    top = total_along("arith.maximumf", x, column.size)

    def weight(at: Axis) -> Expr:
        return apply("math.exp", "f32", arith("subf", x(at), top))

    return arith("divf", weight(column), total_along("arith.addf", weight, column.size))


def _centred(x: Element, column: Axis) -> Element:
    mean = _mean(x, column)
    return lambda at: arith("subf", x(at), mean)


def _normalized(x: Element, column: Axis, problem: Norm) -> Expr:
    variance = _mean(lambda at: arith("mulf", x(at), x(at)), column)
    factor = apply("math.rsqrt", "f32", arith("addf", variance, number(problem.eps, "f32")))
    return arith("mulf", x(column), factor)


def _mean(term: Element, column: Axis) -> Expr:
    total = total_along("arith.addf", term, column.size)
    return arith("divf", total, number(static(column.size), "f32"))
