"""Take one layer through the stages, rewrites included."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mlir import ir

from xeschedule.errors import CompileError
from xeschedule.params.record import Params
from xeschedule.payloads.linalg import build_layer
from xeschedule.payloads.program import Program
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.sequence import build_schedule, interpret
from xeschedule.schedule.stages import Stage
from xeschedule.targets import Target

Hooks = Mapping[str, Callable[[ir.Module], object]]


def start_layer(
    program: Program, index: int, params: Params, target: Target
) -> tuple[ir.Module, Plan]:
    """A layer in the normal form, in the current context, and the plan for it."""
    layer = program.layers[index].without_unit_batch()
    tile = {"m": params.wg_d0, "n": params.wg_d1, "k": params.k}
    plan = Plan(layer.problem, params, program.layer_name(index), target.chip)
    return build_layer(program, layer, program.layer_name(index), tile), plan


def run_stages(
    module: ir.Module, plan: Plan, stages: Iterable[Stage], hooks: Hooks | None = None
) -> None:
    """Lower `module` in place. A stage's hook gets the module after that stage."""
    for stage in stages:
        with failures_of(stage.name, module):
            for step in stage.steps:
                if step.is_rewrite:
                    step.function(module, plan)
                else:
                    interpret(build_schedule(plan, [step]), module)
        if hooks and stage.name in hooks:
            hooks[stage.name](module)


@contextmanager
def failures_of(stage: str, module: ir.Module | ir.Operation) -> Iterator[None]:
    """Turn a failure into a CompileError that names the stage and keeps the IR that went in."""
    before = module.operation.clone(ip=False)
    try:
        yield
    except (ValueError, RuntimeError, ir.MLIRError) as error:
        handle, name = tempfile.mkstemp(prefix=f"xeschedule-before-{stage}-", suffix=".mlir")
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            before.print(file=file)
        details = "".join(f"\n  {line[:300]}" for line in str(error).splitlines()[:6])
        message = f"stage {stage} failed; the IR that went in is in {name}{details}"
        raise CompileError(message, stage, Path(name)) from error
    finally:
        before.erase()
