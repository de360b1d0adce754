"""Kernels as readable OpenCL C, rendered from their ops at the `xevm` stage.

`table` turns ops into the expressions of `values` and the statements of `code`, and `printer`
writes those out.
"""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from xeschedule.errors import UnsupportedError
from xeschedule.insight.opencl_c.printer import INDENT, Printer, wrapped
from xeschedule.insight.opencl_c.table import SCALARS, Translation
from xeschedule.insight.opencl_c.values import CType, Variable, node
from xeschedule.codegen.build import Build
from xeschedule.mlir_support import body_of, find, new_context, symbol_name
from xeschedule.kinds.matmul.linalg import arguments_of
from xeschedule.schedule.pipeline import run_stages, start_layer
from xeschedule.schedule.stages import stages_between
from xeschedule.targets import LANES
from xeschedule.version import __version__

PREAMBLE = """\
//
// Block messages take (base, width in bytes, height, pitch in bytes, (int2)(column, row), data).
// Outside the width and height they read zeros and write nothing. Each lane holds one column.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL FP_CONTRACT OFF
"""


def render_build(build: Build) -> dict[str, str]:
    """Each kernel's source, by its name."""
    return {each.launch.name: _render_layer(build, n) for n, each in enumerate(build.kernels)}


def _render_layer(build: Build, index: int) -> str:
    kernel = build.kernels[index]
    launch, params, problem = kernel.launch, kernel.params, kernel.layer.problem
    buffers = [each.view.buffer for each in arguments_of(build.program, kernel.layer)]
    with new_context():
        module, plan = start_layer(build.program, index, params, build.target)
        run_stages(module, plan, stages_between("initial", "xevm"))
        source = render_kernel(module, buffers, kernel.layer.out.buffer)
    header = [
        f"{launch.name}: M={problem.m}, N={problem.n}, K={problem.k}, "
        f"for {build.target.name}. Written by xeschedule {__version__}.",
        f"A workgroup computes {params.wg_d0}x{params.wg_d1} of the result and a subgroup "
        f"{params.sg_d0}x{params.sg_d1}, in steps of {params.k} along K.",
        f"Global size {launch.global_size}, local size {launch.local_size}.",
        *[f"Build with {launch.build_options}."] * bool(launch.build_options),
    ]
    return "".join(f"// {line}\n" for line in header) + source


def render_kernel(module: ir.Module, buffers: Sequence[str], written: str) -> str:
    """`buffers` names the arguments of the module's one function, which has one launch."""
    (launch,), (kernel,) = find(module, "gpu.launch_func"), find(module, "gpu.func")
    name = symbol_name(kernel)
    if name == "__kernel":
        raise UnsupportedError("__kernel is a keyword of OpenCL C; rename the function")
    names = [buffers[ir.BlockArgument(each).arg_number] for each in launch.operands[6:]]
    types = [each.type for each in body_of(kernel).arguments]
    pointers = [
        node("variable", CType(SCALARS[str(type.element_type)], 1, True), data=(Variable(name), 0))
        for name, type in zip(names, types, strict=True)
    ]
    code = Translation(kernel, pointers, written)

    printer, parameters = Printer(code.roles), []
    for pointer, type in zip(pointers, types, strict=True):
        buffer = printer.name(pointer.data[0])
        numbers = [f"{kind}{axis}" for kind in ("size", "stride") for axis in range(type.rank)]
        words = [f"{pointer.type} {buffer}_allocated", f"{pointer.type} {buffer}"]
        words += [f"long {buffer}_{each}" for each in ("offset", *numbers)]
        parameters.append(f"{INDENT}// {'x'.join(map(str, [*type.shape, type.element_type]))}")
        parameters.append(f"{INDENT}{', '.join(words)},")
    parameters[-1] = parameters[-1].removesuffix(",") + ")"
    x, y, z = kernel.attributes["known_block_size"]
    lines = [
        *(line for each in code.helpers.values() for line in (*Printer({}).helper(each), "")),
        "// Each buffer comes as an MLIR memref. Its shape is built in, so one pointer suffices.",
        f"__attribute__((intel_reqd_sub_group_size({LANES})))",
        f"__attribute__((reqd_work_group_size({x}, {y}, {z})))",
        f"kernel void {name}(",
        *parameters,
        "{",
        *printer.body(code.statements),
        "}",
    ]
    return "\n".join([PREAMBLE, *(part for line in lines for part in wrapped(line)), ""])
