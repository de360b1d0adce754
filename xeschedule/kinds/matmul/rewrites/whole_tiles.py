"""Tiles of a static shape, when M is not known until run time.

The operands are extended to whole tiles, but upstream's tiling cannot see that from their sizes.
"""

from __future__ import annotations

from mlir import ir
from mlir.passmanager import PassManager

from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import find, index_constant
from xeschedule.schedule.plan import rewrite


@rewrite()
def make_tiles_static(module: ir.Module, plan: MatmulPlan) -> None:
    """`affine.min(rows - row, auto_wg_d0)`  =>  `auto_wg_d0`"""
    if not plan.contraction.spec.symbols:
        return
    for op in find(module, "affine.min"):
        with ir.InsertionPoint(op):
            op.result.replace_all_uses_with(index_constant(plan.params.wg_d0))
    PassManager.parse("builtin.module(canonicalize, cse)").run(module.operation)
