"""Loads of B on PVC, when K is odd.

PVC is reported to check the bounds of a VNNI load by pairs of rows, and so to corrupt the last row
of a surface of odd height (intel-xpu-backend-for-triton, pull request 7965).
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import vector

from xeschedule.kinds.matmul import formats
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import attributes_of, element_type, find
from xeschedule.schedule.plan import rewrite


@rewrite()
def avoid_odd_vnni_loads(module: ir.Module, plan: MatmulPlan) -> None:
    """A plain load gives each lane the same bytes, which Intel's compiler then packs by moves."""
    problem, size = plan.problem, formats.bits(plan.problem, "b")
    if plan.chip != "pvc" or size != 16 or problem.k % 2 == 0:
        return
    for load in find(module, "xevm.blockload2d"):
        if load.attributes["pack_register"].value:
            halves = ir.VectorType.get([2 * load.result.type.shape[0]], element_type("i16"))
            attributes = attributes_of(load) | {"pack_register": ir.BoolAttr.get(False)}
            with ir.InsertionPoint(load):
                plain = ir.Operation.create(load.name, [halves], list(load.operands), attributes)
                load.result.replace_all_uses_with(vector.bitcast(load.result.type, plain.result))
            load.erase()
