"""`auto_row_parts`: one kernel sums up the parts of each row, and a second one finishes it."""

from __future__ import annotations

from collections.abc import Callable

from xeschedule.kinds.reduction.online import Summary, passes
from xeschedule.kinds.reduction.rows import KIND, rows_of, total_along
from xeschedule.params.record import Params
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Expr, collect, substitute, substitute_all
from xeschedule.program.indices import Axis, Index, as_expr
from xeschedule.program.loops import Load, Reduce, reduce
from xeschedule.program.ops import apply
from xeschedule.program.program import Program
from xeschedule.program.shapes import shape_of
from xeschedule.program.spec import Dispatch, KernelSpec, Operand, View


def can_split(spec: KernelSpec) -> bool:
    return len(passes(rows_of(spec).totals)) == 1


def in_parts(spec: KernelSpec, params: Params) -> Program | None:
    """The parts are equal, and of whole loads. The second kernel takes the elements left over."""
    rows, count = rows_of(spec), params.row_parts
    length = rows.length // (count * params.lane_d1) * params.lane_d1
    if count == 1 or length == 0 or not can_split(spec):
        return None
    stores, results = spec.on_buffers(spec.stores), spec.on_buffers(spec.results)
    axes = [*rows.axes, part := Axis("part", count)]
    partials: dict[Expr, Load] = {}
    finished: dict[Expr, Expr] = {}

    def stored(state: Expr) -> Expr:
        if part not in state.free:
            return state
        operand = Operand(f"partial{len(partials)}", View.dense(state.dtype, shape_of(axes)))
        return partials.setdefault(state, Load(operand, state.dtype, axes))

    def at(expr: Expr, total: Reduce, index: Index) -> Expr:
        return substitute(expr, {**finished, total.axes[0]: as_expr(index)})

    def state_of(summary: Summary) -> list[Expr]:
        def over(combiner: str, function: Callable[[Expr], Expr]) -> Expr:
            def term_at(axis: Axis) -> Expr:
                return function(at(summary.value, summary.total, part * length + axis))

            return total_along(combiner, term_at, length)

        size = apply("arith.index_cast", "i64", as_expr(length))
        return [stored(each) for each in summary.of_part(over, size)]

    (summaries,) = passes(collect(Reduce, *results))
    for number, summary in enumerate(summaries):
        total = summary.total
        init, centre = substitute_all([total.init, summary.centre or total.init], finished)
        if (left := rows.length - count * length) != 0:
            rest = Axis(f"rest{number}", left)
            init = reduce(
                total.combiner, [rest], at(total.term, total, count * length + rest), init
            )
        state, each = state_of(summary), Axis(f"part{number}", count)
        term = summary.share(substitute_all(state, {part: each}), centre)
        finished[total] = reduce(total.combiner, [each], term, init)

    names = {load.source.buffer: load.dtype for load in partials.values()}
    return Program(
        "",
        {name: Buffer(name, shape_of(axes), dtype, "scratch") for name, dtype in names.items()},
        (
            Dispatch.of(KIND, axes, list(partials.values()), list(partials)),
            Dispatch.of(KIND, spec.axes, stores, substitute_all(results, finished)),
        ),
    )
