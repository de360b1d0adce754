"""Tiles of a static shape, when M is not known until run time.

The operands are extended to whole tiles, but upstream's tiling cannot see that from their sizes.
"""

from __future__ import annotations

from mlir import ir
from mlir.passmanager import PassManager

from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.schedule.llvm22.edges import make_tiles_whole
from xeschedule.schedule.plan import rewrite


@rewrite()
def make_tiles_static(module: ir.Module, plan: MatmulPlan) -> None:
    if plan.contraction.spec.symbols:
        make_tiles_whole(module, plan.params.wg_d0)
        PassManager.parse("builtin.module(canonicalize, cse)").run(module.operation)
