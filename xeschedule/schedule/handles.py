"""Short spellings for the transform ops that every stage uses."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import structured

from xeschedule.schedule.plan import Plan

Handle: TypeAlias = ir.Value
CONTRACT_ADD = "CanonicalizeContractAdd<mlir::arith::AddFOp>"


def any_op() -> ir.Type:
    return transform.AnyOpType.get()


def match(scope: Handle, *names: str, result: ir.Type | None = None, symbol: str = "") -> Handle:
    attributes = ir.DictAttr.get({"sym_name": ir.StringAttr.get(symbol)}) if symbol else None
    return structured.structured_match(
        any_op(), scope, ops=list(names) or None, op_attrs=attributes, filter_result_type=result
    )


def only(handle: Handle) -> Handle:
    """Fails the schedule unless `handle` holds exactly one op."""
    return transform.SplitHandleOp([any_op()], handle, pass_through_empty_handle=False).result


def split(handle: Handle, count: int) -> Sequence[Handle]:
    """A handle for each op. Fails the schedule unless there are so many."""
    return transform.SplitHandleOp([any_op()] * count, handle).results


def parent(handle: Handle, name: str) -> Handle:
    return transform.get_parent_op(any_op(), handle, op_name=name, deduplicate=True)


def operand_of(handle: Handle, index: int) -> Handle:
    return transform.get_operand(transform.AnyValueType.get(), handle, [index])


def users_of(ops: Handle) -> Handle:
    loop = transform.ForeachOp([any_op()], [ops])
    with ir.InsertionPoint(loop.body):
        transform.YieldOp([transform.get_consumers_of_result(any_op(), loop.body.arguments[0], 0)])
    return transform.merge_handles([loop.result], deduplicate=True)


def function_of(module: Handle, plan: Plan, *landmarks: str) -> Handle:
    """The plan's function: by its name, or else as the one that holds a landmark op."""
    if plan.function:
        return only(match(module, "func.func", symbol=plan.function))
    return only(parent(match(module, *landmarks), "func.func"))


def gpu_module_of(module: Handle, plan: Plan, *landmarks: str) -> Handle:
    if plan.function:
        return only(
            match(module, "gpu.module", symbol=f"{plan.function}_kernel{plan.kernel_suffix}")
        )
    return only(parent(match(module, *landmarks), "gpu.module"))


def run_passes(target: Handle, *passes: str) -> Handle:
    """Each pass is written as for mlir-opt, `name` or `name option=value ...`."""
    for text in passes:
        name, *words = text.split()
        options = dict(word.split("=", 1) for word in words)
        target = transform.apply_registered_pass(any_op(), target, name, options=options)
    return target


def apply_patterns(target: Handle, *patterns: Callable[[], object]) -> None:
    with ir.InsertionPoint(transform.ApplyPatternsOp(target).patterns):
        for add in patterns:
            add()


def clean_up(target: Handle) -> None:
    apply_patterns(target, transform.apply_patterns_canonicalization)
    transform.apply_cse(target)


def clean_up_vectors(function: Handle) -> Handle:
    """As `clean_up`, but consumes the handle, and leaves each addition after the contraction.

    When K is one step, upstream turns `contract(a, b, 0) + x` into `contract(a, b, x)`. That adds
    in another order, and makes a second contraction of a sum that has another use.
    """
    function = run_passes(function, f"canonicalize disable-patterns={CONTRACT_ADD}")
    transform.apply_cse(function)
    return function


def annotate(handle: Handle, name: str, value: ir.Attribute) -> None:
    param = transform.param_constant(transform.AnyParamType.get(), value)
    transform.annotate(handle, name, param=param)


@contextmanager
def for_each(handle: Handle) -> Iterator[Handle]:
    """The body runs once for each op in `handle`, so not at all if there is none."""
    loop = transform.ForeachOp([], [handle])
    with ir.InsertionPoint(loop.body):
        yield loop.body.arguments[0]
        transform.YieldOp()
