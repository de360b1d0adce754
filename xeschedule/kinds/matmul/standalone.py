"""How far a stock LLVM can take a matmul's schedule, and the plans for that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlir import ir

from xeschedule.kinds.matmul.problem import HALF_TYPES
from xeschedule.kinds.matmul.schedule.chain import plan_chain
from xeschedule.kinds.matmul.schedule.plain import fit_to_module, starts_from_generic, why_not_plain
from xeschedule.kinds.matmul.schedule.plan import Boundary, MatmulPlan
from xeschedule.kinds.matmul.steps import plan_matmul
from xeschedule.mlir_support import in_context
from xeschedule.params.record import Params
from xeschedule.payloads.payload import Payload
from xeschedule.program.program import Program
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.as_written import NORMALIZE, lowers_to_kernels, module_obstacles
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.stages import position
from xeschedule.schedule.standalone import Obstacle, missing_rewrites, refuse
from xeschedule.schedule.symbols import (
    require_top_level,
)
from xeschedule.targets import Target


def plan_for_payload(
    payload: Payload, params: Sequence[Params], target: Target, llvm: int, stop_at: str
) -> Plan:
    program = payload.program
    links = [
        replace(plan_matmul(each.spec, own, program.name, target, keep_unit_batch=True), llvm=llvm)
        for each, own in zip(program.dispatches, params, strict=True)
    ]
    for link in links:
        refuse(link, stop_at, [*_operand_obstacles(link), *_size_obstacles(program, link)])
        refuse(link, stop_at, missing_rewrites(link))
    if payload.module is None:
        return links[0]
    module = payload.whole_module()
    if position(stop_at) == 0:
        return links[0] if len(links) == 1 else plan_chain(links)
    require_top_level(module, program.name)
    with in_context(module.context):
        links = [fit_to_module(link, module, program.name) for link in links]
        is_chain = len(links) > 1 or starts_from_generic(module, program.name)
        plan = plan_chain(links) if is_chain else links[0]
        refuse(plan, stop_at, _module_obstacles(module, program, links, plan))
    return plan


def plan_for_any_size(
    spec: KernelSpec, params: Params, function: str | None, target: Target, llvm: int, stop_at: str
) -> MatmulPlan:
    """For a payload that nobody has seen, with the features of `spec`."""
    plan = plan_matmul(spec, params, function, target)
    plan = replace(plan, llvm=llvm, boundary=Boundary.UNKNOWN, guarded=True)
    refuse(plan, stop_at, [*_operand_obstacles(plan), *missing_rewrites(plan)])
    return plan


def _operand_obstacles(plan: MatmulPlan) -> Iterator[Obstacle]:
    if plan.problem.weights:
        yield "quantized weights", "initial", ""
    if plan.problem.dtype not in HALF_TYPES:
        yield f"a matmul of {plan.problem.dtype}", "bufferized", ""
    if plan.params.copy_a and plan.problem.transpose_a:
        yield "auto_copy_a=1, which adds a kernel", "initial", "set it to 0"


def _module_obstacles(
    module: ir.Module, program: Program, links: Sequence[MatmulPlan], plan: Plan
) -> Iterator[Obstacle]:
    reason, copies = why_not_plain(module, program, links), links[0].boundary is Boundary.COPIED
    if not reason and not lowers_to_kernels(module, plan, len(links), copies):
        reason = "ops that do not fuse into one kernel for each matmul"
    if reason:
        way = NORMALIZE if len(links) == 1 else "give each matmul its own function"
        yield f"@{program.name} with {reason}", "initial", way
    yield from module_obstacles(module, program.name, copies)


def _size_obstacles(program: Program, plan: MatmulPlan) -> Iterator[Obstacle]:
    if len(program.dispatches) > 1 and plan.batch_rank:
        yield "a chain of batched matmuls", "initial", "give each its own function"
    for buffer in program.buffers.values():
        if buffer.padded_shape:
            way = f"use rows of {buffer.padded_shape[-1]} elements"
            yield f"{buffer.name}, whose rows of {buffer.shape[-1]} need padding", "initial", way
    for axis, key in (("m", "auto_wg_d0"), ("n", "auto_wg_d1"), ("k", "auto_k")):
        size, tile = getattr(plan.problem, axis), plan.params[key]
        if size % tile:
            what = f"a ragged size ({key}={tile} does not divide {axis.upper()}={size})"
            yield what, "initial", "choose tiles that divide the sizes"
