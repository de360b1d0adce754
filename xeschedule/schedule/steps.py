"""The steps that kinds share: outlining, and upstream's passes below the workgroup."""

from __future__ import annotations

import re
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import loop, structured, xegpu

from xeschedule.schedule.adapters import ADAPTERS, WIDEN
from xeschedule.schedule.handles import (
    Handle,
    annotate,
    any_op,
    clean_up_vectors,
    gpu_module_of,
    match,
    parent,
    run_passes,
    split,
)
from xeschedule.schedule.plan import Plan
from xeschedule.targets import LANES


def vectorize_ops(ops: Handle, **options: bool) -> None:
    structured.structured_vectorize(ops, [], static_vector_sizes=[], scalable_sizes=[], **options)


def outline_forall(
    function: Handle, plan: Plan, merged: int = 0, subgroups: Sequence[int] = ()
) -> Handle:
    """Make a kernel of the function's forall, with a workgroup for each iteration.

    A forall of more than three dimensions has `merged` further ones in z. If there are several
    foralls, `subgroups` has the size of each one's workgroups. Returns the module.
    """
    subgroups = subgroups or [plan.subgroups]
    # gpu.map_forall_to_blocks would be shorter, but it enforces CUDA's limits on the grid.
    for forall in split(match(function, "scf.forall"), len(subgroups)):
        loop.loop_forall_to_parallel([any_op()], forall)
    if merged:
        groups = [",".join(map(str, range(merged + 1))), merged + 1, merged + 2]
        options = " ".join(f"collapsed-indices-{at}={each}" for at, each in enumerate(groups))
        function = run_passes(function, f"test-scf-parallel-loop-collapsing {options}")
    grid = match(function, "scf.parallel")
    same = "map = (d0) -> (d0), bound = (d0) -> (d0)"
    axes = [f"#gpu.loop_dim_map<processor = block_{axis}, {same}>" for axis in plan.grid_axes]
    annotate(grid, "mapping", ir.Attribute.parse(f"[{', '.join(axes)}]"))
    function = run_passes(function, "convert-parallel-loops-to-gpu")
    launches = split(match(function, "gpu.launch"), len(subgroups))
    for launch, count in zip(launches, subgroups, strict=True):
        xegpu.SetGPULaunchThreadsOp(launch, [count * LANES, 1, 1])
    return outline_launch(function, plan)


def outline_launch(function: Handle, plan: Plan) -> Handle:
    """Make a kernel of each gpu.launch in the function. Returns the module."""
    function = clean_up_vectors(run_passes(function, "lower-affine"))
    function = run_passes(function, "gpu-launch-sink-index-computations")
    transform.apply_dce(function)
    module = run_passes(parent(function, "builtin.module"), "gpu-kernel-outlining")

    options = {"chip": plan.chip}
    if plan.function:
        options["module"] = f"^{re.escape(plan.function)}_kernel(_[0-9]+)?$"
    return transform.apply_registered_pass(any_op(), module, "xevm-attach-target", options=options)


def distribute_tiles(module: Handle, plan: Plan) -> Handle:
    """From workgroups to subgroups, to instructions, to lanes."""
    kernel = gpu_module_of(module, plan, "xegpu.dpas")
    kernel = run_passes(kernel, "canonicalize", *ADAPTERS[plan.llvm].distribution)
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
    run_passes(match(module, "gpu.module"), "canonicalize", "cse", *ADAPTERS[plan.llvm].last_passes)
    return module
