"""The stages from linalg to vectors."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import loop, structured, tensor, vector

from xeschedule.kinds.matmul.problem import HALF_TYPES
from xeschedule.kinds.matmul.schedule.guards import check_operands
from xeschedule.kinds.matmul.schedule.plan import Boundary, MatmulPlan
from xeschedule.mlir_support import element_type
from xeschedule.schedule.as_written import NAMED_ELEMENTWISE
from xeschedule.schedule.handles import (
    Handle,
    any_op,
    apply_patterns,
    clean_up,
    clean_up_vectors,
    function_of,
    match,
    only,
    operand_of,
    run_passes,
)
from xeschedule.schedule.steps import vectorize_ops

MATMULS = ("linalg.matmul", "linalg.batch_matmul")


def tile(module: Handle, plan: MatmulPlan) -> Handle:
    """Tile the last op by the workgroup, and fuse its producers. `tile_k` adds the inner loop.

    %sum = linalg.matmul            scf.forall (%i, %j) {
    %out = linalg.generic(%sum) =>    %sum = scf.for %k { linalg.matmul }
                                      linalg.generic(%sum)
                                    }
    """
    params, batch = plan.params, [1] * plan.batch_rank
    matmuls = ("linalg.contract",) if len(batch) > 1 else MATMULS
    if plan.guarded:
        check_operands(function_of(module, plan, *MATMULS))
    function = function_of(module, plan, *matmuls)
    if plan.boundary is Boundary.COPIED:
        _copy_arguments(function, plan)
    function = fuse_elementwise(function)

    # What is left of the epilogue is one generic, or none.
    chain = transform.merge_handles(
        [match(function, "linalg.generic"), only(match(function, *matmuls))]
    )
    last, earlier = transform.SplitHandleOp(
        [any_op()] * 2, chain, fail_on_payload_too_small=False
    ).results

    # The mapping also keeps a forall of one workgroup from being folded away.
    sizes = [*batch, params.wg_d0, params.wg_d1]
    axes = (
        plan.grid_axes if len(batch) < 2 else [f"linear_dim_{n}" for n in range(len(sizes))][::-1]
    )
    mapping = ir.ArrayAttr.get([ir.Attribute.parse(f"#gpu.block<{axis}>") for axis in axes])
    forall = structured.TileUsingForallOp(last, tile_sizes=sizes, mapping=mapping).forall_op
    structured.FuseIntoContainingOp(earlier, forall)
    forall = match(function, "scf.forall")
    structured.FuseIntoContainingOp(match(function, "linalg.fill", "linalg.transpose"), forall)
    return module


def fuse_elementwise(function: Handle) -> Handle:
    structured.structured_generalize(any_op(), match(function, *NAMED_ELEMENTWISE))
    return run_passes(function, "convert-elementwise-to-linalg", "linalg-fuse-elementwise-ops")


def tile_k(module: Handle, plan: MatmulPlan) -> Handle:
    """Make a plain matmul of each workgroup's, and tile it along K."""
    function = function_of(module, plan, *MATMULS)
    if plan.batch_rank:
        function = _drop_batch_dimensions(function, plan)
    add_k_loop(function, plan)
    fold_empty_tensors(function)
    return module


def add_k_loop(scope: Handle, plan: MatmulPlan) -> None:
    tiled = structured.TileUsingForOp(match(scope, "linalg.matmul"), sizes=[0, 0, plan.params.k])
    if plan.problem.transpose_a or plan.problem.transpose_b:
        transform.apply_dce(scope)
        structured.FuseIntoContainingOp(match(scope, "linalg.transpose"), tiled.loops[0])


def fold_empty_tensors(function: Handle) -> None:
    apply_patterns(function, tensor.apply_patterns_tensor_fold_tensor_empty)
    clean_up(function)


def _linalg_ops(function: Handle) -> Handle:
    interface = structured.MatchInterfaceEnum.LinalgOp
    return structured.structured_match(any_op(), function, interface=interface)


def _copy_arguments(function: Handle, plan: MatmulPlan) -> None:
    """A tensor that is bufferized without its function has unknown strides. A copy has none."""
    ops = transform.SplitHandleOp([any_op()] * len(plan.argument_uses), _linalg_ops(function))
    for op, operands in zip(ops.results, plan.argument_uses, strict=True):
        for operand in operands:
            structured.structured_promote_tensor(operand_of(op, operand))


def vectorize_whole_tiles(function: Handle, plan: MatmulPlan) -> None:
    """Fails on any other, since layouts that do not fit abort LLVM or silently lose stores."""
    m, n, k = plan.params.wg_d0, plan.params.wg_d1, plan.params.k

    def whole(dtype: str) -> Handle:
        operands = (((m, k), dtype), ((k, n), dtype), ((m, n), plan.contraction.total.dtype))
        types = [ir.VectorType.get(shape, element_type(name)) for shape, name in operands]
        return structured.structured_match(
            any_op(), function, ops=["vector.contract"], filter_operand_types=types
        )

    dtypes = HALF_TYPES if plan.problem.dtype in HALF_TYPES else [plan.problem.dtype]
    why = f"needs a 16-bit matmul into f32 that {m}x{n}x{k} divides; else use xs.lower"
    with ir.Location.name(why):
        only(transform.merge_handles([function, match(function, "affine.min")]))  # no partial tile
        vectorize_ops(match(function, *MATMULS), create_named_contraction=True)
        only(transform.merge_handles([whole(dtype) for dtype in dtypes]))


def _drop_batch_dimensions(function: Handle, plan: MatmulPlan) -> Handle:
    """A workgroup has one matmul of the batch, and XeGPU converts only plain contractions."""
    transform.apply_dce(function)
    matmul = "linalg.contract" if plan.batch_rank > 1 else "linalg.batch_matmul"
    named = match(function, matmul, "linalg.fill", "linalg.transpose")
    structured.structured_generalize(any_op(), named)
    apply_patterns(
        function,
        structured.apply_patterns_linalg_fold_unit_extent_dims_via_slices,
        tensor.apply_patterns_tensor_merge_consecutive_insert_extract_slice,
    )
    clean_up(function)
    return run_passes(function, "linalg-specialize-generic-ops")


def vectorize(module: Handle, plan: MatmulPlan) -> Handle:
    """Vectorize op by op, and keep the accumulator in a value across the K loop.

    Vectorizing the function whole would fold transposes into the contraction, which LLVM 22 then
    cannot convert.
    """
    function = function_of(module, plan, *MATMULS)
    vectorize_whole_tiles(function, plan)
    vectorize_the_rest(function)
    return module


def vectorize_the_rest(function: Handle) -> None:
    vectorize_ops(_linalg_ops(function))
    function = clean_up_vectors(function)
    loop.loop_hoist_loop_invariant_subsets(match(function, "scf.for"))
    function = clean_up_vectors(function)
    apply_patterns(function, vector.apply_patterns_vector_transfer_permutation_patterns)
    clean_up_vectors(function)
