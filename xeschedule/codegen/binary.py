"""Replace the kernels of a module at `final` by the `gpu.binary` ops that upstream would make."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import gpu

from xeschedule.codegen.build import LARGE_BUFFERS, build_options
from xeschedule.codegen.native import build_binary
from xeschedule.codegen.spirv import serialize
from xeschedule.driver.lower import Lowered
from xeschedule.errors import UnsupportedError
from xeschedule.mlir_support import in_context
from xeschedule.schedule.pipeline import failures_of
from xeschedule.schedule.symbols import symbols_of
from xeschedule.targets import Target


def embed_binaries(lowered: Lowered, target: Target, native: bool = False) -> None:
    """As `binary-format=isa` does, or with `native` as `binary-format=bin`."""
    symbols = symbols_of(lowered.module)
    with in_context(lowered.module.context):
        for function, plan in lowered.plans.items():
            options = build_options(plan.registers, lowered.buffers[function])
            if LARGE_BUFFERS in options and not native:
                raise UnsupportedError(
                    f"a buffer of 4 GiB or more needs the build option {LARGE_BUFFERS}, which "
                    "MLIR's runtime does not pass; use emit --native, or compile"
                )
            name = f"{function}_kernel"
            (chip,) = symbols[name].attributes["targets"]
            with failures_of("spirv", symbols[name]):
                code, format = serialize(symbols[name], plan.unroll, plan.registers), "assembly"
            if native:
                code, format = build_binary(code, options, target), "bin"
            # Upstream's host code passes the level O to the driver's JIT.
            fields = f"{chip}, properties = {{O = 2 : i32}}, {format} = {ir.StringAttr.get(code)}"
            objects = [ir.Attribute.parse(f"#gpu.object<{fields}>")]
            handler = ir.Attribute.parse("#gpu.select_object")
            with ir.InsertionPoint(symbols[name]):
                gpu.BinaryOp(name, ir.ArrayAttr.get(objects), offloadingHandler=handler)
            symbols[name].erase()
