"""What upstream's transform ops cannot do to a generic kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, gpu, scf

from xeschedule.kinds.generic.plan import WHOLE, GenericPlan
from xeschedule.mlir_support import body_of, children, element_type, find, index_constant, producer
from xeschedule.program.indices import as_expr, divides, product
from xeschedule.schedule.llvm22.accesses import merge_accesses
from xeschedule.schedule.plan import Gap, rewrite
from xeschedule.schedule.scalars import divide, emit
from xeschedule.targets import LANES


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


@rewrite()
def merge_lane_accesses(module: ir.Module, plan: GenericPlan) -> None:
    merge_accesses(find(module, "func.func")[0], plan.symbols)


@rewrite(lambda plan: [Gap("a grid of any rank, whose size is known only at run time")])
def launch_lanes(module: ir.Module, plan: GenericPlan) -> None:
    """Number the workgroups and their lanes in row-major order. Spare lanes do nothing.

    Upstream maps a forall to blocks or threads only if its bounds are constants.
    """
    (function,), (lanes, groups) = find(module, "func.func"), find(module, "scf.forall")
    tiling, (*work, end) = plan.tiling, children(function)
    arguments = list(body_of(function).arguments)
    symbols = dict(zip(plan.symbols[::-1], arguments[::-1], strict=False))
    with ir.InsertionPoint(end):
        # In i64, since what the host and the kernel both compute would become an argument.
        wide = {each: arith.index_cast(element_type("i64"), x) for each, x in symbols.items()}
        (count,) = emit([as_expr(product(tiling.grid))], wide, index_type="i64")
        count = arith.index_cast(ir.IndexType.get(), count)
        one, threads = index_constant(1), index_constant(plan.subgroups * LANES)
        launch = gpu.LaunchOp((count, one, one), (threads, one, one))
    body = body_of(launch)
    terminator = gpu.TerminatorOp(ip=ir.InsertionPoint(body))
    for op in work:
        op.move_before(terminator)
    with ir.InsertionPoint(groups):
        grid = emit(list(map(as_expr, tiling.grid)), symbols)
        _inline(groups, _digits(body.arguments[0], grid), groups)
    with ir.InsertionPoint(lanes):
        number = divide(body.arguments[3], index_constant(tiling.k_lanes))[0]
        indices = _digits(number, list(map(index_constant, tiling.counts)))
        dynamic, gap = iter(lanes.opview.dynamicUpperBound), ir.ShapedType.get_dynamic_size()
        ends = [next(dynamic) if n == gap else None for n in lanes.opview.staticUpperBound]
        bounds = [(x, end) for x, end in zip(indices, ends, strict=True) if end is not None]
        static = lanes.opview.staticUpperBound[0]
        if static != gap and math.prod(tiling.counts) * tiling.k_lanes % LANES:
            bounds.append((indices[0], index_constant(static)))
        tests = [arith.cmpi(arith.CmpIPredicate.slt, *pair) for pair in bounds]
        place = lanes
        if tests:
            branch = scf.IfOp(functools.reduce(arith.andi, tests))
            place = scf.YieldOp([], ip=ir.InsertionPoint(branch.then_block))
        _inline(lanes, indices, place)
    lanes.erase()
    groups.erase()


def _digits(number: ir.Value, sizes: Sequence[ir.Value]) -> list[ir.Value]:
    digits = []
    for size in reversed(sizes[1:]):
        number, digit = divide(number, size)
        digits.append(digit)
    return [number, *reversed(digits)]


def _inline(forall: ir.Operation, indices: Sequence[ir.Value], before: ir.Operation) -> None:
    for argument, index in zip(body_of(forall).arguments, indices, strict=True):
        argument.replace_all_uses_with(index)
    for op in children(forall)[:-1]:
        op.move_before(before)


def _with_operands(op: ir.Operation, replacements: dict[ir.Value, ir.Value]) -> ir.Operation:
    for at, operand in enumerate(op.operands):
        op.operands[at] = replacements.get(operand, operand)
    return op
