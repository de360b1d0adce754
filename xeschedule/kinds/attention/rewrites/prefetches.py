"""Prefetches of K and V.

Upstream's insert_prefetch takes only a loop that starts at a constant, and a load whose row is the
loop's counter itself.
"""

from __future__ import annotations

import itertools
import math

from mlir import ir
from mlir.dialects import arith

from xeschedule.kinds.attention.plan import AttentionPlan
from xeschedule.kinds.attention.rewrites.blocks import WIDTH
from xeschedule.kinds.attention.shape import whole
from xeschedule.mlir_support import attributes_of, body_of, find, index_constant, producer
from xeschedule.schedule.llvm22.view_loads import offsets_of
from xeschedule.schedule.memrefs import DYNAMIC
from xeschedule.schedule.plan import rewrite
from xeschedule.schedule.tile_layout import TileLayout
from xeschedule.targets import MAX_BLOCK_ROWS


@rewrite()
def prefetch_keys_and_values(module: ir.Module, plan: AttentionPlan) -> None:
    """The subgroups fetch each tile together: a few before the loops, then one in each step."""
    distance, step = plan.params.nb_prefetch, plan.params.key_step
    for number, loop in enumerate(find(module, "scf.for") if distance else ()):
        for dpas in find(loop, "xegpu.dpas"):
            load = dpas.operands[1].owner.operation
            if load.name == "vector.transpose":
                load = load.operands[0].owner.operation
            with ir.InsertionPoint(loop):
                descriptor, layout = _descriptor(load, plan.subgroups)
                row, column = offsets_of(load, loop)
                for ahead in range(0 if number else distance):
                    first = _in_first_step(row, loop)
                    _prefetch(load, descriptor, layout, first, ahead * step, column)
            with ir.InsertionPoint(load):
                _prefetch(load, descriptor, layout, row, distance * step, column)


def prefetch_layout(prefetch: ir.Operation, plan: AttentionPlan) -> TileLayout:
    """The bindings cannot read a layout's fields, so find it among those that we give."""
    tiles = itertools.product((plan.params.key_step, plan.edge_step), (plan.depth, plan.columns))
    for layout in (_layout(rows, columns, plan.subgroups) for rows, columns in tiles):
        if ir.Attribute.parse(str(layout)) == prefetch.attributes["layout"]:
            return layout
    raise ValueError("a prefetch has a layout other than the schedule gave it")


def _layout(rows: int, columns: int, subgroups: int) -> TileLayout:
    """The subgroups take the columns apart first, which keeps their prefetches tall."""
    columns = whole(columns, WIDTH)
    across = math.gcd(subgroups, columns // WIDTH)
    down = min(subgroups // across, rows)
    tile = (rows // down, columns // across)
    return TileLayout((down, across), tile, (min(tile[0], MAX_BLOCK_ROWS), WIDTH))


def _descriptor(load: ir.Operation, subgroups: int) -> tuple[ir.Value, TileLayout]:
    """The load's own, widened to whole prefetches."""
    (rows, columns), element = load.result.type.shape, load.result.type.element_type
    descriptor = load.operands[0].owner.operation.clone().operation.result
    shape = f"{rows}x{whole(columns, WIDTH)}x{element}"
    descriptor.set_type(ir.Type.parse(f"!xegpu.tensor_desc<{shape}>"))
    return descriptor, _layout(rows, columns, subgroups)


def _prefetch(
    load: ir.Operation,
    descriptor: ir.Value,
    layout: TileLayout,
    row: ir.Value,
    ahead: int,
    column: ir.Value,
) -> None:
    attributes = attributes_of(load) | {
        "const_offsets": ir.DenseI64ArrayAttr.get([DYNAMIC, DYNAMIC]),
        "layout": ir.Attribute.parse(str(layout)),
    }
    operands = [descriptor, arith.addi(row, index_constant(ahead)), column]
    ir.Operation.create("xegpu.prefetch_nd", [], operands, attributes)


def _in_first_step(index: ir.Value, loop: ir.Operation) -> ir.Value:
    if index == body_of(loop).arguments[0]:
        return loop.operands[0]
    if (op := producer(index)) is None or op.parent != loop:
        return index
    operands = [_in_first_step(operand, loop) for operand in op.operands]
    return ir.Operation.create(op.name, [index.type], operands, attributes_of(op)).result
