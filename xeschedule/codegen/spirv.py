"""From a kernel in the LLVM dialect to SPIR-V.

This stands in for upstream's serializer, which needs a back end that the bindings lack.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import llvm

from xeschedule.codegen.backend import generate
from xeschedule.codegen.counters import narrow_counters
from xeschedule.codegen.decorations import decorate
from xeschedule.codegen.legalize import legalize
from xeschedule.isolation.forks import isolated
from xeschedule.mlir_support import element_type, find
from xeschedule.targets import LANES


def serialize(gpu_module: ir.Operation, unroll: int | None = None, grf: int = 128) -> bytes:
    """Changes `gpu_module` on the way. Raises ValueError or RuntimeError if it fails."""
    narrow_counters(gpu_module)
    legalize(gpu_module)
    for function in find(gpu_module, "llvm.func"):
        if "gpu.kernel" in function.attributes:
            # Without this all still compiles, for other widths, and the results are wrong.
            lanes = ir.IntegerAttr.get(element_type("i32"), LANES)
            function.attributes["intel_reqd_sub_group_size"] = lanes
    spirv = isolated(generate, llvm.translate_module_to_llvmir(gpu_module))
    return decorate(spirv, unroll, grf)
