"""The padding of a result's rows.

A 2-D block store cannot end in the middle of a surface's row, so it writes the padding too. A
later matmul may sum over that, and then it must be zero.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, gpu, vector

from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import element_type, find
from xeschedule.schedule.plan import rewrite

X, DATA = 4, 6  # among the operands of xevm.blockstore2d


@rewrite()
def store_zeros_in_padding(module: ir.Module, plan: MatmulPlan) -> None:
    """A lane stores one column, so it takes one comparison."""
    matmul, i32 = plan.contraction, element_type("i32")
    if matmul.spec.views[matmul.out.source].shape[-1] == matmul.sizes["n"]:
        return
    for store in find(module, "xevm.blockstore2d"):
        with ir.InsertionPoint(store):
            data = store.operands[DATA]
            column = arith.addi(store.operands[X], arith.index_cast(i32, gpu.lane_id()))
            inside = arith.cmpi(
                arith.CmpIPredicate.slt, column, arith.constant(i32, plan.problem.n)
            )
            zeros = vector.broadcast(data.type, arith.constant(data.type.element_type, 0))
            store.operands[DATA] = arith.select(inside, data, zeros)
