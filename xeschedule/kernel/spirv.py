"""From a kernel in the LLVM dialect to SPIR-V.

This stands in for upstream's serializer, which needs a back end that the bindings lack.
"""

from __future__ import annotations

import functools

import llvmlite.binding as llvmlite
from mlir import ir
from mlir.dialects import llvm

from xeschedule.kernel.counters import narrow_counters
from xeschedule.kernel.legalize import check_types, legalize
from xeschedule.mlir_support import element_type, find
from xeschedule.targets import LANES

TRIPLE = "spirv64-unknown-unknown"


def serialize(gpu_module: ir.Operation) -> bytes:
    """Changes `gpu_module` on the way. Raises ValueError for what the back end would abort on."""
    narrow_counters(gpu_module)
    legalize(gpu_module)
    for function in find(gpu_module, "llvm.func"):
        if "gpu.kernel" in function.attributes:
            # Without this all still compiles, for other widths, and the results are wrong.
            lanes = ir.IntegerAttr.get(element_type("i32"), LANES)
            function.attributes["intel_reqd_sub_group_size"] = lanes
    module = llvmlite.parse_assembly(
        llvm.translate_module_to_llvmir(gpu_module), llvmlite.create_context()
    )
    machine = _machine()
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    _optimize(module, machine)
    check_types(str(module))
    return machine.emit_object(module)


@functools.cache
def _target() -> llvmlite.Target:
    llvmlite.initialize_all_targets()
    llvmlite.initialize_all_asmprinters()
    return llvmlite.Target.from_triple(TRIPLE)


def _machine() -> llvmlite.TargetMachine:
    # Above level 0, code generation writes SPIR-V that spirv-val rejects.
    return _target().create_target_machine(opt=0)


def _optimize(module: llvmlite.ModuleRef, machine: llvmlite.TargetMachine) -> None:
    options = llvmlite.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    builder = llvmlite.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
