"""The steps of a generic kernel, stage by stage.

It is on memrefs from the start and has no XeGPU tile, so `bufferized` and `xegpu-wg` are idle.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import loop, memref, structured

from xeschedule.kinds.generic.elements import UNROLLED
from xeschedule.kinds.generic.plan import WHOLE, GenericPlan
from xeschedule.kinds.generic.rewrites import (
    launch_lanes,
    merge_lane_accesses,
    separate_whole_tiles,
)
from xeschedule.kinds.generic.tiling import tiling_of
from xeschedule.params.record import Params
from xeschedule.program.expr import collect
from xeschedule.program.ops import Op
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.handles import (
    Handle,
    any_op,
    apply_patterns,
    clean_up,
    function_of,
    match,
    run_passes,
)
from xeschedule.schedule.llvm22.lane_reductions import lower_lane_reductions
from xeschedule.schedule.llvm22.scalar_ops import expand_arith, lower_scalar_ops
from xeschedule.schedule.plan import Step
from xeschedule.schedule.steps import convert_to_llvm, outline_launch
from xeschedule.targets import Target


def tile(module: Handle, plan: GenericPlan) -> Handle:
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


def unroll(module: Handle, plan: GenericPlan) -> Handle:
    """Unroll a whole tile, and jam its elements' reductions into one loop."""
    tiling, function = plan.tiling, function_of(module, plan)
    whole = _marked(function, "linalg.generic", WHOLE)
    loops = structured.structured_convert_to_loops(any_op(), whole)
    nest = transform.SplitHandleOp([any_op()] * len((*tiling.serial, *tiling.axes)), loops).results
    jammed = [(each, n) for each, n in zip(nest[len(tiling.serial) :], tiling.lane) if n > 1]  # noqa: B905
    structured.structured_convert_to_loops(any_op(), match(function, "linalg.generic"))
    loop.loop_unroll(_marked(function, "scf.for", UNROLLED), plan.lane_k)
    for each, factor in reversed(jammed):
        # The bounds of the loops inside must be defined outside.
        transform.apply_licm(match(each, "scf.for"))
        loop.loop_unroll_and_jam(each, factor)
    apply_patterns(function, memref.apply_patterns_memref_fold_memref_alias_ops)
    clean_up(function)
    clean_up(run_passes(function, "lower-affine"))
    return module


def tidy(module: Handle, plan: GenericPlan) -> Handle:
    clean_up(function_of(module, plan))
    return module


def outline(module: Handle, plan: GenericPlan) -> Handle:
    return outline_launch(function_of(module, plan), plan)


def _marked(scope: Handle, name: str, mark: str) -> Handle:
    attributes = ir.DictAttr.get({mark: ir.UnitAttr.get()})
    return structured.structured_match(any_op(), scope, ops=[name], op_attrs=attributes)


STEPS: dict[str, list[Step]] = {
    "tiled": [tile],
    "vectorized": [separate_whole_tiles, unroll, merge_lane_accesses, tidy],
    "xegpu-initial": [launch_lanes, outline],
    "xevm": [lower_lane_reductions, lower_scalar_ops, expand_arith],
    "final": [convert_to_llvm],
}


def plan_generic(spec: KernelSpec, params: Params, name: str, target: Target) -> GenericPlan:
    tiling = tiling_of(spec, params)
    return GenericPlan(
        steps=STEPS,
        function=name,
        chip=target.chip,
        subgroups=tiling.subgroups,
        ops=frozenset(op.name for op in collect(Op, *spec.results)),
        tiling=tiling,
        symbols=spec.symbols,
        lane_k=params.lane_k,
    )
