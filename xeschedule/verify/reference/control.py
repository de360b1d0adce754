"""Calls, loops, branches and assertions, and the ops of arith, math and affine on scalars."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from mlir import ir

from xeschedule.mlir_support import body_of, children
from xeschedule.payloads.mlir.control import guards_a_reciprocal
from xeschedule.verify.reference import allowances, integers, scalars
from xeschedule.verify.reference.arrays import insert_slice
from xeschedule.verify.reference.bounds import Bounds
from xeschedule.verify.reference.values import (
    TRUE,
    Handler,
    Scope,
    Tensor,
    Value,
    apply_map,
    dtype_of,
    logic,
    mapped,
    mixed,
    numbers,
    select,
    shape_of,
    unsupported,
)


def _scalar(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    """On scalars or on whole tensors."""
    name, dtype = op.name.replace("tensor.", "arith."), dtype_of(op.results[0])
    if name == "arith.select" and isinstance(op.result.type, ir.MemRefType):
        return [scope[op.operands[1 if scope.number(op.operands[0]) else 2]]]
    operands = [scope.read(each) for each in op.operands]
    if name == "math.sincos":
        results = [allowances.apply(each, dtype, *operands) for each in ("math.sin", "math.cos")]
    elif name in integers.EXTENDED:
        results = integers.extended(name, *operands)
    elif "roundingmode" in op.attributes and (mode := op.attributes["roundingmode"].value):
        results = [scalars.rounded(operands[0], dtype, mode)]
    elif name in scalars.OPS:
        predicate = op.attributes["predicate"].value if "predicate" in op.attributes else 0
        results = [allowances.apply(name, dtype, *operands, predicate=predicate)]
    else:
        raise unsupported(op)
    shape = shape_of(op.results[0])
    return [Tensor(each.broadcast_to(shape) if shape else each) for each in results]


def _affine(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    results = mapped(op.attributes["map"], [scope.read(each) for each in op.operands])
    pick = np.minimum if op.name == "affine.min" else np.maximum
    return [Tensor(Bounds.joined(lambda *ends: functools.reduce(pick, ends), *results))]


def _call(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    callee = body_of(scope.machine.symbol(op, "callee"))
    return scope.machine.block(scope, callee, [scope[each] for each in op.operands])


def _for(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    operands, counter = list(op.operands), dtype_of(body_of(op).arguments[0])
    given, initial = (
        operands[: len(operands) - len(op.results)],
        operands[len(operands) - len(op.results) :],
    )
    if op.name == "scf.for":
        read = integers.unsigned if "unsignedCmp" in op.attributes else integers.signed
        start, end, step = numbers([read(scope.read(each)) for each in given])
    else:
        lower, upper = op.attributes["lowerBoundMap"], op.attributes["upperBoundMap"]
        known, count = list(map(scope.number, given)), ir.AffineMapAttr(lower).value.n_inputs
        start, end = max(apply_map(lower, known[:count])), min(apply_map(upper, known[count:]))
        step = op.attributes["step"].value
    carried = [scope[each] for each in initial]
    for number, at in enumerate(range(start, end, step)):
        index = Tensor(Bounds.exactly(at).astype(counter))
        carried = scope.machine.block(scope, body_of(op), [index, *carried], number)
    return carried


def _forall(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    ends = mixed(scope, op, 0, "staticLowerBound", "staticUpperBound", "staticStep")
    carried = [scope[each] for each in list(op.operands)[len(op.operands) - len(op.results) :]]
    for number, point in enumerate(itertools.product(*map(range, *map(numbers, ends)))):
        indices = [Tensor(Bounds.exactly(at)) for at in point]
        carried = scope.machine.block(scope, body_of(op), [*indices, *carried], number)
    return carried


def in_parallel(scope: Scope, op: ir.Operation) -> list[Value]:
    """What the shared outputs of an scf.forall hold after this iteration."""
    for each in children(op):
        [scope.values[each.operands[1]]] = insert_slice(scope, each)
    return [scope[x] for x in scope.block.arguments if isinstance(x.type, ir.ShapedType)]


def _if(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    def side(number: int, where: Bounds) -> list[Value]:
        inner, blocks = (
            replace(scope, reached=logic("andi", scope.reached, where)),
            op.regions[number].blocks,
        )
        return scope.machine.block(inner, blocks[0], [], number) if len(blocks) else []

    condition = scope.read(op.operands[0])
    if condition.low.all() or not condition.high.any():
        return side(0 if condition.low.all() else 1, TRUE)
    pairs = zip(side(0, condition), side(1, logic("xori", condition, TRUE)), strict=True)
    return [Tensor(select(condition, x.read(), y.read())) for x, y in pairs]


def _assert(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    if not guards_a_reciprocal(op):
        message = str(ir.StringAttr(op.attributes["msg"]).value_bytes, errors="replace")
        scope.require(scope.read(op.operands[0]), message)
    return []


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("arith", "math", "tensor.bitcast"), _scalar),
    **dict.fromkeys(("affine.apply", "affine.min", "affine.max"), _affine),
    **dict.fromkeys(("scf.for", "affine.for"), _for),
    "func.call": _call,
    "scf.forall": _forall,
    "scf.if": _if,
    "scf.execute_region": lambda scope, op: scope.machine.block(scope, body_of(op), [], 0),
    "cf.assert": _assert,
}
