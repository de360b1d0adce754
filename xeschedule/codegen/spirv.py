"""From a kernel in the LLVM dialect to SPIR-V.

This stands in for upstream's serializer, which needs a back end that the bindings lack.
"""

from __future__ import annotations

import functools

import llvmlite.binding as llvmlite
from mlir import ir
from mlir.dialects import llvm

from xeschedule.codegen.counters import narrow_counters
from xeschedule.codegen.legalize import legalize
from xeschedule.codegen.registers import request_registers
from xeschedule.codegen.unrolling import hint_unrolling
from xeschedule.isolation import in_child_process
from xeschedule.mlir_support import element_type, find
from xeschedule.targets import LANES

TRIPLE = "spirv64-unknown-unknown"


def serialize(gpu_module: ir.Operation, unroll: int | None = None, grf: int = 128) -> bytes:
    """Changes `gpu_module` on the way. Raises ValueError or RuntimeError if it fails."""
    narrow_counters(gpu_module)
    legalize(gpu_module)
    for function in find(gpu_module, "llvm.func"):
        if "gpu.kernel" in function.attributes:
            # Without this all still compiles, for other widths, and the results are wrong.
            lanes = ir.IntegerAttr.get(element_type("i32"), LANES)
            function.attributes["intel_reqd_sub_group_size"] = lanes
    text, target = llvm.translate_module_to_llvmir(gpu_module), _target()
    # The back end ends its process on what it cannot take. It also keeps block labels in static
    # memory, so that a later kernel of the same process can come out with clashing ids.
    spirv = in_child_process(lambda: _generate(text, target))
    return request_registers(hint_unrolling(spirv, unroll) if unroll else spirv, grf)


def _generate(llvm_ir: str, target: llvmlite.Target) -> bytes:
    module = llvmlite.parse_assembly(llvm_ir, llvmlite.create_context())
    # Above level 0, code generation writes SPIR-V that spirv-val rejects.
    machine = target.create_target_machine(opt=0)
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    _optimize(module, machine)
    return machine.emit_object(module)


@functools.cache
def _target() -> llvmlite.Target:
    llvmlite.initialize_all_targets()
    llvmlite.initialize_all_asmprinters()
    return llvmlite.Target.from_triple(TRIPLE)


def _optimize(module: llvmlite.ModuleRef, machine: llvmlite.TargetMachine) -> None:
    options = llvmlite.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    builder = llvmlite.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
