"""The steps of a matmul, stage by stage."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from xeschedule.kinds.matmul.contraction import contraction_of
from xeschedule.kinds.matmul.rewrites.block_order import order_epilogue, roll_epilogue
from xeschedule.kinds.matmul.rewrites.grouping import group_workgroups
from xeschedule.kinds.matmul.rewrites.joins import join_blocks
from xeschedule.kinds.matmul.rewrites.k_loop import tidy
from xeschedule.kinds.matmul.rewrites.operands import convert_operands, stand_in_operands
from xeschedule.kinds.matmul.rewrites.padding import store_zeros_in_padding
from xeschedule.kinds.matmul.rewrites.prefetches import keep_descriptors, merge_prefetches
from xeschedule.kinds.matmul.rewrites.products import call_dpas, multiply_in_f32
from xeschedule.kinds.matmul.rewrites.rows import drop_rows
from xeschedule.kinds.matmul.rewrites.split_k import split_k
from xeschedule.kinds.matmul.rewrites.staging import keep_in_step, stage_a
from xeschedule.kinds.matmul.rewrites.unpacking import lower_unpacking
from xeschedule.kinds.matmul.rewrites.views import address_surfaces, load_through_views
from xeschedule.kinds.matmul.rewrites.vnni import avoid_odd_vnni_loads
from xeschedule.kinds.matmul.rewrites.whole_tiles import make_tiles_static
from xeschedule.kinds.matmul.schedule.buffer_stages import bufferize, finish_buffers
from xeschedule.kinds.matmul.schedule.gpu_stages import assign_layouts, distribute, outline
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.kinds.matmul.schedule.tensor_stages import tile, tile_k, vectorize
from xeschedule.kinds.matmul.tiling import Tiling
from xeschedule.program.expr import collect
from xeschedule.program.ops import Op
from xeschedule.program.shapes import shape_of
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.llvm22.edges import fold_padding
from xeschedule.schedule.llvm22.erf import expand_erf
from xeschedule.schedule.llvm22.math_calls import call_opencl_math
from xeschedule.schedule.llvm22.view_loads import lower_view_loads
from xeschedule.schedule.plan import Step
from xeschedule.schedule.steps import convert_to_llvm, convert_to_xevm
from xeschedule.targets import Target

STEPS: dict[str, list[Step]] = {
    "tiled": [tile, make_tiles_static, tile_k],
    "vectorized": [vectorize],
    "bufferized": [bufferize, fold_padding, finish_buffers],
    "xegpu-initial": [outline],
    "xegpu-wg": [assign_layouts],
    "xevm": [
        group_workgroups,
        stand_in_operands,
        address_surfaces,
        load_through_views,
        distribute,
        roll_epilogue,
        order_epilogue,
        lower_view_loads,
        expand_erf,
        call_opencl_math,
        convert_to_xevm,
        drop_rows,
        convert_operands,
        lower_unpacking,
        join_blocks,
        stage_a,
        avoid_odd_vnni_loads,
        store_zeros_in_padding,
        split_k,
        merge_prefetches,
        keep_descriptors,
        keep_in_step,
        multiply_in_f32,
        call_dpas,
        tidy,
    ],
    "final": [convert_to_llvm],
}


def plan_matmul(
    spec: KernelSpec,
    params: Mapping[str, int],
    function: str | None,
    target: Target,
    *,
    keep_unit_batch: bool = False,
) -> MatmulPlan:
    matmul, tiling = contraction_of(spec), Tiling(params)
    problem = matmul.problem
    if shape_of(matmul.batch) == (1,) and not keep_unit_batch:
        problem = replace(problem, batch=None)
    plan = MatmulPlan(
        steps=STEPS,
        function=function,
        chip=target.chip,
        subgroups=tiling.subgroups,
        # N is x, so that workgroups that are neighbours in time share a tile of A.
        grid_axes="zyx" if problem.batch else "yx",
        registers=tiling.grf,
        ops=frozenset(op.name for op in collect(Op, matmul.result)),
        contraction=matmul,
        problem=problem,
        params=tiling,
    )
    # The loop holds as many steps already as are prefetched at once.
    return replace(plan, unroll=plan.unrolled_steps // max(plan.spans.values()))
