"""Schedule modules: building one from steps, and applying one."""

from __future__ import annotations

import re
from collections.abc import Iterable

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import interpreter

from xeschedule.mlir_support import new_context
from xeschedule.schedule.adapters import STAND_IN
from xeschedule.schedule.handles import Handle, any_op
from xeschedule.schedule.plan import Plan, Rewrite, Step


def append_steps(module: Handle, plan: Plan, steps: Iterable[Step]) -> Handle:
    """Append the transform ops among `steps` at the insertion point."""
    for step in steps:
        if not isinstance(step, Rewrite):
            module = step(module, plan)
    return module


def build_schedule(plan: Plan, steps: Iterable[Step]) -> ir.Module:
    schedule = ir.Module.create()
    schedule.operation.attributes["transform.with_named_sequence"] = ir.UnitAttr.get()
    with ir.InsertionPoint(schedule.body):
        # The root is only ever searched: a stage that runs a pass on it finds it again as a parent.
        readonly = {"transform.readonly": ir.UnitAttr.get()}
        main = transform.NamedSequenceOp("__transform_main", [any_op()], [], arg_attrs=[readonly])
    with ir.InsertionPoint(main.body):
        append_steps(main.bodyTarget, plan, steps)
        transform.YieldOp()
    return schedule


def print_schedule(plan: Plan, steps: Iterable[Step]) -> str:
    with new_context() as context:
        context.allow_unregistered_dialects = True
        text = build_schedule(plan, steps).operation.get_asm(
            assume_verified=True, enable_debug_info=True, use_local_scope=True
        )
    # Named locations stay, since they are the schedule's error messages.
    text = re.sub(r" loc\(unknown\)(?=(\):|\) \{)?$)", "", text, flags=re.MULTILINE).rstrip() + "\n"
    return text.replace(f'"{STAND_IN}.', '"transform.xegpu.')


def interpret(schedule: ir.Module, payload: ir.Module) -> None:
    """Apply the schedule's first op. Raises ValueError or MLIRError, with MLIR's diagnostics."""
    interpreter.apply_named_sequence(payload, schedule.body.operations[0], schedule)
    payload.operation.verify()
