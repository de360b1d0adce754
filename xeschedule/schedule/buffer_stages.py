"""The stage from tensors to memrefs."""

from __future__ import annotations

from collections.abc import Callable

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import bufferization, memref, structured

from xeschedule.schedule.handles import (
    Handle,
    any_op,
    apply_patterns,
    clean_up,
    function_of,
    match,
    parent,
    run_passes,
)
from xeschedule.schedule.plan import Boundary, Plan


def bufferize(module: Handle, plan: Plan) -> Handle:
    """Bufferize in place, and make every transfer address a whole argument."""
    function = function_of(module, plan, "vector.contract")
    bufferization.bufferization_eliminate_empty_tensors(function)
    if plan.boundary is Boundary.UNKNOWN:
        function = _bufferize_by_signature(function, plan)
    elif plan.boundary is Boundary.TENSORS:
        function = _bufferize_module(function, plan)
        clean_up(function)
        options = "modify-public-functions=true hoist-static-allocs=true"
        module = run_passes(
            parent(function, "builtin.module"), f"buffer-results-to-out-params {options}"
        )
        function = function_of(module, plan, "vector.contract")
    else:
        function = _bufferize_alone(function, plan)
    clean_up(function)
    apply_patterns(function, memref.apply_patterns_memref_fold_memref_alias_ops)
    if plan.boundary in (Boundary.BUFFERS, Boundary.UNKNOWN):
        # A matmul that was written on memrefs still reads and writes its accumulator in each step.
        clean_up(function)
        function = structured.structured_hoist_redundant_vector_transfers(any_op(), function)
    return parent(function, "builtin.module")


def _bufferize_alone(function: Handle, plan: Plan) -> Handle:
    return bufferization.OneShotBufferizeOp(function).result


def _bufferize_module(function: Handle, plan: Plan) -> Handle:
    module = run_passes(
        parent(function, "builtin.module"),
        "one-shot-bufferize bufferize-function-boundaries=true allow-unknown-ops=true"
        " function-boundary-type-conversion=identity-layout-map",
    )
    return function_of(module, plan, "vector.contract")


def _bufferize_by_signature(function: Handle, plan: Plan) -> Handle:
    """Take the whole module only if the function returns a tensor.

    The dialect has no `if`, but a foreach over no op or one serves. The first of (return, function)
    is the function exactly when nothing is returned.
    """
    on_tensors = parent(match(function, "tensor.parallel_insert_slice"), "scf.forall")
    consumers = transform.get_consumers_of_result(any_op(), on_tensors, 0)
    returned = transform.select(any_op(), consumers, "func.return")
    both = transform.merge_handles([returned, function])
    first, _ = transform.SplitHandleOp(
        [any_op()] * 2, both, fail_on_payload_too_small=False
    ).results
    cases = transform.select(any_op(), first, "func.func"), parent(returned, "func.func")

    def branch(case: Handle, action: Callable[[Handle, Plan], Handle]) -> Handle:
        loop = transform.ForeachOp([any_op()], [case])
        with ir.InsertionPoint(loop.body):
            transform.YieldOp([action(loop.body.arguments[0], plan)])
        return loop.result

    # Of the two, only a handle that is empty outlives the other's branch.
    return transform.merge_handles(
        [branch(cases[0], _bufferize_alone), branch(cases[1], _bufferize_module)]
    )


def finish_buffers(module: Handle, plan: Plan) -> Handle:
    """Drop dead buffers, and stop if some of the work would stay on the host."""
    function = function_of(module, plan, "vector.contract")
    clean_up(function)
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
