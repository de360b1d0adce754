"""One kernel through the stages, then to SPIR-V and its launch."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from xeschedule.codegen.build import Binary
from xeschedule.codegen.launches import read_launch
from xeschedule.codegen.spirv import serialize
from xeschedule.kinds.registry import kind_of
from xeschedule.mlir_support import find, new_context, symbol_name
from xeschedule.params.record import Params
from xeschedule.program.indices import Symbol
from xeschedule.program.spec import KernelSpec, View
from xeschedule.schedule.pipeline import failures_of, run_stages
from xeschedule.schedule.plan import Plan
from xeschedule.targets import Target


def lower_spec(spec: KernelSpec, params: Params, name: str, target: Target) -> Binary:
    kind = kind_of(spec)
    with new_context():
        module, plan = kind.build(spec, params, name), kind.plan(spec, params, name, target)
        run_stages(module, plan, "initial", "xevm")
        return finish_kernel(module, plan, spec.views, spec.symbols)


def finish_kernel(
    module: ir.Module, plan: Plan, views: Sequence[View], symbols: Sequence[Symbol] = ()
) -> Binary:
    """From `xevm` on. The module has one function, of these views and symbols, with one launch."""
    (call,) = find(module, "gpu.launch_func")
    with failures_of("spirv", module):
        groups, local_size, args = read_launch(call, views, symbols)
    run_stages(module, plan, "xevm", "final")
    (gpu_module,) = find(module, "gpu.module")
    with failures_of("spirv", module):
        spirv = serialize(gpu_module, plan.unroll, plan.registers)
    return Binary(symbol_name(gpu_module), spirv, plan.registers, groups, local_size, args)
