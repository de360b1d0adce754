"""The transform ops that take attention from linalg to XeVM, and the rewrites between them."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import bufferization, loop, memref, structured, tensor, vector

from xeschedule.kinds.attention.form import PRODUCT
from xeschedule.kinds.attention.linalg import score_and_scale
from xeschedule.kinds.attention.ops import iterator_types
from xeschedule.kinds.attention.plan import AttentionPlan
from xeschedule.kinds.attention.rewrites.lanes import distribute_to_lanes
from xeschedule.kinds.attention.rewrites.online import make_softmax_online
from xeschedule.kinds.attention.rewrites.prefetches import prefetch_keys_and_values
from xeschedule.kinds.attention.rewrites.workgroups import (
    address_surfaces,
    assume_whole_tiles,
    order_workgroups,
)
from xeschedule.kinds.attention.rules import keeps_queries, short
from xeschedule.kinds.attention.shape import shape_of_attention
from xeschedule.mlir_support import element_type
from xeschedule.params.record import Params
from xeschedule.program.expr import collect
from xeschedule.program.ops import Op
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.adapters import WIDEN
from xeschedule.schedule.handles import (
    Handle,
    annotate,
    any_op,
    apply_patterns,
    clean_up,
    clean_up_vectors,
    for_each,
    function_of,
    gpu_module_of,
    match,
    run_passes,
)
from xeschedule.schedule.llvm22.edges import fold_padding
from xeschedule.schedule.llvm22.scalar_ops import lower_scalar_ops
from xeschedule.schedule.plan import Step
from xeschedule.schedule.steps import convert_to_llvm, convert_to_xevm, outline_forall
from xeschedule.schedule.tile_layout import TileLayout
from xeschedule.targets import DPAS_K, DPAS_M, DPAS_N, Target


def plan_attention(spec: KernelSpec, params: Params, name: str, target: Target) -> AttentionPlan:
    steps: dict[str, list[Step]] = {
        "tiled": [tile, assume_whole_tiles, drop_batch, make_softmax_online, tidy_tiles],
        "vectorized": [vectorize],
        "bufferized": [
            bufferize,
            fold_padding,
            address_surfaces,
            tidy_buffers,
            order_workgroups,
            tidy_buffers,
        ],
        "xegpu-initial": [outline],
        "xegpu-wg": [assign_layouts, prefetch_keys_and_values, tidy_kernel],
        "xevm": [distribute_to_lanes, lower_scalar_ops, lower_math, convert_to_xevm],
        "final": [convert_to_llvm],
    }
    return AttentionPlan(
        steps=steps,
        function=name,
        chip=target.chip,
        subgroups=params.wg_queries // params.sg_queries,
        grid_axes="zyx",
        registers=params.grf,
        unroll=1,
        ops=frozenset(op.name for op in collect(Op, *spec.results)),
        spec=spec,
        params=params,
        keeps_queries=bool(keeps_queries(shape_of_attention(spec.typical()), short(params))),
    )


def tile(module: Handle, plan: AttentionPlan) -> Handle:
    """Give a workgroup some queries of one head, and fuse all but the maximum and the sum."""
    function, rank = function_of(module, plan), len(plan.form.batch) + 1
    first, second = transform.SplitHandleOp(
        [any_op()] * 2, match(function, "linalg.contract")
    ).results
    finish = transform.get_consumers_of_result(any_op(), second, 0)
    chain = [second, _producer(second, 2), _producer(second, 0)]
    for _ in range(1 if score_and_scale(plan.form)[0] == PRODUCT else 2):
        chain.append(_producer(chain[-1], 0))
    chain += [first, _producer(first, 2), _producer(first, 1)]

    # The mapping keeps a forall of one workgroup from being folded away.
    blocks = ", ".join(f"#gpu.block<linear_dim_{at}>" for at in reversed(range(rank)))
    sizes = [*(1 for _ in plan.form.batch), plan.params.wg_queries]
    mapping = ir.Attribute.parse(f"[{blocks}]")
    forall = structured.TileUsingForallOp(finish, tile_sizes=sizes, mapping=mapping).forall_op
    for op in chain:
        forall = structured.FuseIntoContainingOp(op, forall).new_containing_op
    return module


def drop_batch(module: Handle, plan: AttentionPlan) -> Handle:
    """XeGPU converts only plain matmuls."""
    function = function_of(module, plan)
    apply_patterns(function, transform.apply_patterns_canonicalization)
    named = match(
        match(function, "scf.forall"), "linalg.contract", "linalg.fill", "linalg.transpose"
    )
    structured.structured_generalize(any_op(), named)
    apply_patterns(
        function,
        structured.apply_patterns_linalg_fold_unit_extent_dims_via_slices,
        tensor.apply_patterns_tensor_merge_consecutive_insert_extract_slice,
        tensor.apply_patterns_tensor_fold_tensor_empty,
        transform.apply_patterns_canonicalization,
    )
    loops = ir.DictAttr.get({"iterator_types": iterator_types("parallel", "parallel", "reduction")})
    matmuls = structured.structured_match(any_op(), match(function, "scf.forall"), op_attrs=loops)
    structured.structured_specialize(any_op(), matmuls)
    return module


def tidy_tiles(module: Handle, plan: AttentionPlan) -> Handle:
    function = function_of(module, plan)
    apply_patterns(function, tensor.apply_patterns_tensor_merge_consecutive_insert_extract_slice)
    clean_up(function)
    return module


def vectorize(module: Handle, plan: AttentionPlan) -> Handle:
    """Op by op, so that K's transpose stays out of its contraction."""
    function = function_of(module, plan)
    _vectorize(match(function, "linalg.matmul"), create_named_contraction=True)
    interface = structured.MatchInterfaceEnum.LinalgOp
    others = structured.structured_match(any_op(), function, interface=interface)
    _vectorize(others, vectorize_nd_extract=True)
    function = clean_up_vectors(function)
    with for_each(match(function, "scf.for")) as key_loop:
        loop.loop_hoist_loop_invariant_subsets(key_loop)
        if plan.keeps_queries:
            transform.apply_licm(key_loop)
    function = clean_up_vectors(function)
    apply_patterns(function, vector.apply_patterns_vector_transfer_permutation_patterns)
    clean_up_vectors(function)
    return module


