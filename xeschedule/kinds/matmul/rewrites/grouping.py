"""The order in which workgroups walk the output. No transform op remaps block ids."""

from __future__ import annotations

from collections.abc import Iterator

from mlir import ir
from mlir.dialects import gpu

from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import body_of, find
from xeschedule.program.expr import Expr
from xeschedule.program.indices import Axis, Symbol, as_expr, ceil_div
from xeschedule.schedule.plan import Gap, rewrite
from xeschedule.schedule.scalars import emit
from xeschedule.targets import MAX_HEIGHT


def _gaps(plan: MatmulPlan) -> Iterator[Gap]:
    if plan.params.group_m > 1:
        yield Gap(f"auto_group_m={plan.params.group_m}", "set it to 1")


@rewrite(_gaps)
def group_workgroups(module: ir.Module, plan: MatmulPlan) -> None:
    """Walk bands of `group_m` rows column by column, so that neighbours share tiles of A and B."""
    if plan.params.group_m == 1:
        return
    (kernel,) = find(module, "gpu.func")
    old = find(kernel, "gpu.block_id")
    with ir.InsertionPoint.at_block_begin(body_of(kernel)):
        x, y = gpu.block_id(gpu.Dimension.x), gpu.block_id(gpu.Dimension.y)
        matmul, known = plan.contraction, dict[Expr, ir.Value]()
        rows = ceil_div(matmul.spec.axes[-2].size, plan.params.wg_d0)
        columns = ceil_div(matmul.sizes["n"], plan.params.wg_d1)
        if not isinstance(rows, int):
            rows = Symbol("rows", 1, MAX_HEIGHT)
            known[rows] = gpu.grid_dim(gpu.Dimension.y)
        down, across = Axis("y", rows), Axis("x", columns)
        tile = plan.params.tile_at(down, across, rows, columns)
        row, column = emit(list(map(as_expr, tile)), {**known, down: y, across: x})
        new = {x.owner.attributes["dimension"]: column, y.owner.attributes["dimension"]: row}
    for block_id in old:
        if (value := new.get(block_id.attributes["dimension"])) is not None:
            block_id.result.replace_all_uses_with(value)
