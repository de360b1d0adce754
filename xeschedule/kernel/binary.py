"""Replace the kernels of a module at `final` by the `gpu.binary` ops that upstream would make."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import gpu

from xeschedule.errors import UnsupportedError
from xeschedule.kernel.compiler import LARGE_BUFFERS, build_options
from xeschedule.kernel.native import build_binary
from xeschedule.kernel.spirv import serialize
from xeschedule.kernel.unrolling import unroll_factor
from xeschedule.mlir_support import in_context
from xeschedule.params.record import Params
from xeschedule.payloads.program import Program
from xeschedule.schedule.pipeline import failures_of
from xeschedule.schedule.symbols import symbols_of
from xeschedule.targets import Target


def embed_binaries(
    module: ir.Module,
    program: Program,
    params: Sequence[Params],
    target: Target,
    native: bool = False,
) -> None:
    """As `binary-format=isa` does, or with `native` as `binary-format=bin`."""
    symbols = symbols_of(module)
    with in_context(module.context):
        for index, each in enumerate(params):
            options = build_options(program, index, each)
            if LARGE_BUFFERS in options and not native:
                raise UnsupportedError(
                    f"a buffer of 4 GiB or more needs the build option {LARGE_BUFFERS}, which "
                    "MLIR's runtime does not pass; use emit --native, or compile"
                )
            name = f"{program.layer_name(index)}_kernel"
            (chip,) = symbols[name].attributes["targets"]
            unroll = unroll_factor(each, program.layers[index].problem.k)
            with failures_of("spirv", symbols[name]):
                code, format = serialize(symbols[name], unroll, each.grf), "assembly"
            if native:
                code, format = build_binary(code, options, target), "bin"
            # Upstream's host code passes the level O to the driver's JIT.
            fields = f"{chip}, properties = {{O = 2 : i32}}, {format} = {ir.StringAttr.get(code)}"
            objects = [ir.Attribute.parse(f"#gpu.object<{fields}>")]
            handler = ir.Attribute.parse("#gpu.select_object")
            with ir.InsertionPoint(symbols[name]):
                gpu.BinaryOp(name, ir.ArrayAttr.get(objects), offloadingHandler=handler)
            symbols[name].erase()
