"""The steps of a reduction kernel.

LLVM 22 cannot distribute a reduction along the rows of an XeGPU tile, so the kernel is written for
one lane. `standalone.py` has the schedule through XeGPU, for LLVM 23.
"""

from __future__ import annotations

from mlir.dialects.transform import structured

from xeschedule.kinds.reduction.rules import tiling_of
from xeschedule.params.record import Params
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.handles import Handle, any_op, function_of, match
from xeschedule.schedule.lanes import LanePlan, lane_steps
from xeschedule.targets import Target


def to_loops(module: Handle, plan: LanePlan) -> Handle:
    """Each lane has one row, so the loops then fold away."""
    op = match(function_of(module, plan), "linalg.generic")
    structured.structured_convert_to_loops(any_op(), op)
    return module


def plan_reduction(spec: KernelSpec, params: Params, name: str, target: Target) -> LanePlan:
    tiling = tiling_of(spec, params)
    return LanePlan(
        steps=lane_steps(to_loops),
        function=name,
        chip=target.chip,
        subgroups=tiling.subgroups,
        ops=spec.ops,
        tiling=tiling,
        symbols=spec.symbols,
    )
