"""How far a stock LLVM can take a matmul's schedule, and the plans for that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlir import ir

from xeschedule.kinds.matmul.schedule.plain import fit_to_module, why_not_plain
from xeschedule.kinds.matmul.schedule.plan import Boundary, MatmulPlan
from xeschedule.kinds.matmul.steps import plan_matmul
from xeschedule.mlir_support import children, find, in_context
from xeschedule.params.record import Params
from xeschedule.payloads.payload import Payload
from xeschedule.program.program import Program
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.stages import position
from xeschedule.schedule.standalone import Obstacle, missing_rewrites, refuse
from xeschedule.schedule.symbols import (
    connected_to,
    device_work_beside,
    host_arguments,
    require_top_level,
)
from xeschedule.targets import Target


def plan_for_payload(
    payload: Payload, params: Sequence[Params], target: Target, llvm: int, stop_at: str
) -> MatmulPlan:
    program = payload.program
    spec = program.dispatches[0].spec
    plan = replace(
        plan_matmul(spec, params[0], program.name, target, keep_unit_batch=True), llvm=llvm
    )
    refuse(plan, stop_at, [*_copy_obstacles(plan), *_size_obstacles(program, plan)])
    refuse(plan, stop_at, missing_rewrites(plan))
    if payload.module is None or position(stop_at) == 0:
        return plan
    module = payload.whole_module()
    require_top_level(module, program.name)
    with in_context(module.context):
        plan = fit_to_module(plan, module, program.name)
        refuse(plan, stop_at, _module_obstacles(module, program, plan))
    return plan


def plan_for_any_size(
    spec: KernelSpec, params: Params, function: str | None, target: Target, llvm: int, stop_at: str
) -> MatmulPlan:
    """For a payload that nobody has seen, with the features of `spec`."""
    plan = plan_matmul(spec, params, function, target)
    plan = replace(plan, llvm=llvm, boundary=Boundary.UNKNOWN, guarded=True)
    refuse(plan, stop_at, [*_copy_obstacles(plan), *missing_rewrites(plan)])
    return plan


def _copy_obstacles(plan: MatmulPlan) -> Iterator[Obstacle]:
    if plan.params.copy_a and plan.problem.transpose_a:
        yield "auto_copy_a=1, which adds a kernel", "initial", "set it to 0"


def _module_obstacles(module: ir.Module, program: Program, plan: MatmulPlan) -> Iterator[Obstacle]:
    if reason := why_not_plain(module, program, plan):
        way = "start from the function that emit --normalize --stop-at initial prints"
        yield f"@{program.name} with {reason}", "initial", way
    # No transform op makes a gpu.alloc.
    if plan.boundary is Boundary.COPIED or host_arguments(module, program.name):
        yield f"@{program.name} with operands in host memory", "bufferized", "add --normalize"
    # Upstream outlines kernels, and converts host code, only for a whole module.
    if find(module, "gpu.launch"):
        yield "a function beside another's gpu.launch", "bufferized", "outline that one first"
    unrelated = len(connected_to(module, program.name)) < len(children(module))
    if unrelated or device_work_beside(module, program.name):
        yield "one function of several", "xevm", ""


def _size_obstacles(program: Program, plan: MatmulPlan) -> Iterator[Obstacle]:
    if len(program.dispatches) > 1:
        yield (
            f"a chain of {len(program.dispatches)} matmuls",
            "initial",
            "give each its own function",
        )
    for buffer in program.buffers.values():
        if buffer.padded_shape:
            way = f"use rows of {buffer.padded_shape[-1]} elements"
            yield f"{buffer.name}, whose rows of {buffer.shape[-1]} need padding", "initial", way
    for axis, key in (("m", "auto_wg_d0"), ("n", "auto_wg_d1"), ("k", "auto_k")):
        size, tile = getattr(plan.problem, axis), plan.params[key]
        if size % tile:
            what = f"a ragged size ({key}={tile} does not divide {axis.upper()}={size})"
            yield what, "initial", "choose tiles that divide the sizes"
