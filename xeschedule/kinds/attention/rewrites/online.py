"""The online softmax. It changes the algorithm, so no upstream transform derives it."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, linalg, scf, tensor

from xeschedule.kinds.attention.form import LOWEST
from xeschedule.kinds.attention.linalg import part_bounds, score_and_scale
from xeschedule.kinds.attention.ops import Tensor, filled, generic, rounded, weight
from xeschedule.kinds.attention.plan import AttentionPlan, attention_gap
from xeschedule.kinds.attention.rewrites.workgroups import values_in
from xeschedule.kinds.attention.shape import limits_of_rows
from xeschedule.mlir_support import element_type, find, index_constant, producer, users
from xeschedule.program.indices import Axis, Index, as_expr, ceil_div, least, most
from xeschedule.schedule.memrefs import DYNAMIC
from xeschedule.schedule.plan import rewrite
from xeschedule.schedule.scalars import emit


@rewrite(attention_gap)
def make_softmax_online(module: ir.Module, plan: AttentionPlan) -> None:
    """Replace a workgroup's two whole matmuls, and the reductions between, by loops over the keys.

    The first loop takes the steps in which every key is visible, and so has no mask. The second
    takes the rest, up to the last key that any row of the workgroup sees.
    """
    (forall,) = find(module, "scf.forall")
    first, second = find(forall, "linalg.matmul")
    functions: list[ir.Operation] = []  # of the scores; the last one hides keys
    value = _producer(second.operands[0]).operands[0]
    while value != first.result:
        functions.insert(0, _producer(value))
        value = functions[0].operands[0]
    operands = first.operands[0], _producer(first.operands[1]).operands[0], second.operands[1]

    rows = plan.params.wg_queries
    block = Axis("block", ceil_div(plan.form.row.size, rows))
    with ir.InsertionPoint(second):
        bounds = map(as_expr, _bounds(plan, block * rows))
        start, edge, end = emit(list(bounds), values_in(forall, plan, block))
        state = [second.operands[2], filled([rows], 0), filled([rows], LOWEST.value)]
        for lower, upper, step, applied in (
            (start, edge, plan.params.key_step, functions[:-1]),
            (edge, end, plan.edge_step, functions),
        ):
            loop = scf.ForOp(lower, upper, index_constant(step), state)
            with ir.InsertionPoint(loop.body):
                scf.YieldOp(_step(plan, loop, step, operands, applied))
            state = list(loop.results)
    (finish,) = users(second.result)
    for position, result in enumerate(state):
        finish.operands[position] = result


def _bounds(plan: AttentionPlan, row: Index) -> tuple[Index, Index, Index]:
    """The workgroup's first key, the first step with a key hidden from some row, and the end."""
    form, step = plan.form, plan.params.key_step
    start, end = part_bounds(form, step)
    seen_by_all = end
    if form.limit is not None:
        fewest, greatest = limits_of_rows(form, row, row + plan.params.wg_queries - 1)
        seen_by_all, end = least(end, fewest), least(end, greatest)
    return start, most(start, seen_by_all) // step * step, end


def _step(
    plan: AttentionPlan,
    loop: scf.ForOp,
    keys: int,
    operands: Sequence[ir.Value],
    functions: Sequence[ir.Operation],
) -> list[ir.Value]:
    """The output, the sum and the maximum, after `keys` more keys."""
    (q, k, v), key = operands, loop.induction_variable
    rows, dtype, (_, scale) = plan.params.wg_queries, plan.form.v.dtype, score_and_scale(plan.form)
    output, total, maximum = map(Tensor, loop.inner_iter_args, ("ie", "i", "i"))

    def empty(dimensions: str, dtype: str = "f32") -> Tensor:
        sizes = [{"i": rows, "j": keys, "d": plan.depth}[each] for each in dimensions]
        return Tensor(tensor.empty(sizes, element_type(dtype)), dimensions)

    def weights_of(x: Tensor, dimensions: str) -> Tensor:
        return generic([x, greater], empty(dimensions), lambda x, m, _: weight(x, m, scale))

    def rescaled(x: Tensor) -> Tensor:
        return generic([decay], x, lambda factor, x: arith.mulf(x, factor))

    k = linalg.transpose(_rows(k, key, keys), outs=[empty("dj", dtype).value], permutation=[1, 0])
    x = linalg.matmul(q, k.results[0], outs=[filled([rows, keys], 0)])
    for function in functions:
        x = _from_key(function, key, x, empty("ij").value)
    scores = Tensor(x, "ij")
    greater = generic([scores], maximum, arith.maxnumf)
    decay, weights = weights_of(maximum, "i"), weights_of(scores, "ij")
    total = generic([weights], rescaled(total), arith.addf)
    narrow = generic([weights], empty("ij", dtype), lambda x, _: rounded(x, dtype))
    summed = linalg.matmul(narrow.value, _rows(v, key, keys), outs=[rescaled(output).value])
    return [summed, total.value, greater.value]


def _rows(matrix: ir.Value, first: ir.Value, count: int) -> ir.Value:
    shape = [count, matrix.type.shape[1]]
    type = ir.RankedTensorType.get(shape, matrix.type.element_type)
    return tensor.extract_slice(type, matrix, [first], [], [], [DYNAMIC, 0], shape, [1, 1])


def _from_key(function: ir.Operation, key: ir.Value, scores: ir.Value, out: ir.Value) -> ir.Value:
    """A copy of a generic over all the keys, for the scores that start at `key`."""
    copy = function.clone().operation
    copy.operands[0], copy.operands[1] = scores, out
    copy.result.set_type(out.type)
    for index in find(copy, "linalg.index"):
        if index.attributes["dim"].value == 1:
            shifted = arith.addi(index.result, key, ip=ir.InsertionPoint.after(index))
            index.result.replace_all_uses_except(shifted, shifted.owner.operation)
    return copy.result


def _producer(value: ir.Value) -> ir.Operation:
    if (op := producer(value)) is None or not op.name.startswith("linalg."):
        raise ValueError("a workgroup's tile is not one chain of linalg ops")
    return op
