"""The steps of kernels that are written for one lane, on flat memrefs and with no XeGPU tile."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, gpu, scf
from mlir.dialects.transform import memref, structured

from xeschedule.mlir_support import body_of, children, element_type, find, index_constant
from xeschedule.program.expr import Expr
from xeschedule.program.indices import Symbol, as_expr, product
from xeschedule.schedule.handles import (
    Handle,
    apply_patterns,
    clean_up,
    function_of,
    match,
    run_passes,
)
from xeschedule.schedule.lane_tiling import LaneTiling
from xeschedule.schedule.llvm22.accesses import merge_accesses
from xeschedule.schedule.llvm22.lane_reductions import lower_lane_reductions
from xeschedule.schedule.llvm22.scalar_ops import expand_arith, lower_scalar_ops
from xeschedule.schedule.plan import Gap, Plan, Step, rewrite
from xeschedule.schedule.scalars import divide, emit
from xeschedule.schedule.steps import convert_to_llvm, outline_launch
from xeschedule.targets import LANES


@dataclass(frozen=True, kw_only=True)
class LanePlan(Plan):
    tiling: LaneTiling
    symbols: tuple[Symbol, ...]


def lane_steps(*to_loops: Step) -> dict[str, list[Step]]:
    """`to_loops` take the linalg op of a lane's tile to loads, stores and scalar arithmetic.

    The kernel is on memrefs from the start, so `bufferized` and `xegpu-wg` have nothing to do.
    """
    return {
        "tiled": [tile],
        "vectorized": [*to_loops, fold_addresses, merge_lane_accesses, tidy],
        "xegpu-initial": [launch_lanes, outline],
        "xevm": [lower_lane_reductions, lower_scalar_ops, expand_arith],
        "final": [convert_to_llvm],
    }


def tile(module: Handle, plan: LanePlan) -> Handle:
    """A forall over the workgroups' tiles, around one over the lanes'."""
    tiling, op = plan.tiling, match(function_of(module, plan), "linalg.generic")
    for level, sizes in (("block", tiling.workgroup), ("thread", tiling.lane)):
        dimensions = [f"#gpu.{level}<linear_dim_{at}>" for at in reversed(range(len(sizes)))]
        op = structured.TileUsingForallOp(
            op,
            tile_sizes=[*[0] * len(tiling.serial), *sizes],
            mapping=ir.Attribute.parse(f"[{', '.join(dimensions)}]"),
        ).tiled_op
    return module


def fold_addresses(module: Handle, plan: LanePlan) -> Handle:
    function = function_of(module, plan)
    apply_patterns(function, memref.apply_patterns_memref_fold_memref_alias_ops)
    clean_up(function)
    clean_up(run_passes(function, "lower-affine"))
    return module


def tidy(module: Handle, plan: LanePlan) -> Handle:
    clean_up(function_of(module, plan))
    return module


def outline(module: Handle, plan: LanePlan) -> Handle:
    return outline_launch(function_of(module, plan), plan)


@rewrite()
def merge_lane_accesses(module: ir.Module, plan: LanePlan) -> None:
    merge_accesses(find(module, "func.func")[0], plan.symbols)


@rewrite(lambda plan: [Gap("a grid of any rank, whose size is known only at run time")])
def launch_lanes(module: ir.Module, plan: LanePlan) -> None:
    """Number the workgroups and their lanes in row-major order. Spare lanes do nothing.

    Upstream maps a forall to blocks or threads only if its bounds are constants.
    """
    (function,), (lanes, groups) = find(module, "func.func"), find(module, "scf.forall")
    tiling, (*work, end) = plan.tiling, children(function)
    arguments = list(body_of(function).arguments)
    symbols = dict[Expr, ir.Value](zip(plan.symbols[::-1], arguments[::-1], strict=False))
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
