"""The stage from tensors to memrefs."""

from __future__ import annotations

from collections.abc import Callable

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import bufferization, memref, structured

from xeschedule.kinds.matmul.schedule.plan import Boundary, MatmulPlan
from xeschedule.schedule.handles import (
    Handle,
    any_op,
    apply_patterns,
    clean_up_vectors,
    function_of,
    match,
    parent,
    run_passes,
    users_of,
)

Action = Callable[[Handle, MatmulPlan], Handle]


def bufferize(module: Handle, plan: MatmulPlan) -> Handle:
    """Bufferize in place, and make every transfer address a whole argument."""
    function = function_of(module, plan, "vector.contract")
    bufferization.bufferization_eliminate_empty_tensors(function)
    if plan.boundary is Boundary.UNKNOWN:
        function = _bufferize_by_signature(function, plan)
    elif plan.boundary is Boundary.TENSORS:
        function = clean_up_vectors(_bufferize_module(function, plan))
        function = _results_to_arguments(function, plan)
    else:
        function = _bufferize_alone(function, plan)
    function = clean_up_vectors(function)
    apply_patterns(function, memref.apply_patterns_memref_fold_memref_alias_ops)
    if plan.boundary in (Boundary.BUFFERS, Boundary.UNKNOWN):
        # A matmul that was written on memrefs still reads and writes its accumulator in each step.
        function = clean_up_vectors(function)
        function = structured.structured_hoist_redundant_vector_transfers(any_op(), function)
    return parent(function, "builtin.module")


def _bufferize_alone(function: Handle, plan: MatmulPlan) -> Handle:
    return bufferization.OneShotBufferizeOp(function).result


def _bufferize_module(function: Handle, plan: MatmulPlan) -> Handle:
    module = run_passes(
        parent(function, "builtin.module"),
        "one-shot-bufferize bufferize-function-boundaries=true allow-unknown-ops=true"
        " function-boundary-type-conversion=identity-layout-map",
    )
    return function_of(module, plan, "vector.contract")


def _results_to_arguments(function: Handle, plan: MatmulPlan) -> Handle:
    """A result that the function allocated would be in host memory."""
    options = "modify-public-functions=true hoist-static-allocs=true"
    module = run_passes(
        parent(function, "builtin.module"), f"buffer-results-to-out-params {options}"
    )
    return function_of(module, plan, "vector.contract")


def _bufferize_by_signature(function: Handle, plan: MatmulPlan) -> Handle:
    """Take the whole module only if the function returns a tensor."""
    on_tensors = parent(match(function, "tensor.parallel_insert_slice"), "scf.forall")
    function = _if_returned(on_tensors, function, plan, _bufferize_module, _bufferize_alone)
    function = clean_up_vectors(function)
    allocations = match(function, "memref.alloc")
    return _if_returned(allocations, function, plan, _results_to_arguments, lambda same, _: same)


def _if_returned(
    ops: Handle, function: Handle, plan: MatmulPlan, then: Action, otherwise: Action
) -> Handle:
    """Apply one action or the other to `function`, by whether it returns a result of `ops`.

    The dialect has no `if`, but a foreach over no op or one serves. The first of (return, function)
    is the function exactly when nothing is returned.
    """
    returned = transform.select(any_op(), users_of(ops), "func.return")
    both = transform.merge_handles([returned, function])
    first, _ = transform.SplitHandleOp(
        [any_op()] * 2, both, fail_on_payload_too_small=False
    ).results
    cases = transform.select(any_op(), first, "func.func"), parent(returned, "func.func")

    def branch(case: Handle, action: Action) -> Handle:
        loop = transform.ForeachOp([any_op()], [case])
        with ir.InsertionPoint(loop.body):
            transform.YieldOp([action(loop.body.arguments[0], plan)])
        return loop.result

    # Of the two, only a handle that is empty outlives the other's branch.
    return transform.merge_handles([branch(cases[0], otherwise), branch(cases[1], then)])


def finish_buffers(module: Handle, plan: MatmulPlan) -> Handle:
    """Drop dead buffers, and stop if some of the work would stay on the host."""
    function = function_of(module, plan, "vector.contract")
    function = clean_up_vectors(function)
    forall = match(function, "scf.forall")
    work = ("vector.transfer_read", "vector.transfer_write", "linalg.generic", "linalg.fill")
    # Equal only if no work is outside the forall, and no buffer is made or copied inside it.
    inside = match(forall, *work, "memref.alloc", "memref.copy", "memref.get_global")
    count = transform.ParamType.get(ir.IntegerType.get_signless(64))
    counts = [
        transform.num_associations(count, ops)
        for ops in (match(forall, *work), inside, match(function, *work))
    ]
    with ir.Location.name(
        "needs a function that is one matmul and its epilogue; else use xs.lower"
    ):
        for other in counts[1:]:
            transform.match_param_cmpi(counts[0], other, transform.MatchCmpIPredicate.eq)
    return module
