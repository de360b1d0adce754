"""Any linalg op, from its indexing maps and its body. Named ops have both, as generic ones do."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from mlir import ir
from mlir.dialects import linalg

from xeschedule.errors import UnsupportedError
from xeschedule.mlir_support import body_of, children, producer
from xeschedule.payloads.mlir.constants import SCALAR_TYPES
from xeschedule.runtime.memory import require_host_memory
from xeschedule.verify.reference import scalars, sums
from xeschedule.verify.reference.bounds import Bounds

Lookup = Callable[[ir.Value], Bounds]
Axes = list[int | None]  # for each axis of an operand, its loop; None for the constant index 0

_PIECE = 2**18  # elements that go through a body at once
_BYTES_PER_RESULT = 32  # two ends in f32, and what it takes to sum them


def unsupported(op: ir.Operation, what: str = "") -> UnsupportedError:
    return UnsupportedError(f"the reference cannot evaluate {what}{op.name} at {op.location}")


def evaluate_scalar(op: ir.Operation, operands: Sequence[Bounds]) -> Bounds:
    """An arith or math op, on scalars or on whole tensors."""
    if op.name not in scalars.OPS:
        raise unsupported(op)
    if "roundingmode" in op.attributes and ir.IntegerAttr(op.attributes["roundingmode"]).value:
        raise unsupported(op, "the rounding mode of ")
    type_ = op.result.type
    dtype = SCALAR_TYPES[str(getattr(type_, "element_type", type_))]
    predicate = op.attributes["predicate"].value if "predicate" in op.attributes else 0
    return scalars.apply(op.name, dtype, *operands, predicate=predicate)


def evaluate_structured(op: ir.Operation, lookup: Lookup) -> list[Bounds]:
    """The new values of the op's outputs. `lookup` gives its operands, and what it captures."""
    if (maps := linalg.get_indexing_maps(op)) is None:
        raise unsupported(op)
    maps = [ir.AffineMapAttr(each).value for each in maps]
    operands, axes = [lookup(each) for each in op.operands], [_axes(op, each) for each in maps]
    sizes = [1] * maps[0].n_dims
    for operand, loops in zip(operands, axes, strict=True):
        for size, loop in zip(operand.shape, loops, strict=True):
            if loop is not None:
                sizes[loop] = size
    arguments = [_along_loops(*each, len(sizes)) for each in zip(operands, axes, strict=True)]
    arguments += [Bounds.exactly(index) for index in np.indices(sizes, sparse=True)]

    body = body_of(op)
    *steps, last = children(op)
    for step in steps:
        if step.regions or not (step.results or step.name == "cf.assert"):  # It may have effects.
            raise unsupported(step)
    yielded = list(last.operands)
    results = []
    for index, value in enumerate(yielded, len(operands) - len(yielded)):
        shape = operands[index].shape
        require_host_memory(math.prod(shape) * _BYTES_PER_RESULT, "the reference's values")
        kept = [loop for loop in axes[index] if loop is not None]
        summed = [loop for loop in range(len(sizes)) if loop not in kept]
        scope = _Scope(body, arguments, lookup)
        if summed and (factors := _factors(value, body, index)):
            total = _contract(scope, factors, index, sizes, summed)
            result = total.astype(SCALAR_TYPES[str(value.type)])
        elif summed:
            result = _in_order(scope, yielded, summed)[index - len(operands)]
        else:
            result = _in_pieces(scope, value)
        result = result.broadcast_to(tuple(1 if i in summed else n for i, n in enumerate(sizes)))
        results.append(_transposed(result, [*kept, *summed]).reshape(shape))
    return results


class _Scope:
    """Evaluates the values of a body on demand, over arrays that have an axis for each loop.

    `arguments` are the op's operands, followed by the index of each loop.
    """

    def __init__(self, body: ir.Block, arguments: Sequence[Bounds], outer: Lookup) -> None:
        self.body, self.arguments, self.outer = body, arguments, outer
        self.known = dict(zip(body.arguments, arguments, strict=False))

    def __call__(self, value: ir.Value) -> Bounds:
        if value not in self.known:
            op = producer(value)
            if op is None or op.name == "arith.constant" or op.parent != self.body.owner.operation:
                self.known[value] = self.outer(value)
            elif op.name == "linalg.index":
                first = len(self.body.owner.operands)
                self.known[value] = self.arguments[first + op.attributes["dim"].value]
            else:
                self.known[value] = evaluate_scalar(op, [self(each) for each in op.operands])
        return self.known[value]


