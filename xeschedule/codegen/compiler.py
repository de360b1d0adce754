"""Compile a program: each distinct kernel through the stages, then to SPIR-V and its launch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata

from mlir import ir

from xeschedule.codegen.build import Binary, Build, Kernel
from xeschedule.codegen.launches import read_launch
from xeschedule.codegen.spirv import serialize
from xeschedule.driver.configure import Part, expand
from xeschedule.kinds.registry import kind_of
from xeschedule.mlir_support import find, new_context, symbol_name
from xeschedule.params.record import Params
from xeschedule.program.indices import Symbol
from xeschedule.program.program import Program
from xeschedule.program.spec import KernelSpec, View
from xeschedule.schedule.pipeline import failures_of, run_stages
from xeschedule.schedule.plan import Plan
from xeschedule.targets import Target
from xeschedule.version import __version__


def compiler_version() -> str:
    mlir, llvmlite = map(metadata.version, ("xtc-mlir-python-bindings", "llvmlite"))
    return f"xeschedule {__version__}, MLIR {mlir}, llvmlite {llvmlite}"


def build_program(program: Program, params: Sequence[Params], target: Target) -> Build:
    """For a program with no symbols."""
    expanded, groups = expand(program, params, target)
    distinct = {part.function: part for parts in groups for part in parts}
    binaries = {
        name: compile_spec(part.dispatch.spec, part.params, name, target)
        for name, part in distinct.items()
    }

    def kernel(index: int, parts: Sequence[Part]) -> Kernel:
        launches = []
        for part in parts:
            buffers = [expanded.buffers[name] for name in part.dispatch.buffers]
            launch = binaries[part.function].launch(buffers)
            launches.append(replace(launch, kind=part.dispatch.spec.kind, params=part.params))
        main = launches[[part.is_main for part in parts].index(True)]
        return Kernel(program.dispatches[index], params[index], tuple(launches), main)

    return Build(expanded, target, tuple(kernel(*each) for each in enumerate(groups)))


def compile_spec(spec: KernelSpec, params: Params, name: str, target: Target) -> Binary:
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
