"""Split the keys among workgroups, so that a few queries still fill the GPU.

Each part leaves its output, maximum and sum, and a small generic kernel combines them.
"""

from __future__ import annotations

from dataclasses import replace

from xeschedule.kinds.attention.form import (
    LOWEST,
    MAXIMUM,
    OUTPUT,
    PART,
    TOTAL,
    ZERO,
    form_of,
    keys_per_part,
)
from xeschedule.kinds.attention.limits import KIND
from xeschedule.kinds.attention.shape import whole
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Expr, rewrite, substitute
from xeschedule.program.indices import Axis, Index, as_expr, least
from xeschedule.program.loops import Load, reduce
from xeschedule.program.ops import apply, arith, compare
from xeschedule.program.program import Program
from xeschedule.program.shapes import row_major, shape_of, static
from xeschedule.program.spec import Dispatch, KernelSpec, Operand, View
from xeschedule.targets import LANES

PARTS = "parts"  # the intermediate buffer


def split_keys(spec: KernelSpec, parts: int, step: int) -> Program:
    """A row of a part holds its output, and then two more columns: its maximum and its sum."""
    form, part = form_of(spec), Axis(PART, parts)
    columns = static(form.column.size)
    wide = Axis(form.column.name, columns + 2)
    axes = (*form.batch, part, form.row, wide)
    shape = (*shape_of(axes[:-1]), whole(columns + 2, LANES))
    partial = Operand(PARTS, View("f32", shape_of(axes), row_major(shape)))

    def stored(column: Index) -> Load:
        return Load(partial, "f32", [*axes[:-1], column])

    def on_buffers(expr: Expr) -> Expr:
        if not (isinstance(expr, Load) and isinstance(expr.source, int)):
            return expr
        return Load(Operand(str(expr.source), spec.views[expr.source]), expr.dtype, expr.indices)

    statistic = arith("select", compare("eq", wide, as_expr(columns)), MAXIMUM, TOTAL)
    first = replace(
        form,
        axes=axes,
        v=Load(form.v.source, form.v.dtype, [*form.v.indices[:-1], least(wide, columns - 1)]),
        finish=arith("select", compare("slt", wide, as_expr(columns)), OUTPUT, statistic),
        in_part=compare("eq", as_expr(form.key // keys_per_part(form.key.size, parts, step)), part),
    )

    maximum = reduce("arith.maxnumf", [part], stored(columns), LOWEST)
    weight = apply("math.exp", "f32", arith("subf", stored(columns), maximum))
    output, total = (
        reduce("arith.addf", [part], arith("mulf", weight, stored(column)), ZERO)
        for column in (form.column, columns + 1)
    )
    combined = substitute(form.finish, {OUTPUT: output, TOTAL: total})
    partials, combined, store = rewrite([first.result(), combined, *spec.stores], on_buffers)
    dispatches = (
        Dispatch.of(KIND, axes, [stored(wide)], [partials]),
        Dispatch.of("generic", form.axes, [store], [combined]),
    )
    return Program(KIND, {PARTS: Buffer(PARTS, shape, "f32", "scratch")}, dispatches)
