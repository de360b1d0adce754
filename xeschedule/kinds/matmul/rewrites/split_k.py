"""Split K within a workgroup, which has one grid of subgroups for each part.

The other parts hand their sums to the first through SLM. That one adds them in order, so the result
is the same on every run, and it alone runs the epilogue. XeGPU's layouts have no axis for K.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator

from mlir import ir
from mlir.dialects import arith, llvm, scf, vector

from xeschedule.kinds.matmul.rewrites.k_loop import (
    END,
    FIRST_CARRIED,
    counter,
    digit,
    k_loop,
    lane_id,
    replay,
    subgroup_id,
    times,
    to_i32,
    to_index,
)
from xeschedule.kinds.matmul.rewrites.prefetches import PREFETCH, prefetches_in
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import body_of, children, find, index_constant
from xeschedule.schedule.builtins import advanced, allocate_slm, barrier, i32
from xeschedule.schedule.plan import Gap, rewrite
from xeschedule.targets import LANES

SUM_BYTES = 4
Slots = Callable[[int, int], ir.Value]


def _gaps(plan: MatmulPlan) -> Iterator[Gap]:
    if plan.params.split_k > 1:
        yield Gap(f"auto_split_k={plan.params.split_k}", "set it to 1")


@rewrite(_gaps)
def split_k(module: ir.Module, plan: MatmulPlan) -> None:
    """The parts are equally long. Those that pass the end of K read zeros there."""
    if plan.params.split_k == 1:
        return
    (kernel,), loop, grid = find(module, "gpu.func"), k_loop(module), math.prod(plan.params.grid)
    old_ids, ops = find(kernel, "gpu.subgroup_id"), children(kernel)[:-1]
    with ir.InsertionPoint.at_block_begin(body_of(kernel)):
        subgroup = subgroup_id()
        part, place = arith.divui(subgroup, i32(grid)), to_index(digit(subgroup, 1, grid))
        is_first = arith.cmpi(arith.CmpIPredicate.eq, part, i32(0))
    for old in old_ids:
        old.result.replace_all_uses_with(place)
    with ir.InsertionPoint(children(kernel)[-1]):
        if loop is None:  # The first part has all of K.
            block = scf.IfOp(is_first).then_block
        else:
            ops = ops[ops.index(loop) + 1 :]
            uses = [[(use.owner, use.operand_number) for use in each.uses] for each in loop.results]
            _take_one_part(module, loop, plan, part, is_first)
            slot = _hand_over(loop, plan, subgroup)
            with ir.InsertionPoint(block := scf.IfOp(is_first).then_block):
                for index, own in enumerate(loop.results):
                    total = _added(own, [slot(n, index) for n in range(1, plan.params.split_k)])
                    for user, position in uses[index]:
                        user.operands[position] = total
    for op in ops:
        block.append(op)
    scf.YieldOp([], ip=ir.InsertionPoint(block))


def _take_one_part(
    module: ir.Module, loop: ir.Operation, plan: MatmulPlan, part: ir.Value, is_first: ir.Value
) -> None:
    params = plan.params
    length = params.k_steps(plan.problem.k) * params.k
    for op in children(loop.parent):
        if op.name == PREFETCH:
            op.erase()
    with ir.InsertionPoint(loop):
        loop.operands[END], start = index_constant(length), times(part, length)
        for position, init in list(enumerate(loop.operands))[FIRST_CARRIED:]:
            zero = 0.0 if isinstance(init.type.element_type, ir.FloatType) else 0
            zeros = vector.broadcast(init.type, arith.constant(init.type.element_type, zero))
            loop.operands[position] = arith.select(is_first, init, zeros)
    with ir.InsertionPoint.at_block_begin(body_of(loop)):
        # In 64 bits, LLVM would widen the counter, and no offset would fold into a message.
        narrow = to_i32(counter(loop))
        k = to_index(arith.addi(narrow, start))
        counter(loop).replace_all_uses_except(k, narrow.owner.operation)
    with ir.InsertionPoint(loop):  # The first prefetches are those of the steps before the start.
        for op, operand in prefetches_in(loop, module, plan).items():
            for step in range(-plan.operand(operand).distance, 0):
                replay(op, loop, {counter(loop): index_constant(step * params.k)})


def _hand_over(loop: ir.Operation, plan: MatmulPlan, subgroup: ir.Value) -> Slots:
    """All parts but the first store their sums. Gives the address of any of those."""
    type, grid = loop.results[0].type, math.prod(plan.params.grid)
    dtype, (rows,) = str(type.element_type), type.shape
    size = LANES * rows * len(loop.results)  # of one subgroup's sums
    slm = allocate_slm("partial_sums", dtype, (plan.params.split_k - 1) * grid * size)
    own = arith.addi(times(subgroup, size), times(lane_id(), rows))

    def slot(parts_later: int, index: int) -> ir.Value:
        offset = (parts_later - 1) * grid * size + index * LANES * rows
        return advanced(slm, dtype, arith.addi(own, i32(offset)))

    is_later = arith.cmpi(arith.CmpIPredicate.uge, subgroup, i32(grid))
    with ir.InsertionPoint(scf.IfOp(is_later).then_block):
        for index, value in enumerate(loop.results):
            llvm.store(value, slot(0, index), alignment=SUM_BYTES * rows)
        scf.YieldOp([])
    barrier()
    return slot


def _added(total: ir.Value, addresses: Iterable[ir.Value]) -> ir.Value:
    add = arith.addf if isinstance(total.type.element_type, ir.FloatType) else arith.addi
    for address in addresses:
        total = add(
            total, llvm.load(total.type, address, alignment=SUM_BYTES * total.type.shape[0])
        )
    return total
