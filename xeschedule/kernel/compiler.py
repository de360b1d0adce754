"""Compile a program: each layer through the stages, then to SPIR-V and its launch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from importlib import metadata

from mlir import ir

from xeschedule.kernel.build import Build, Kernel, Launch, Triple
from xeschedule.kernel.spirv import serialize
from xeschedule.kernel.unrolling import unroll_factor
from xeschedule.mlir_support import find, new_context, producer, symbol_name
from xeschedule.params.record import Params
from xeschedule.payloads.linalg import arguments_of
from xeschedule.payloads.program import Program
from xeschedule.schedule.pipeline import failures_of, run_stages, start_layer
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.stages import stages_between
from xeschedule.targets import Target
from xeschedule.version import __version__

LARGE_REGISTER_FILE = "-ze-opt-large-register-file"
LARGE_BUFFERS = "-ze-opt-greater-than-4GB-buffer-required"


def compiler_version() -> str:
    mlir, llvmlite = map(metadata.version, ("xtc-mlir-python-bindings", "llvmlite"))
    return f"xeschedule {__version__}, MLIR {mlir}, llvmlite {llvmlite}"


def build_program(program: Program, params: Sequence[Params], target: Target) -> Build:
    kernels = (compile_layer(program, index, each, target) for index, each in enumerate(params))
    return Build(program, target, tuple(kernels))


def compile_layer(program: Program, index: int, params: Params, target: Target) -> Kernel:
    with new_context():
        module, plan = start_layer(program, index, params, target)
        run_stages(module, plan, stages_between("initial", "xevm"))
        buffers = [each.view.buffer for each in arguments_of(program, program.layers[index])]
        launch = finish_kernel(module, plan, buffers, build_options(program, index, params))
    return Kernel(launch, program.layers[index], params)


def build_options(program: Program, index: int, params: Params) -> str:
    sizes = [program.buffers[view.buffer].allocated_bytes for view in program.layers[index].views]
    return " ".join(
        [LARGE_REGISTER_FILE] * (params.grf == 256) + [LARGE_BUFFERS] * (max(sizes) >= 2**32)
    )


def finish_kernel(module: ir.Module, plan: Plan, buffers: Sequence[str], options: str) -> Launch:
    """From `xevm` on. `buffers` names the arguments of the one function, which has one launch."""
    (call,) = find(module, "gpu.launch_func")
    groups, local_size = _sizes(call.operands[0:3]), _sizes(call.operands[3:6])
    args = tuple(arg for operand in call.operands[6:] for arg in _unpacked(operand, buffers))
    run_stages(module, plan, stages_between("xevm", "final"))
    (gpu_module,) = find(module, "gpu.module")
    with failures_of("spirv", module):
        spirv = serialize(gpu_module, unroll_factor(plan.params, plan.problem.k), plan.params.grf)
    x, y, z = (count * size for count, size in zip(groups, local_size, strict=True))
    return Launch(symbol_name(gpu_module), spirv, options, (x, y, z), local_size, args)


def _constant(value: ir.Value) -> int:
    op = producer(value)
    assert op is not None, "the host computes nothing but constants"
    return ir.IntegerAttr(op.attributes["value"]).value


def _sizes(values: Sequence[ir.Value]) -> Triple:
    x, y, z = map(_constant, values)
    return x, y, z


def _unpacked(memory: ir.Value, buffers: Sequence[str]) -> Iterator[tuple[str, str | int]]:
    """A memref is passed as two pointers, an offset, its sizes and its strides."""
    shape = memory.type.shape
    yield from [("buffer", buffers[ir.BlockArgument(memory).arg_number])] * 2
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    yield from (("i64", number) for number in (0, *shape, *strides))
