"""What upstream's transform ops cannot do to a generic kernel."""

from __future__ import annotations

import functools

from mlir import ir
from mlir.dialects import arith, scf

from xeschedule.kinds.generic.plan import WHOLE, GenericPlan
from xeschedule.mlir_support import children, find, index_constant, producer
from xeschedule.program.indices import divides
from xeschedule.schedule.plan import Gap, rewrite


@rewrite(lambda plan: [Gap("a lane's tile that an edge cuts short")])
def separate_whole_tiles(module: ir.Module, plan: GenericPlan) -> None:
    """Only a tile of a constant size can be unrolled, and upstream peels no forall.

    linalg.generic : ?x?  =>  scf.if %whole { linalg.generic : 4x8 } else { linalg.generic : ?x? }
    """
    (generic,) = find(module, "linalg.generic")
    tiling, last = plan.tiling, producer(generic.operands[len(generic.operands) - 1])
    assert last is not None and last.name == "memref.subview"
    dynamic, gap = iter(last.opview.sizes), ir.ShapedType.get_dynamic_size()
    sizes = [next(dynamic) if n == gap else None for n in last.opview.static_sizes]
    ragged = {}
    with ir.InsertionPoint.at_block_begin(generic.block):
        for size, axis, n in zip(
            sizes[len(tiling.serial) :], tiling.axes, tiling.lane, strict=True
        ):
            if size is not None and divides(n, axis.size):
                size.replace_all_uses_with(index_constant(n))
            elif size is not None:
                ragged[size] = n
    if ragged:
        slices = [op for op in children(generic.parent) if op.name == "memref.subview"]
        with ir.InsertionPoint(generic):
            whole = {size: index_constant(wanted) for size, wanted in ragged.items()}
            tests = [arith.cmpi(arith.CmpIPredicate.eq, *pair) for pair in whole.items()]
            branch = scf.IfOp(functools.reduce(arith.andi, tests), has_else=True)
        with ir.InsertionPoint(branch.else_block):
            generic.clone()
            scf.YieldOp([])
        with ir.InsertionPoint(branch.then_block):
            for op in slices:
                whole[op.result] = _with_operands(op.clone(), whole).result
            end = scf.YieldOp([])
        _with_operands(generic, whole).move_before(end)
    generic.attributes[WHOLE] = ir.UnitAttr.get()


def _with_operands(op: ir.Operation, replacements: dict[ir.Value, ir.Value]) -> ir.Operation:
    for at, operand in enumerate(op.operands):
        op.operands[at] = replacements.get(operand, operand)
    return op
