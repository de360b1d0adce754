"""LLVM's optimizer and SPIR-V back end, by way of llvmlite. It needs nothing of MLIR."""

from __future__ import annotations

import re

import llvmlite.binding as llvmlite

TRIPLE = "spirv64-unknown-unknown"
EXTENSIONS = "+SPV_INTEL_split_barrier,+SPV_INTEL_subgroups"  # that a kernel may use

llvmlite.set_option("xeschedule", f"-spirv-ext={EXTENSIONS}")
llvmlite.initialize_all_targets()
llvmlite.initialize_all_asmprinters()


def generate(llvm_ir: str) -> bytes:
    """Call it once in a process.

    The back end ends its process on what it cannot take. It also keeps block labels in static
    memory, so that a later kernel of the same process can come out with clashing ids.
    """
    # LLVM would turn a power of two of an integer into ldexp, which the back end lacks.
    llvm_ir = re.sub(r"(= call .*@llvm\.(exp2|pow)\..*\))$", r"\1 nobuiltin", llvm_ir, flags=re.M)
    module = llvmlite.parse_assembly(llvm_ir, llvmlite.create_context())
    # Above level 0, code generation writes SPIR-V that spirv-val rejects.
    machine = llvmlite.Target.from_triple(TRIPLE).create_target_machine(opt=0)
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    _optimize(module, machine)
    # SPIR-V has no disjoint `or`, and Intel's compiler folds only a sum into a message's offset.
    optimized = _without_pointers_to_one_element(str(module).replace(" = or disjoint ", " = add "))
    return machine.emit_object(llvmlite.parse_assembly(optimized, llvmlite.create_context()))


def _without_pointers_to_one_element(llvm_ir: str) -> str:
    """SPIR-V has no vector of one element. The back end makes it a scalar, except in memory."""

    def load(found: re.Match[str]) -> str:
        name, type, rest = found.groups()
        scalar = f"%scalar.{found.start()}"
        return f"{scalar} = load {type}, {rest}\n{name} = bitcast {type} {scalar} to <1 x {type}>"

    def store(found: re.Match[str]) -> str:
        type, value, rest = found.groups()
        scalar = f"%stored.{found.start()}"
        return f"{scalar} = bitcast <1 x {type}> {value} to {type}\nstore {type} {scalar}, {rest}"

    llvm_ir = re.sub(r"(%\S+) = load <1 x (\w+)>, (.*)", load, llvm_ir)
    return re.sub(r"store <1 x (\w+)> (.+?), (ptr .*)", store, llvm_ir)


def _optimize(module: llvmlite.ModuleRef, machine: llvmlite.TargetMachine) -> None:
    options = llvmlite.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    builder = llvmlite.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
