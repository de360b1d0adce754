"""DPAS of 1, 2 and 4 rows, for an M that never fills 8.

The tiles stay 8 rows high through the schedule, since LLVM 22 cannot distribute one of a single
row. The rows that M never reaches are dropped here, from the loads of A and from the accumulator.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import vector

from xeschedule.kinds.matmul.rewrites.k_loop import FIRST_CARRIED, k_loop
from xeschedule.kinds.matmul.rewrites.products import ACCUMULATOR
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import body_of, element_type, find
from xeschedule.schedule.plan import rewrite
from xeschedule.targets import DPAS_K, DPAS_M, DPAS_N


@rewrite()
def drop_rows(module: ir.Module, plan: MatmulPlan) -> None:
    if (rows := plan.dpas_rows) == DPAS_M:
        return

    def shorten(value: ir.Value) -> None:
        value.set_type(ir.VectorType.get([rows], value.type.element_type))

    products, loop = find(module, "xevm.mma"), k_loop(module)
    sums = [op.result for op in products]
    entries = [(op, ACCUMULATOR) for op in products]
    if loop:
        sums += [*loop.results, *list(body_of(loop).arguments)[1:]]
        entries += [(loop, FIRST_CARRIED + at) for at in range(len(loop.results))]
    for op in products:
        shape = f"#xevm.mma_shape<m = {rows}, n = {DPAS_N}, k = {DPAS_K}>"
        op.attributes["shape"] = ir.Attribute.parse(shape)
        while op.name != "xevm.blockload2d":
            shorten(op.operands[0])
            op = op.operands[0].owner.operation
        op.attributes["tile_height"] = ir.IntegerAttr.get(element_type("i32"), rows)
    for value in sums:
        shorten(value)
        for user, position in [(use.owner.operation, use.operand_number) for use in value.uses]:
            if user.name not in ("xevm.mma", "scf.yield"):
                with ir.InsertionPoint(user):  # What the other rows hold is never stored.
                    mask = [row % rows for row in range(DPAS_M)]
                    user.operands[position] = vector.shuffle(value, value, mask)
    for op, position in entries:
        if (init := op.operands[position]) not in sums:
            with ir.InsertionPoint(op):
                op.operands[position] = vector.shuffle(init, init, list(range(rows)))
