"""Lower a payload's function where it stands, and leave the rest of its module alone."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from xeschedule.errors import UnsupportedError
from xeschedule.mlir_support import children, in_context, symbol_name
from xeschedule.params.record import Params
from xeschedule.payloads.payload import Payload
from xeschedule.schedule.host import replace_function
from xeschedule.schedule.pipeline import Hooks, run_stages, start_layer
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.stages import STAGES, stages_between
from xeschedule.schedule.symbols import connected_to, device_work_beside, require_top_level
from xeschedule.targets import Target


def lower_payload(
    payload: Payload,
    params: Sequence[Params],
    target: Target,
    stop_at: str,
    hooks: Hooks | None = None,
) -> ir.Module:
    """A new module. Each layer is lowered apart, so the time grows as the number of layers."""
    stages = stages_between("initial", stop_at)
    module = payload.whole_module()
    if not stages:
        return module
    name = payload.program.name
    require_top_level(module, name)
    if STAGES[-1] in stages and (other := device_work_beside(module, name)):
        raise UnsupportedError(
            f"calls tie @{name} to @{other}, whose tensors or linalg ops the LLVM dialect lacks; "
            "stop at xevm and lower that too, or use compile"
        )
    with in_context(module.context):
        layers = []
        for index, each in enumerate(params):
            layer, plan = start_layer(payload.program, index, each, target)
            run_stages(layer, plan, [stage for stage in stages if stage is not STAGES[-1]], hooks)
            layers.append(layer)
        replace_function(module, payload.program, layers)
        if STAGES[-1] in stages:
            _convert_to_llvm(module, name, plan, hooks)
    return module


def _convert_to_llvm(module: ir.Module, function: str, plan: Plan, hooks: Hooks | None) -> None:
    """The last stage converts a whole module, so what is unrelated waits outside meanwhile."""
    related, outside = connected_to(module, function), ir.Module.create()
    for op in children(module):
        if "sym_name" not in op.attributes or symbol_name(op) not in related:
            outside.body.append(op)
    run_stages(module, plan, STAGES[-1:], hooks)
    for op in children(outside):
        module.body.append(op)
