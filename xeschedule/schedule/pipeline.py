"""Take one kernel through the stages, rewrites included."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mlir import ir

from xeschedule.errors import CompileError
from xeschedule.schedule.plan import Plan, Rewrite
from xeschedule.schedule.sequence import build_schedule, interpret
from xeschedule.schedule.stages import stages_between

Hooks = Mapping[str, Callable[[ir.Module], object]]


def run_stages(
    module: ir.Module, plan: Plan, after: str, through: str, hooks: Hooks | None = None
) -> None:
    """Lower `module` in place. A stage's hook gets the module after that stage."""
    for stage in stages_between(after, through):
        with failures_of(stage.name, module):
            for step in plan.steps.get(stage.name, ()):
                if isinstance(step, Rewrite):
                    step.apply(module, plan)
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
