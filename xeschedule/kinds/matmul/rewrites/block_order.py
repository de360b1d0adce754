"""The epilogue, one 8×16 block of the accumulator at a time.

Upstream unrolls op by op, so every intermediate value is as large as the accumulator. Intel's
compiler keeps that order wherever a math function has branches, and spills.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, scf

from xeschedule.kinds.matmul.rewrites.k_loop import Values, digit, times, to_i32, to_index
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import attributes_of, children, find, index_constant, producer, users
from xeschedule.program.expr import post_order
from xeschedule.schedule.builtins import i32
from xeschedule.schedule.llvm22.view_loads import offsets_of
from xeschedule.schedule.memrefs import DYNAMIC
from xeschedule.schedule.plan import rewrite
from xeschedule.targets import DPAS_M, DPAS_N

_ACCESSES = ("xegpu.load_nd", "xegpu.store_nd")
_SUMS = ("scf.for", "xegpu.dpas")


@rewrite()
def roll_epilogue(module: ir.Module, plan: MatmulPlan) -> None:
    """A long epilogue becomes a loop, which Intel's compiler builds many times faster.

    store f(%s0)[0, 0]             scf.for %i = 0 to 3 {
    store f(%s1)[0, 16]     =>       store f(%i == 2 ? %s2 : %i == 1 ? %s1 : %s0)[0, 16 * %i]
    store f(%s2)[0, 32]            }

    Carrying the sums through the loop, and shifting them along, would take twice their registers.
    """
    stores = find(module, "xegpu.store_nd")
    if not plan.contraction.epilogue_cost.is_long or len(stores) == 1:
        return
    (kernel,), across = find(module, "gpu.func"), plan.params.sg_d1 // DPAS_N
    sums = [_sum_behind(store) for store in stores]
    with ir.InsertionPoint(children(kernel)[-1]):
        loop = scf.ForOp(*map(index_constant, (0, len(stores), 1)))
    with ir.InsertionPoint(loop.body):
        number = to_i32(loop.induction_variable)
        shift = [
            to_index(times(digit(number, across, len(stores)), DPAS_M)),
            to_index(times(digit(number, 1, across), DPAS_N)),
        ]
        values = {sums[0]: sums[0]}
        for place, total in enumerate(sums[1:], 1):
            is_due = arith.cmpi(arith.CmpIPredicate.eq, number, i32(place))
            values[sums[0]] = arith.select(is_due, total, values[sums[0]])
        for op in _work_of(stores[0]):
            if op.name in _ACCESSES or any(each in values for each in op.operands):
                values.update(zip(op.results, _copy(op, values, shift).results, strict=True))
        scf.YieldOp([])
    for op in reversed(list(dict.fromkeys(op for store in stores for op in _work_of(store)))):
        if not any(users(each) for each in op.results):  # As calls, they would not count as dead.
            op.erase()


def _work_of(store: ir.Operation) -> list[ir.Operation]:
    """The ops between the sum and the store, each after those that it uses."""
    return list(post_order([store], lambda op: [x for x in _producers(op) if x.name not in _SUMS]))


def _sum_behind(store: ir.Operation) -> ir.Value:
    operands = (value for op in _work_of(store) for value in op.operands)
    (total,) = {value for value in operands if (op := producer(value)) and op.name in _SUMS}
    return total


def _copy(op: ir.Operation, values: Values, shift: list[ir.Value]) -> ir.Operation:
    operands, attributes = [values.get(each, each) for each in op.operands], attributes_of(op)
    if op.name in _ACCESSES:
        operands = [each for each in operands if not isinstance(each.type, ir.IndexType)]
        operands += map(arith.addi, offsets_of(op), shift)
        attributes["const_offsets"] = ir.DenseI64ArrayAttr.get([DYNAMIC] * 2)
    return ir.Operation.create(op.name, [x.type for x in op.results], operands, attributes)


@rewrite()
def order_epilogue(module: ir.Module, plan: MatmulPlan) -> None:
    """In any other, each op that only the stores need moves down to the first of them that does."""
    (kernel,), matmul = find(module, "gpu.func"), plan.contraction
    *ops, end = children(kernel)
    stores = [op for op in ops if op.name == "xegpu.store_nd"]
    if matmul.result == matmul.total:
        return
    others = [op for op in ops if op.name in (*_SUMS, "xegpu.prefetch_nd")]
    fixed = set(post_order(others, _producers))
    for op in list(post_order(stores, lambda op: [x for x in _producers(op) if x not in fixed])):
        op.move_before(end)


def _producers(op: ir.Operation) -> list[ir.Operation]:
    """Of what it uses, in its regions too."""
    operands = (value for each in find(op) for value in each.operands)
    return [each for each in map(producer, operands) if each]
