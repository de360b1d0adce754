"""The order in which workgroups walk the output. No transform op remaps block ids."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, gpu

from xeschedule.mlir_support import body_of, find
from xeschedule.schedule.plan import Plan


def group_workgroups(module: ir.Module, plan: Plan) -> None:
    """Walk bands of `group_m` rows column by column, so that neighbours share tiles of A and B.

    The last band may be shorter. `Kernel.tile_of` is the same mapping, for the host.
    """
    if plan.params.group_m == 1:
        return
    (kernel,) = find(module, "gpu.func")
    columns, rows, _ = ir.DenseI32ArrayAttr(kernel.attributes["known_grid_size"])
    old = find(kernel, "gpu.block_id")
    with ir.InsertionPoint.at_block_begin(body_of(kernel)):
        band, columns, rows = (
            arith.constant(ir.IndexType.get(), size)
            for size in (min(plan.params.group_m, rows), columns, rows)
        )
        x, y = gpu.block_id(gpu.Dimension.x), gpu.block_id(gpu.Dimension.y)
        row_in_band = arith.remui(y, band)
        first_row = arith.subi(y, row_in_band)
        height = arith.minui(band, arith.subi(rows, first_row))
        position = arith.addi(arith.muli(row_in_band, columns), x)
        new = {
            x.owner.attributes["dimension"]: arith.divui(position, height),
            y.owner.attributes["dimension"]: arith.addi(first_row, arith.remui(position, height)),
        }
    for block_id in old:
        if (value := new.get(block_id.attributes["dimension"])) is not None:
            block_id.result.replace_all_uses_with(value)
