"""Lower a payload's function where it stands, and leave the rest of its module alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mlir import ir

from xeschedule.driver.configure import Part, expand
from xeschedule.driver.host import replace_function
from xeschedule.errors import UnsupportedError
from xeschedule.kinds.registry import kind_of
from xeschedule.mlir_support import children, in_context, new_context, symbol_name
from xeschedule.params.record import Params
from xeschedule.payloads.payload import Payload
from xeschedule.program.buffers import Buffer
from xeschedule.schedule.pipeline import Hooks, run_stages
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.stages import STAGES, stages_between
from xeschedule.schedule.steps import convert_to_llvm
from xeschedule.schedule.symbols import connected_to, is_device_work, require_top_level, symbols_of
from xeschedule.targets import Target


@dataclass(frozen=True)
class Lowered:
    """A new module, and its kernels by the names of their functions."""

    module: ir.Module
    plans: dict[str, Plan] = field(default_factory=dict)
    buffers: dict[str, list[Buffer]] = field(default_factory=dict)


def lower_payload(
    payload: Payload,
    params: Sequence[Params],
    target: Target,
    stop_at: str,
    hooks: Hooks | None = None,
) -> Lowered:
    """Each distinct kernel is lowered apart, so the time grows as the number of those."""
    stages = stages_between("initial", stop_at)
    module = payload.whole_module()
    lowered = Lowered(module)
    if not stages:
        return lowered
    name = payload.program.name
    require_top_level(module, name)
    waiting = _other_device_work(module, name) if STAGES[-1] in stages else set()
    program, groups = expand(payload.program, params, target)
    parts = [part for group in groups for part in group]
    if hooks and len(parts) > 1:  # A hook may treat equal kernels differently.
        parts = [replace(p, function=f"{program.identifier}_{n}") for n, p in enumerate(parts)]
    modules: dict[str, ir.Module] = {}
    with in_context(module.context):
        for part in parts:
            spec, function = part.dispatch.spec, part.function
            if function not in modules:
                modules[function] = kind_of(spec).build(spec, part.params, function)
                plan = kind_of(spec).plan(spec, part.params, function, target)
                last = stop_at if STAGES[-1] not in stages else STAGES[-2].name
                run_stages(modules[function], plan, "initial", last, hooks)
                lowered.plans[function] = plan
            used = (program.buffers[each] for each in part.dispatch.buffers)
            lowered.buffers.setdefault(function, []).extend(used)
        replace_function(module, program, [(p.dispatch, modules[p.function]) for p in parts])
        if STAGES[-1] in stages:
            _convert_to_llvm(module, waiting, target, hooks)
    return lowered


def stage_texts(part: Part, target: Target) -> list[tuple[str, str]]:
    """The name of each stage, with the IR of one kernel and its launch after it."""
    spec, texts, done = part.dispatch.spec, [], STAGES[0].name
    with new_context():
        module = kind_of(spec).build(spec, part.params, part.function)
        plan = kind_of(spec).plan(spec, part.params, part.function, target)
        for stage in STAGES:
            run_stages(module, plan, done, stage.name)
            texts.append((done := stage.name, str(module)))
    return texts


def _other_device_work(module: ir.Module, name: str) -> set[str]:
    """The functions that are payloads or kernels of their own, with all that calls tie to them."""
    symbols, found = symbols_of(module), set[str]()
    for other in (each for each in symbols if each != name and is_device_work(symbols[each])):
        found |= connected_to(module, other)
        if name in found:
            raise UnsupportedError(
                f"calls tie @{name} to @{other}, whose tensors or linalg ops the LLVM dialect "
                "lacks; stop at xevm and lower that too, or use compile"
            )
    return found


def _convert_to_llvm(
    module: ir.Module, waiting: set[str], target: Target, hooks: Hooks | None
) -> None:
    """The last stage converts a whole module, so what it must leave waits outside meanwhile."""
    outside = ir.Module.create()
    for op in children(module):
        if "sym_name" not in op.attributes or symbol_name(op) in waiting:
            outside.body.append(op)
    plan = Plan(steps={"final": [convert_to_llvm]}, function=None, chip=target.chip, subgroups=0)
    run_stages(module, plan, "xevm", "final", hooks)
    for op in children(outside):
        module.body.append(op)
