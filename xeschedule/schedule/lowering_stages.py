"""The stages below the workgroup: upstream's passes, without the one that serializes."""

from __future__ import annotations

from xeschedule.schedule.guards import check_epilogue
from xeschedule.schedule.handles import Handle, gpu_module_of, match, parent, run_passes
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.versions import SPELLINGS, WIDEN


def distribute(module: Handle, plan: Plan) -> Handle:
    """From workgroups to subgroups, to instructions, to lanes."""
    kernel = gpu_module_of(module, plan, "xegpu.dpas")
    if plan.guarded:
        check_epilogue(kernel, plan)
    kernel = run_passes(kernel, "canonicalize", *SPELLINGS[plan.llvm].distribution)
    tidy = ("canonicalize", "cse")
    run_passes(kernel, *tidy, "loop-invariant-code-motion", *WIDEN, "xegpu-vector-linearize", *tidy)
    return module


def convert_to_xevm(module: Handle, plan: Plan) -> Handle:
    kernel = gpu_module_of(module, plan, "xegpu.dpas")
    # Coordinates are 32-bit in a message, and 64-bit arithmetic takes Xe2 several instructions.
    narrow = "arith-int-range-narrowing int-bitwidths-supported=32"
    run_passes(kernel, "convert-xegpu-to-xevm", "canonicalize", narrow, "canonicalize", "cse")
    return module


def convert_to_llvm(module: Handle, plan: Plan) -> Handle:
    """Upstream converts host code only by the module, so this stage takes every function."""
    kernels = match(module, "gpu.module")
    run_passes(
        kernels, "convert-gpu-to-llvm-spv use-64bit-index=true", "reconcile-unrealized-casts"
    )
    functions = run_passes(match(module, "func.func"), "gpu-async-region")
    module = run_passes(
        parent(functions, "builtin.module"),
        "convert-scf-to-cf",
        "expand-strided-metadata",
        "gpu-to-llvm",
        "lower-affine",
        "convert-vector-to-llvm",
        "convert-to-llvm",
        "reconcile-unrealized-casts",
    )
    run_passes(
        match(module, "gpu.module"), "canonicalize", "cse", *SPELLINGS[plan.llvm].last_passes
    )
    return module
