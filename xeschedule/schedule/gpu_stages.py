"""The stages that make a GPU kernel of workgroup-level XeGPU ops."""

from __future__ import annotations

import re

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import loop, xegpu

from xeschedule.schedule.guards import check_device_memory, check_vectors
from xeschedule.schedule.handles import (
    Handle,
    annotate,
    any_op,
    apply_patterns,
    clean_up_vectors,
    for_each,
    function_of,
    gpu_module_of,
    match,
    only,
    operand_of,
    parent,
    run_passes,
)
from xeschedule.schedule.layouts import accumulator_layout, operand_layouts, shares_a_unevenly
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.versions import SPELLINGS
from xeschedule.targets import LANES


def outline(module: Handle, plan: Plan) -> Handle:
    """Turn the forall into the launch of a kernel, and its vector ops into XeGPU ops."""
    function = function_of(module, plan, "vector.contract")
    if plan.guarded:
        check_vectors(function, plan)
        check_device_memory(function)
    # gpu.map_forall_to_blocks would be shorter, but it enforces CUDA's limits on the grid.
    grid = loop.loop_forall_to_parallel([any_op()], only(match(function, "scf.forall")))
    same = "map = (d0) -> (d0), bound = (d0) -> (d0)"
    axes = [f"#gpu.loop_dim_map<processor = block_{axis}, {same}>" for axis in plan.grid_axes]
    annotate(grid, "mapping", ir.Attribute.parse(f"[{', '.join(axes)}]"))
    function = run_passes(function, "convert-parallel-loops-to-gpu")
    launch = match(function, "gpu.launch")
    xegpu.SetGPULaunchThreadsOp(launch, [plan.params.subgroups * LANES, 1, 1])
    function = clean_up_vectors(run_passes(function, "lower-affine"))
    function = run_passes(function, "gpu-launch-sink-index-computations")
    transform.apply_dce(function)
    module = run_passes(parent(function, "builtin.module"), "gpu-kernel-outlining")

    options = {"chip": plan.chip}
    if plan.function:
        options["module"] = f"^{re.escape(plan.function)}_kernel$"
    module = transform.apply_registered_pass(
        any_op(), module, "xevm-attach-target", options=options
    )
    run_passes(gpu_module_of(module, plan, "vector.contract"), "convert-vector-to-xegpu")
    return module


def assign_layouts(module: Handle, plan: Plan) -> Handle:
    """Give every tile its layout, and prefetch A and B ahead of the K loop."""
    spelling = SPELLINGS[plan.llvm]
    kernel = gpu_module_of(module, plan, "xegpu.dpas")
    if plan.problem.out_dtype == "bf16":
        kernel = run_passes(kernel, *spelling.bf16_passes)
    # The first prefetches go before the K loop, and need the descriptors and coordinates there.
    transform.apply_licm(match(kernel, "scf.for"))
    dpas = only(match(kernel, "xegpu.dpas"))
    for level in (1, 3):  # A message without hints would bypass the caches.
        for access, policy in (("load_nd", "cached"), ("store_nd", "write_back")):
            hint = ir.Attribute.parse(f"#xegpu.cache_hint<{policy}>")
            annotate(match(kernel, f"xegpu.{access}"), f"l{level}_hint", hint)
    spelling.lay_out_result(kernel, accumulator_layout(plan.params), plan)

    for index, operand in enumerate("ab"):
        layouts = operand_layouts(plan, operand, spelling.max_columns, spelling.even)
        load = transform.get_producer_of_operand(any_op(), dpas, index)
        if plan.transposed(operand):
            spelling.lay_out_value(load, layouts.upright)
            load = transform.get_producer_of_operand(any_op(), load, 0)
        if distance := plan.operand(operand).distance:
            # A K loop of one step has been folded away, and then there is nothing to prefetch.
            k_loop = transform.get_parent_op(
                any_op(), dpas, op_name="scf.for", allow_empty_results=True
            )
            with for_each(k_loop):
                spelling.prefetch(dpas, index, load, distance, layouts.prefetch)
        # set_desc_layout can say neither an order nor an uneven layout: a rewrite reloads these.
        uneven = spelling.even and operand == "a" and shares_a_unevenly(plan.params)
        spelling.lay_out_load(load, layouts.loaded, descriptor=not (uneven or layouts.loaded.order))
        if not uneven:
            xegpu.ConvertLayoutOp(
                operand_of(dpas, index),
                **{f"input_{name}": value for name, value in layouts.upright.fields().items()},
                **{f"target_{name}": value for name, value in layouts.dpas.fields().items()},
            )
        spelling.lay_out_operand(dpas, index, layouts.dpas)

    # No CSE: it could merge descriptors that later need different layouts.
    apply_patterns(kernel, transform.apply_patterns_canonicalization)
    return module