def _in_pieces(scope: _Scope, value: ir.Value) -> Bounds:
    """Slices along the longest loop, since a body holds on to all of its steps."""
    shape = np.broadcast_shapes(*(each.shape for each in scope.arguments))
    if math.prod(shape) <= _PIECE or len(scope.body.operations) <= 2:
        return scope(value)
    axis = int(np.argmax(shape))
    step = max(1, _PIECE * shape[axis] // math.prod(shape))
    pieces = []
    for start in range(0, shape[axis], step):
        part = (slice(None),) * axis + (slice(start, start + step),)
        arguments = [each[part] if each.shape[axis] > 1 else each for each in scope.arguments]
        piece = _Scope(scope.body, arguments, scope.outer)(value)
        pieces.append(piece.broadcast_to(np.broadcast_shapes(*(each.shape for each in arguments))))
    low = np.concatenate([piece.low for piece in pieces], axis)
    if all(piece.is_exact for piece in pieces):
        return Bounds.exactly(low)
    return Bounds(low, np.concatenate([piece.high for piece in pieces], axis))


def _in_order(scope: _Scope, yielded: list[ir.Value], summed: list[int]) -> list[Bounds]:
    """Any reduction, one step after another, with every rounding that its body has."""
    shape = np.broadcast_shapes(*(each.shape for each in scope.arguments))
    count = len(scope.body.owner.operands)
    outputs = slice(count - len(yielded), count)
    carried = list(scope.arguments[outputs])
    for step in np.ndindex(*(shape[loop] for loop in summed)):
        at = {loop: slice(i, i + 1) for loop, i in zip(summed, step, strict=True)}
        arguments = [
            each[tuple(at[i] if i in at and n > 1 else slice(n) for i, n in enumerate(each.shape))]
            for each in scope.arguments
        ]
        arguments[outputs] = carried
        carried = list(map(_Scope(scope.body, arguments, scope.outer), yielded))
    return carried


def _factors(value: ir.Value, body: ir.Block, output: int) -> list[ir.Value]:
    """x and y, if `value` is `output + x * y`, and nothing is rounded more coarsely than it.

    Such a sum may be kept in f32. Any other rounding is part of the result.
    """
    if str(value.type) not in ("f16", "bf16", "f32"):
        return []
    wide_enough = (str(value.type), "f32", "f64")

    def uncast(value: ir.Value) -> ir.Value:
        op = producer(value)
        is_cast = op is not None and op.name in ("arith.extf", "arith.truncf")
        if op and is_cast and str(op.operands[0].type) in wide_enough:
            return uncast(op.operands[0])
        return value

    def operands(value: ir.Value, name: str) -> list[ir.Value]:
        op = producer(uncast(value))
        return list(op.operands) if op and op.name == name else []

    if (fused := operands(value, "math.fma")) and uncast(fused[2]) == body.arguments[output]:
        return fused[:2]
    terms = operands(value, "arith.addf")
    for total, product in zip(terms, reversed(terms), strict=True):
        if uncast(total) == body.arguments[output]:
            return operands(product, "arith.mulf")
    return []


def _contract(
    scope: _Scope, factors: list[ir.Value], output: int, sizes: list[int], summed: list[int]
) -> Bounds:
    """As one batched matrix product, summed in f32."""
    x, y = (scope(factor) for factor in factors)
    x, y = (each.reshape(each.shape or (1,) * len(sizes)) for each in (x, y))
    kept = [loop for loop in range(len(sizes)) if loop not in summed]
    rows = [loop for loop in kept if y.shape[loop] == 1]
    columns = [loop for loop in kept if loop not in rows and x.shape[loop] == 1]
    batch = [loop for loop in kept if loop not in rows + columns]

    def stacked(operand: Bounds, first: list[int], second: list[int]) -> Bounds:
        order = batch + first + second
        rest = [loop for loop in range(len(sizes)) if loop not in order]
        whole = operand.broadcast_to(tuple(1 if i in rest else n for i, n in enumerate(sizes)))
        shape = tuple(math.prod(sizes[loop] for loop in group) for group in (batch, first, second))
        return _transposed(whole, order + rest).reshape(shape)

    x, y = stacked(x, rows, summed), stacked(y, summed, columns)
    total = sums.matmul(x, y, stacked(scope.arguments[output], rows, columns))
    order = batch + rows + columns + summed
    total = total.reshape(tuple(1 if loop in summed else sizes[loop] for loop in order))
    return _transposed(total, np.argsort(order).tolist())


def _axes(op: ir.Operation, indexing: ir.AffineMap) -> Axes:
    loops = {ir.AffineDimExpr.get(loop, op.context): loop for loop in range(indexing.n_dims)}
    zero = ir.AffineConstantExpr.get(0, op.context)
    axes = [loops.get(each) for each in indexing.results]
    named = [loop for loop in axes if loop is not None]
    others = [each for each in indexing.results if each not in loops and each != zero]
    if others or len(set(named)) < len(named):
        raise unsupported(op, f"the map {indexing} of ")
    return axes


def _along_loops(operand: Bounds, axes: Axes, count: int) -> Bounds:
    """A view with an axis for each loop, of length 1 where the operand does not vary."""
    operand = operand[(*(0 if loop is None else slice(None) for loop in axes), ...)]
    loops = [loop for loop in axes if loop is not None]
    operand = _transposed(operand, np.argsort(loops).tolist())
    return operand[(*(slice(None) if loop in loops else None for loop in range(count)), ...)]


def _transposed(value: Bounds, order: Sequence[int]) -> Bounds:
    return value.map(lambda end: end.transpose(order))
