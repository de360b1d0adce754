"""The stages that make a GPU kernel of workgroup-level XeGPU ops."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import xegpu

from xeschedule.kinds.matmul.schedule.guards import (
    check_device_memory,
    check_epilogue,
    check_vectors,
)
from xeschedule.kinds.matmul.schedule.layouts import (
    accumulator_layout,
    operand_layouts,
    shares_a_unevenly,
)
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.schedule.adapters import ADAPTERS, TILE_TYPES
from xeschedule.schedule.handles import (
    Handle,
    annotate,
    any_op,
    apply_patterns,
    for_each,
    function_of,
    gpu_module_of,
    match,
    only,
    operand_of,
    run_passes,
)
from xeschedule.schedule.steps import distribute_tiles, outline_forall


def outline(module: Handle, plan: MatmulPlan) -> Handle:
    """Turn the forall into the launch of a kernel, and its vector ops into XeGPU ops."""
    function = function_of(module, plan, "vector.contract")
    if plan.guarded:
        check_vectors(function, plan)
        check_device_memory(function)
    module = outline_forall(function, plan, max(plan.batch_rank - 1, 0))
    run_passes(gpu_module_of(module, plan, "vector.contract"), "convert-vector-to-xegpu")
    return module


def assign_layouts(module: Handle, plan: MatmulPlan) -> Handle:
    """Give every tile its layout, and prefetch A and B ahead of the K loop."""
    adapter = ADAPTERS[plan.llvm]
    kernel = gpu_module_of(module, plan, "xegpu.dpas")
    if plan.problem.out_dtype == "bf16":
        kernel = run_passes(kernel, *adapter.bf16_passes)
    # The first prefetches go before the K loop, and need the descriptors and coordinates there.
    transform.apply_licm(match(kernel, "scf.for"))
    dpas = only(match(kernel, "xegpu.dpas"))
    # These are for a stock LLVM, where a message without hints would bypass the caches. Our own
    # SPIR-V gets the same from codegen/decorations.py.
    for level, store in ((1, "uncached"), (3, "write_back")):
        for access, policy in (("load_nd", "cached"), ("store_nd", store)):
            hint = ir.Attribute.parse(f"#xegpu.cache_hint<{policy}>")
            annotate(match(kernel, f"xegpu.{access}"), f"l{level}_hint", hint)
    has_integers = plan.contraction.coordinates or plan.problem.dtype == "i8"
    dtypes = [*TILE_TYPES, "i32"] if has_integers else TILE_TYPES
    tile = plan.params.wg_d0, plan.params.wg_d1
    adapter.lay_out_result(kernel, accumulator_layout(plan.params), tile, dtypes)

    for index, operand in enumerate("ab"):
        layouts = operand_layouts(plan, operand, adapter.max_columns, adapter.even)
        load = transform.get_producer_of_operand(any_op(), dpas, index)
        if plan.transposed(operand):
            adapter.lay_out_value(load, layouts.logical)
            load = transform.get_producer_of_operand(any_op(), load, 0)
        if distance := plan.operand(operand).distance:
            # A K loop of one step has been folded away, and then there is nothing to prefetch.
            k_loop = transform.get_parent_op(
                any_op(), dpas, op_name="scf.for", allow_empty_results=True
            )
            with for_each(k_loop):
                adapter.prefetch(dpas, index, load, distance, layouts.prefetch)
        # set_desc_layout can say neither an order nor an uneven layout: a rewrite reloads these.
        uneven = adapter.even and operand == "a" and shares_a_unevenly(plan.params)
        adapter.lay_out_load(load, layouts.loaded, descriptor=not (uneven or layouts.loaded.order))
        if not uneven:
            xegpu.ConvertLayoutOp(
                operand_of(dpas, index),
                **{f"input_{name}": value for name, value in layouts.logical.fields().items()},
                **{f"target_{name}": value for name, value in layouts.dpas.fields().items()},
            )
        adapter.lay_out_operand(dpas, index, layouts.dpas)

    # No CSE: it could merge descriptors that later need different layouts.
    apply_patterns(kernel, transform.apply_patterns_canonicalization)
    return module


def distribute(module: Handle, plan: MatmulPlan) -> Handle:
    if plan.guarded:
        check_epilogue(gpu_module_of(module, plan, "xegpu.dpas"), plan)
    return distribute_tiles(module, plan)
