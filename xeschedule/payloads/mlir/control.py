"""Calls, loops, branches and assertions. Calls are inlined, and loops are unrolled."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from mlir import ir

from xeschedule.errors import InputError, UnsupportedError
from xeschedule.mlir_support import body_of, children, producer, users
from xeschedule.payloads.mlir.arrays import insert_slice
from xeschedule.payloads.mlir.functions import MAX_INLINED_OPS
from xeschedule.payloads.mlir.refusal import blaming
from xeschedule.payloads.mlir.tracer import Tracer, by_name
from xeschedule.payloads.mlir.types import DYNAMIC, integer, integers, mapped
from xeschedule.payloads.mlir.values import Value, scalar
from xeschedule.payloads.mlir.views import negated
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.expr import Constant
from xeschedule.program.indices import as_expr
from xeschedule.program.ops import arith
from xeschedule.program.shapes import static_shape

MAX_ITERATIONS = 1024  # of all loops together
_BEFORE_A_RECIPROCAL = "unimplemented: tensor with zero element"  # torch-mlir's message


def _call(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    callee = tracer.symbols.referenced(op, "callee")
    if not len(callee.regions[0].blocks):
        raise UnsupportedError(
            f"{op.attributes['callee']} is an external function, which no kernel can call; "
            "give it a body, or choose a function that does not call it, with --function"
        )
    _count(tracer, 0)
    return tracer.block(body_of(callee), operands)


def _for(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    bounds = [tracer.constant(each, "the bound") for each in list(op.operands)[:3]]
    dtype = str(op.operands[0].type)
    half = 2 ** (8 * ITEM_BYTES[dtype] - 1)
    if "unsignedCmp" in op.attributes:
        bounds = [each % (2 * half) for each in bounds]
    carried = operands[3:]
    for number, [index] in _unrolled(tracer, [bounds]):
        counter = Constant((index + half) % (2 * half) - half, dtype)
        carried = tracer.block(body_of(op), [counter, *carried], number)
    return carried


def _affine_for(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    rest, ends = iter(op.operands), []
    for name, choose in (("lowerBoundMap", max), ("upperBoundMap", min)):
        count = ir.AffineMapAttr(op.attributes[name]).value.n_inputs
        given = [tracer.constant(each, "the bound") for each in itertools.islice(rest, count)]
        ends.append(choose(static_shape(mapped(op.attributes[name], given))))
    carried = [tracer.values[each] for each in rest]
    for number, [index] in _unrolled(tracer, [[*ends, integer(op, "step")]]):
        carried = tracer.block(body_of(op), [as_expr(index), *carried], number)
    return carried


def _forall(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    """Its iterations in row-major order, each inserting into what the last one left."""
    rest = iter(op.operands)
    parts = [
        [
            tracer.constant(next(rest), "the bound") if x == DYNAMIC else x
            for x in integers(op, name)
        ]
        for name in ("staticLowerBound", "staticUpperBound", "staticStep")
    ]
    shared = list(body_of(op).arguments)[len(parts[0]) :]
    carried = [tracer.values[each] for each in rest]
    for number, point in _unrolled(tracer, list(zip(*parts, strict=True))):
        tracer.block(body_of(op), [*map(as_expr, point), *carried], number)
        carried = [tracer.values[each] for each in shared]
    return carried


def _in_parallel(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    for each in children(op):
        with blaming(each):
            given = [tracer.values[operand] for operand in each.operands]
            [tracer.values[each.operands[1]]] = insert_slice(tracer, each, given)
    return []


def _parallel(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    rank = len(body_of(op).arguments)
    bounds = [tracer.constant(each, "the bound") for each in list(op.operands)[: 3 * rank]]
    totals, combiners = operands[3 * rank :], children(op)[-1].regions
    for number, point in _unrolled(tracer, [bounds[at::rank] for at in range(rank)]):
        terms = tracer.block(body_of(op), list(map(as_expr, point)), number)
        steps = zip(combiners, totals, terms, strict=True)
        totals = [tracer.block(region.blocks[0], pair, number)[0] for region, *pair in steps]
    return totals


def _while(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    """Its two regions take turns, and each turn has a number."""
    test, body = (region.blocks[0] for region in op.regions)
    turns = itertools.count()
    while True:
        _, *carried = tracer.block(test, operands, next(turns))
        if not tracer.constant(children(op)[-1].operands[0], "the condition"):
            return carried
        _count(tracer, 1)
        operands = tracer.block(body, carried, next(turns))


def _unrolled(
    tracer: Tracer, bounds: Sequence[Sequence[int]]
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """The number and the indices of each iteration, from each dimension's start, end and step."""
    if any(step < 1 for _, _, step in bounds):
        raise InputError("a loop's step must be positive")
    counts = [max(0, -((start - end) // step)) for start, end, step in bounds]
    _count(tracer, math.prod(counts))
    ranges = [range(*each) for each in bounds] if all(counts) else [range(0)]
    for number, point in enumerate(itertools.product(*ranges)):
        yield number, point
        _count(tracer, 0)


def _count(tracer: Tracer, iterations: int) -> None:
    tracer.iterations += iterations
    if tracer.iterations > MAX_ITERATIONS or tracer.added_ops > MAX_INLINED_OPS:
        raise UnsupportedError(
            f"loops are unrolled and calls inlined, up to {MAX_ITERATIONS:,} iterations and "
            f"{MAX_INLINED_OPS:,} added ops in all, and this goes beyond that; "
            "write it as a linalg op, or compile its body"
        )


def _if(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    """Within one element both sides are computed, since neither can write."""

    def side(number: int) -> list[Value]:
        blocks = op.regions[number].blocks
        return tracer.block(blocks[0], [], number) if len(blocks) else []

    condition = scalar(operands[0])
    gives_arrays = any(isinstance(each.type, ir.ShapedType) for each in op.results)
    if tracer.indices is None or gives_arrays or isinstance(condition, Constant):
        return side(0 if tracer.constant(op.operands[0], "the condition") else 1)
    with tracer.checks.only_if(condition):
        taken = side(0)
    with tracer.checks.only_if(negated(condition)):
        pairs = zip(taken, side(1), strict=True)
    return [arith("select", condition, scalar(a), scalar(b)) for a, b in pairs]


def _region(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    return tracer.block(body_of(op), [], 0)


def _assert(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    if not guards_a_reciprocal(op):
        tracer.checks.require(scalar(operands[0]), _message(op))
    return []


def guards_a_reciprocal(assertion: ir.Operation) -> bool:
    """Whether it is torch-mlir's, that a divisor is not zero. PyTorch gives infinity there."""
    test = producer(assertion.operands[0])
    if _message(assertion) != _BEFORE_A_RECIPROCAL or test is None or test.name != "arith.cmpf":
        return False
    x = test.operands[0]
    return any(user.name == "arith.divf" and user.operands[1] == x for user in users(x))


def _message(assertion: ir.Operation) -> str:
    return str(ir.StringAttr(assertion.attributes["msg"]).value_bytes, errors="replace")


HANDLERS = by_name(
    {
        _call: "func.call",
        _for: "scf.for",
        _affine_for: "affine.for",
        _forall: "scf.forall",
        _in_parallel: "scf.forall.in_parallel",
        _parallel: "scf.parallel",
        _while: "scf.while",
        _if: "scf.if",
        _region: "scf.execute_region",
        _assert: "cf.assert",
    }
)
