"""Matmuls as readable OpenCL C, rendered from their ops at the `xevm` stage.

`table` turns ops into the expressions of `values` and the statements of `code`, and `printer`
writes those out.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from mlir import ir

from xeschedule.codegen.build import Build, Launch
from xeschedule.driver.configure import Part, expand
from xeschedule.errors import UnsupportedError
from xeschedule.insight.opencl_c.printer import INDENT, Printer, wrapped
from xeschedule.insight.opencl_c.table import Translation
from xeschedule.insight.opencl_c.values import SCALARS, CType, Identifier, node
from xeschedule.kinds.matmul.contraction import KIND, contraction_of
from xeschedule.kinds.registry import kind_of
from xeschedule.mlir_support import body_of, find, new_context, symbol_name
from xeschedule.schedule.pipeline import run_stages
from xeschedule.targets import LANES, Target
from xeschedule.version import __version__

PREAMBLE = """\
//
// 2-D block calls take (base, width in bytes, height, pitch in bytes, (int2)(column, row), data).
// Outside the width and height they read zeros and write nothing. Each lane holds one column.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL FP_CONTRACT OFF
"""


def render_build(build: Build) -> dict[str, str]:
    """The source of each matmul, by its kernel's name. Other kinds have none."""
    params = [kernel.params for kernel in build.kernels]
    parts = (part for group in expand(build.program, params, build.target)[1] for part in group)
    runs: dict[str, tuple[list[Part], Launch]] = {}
    for part, launch in zip(parts, build.launches, strict=True):
        if launch.kind == KIND:
            runs.setdefault(launch.name, ([], launch))[0].append(part)
    return {name: _render(*each, build.target) for name, each in runs.items()}


def _render(parts: Sequence[Part], launch: Launch, target: Target) -> str:
    spec, params, function = parts[0].dispatch.spec, parts[0].params, parts[0].function
    matmul, kind, names = contraction_of(spec), kind_of(spec), parts[0].dispatch.buffers
    if matmul.weights:
        raise UnsupportedError("--opencl-c cannot write quantized weights; leave it out")
    if len(parts) > 1:  # They run on different buffers, so the arguments are named by their roles.
        roles = {matmul.a.source: "a", matmul.b.source: "b", matmul.out.source: "c"}
        names = tuple(roles.get(at, f"input{at}") for at in range(len(names)))
    written = {
        name
        for part in parts
        for name, buffer in zip(names, part.dispatch.buffers, strict=True)
        if buffer in part.dispatch.writes
    }
    with new_context():
        module = kind.build(spec, params, function)
        run_stages(module, kind.plan(spec, params, function, target), "initial", "xevm")
        source = render_kernel(module, names, written)
    problem = matmul.problem
    header = [
        f"{launch.name}: M={problem.m}, N={problem.n}, K={problem.k}, "
        f"for {target.name}. Written by xeschedule {__version__}.",
        f"A workgroup computes {params.wg_d0}x{params.wg_d1} of the result and a subgroup "
        f"{params.sg_d0}x{params.sg_d1}, in steps of {params.k} along K.",
        f"Global size {launch.global_size}, local size {launch.local_size}.",
    ]
    if launch.build_options:
        header.append(f"Build with {launch.build_options}.")
    return "".join(f"// {line}\n" for line in header) + source


def render_kernel(module: ir.Module, buffers: Sequence[str], written: Collection[str]) -> str:
    """`buffers` names the arguments of the module's one function, which has one launch."""
    (launch,), (kernel,) = find(module, "gpu.launch_func"), find(module, "gpu.func")
    name = symbol_name(kernel)
    if name == "__kernel":
        raise UnsupportedError("__kernel is a keyword of OpenCL C; rename the function")
    names = [buffers[ir.BlockArgument(each).arg_number] for each in launch.operands[6:]]
    types = [each.type for each in body_of(kernel).arguments]
    pointers = [
        node(
            "variable",
            CType(SCALARS[str(type.element_type)], 1, "global"),
            data=(Identifier(name), 0),
        )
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
    slm = [
        f"{INDENT}local {array.type.scalar} {printer.name(array.data[0])}[{length}] "
        "__attribute__((aligned(64)));"
        for array, length in code.slm.items()
    ]
    lines = [
        *code.prototypes.values(),
        *(line for each in code.helpers.values() for line in (*Printer({}).helper(each), "")),
        "// Each buffer comes as an MLIR memref. Its shape is built in, so one pointer suffices.",
        f"__attribute__((intel_reqd_sub_group_size({LANES})))",
        f"__attribute__((reqd_work_group_size({x}, {y}, {z})))",
        f"kernel void {name}(",
        *parameters,
        "{",
        *slm,
        *printer.body(code.statements),
        "}",
    ]
    return "\n".join([PREAMBLE, *(part for line in lines for part in wrapped(line)), ""])
