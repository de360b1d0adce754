"""The steps that unroll a generic kernel's tile. The rest are those of every lane's kernel."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import loop, structured

from xeschedule.kinds.generic.elements import UNROLLED
from xeschedule.kinds.generic.plan import WHOLE, GenericPlan
from xeschedule.kinds.generic.rewrites import (
    separate_whole_tiles,
)
from xeschedule.kinds.generic.tiling import tiling_of
from xeschedule.params.record import Params
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.handles import (
    Handle,
    any_op,
    function_of,
    match,
)
from xeschedule.schedule.lanes import lane_steps
from xeschedule.targets import Target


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
    return module


def _marked(scope: Handle, name: str, mark: str) -> Handle:
    attributes = ir.DictAttr.get({mark: ir.UnitAttr.get()})
    return structured.structured_match(any_op(), scope, ops=[name], op_attrs=attributes)


def plan_generic(spec: KernelSpec, params: Params, name: str, target: Target) -> GenericPlan:
    tiling = tiling_of(spec, params)
    return GenericPlan(
        steps=lane_steps(separate_whole_tiles, unroll),
        function=name,
        chip=target.chip,
        subgroups=tiling.subgroups,
        ops=spec.ops,
        tiling=tiling,
        symbols=spec.symbols,
        lane_k=params.lane_k,
    )
