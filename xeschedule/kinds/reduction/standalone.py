"""A schedule of upstream transform ops alone, which LLVM 23 takes through XeGPU.

Each subgroup has one row. It holds a short row in registers, and loops over a long one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import bufferization, loop, memref, structured, tensor, vector

from xeschedule.kinds.reduction.rows import rows_of
from xeschedule.kinds.reduction.rules import MOST_HELD
from xeschedule.mlir_support import children, find, in_context
from xeschedule.params.record import Params
from xeschedule.payloads.payload import Payload
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.shapes import static
from xeschedule.program.spec import KernelSpec
from xeschedule.program.surfaces import is_surface
from xeschedule.schedule.adapters import WIDEN, set_anchor_layout
from xeschedule.schedule.as_written import (
    FRAME,
    NAMED_ELEMENTWISE,
    NORMALIZE,
    lowers_to_kernels,
    module_obstacles,
)
from xeschedule.schedule.handles import (
    Handle,
    annotate,
    any_op,
    apply_patterns,
    clean_up,
    for_each,
    function_of,
    gpu_module_of,
    match,
    only,
    parent,
    run_passes,
)
from xeschedule.schedule.plan import Plan, Step
from xeschedule.schedule.standalone import Obstacle, refuse
from xeschedule.schedule.steps import (
    convert_to_llvm,
    convert_to_xevm,
    distribute_tiles,
    outline_forall,
    vectorize_ops,
)
from xeschedule.schedule.symbols import symbols_of
from xeschedule.schedule.tile_layout import TileLayout
from xeschedule.targets import LANES, MIN_WIDTH, Target

_LINALG = ("linalg.generic", "linalg.fill")
_MOVES = ("linalg.yield", "arith.constant", "arith.extf", "arith.truncf")


@dataclass(frozen=True, kw_only=True)
class TilePlan(Plan):
    columns: int  # of one step along a row
    loops: bool  # whether that is less than the row


def tile(module: Handle, plan: TilePlan) -> Handle:
    """Tile the last op by rows, and fuse all others into its forall."""
    function = function_of(module, plan)
    structured.structured_decompose_interface(any_op(), match(function, "linalg.softmax"))
    structured.structured_generalize(any_op(), match(function, *NAMED_ELEMENTWISE))
    function = run_passes(function, "linalg-fuse-elementwise-ops")
    sink = only(match(function, "bufferization.materialize_in_destination"))
    last = transform.get_producer_of_operand(any_op(), sink, 0)
    last, forall = structured.FuseOp(last, tile_sizes=[plan.subgroups, 0], use_forall=True).results
    annotate(forall, "mapping", ir.Attribute.parse("[#gpu.block<x>]"))
    if plan.loops:
        structured.TileUsingForOp(last, sizes=[0, plan.columns])
    apply_patterns(function, tensor.apply_patterns_tensor_fold_tensor_empty)
    clean_up(function)
    if plan.loops:
        kinds = ir.Attribute.parse(
            "{iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<reduction>]}"
        )
        reductions = structured.structured_match(any_op(), function, op_attrs=kinds)
        with for_each(reductions) as each:
            types = any_op(), any_op(), any_op()
            structured.TileReductionUsingForOp(
                [any_op()], *types, each, tile_sizes=[0, plan.columns]
            )
        clean_up(function)
    return module


def vectorize(module: Handle, plan: TilePlan) -> Handle:
    function = function_of(module, plan)
    vectorize_ops(match(function, *_LINALG, "linalg.reduce"))
    clean_up(function)
    loop.loop_hoist_loop_invariant_subsets(match(function, "scf.for"))
    clean_up(function)
    apply_patterns(function, vector.apply_patterns_vector_transfer_permutation_patterns)
    clean_up(function)
    return module


def bufferize(module: Handle, plan: TilePlan) -> Handle:
    function = function_of(module, plan)
    bufferization.bufferization_eliminate_empty_tensors(function)
    clean_up(function := bufferization.OneShotBufferizeOp(function).result)
    apply_patterns(function, memref.apply_patterns_memref_fold_memref_alias_ops)
    clean_up(function)
    return parent(function, "builtin.module")


def outline(module: Handle, plan: TilePlan) -> Handle:
    module = outline_forall(function_of(module, plan), plan)
    run_passes(gpu_module_of(module, plan), "convert-vector-to-xegpu")
    return module


def assign_layouts(module: Handle, plan: TilePlan) -> Handle:
    """LLVM 23 propagates the layout of the store to everything before it."""
    kernel = run_passes(gpu_module_of(module, plan), *WIDEN)
    layout = TileLayout((plan.subgroups, 1), (1, plan.columns), (1, LANES))
    set_anchor_layout(match(kernel, "xegpu.store_nd", "xegpu.load_nd"), layout)
    return module


STEPS: dict[str, list[Step]] = {
    "tiled": [tile],
    "vectorized": [vectorize],
    "bufferized": [bufferize],
    "xegpu-initial": [outline],
    "xegpu-wg": [assign_layouts],
    "xevm": [distribute_tiles, convert_to_xevm],
    "final": [convert_to_llvm],
}


def plan_for_payload(
    payload: Payload, params: Sequence[Params], target: Target, llvm: int, stop_at: str
) -> TilePlan:
    program, spec = payload.program, payload.program.dispatches[0].spec
    length = static(rows_of(spec).length)
    loops = length > MOST_HELD * LANES
    plan = TilePlan(
        steps=STEPS,
        function=program.name,
        chip=target.chip,
        subgroups=params[0].wg_rows,
        llvm=llvm,
        columns=params[0].lane_d1 * LANES if loops else length,
        loops=loops,
    )
    if len(program.dispatches) > 1:
        refuse(plan, stop_at, [("several reduction kernels", "initial", "give each a function")])
    refuse(plan, stop_at, _obstacles(spec, params[0], plan))
    if payload.module is not None and stop_at != "initial":
        module = payload.whole_module()
        with in_context(module.context):
            if not _is_plain(module, program.name, plan):
                refuse(plan, stop_at, [(f"@{program.name} as it is written", "initial", NORMALIZE)])
            refuse(plan, stop_at, module_obstacles(module, program.name))
    return plan


def _obstacles(spec: KernelSpec, params: Params, plan: TilePlan) -> Iterator[Obstacle]:
    rows = rows_of(spec)
    if len(spec.stores) > 1 or not rows.column:
        yield "a reduction with several results or with one value for each row", "initial", ""
    if len(rows.axes) > 1 or not all(each.is_dense for each in spec.views):
        yield "rows that are not those of one dense matrix", "initial", ""
    if static(rows.length) % LANES:
        yield f"a ragged size (rows of {rows.length} are no multiple of {LANES})", "initial", ""
    width = static(rows.length) * min(ITEM_BYTES[view.dtype] for view in spec.views)
    matrices = (view for view in spec.views if len(view.shape) > 1)
    if not all(map(is_surface, matrices)) or width < MIN_WIDTH:
        yield f"rows of {rows.length}, which 2-D block loads cannot address", "initial", ""
    for key, wanted in (("auto_row_lanes", LANES), ("auto_row_parts", 1)):
        if params[key] != wanted:
            yield f"{key}={params[key]}", "initial", f"set it to {wanted}"
    if static(rows.count) % params.wg_rows:
        what = f"a ragged size (auto_wg_rows={params.wg_rows} does not divide {rows.count} rows)"
        yield what, "initial", "choose tiles that divide the sizes"
    if plan.loops and static(rows.length) % plan.columns:
        what = f"a ragged size ({plan.columns} columns do not divide rows of {rows.length})"
        yield what, "initial", "choose tiles that divide the sizes"
    if plan.llvm != 23:
        yield "a reduction along rows", "xegpu-initial", "write it for LLVM 23 (--llvm 23)"


def _is_plain(module: ir.Module, name: str, plan: TilePlan) -> bool:
    """Whether it computes in f32 with ops that the steps know, and becomes one kernel."""
    function = symbols_of(module)[name]
    for op in children(function):
        if op.name not in (*FRAME, *_LINALG, *NAMED_ELEMENTWISE, "linalg.softmax"):
            return False
        inner = find(op)[:-1] if op.name != "linalg.softmax" else [op]
        types = {str(x.type) for each in inner if each.name not in _MOVES for x in each.results}
        if not all(each.rstrip(">").endswith(("f32", "i1")) for each in types):
            return False
    return lowers_to_kernels(module, plan, 1)