def bufferize(module: Handle, plan: AttentionPlan) -> Handle:
    function = clean_up_vectors(bufferization.OneShotBufferizeOp(function_of(module, plan)).result)
    apply_patterns(function, memref.apply_patterns_memref_fold_memref_alias_ops)
    clean_up_vectors(function)
    return module


def tidy_buffers(module: Handle, plan: AttentionPlan) -> Handle:
    clean_up_vectors(function_of(module, plan))
    return module


def outline(module: Handle, plan: AttentionPlan) -> Handle:
    module = outline_forall(function_of(module, plan), plan)
    kernel = gpu_module_of(module, plan)
    clean_up_vectors(run_passes(kernel, "convert-vector-to-xegpu", "loop-invariant-code-motion"))
    return module


def assign_layouts(module: Handle, plan: AttentionPlan) -> Handle:
    """A subgroup has some rows of Q, the scores and the output, and all of K's and V's tiles.

    The layouts stand on the anchors alone, which is how LLVM 23 wants them.
    """
    kernel, dtype = gpu_module_of(module, plan), plan.form.q.dtype
    for level in (1, 3):  # An access without hints would bypass the caches.
        for access, policy in (("load_nd", "cached"), ("store_nd", "write_back")):
            hint = ir.Attribute.parse(f"#xegpu.cache_hint<{policy}>")
            annotate(match(kernel, f"xegpu.{access}"), f"l{level}_hint", hint)
    grid, rows = (plan.subgroups, 1), plan.params.wg_queries

    def by_rows(columns: int) -> TileLayout:
        return TileLayout(grid, (plan.params.sg_queries, columns), (DPAS_M, DPAS_N))

    for keys in dict.fromkeys((plan.params.key_step, plan.edge_step)):
        for depth, columns in dict.fromkeys(((plan.depth, keys), (keys, plan.columns))):
            shapes = (((rows, depth), dtype), ((depth, columns), dtype), ((rows, columns), "f32"))
            types = [ir.VectorType.get(shape, element_type(name)) for shape, name in shapes]
            dpas = structured.structured_match(
                any_op(), kernel, ops=["xegpu.dpas"], filter_operand_types=types
            )
            a, b = by_rows(depth), TileLayout(grid, (depth, columns), (DPAS_K, DPAS_N))
            for name, layout in (("layout_a", a), ("layout_b", b), ("layout_cd", by_rows(columns))):
                _lay_out(dpas, layout, name)
            _lay_out(_producer(dpas, 0, "xegpu.load_nd"), a)
            _lay_out(_producer(dpas, 1, "xegpu.load_nd"), b)
            _lay_out(_producer(_producer(dpas, 1, "vector.transpose"), 0), b.transposed())
    _lay_out(match(kernel, "xegpu.store_nd"), by_rows(plan.columns))
    return module


def tidy_kernel(module: Handle, plan: AttentionPlan) -> Handle:
    clean_up_vectors(gpu_module_of(module, plan))
    return module


def lower_math(module: Handle, plan: AttentionPlan) -> Handle:
    tidy = ("canonicalize", "cse")
    passes = (*tidy, "loop-invariant-code-motion", "convert-math-to-xevm", *WIDEN, *tidy)
    run_passes(gpu_module_of(module, plan), *passes)
    return module


def _producer(ops: Handle, operand: int, name: str | None = None) -> Handle:
    found = transform.get_producer_of_operand(any_op(), ops, operand)
    return transform.select(any_op(), found, name) if name else found


def _lay_out(ops: Handle, layout: TileLayout, name: str = "layout") -> None:
    annotate(ops, name, ir.Attribute.parse(str(layout)))


def _vectorize(ops: Handle, **options: bool) -> None:
    structured.structured_vectorize(ops, [], static_vector_sizes=[], scalable_sizes=[], **options)
