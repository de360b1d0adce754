"""Schedules that run without us, and how far a stock LLVM can take each feature."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Iterator, Sequence

from mlir import ir

from xeschedule.errors import UnsupportedError
from xeschedule.mlir_support import children, find, in_context
from xeschedule.params.record import Params
from xeschedule.payloads.linalg import build_module
from xeschedule.payloads.payload import Payload, load_payload
from xeschedule.payloads.program import Layer, Program
from xeschedule.schedule.layouts import shares_a_unevenly
from xeschedule.schedule.plain import fit_to_module, why_not_plain
from xeschedule.schedule.plan import Boundary, Plan
from xeschedule.schedule.rewrites.math_calls import CALLED_OPS
from xeschedule.schedule.sequence import print_schedule
from xeschedule.schedule.stages import STAGE_NAMES, position, steps_between
from xeschedule.schedule.symbols import (
    connected_to,
    device_work_beside,
    host_arguments,
    require_top_level,
)
from xeschedule.targets import Target
from xeschedule.version import __version__

FORMAT = 1
OUR_WAY = "let xeschedule lower it, with xs.lower or with emit without --schedule"

# What is in the way, the last stage that a stock LLVM reaches with it, and another way out.
Obstacle = tuple[str, str, str]


def plan_standalone(
    payload: Payload, params: Sequence[Params], target: Target, llvm: int, stop_at: str
) -> Plan:
    """The plan of a schedule that needs none of our rewrites up to `stop_at`, or an error."""
    program = payload.program
    plan = Plan(program.layers[0].problem, params[0], program.name, target.chip, llvm)
    refuse(plan, stop_at, _size_obstacles(program, plan))
    refuse(plan, stop_at, feature_obstacles(program.layers[0], plan))
    if payload.module is None or position(stop_at) == 0:
        return plan
    module = payload.whole_module()
    require_top_level(module, program.name)
    with in_context(module.context):
        plan = fit_to_module(plan, module, program.name)
        refuse(plan, stop_at, _module_obstacles(module, program, plan))
    return plan


def refuse(plan: Plan, stop_at: str, obstacles: Iterator[Obstacle]) -> None:
    for what, last, way in obstacles:
        if position(stop_at) > position(last):
            ways = [way, f"stop at {last}" * (last != "initial"), OUR_WAY]
            beyond = f" beyond {last}" * (last != "initial")
            advice = "; or ".join(filter(None, ways))
            raise UnsupportedError(f"stock LLVM {plan.llvm} cannot lower {what}{beyond}; {advice}")


def _module_obstacles(module: ir.Module, program: Program, plan: Plan) -> Iterator[Obstacle]:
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


def _size_obstacles(program: Program, plan: Plan) -> Iterator[Obstacle]:
    if len(program.layers) > 1:
        yield f"a chain of {len(program.layers)} matmuls", "initial", "give each its own function"
    for buffer in program.buffers.values():
        if buffer.padded_shape:
            way = f"use rows of {buffer.padded_shape[-1]} elements"
            yield f"{buffer.name}, whose rows of {buffer.shape[-1]} need padding", "initial", way
    for axis, key in (("m", "auto_wg_d0"), ("n", "auto_wg_d1"), ("k", "auto_k")):
        size, tile = getattr(plan.problem, axis), plan.params[key]
        if size % tile:
            what = f"a ragged size ({key}={tile} does not divide {axis.upper()}={size})"
            yield what, "initial", "choose tiles that divide the sizes"


def feature_obstacles(layer: Layer, plan: Plan) -> Iterator[Obstacle]:
    # LLVM 23's own pipeline takes over after xegpu-wg, so what it cannot do has to stop before.
    last = "xegpu-wg" if plan.llvm == 22 else "xegpu-initial"
    if plan.params.group_m > 1:
        yield f"auto_group_m={plan.params.group_m}", last, "set it to 1"
    inputs = {view.axes.removeprefix("b") for view in layer.inputs}
    called = [step.op for step in layer.epilogue if step.op in (*CALLED_OPS, "math.erf")]
    uneven = f"a row of {plan.params.grid[1]} subgroups with auto_k={plan.params.k}"
    for what, present, works_on_23 in (
        ("a bias", "n" in inputs, True),
        ("a column vector or a scalar", bool(inputs & {"m", ""}), False),
        ("a transposed A", layer.a.is_transposed, True),
        ("a transposed B", layer.b.is_transposed, True),
        (uneven, shares_a_unevenly(plan.params), True),
        ("a batch", bool(layer.problem.batch), True),
        (", ".join(dict.fromkeys(called)), bool(called), False),
    ):
        if present and not (plan.llvm == 23 and works_on_23):
            yield what, last, "write it for LLVM 23 (--llvm 23)" * works_on_23


def schedule_text(plan: Plan, stop_at: str, target: Target, sized: bool = True) -> str:
    """A file for mlir-opt, under a comment that says what it is for and how to apply it."""
    command = [f"mlir-opt-{plan.llvm}", "payload.mlir"]
    command += [
        "--transform-preload-library=transform-library-paths=schedule.mlir",
        "--transform-interpreter",
    ]
    parameters = " ".join(f"{key}={value}" for key, value in plan.params.items())
    header = [
        f"Transform schedule by xeschedule {__version__}, format {FORMAT}, for LLVM {plan.llvm}.",
        f"Problem: {plan.problem if sized else 'any sizes that the tiles divide'}",
        f"Target: {target.name}",
        *([f"Function: {plan.function!r}"] if plan.function else []),
        f"Stops after stage: {STAGE_NAMES[position(stop_at)]}",
        *textwrap.wrap(f"Parameters: {parameters}", 96, subsequent_indent="  "),
        f"Launch with {plan.params.grf} registers a thread. Apply with:",
        f"  {shlex.join(command)}",
    ]
    comment = "".join(f"// {line}\n" for line in header)
    return comment + print_schedule(plan, steps_between("initial", stop_at))


def normalized(payload: Payload) -> Payload:
    """The one layer of a payload, in a function of the form that the schedule is written for."""
    if (count := len(payload.program.layers)) > 1:
        raise UnsupportedError(
            f"--normalize takes one matmul, not {count}; give each its own function"
        )
    if padded := [each for each in payload.program.buffers.values() if each.padded_shape]:
        rows = f"rows of {padded[0].shape[-1]} need padding to {padded[0].allocated_shape[-1]}"
        raise UnsupportedError(f"--normalize cannot take {padded[0].name}, whose {rows}; {OUR_WAY}")
    return payload if payload.problem else load_payload(build_module(payload.program))
