"""A long reduction with few results, as two kernels: one reduces parts, and one combines them."""

from __future__ import annotations

from xeschedule.kinds.generic.knobs import KIND
from xeschedule.params.record import Params
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Expr, substitute, substitute_all
from xeschedule.program.indices import Axis, Index, as_expr
from xeschedule.program.loops import Load, Reduce, neutral, reduce, reductions_in
from xeschedule.program.program import Program
from xeschedule.program.shapes import shape_of, typical
from xeschedule.program.spec import Dispatch, KernelSpec, Operand, View

PARTIALS = "partials"


def divisible_axis(spec: KernelSpec) -> Axis | None:
    """The longest axis of the kernel's one reduction, if that allows any order."""
    found = reductions_in(*spec.results)
    if len(found) != 1 or not isinstance(found[0], Reduce):
        return None
    return max(found[0].axes, key=lambda axis: typical(axis.size))


def in_parts(spec: KernelSpec, params: Params) -> Program | None:
    """The parts are equal, and of whole steps. The second kernel takes the terms left over."""
    axis = divisible_axis(spec)
    if axis is None or params.k_parts == 1:
        return None
    stores, results = spec.on_buffers(spec.stores), spec.on_buffers(spec.results)
    (total,) = reductions_in(*results)
    assert isinstance(total, Reduce)
    step = params.lane_k if axis == total.axes[-1] else 1
    length = axis.size // (params.k_parts * step) * step
    if length == 0:
        return None

    def along(new: Axis, start: Index, init: Expr) -> Expr:
        term = substitute(total.term, {axis: as_expr(start + new)})
        return reduce(total.combiner, [new if x == axis else x for x in total.axes], term, init)

    part, done = Axis("part", params.k_parts), params.k_parts * length
    own = [each for each in spec.axes if each in total.term.free]
    # Lanes that share a reduction read along the parts, and else neighbouring lanes read across.
    axes = [*own, part] if params.k_lanes > 1 else [part, *own]
    buffer = Buffer(PARTIALS, shape_of(axes), total.dtype, "scratch")
    partial = Load(Operand(PARTIALS, View.dense(total.dtype, buffer.shape)), total.dtype, axes)
    each_part = along(Axis("term", length), part * length, neutral(total.combiner, total.dtype))
    whole = reduce(total.combiner, [part], partial, total.init)
    if done != axis.size:
        rest = along(Axis("rest", axis.size - done), done, neutral(total.combiner, total.dtype))
        whole = reduce(total.combiner, [], rest, whole)
    first = Dispatch.of(KIND, axes, [partial], [each_part])
    second = Dispatch.of(KIND, spec.axes, stores, substitute_all(results, {total: whole}))
    return Program("", {PARTIALS: buffer}, (first, second))
