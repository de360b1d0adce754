"""Any linalg op, from its indexing maps and its body. Named ops have both, as generic ones do."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from mlir import ir
from mlir.dialects import linalg

from xeschedule.mlir_support import body_of, children, find, producer
from xeschedule.program.dtypes import Array
from xeschedule.program.expr import post_order
from xeschedule.program.loops import COMBINERS
from xeschedule.runtime.memory import require_host_memory
from xeschedule.verify.reference import allowances, reductions
from xeschedule.verify.reference.bounds import Bounds
from xeschedule.verify.reference.reductions import Along
from xeschedule.verify.reference.values import (
    TRUE,
    Handler,
    Scope,
    Tensor,
    Value,
    apply_map,
    dtype_of,
    put,
    select,
    shape_of,
    unsupported,
    written,
)

_PIECE = 2**18  # elements that go through a body at once
_BYTES_PER_RESULT = 32  # two ends in f32, and what it takes to sum them
_CHECKING = ("cf.assert", "tensor.extract", "memref.load", "affine.load", "func.call")


@dataclass(frozen=True)
class _Body:
    """An op's body, over arrays that have an axis for each loop."""

    outer: Scope
    op: ir.Operation
    operands: list[Bounds]
    indices: list[Bounds]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(index.low.size for index in self.indices)

    def scope(self) -> Scope:
        arguments = list(map(Tensor, self.operands))
        return self.outer.inner(body_of(self.op), arguments, indices=self.indices)

    def changed(self, function: Callable[[Bounds], Bounds]) -> _Body:
        operands, indices = ([*map(function, each)] for each in (self.operands, self.indices))
        return replace(self, operands=operands, indices=indices)

    def part(self, slices: dict[int, slice]) -> _Body:
        def cut(value: Bounds) -> Bounds:
            return value[
                tuple(
                    slices.get(i, slice(n)) if n > 1 else slice(1)
                    for i, n in enumerate(value.shape)
                )
            ]

        return self.changed(cut)

    def spread(self, value: Bounds) -> Bounds:
        """A value that no loop has a say in has no axes yet."""
        return value.reshape(value.shape or (1,) * len(self.indices))


def _structured(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    if (maps := linalg.get_indexing_maps(op)) is None:
        raise unsupported(op)
    *steps, last = children(op)
    values, first = [scope[each] for each in op.operands], len(op.operands) - len(last.operands)
    if any(0 in shape_of(each) for each in op.operands):
        return values[first:] if op.results else []
    sizes: dict[int, int] = {}
    for map_, operand in zip(maps, op.operands, strict=True):
        for loop, size in zip(_loops(map_), shape_of(operand), strict=True):
            if loop is not None:
                sizes.setdefault(loop, size)
    grid = np.indices([sizes[loop] for loop in range(len(sizes))], sparse=True)
    body = _Body(scope, op, [], [Bounds.exactly(each) for each in grid])
    arrays = [each.read() for each in values]
    for map_, array in zip(maps, arrays, strict=True):
        body.operands.append(body.spread(_elements(scope, op, array, map_, grid)))
    for step in steps:
        if step.name in _CHECKING or step.regions:
            scope.machine.execute(body.scope(), step)

    results: list[Value] = []
    for at in range(first, len(values)):
        if op.results and not any(True for _ in op.results[at - first].uses):
            new = Bounds.anything(arrays[at].shape, arrays[at].dtype)  # such as a maximum's index
        else:
            require_host_memory(arrays[at].low.size * _BYTES_PER_RESULT, "the reference's values")
            new = _output(body, at, arrays, maps[at], grid)
        results += written(values[at], new)
    return results


def _loops(map_: ir.Attribute) -> list[int | None]:
    """For each dimension of an operand, the loop that indexes it by itself."""
    results = (each.maybe_downcast() for each in ir.AffineMapAttr(map_).value.results)
    return [each.position if isinstance(each, ir.AffineDimExpr) else None for each in results]


def _plain(map_: ir.Attribute, shape: Sequence[int], grid: Sequence[Array]) -> list[int] | None:
    """The loop of each dimension longer than 1, if the map only rearranges the whole operand."""
    pairs = list(zip(_loops(map_), shape, strict=True))
    loops = [
        loop for loop, size in pairs if size > 1 and loop is not None and grid[loop].size == size
    ]
    stays = (
        not np.any(x) for x, size in zip(apply_map(map_, grid), shape, strict=True) if size == 1
    )
    return loops if len(set(loops)) == sum(size > 1 for size in shape) and all(stays) else None


def _elements(
    scope: Scope, op: ir.Operation, array: Bounds, map_: ir.Attribute, grid: Sequence[Array]
) -> Bounds:
    if (loops := _plain(map_, array.shape, grid)) is not None:
        array = array.map(np.squeeze).transpose(np.argsort(loops).tolist())
        return array.reshape(tuple(x.size if i in loops else 1 for i, x in enumerate(grid)))
    indices = [Bounds.exactly(each) for each in apply_map(map_, grid)]
    scope.require_inside(op, indices, array.shape)
    return array.gather(indices)


def _output(
    body: _Body, at: int, arrays: Sequence[Bounds], map_: ir.Attribute, grid: Sequence[Array]
) -> Bounds:
    """What operand `at` holds when the loops have ended."""
    old, sizes = arrays[at], body.shape
    loops, places, kept = (
        _plain(map_, old.shape, grid),
        apply_map(map_, grid),
        body.operands[at].shape,
    )
    along = {loop: size for loop, size in enumerate(sizes) if size > kept[loop]}
    if loops is not None:
        value = _final(body, at, along).broadcast_to(kept).map(np.squeeze)
        return value.transpose(np.argsort(np.argsort(loops)).tolist()).reshape(old.shape)
    places = [
        np.broadcast_to(np.clip(x, 0, n - 1), kept) for x, n in zip(places, old.shape, strict=True)
    ]
    flat = np.ravel_multi_index(places, old.shape)
    if np.unique(flat).size == flat.size:
        return put(old, tuple(places), _final(body, at, along).broadcast_to(kept))
    # Several points reach one element, as in a transposed convolution. One more loop picks it.
    body = body.changed(lambda value: value[..., None])
    elements = Bounds.exactly(np.arange(old.low.size).reshape((1,) * len(sizes) + (-1,)))
    body.operands[at] = old.reshape(elements.shape)
    hits = Bounds.exactly(flat[..., None] == elements.low)
    body.indices.append(elements)
    return (
        _final(body, at, dict(enumerate(sizes)), hits)
        .broadcast_to(elements.shape)
        .reshape(old.shape)
    )


def _final(body: _Body, at: int, along: Along, hits: Bounds = TRUE) -> Bounds:
    block = body_of(body.op)
    yielded = list(children(body.op)[-1].operands)
    first = len(body.operands) - len(yielded)
    value, init = yielded[at - first], body.operands[at]
    if not along:
        return _in_pieces(body, value)
    outputs = list(block.arguments)[first:]
    combiner, terms = _combination(value, block.arguments[at])
    if (
        not terms
        or _outputs_in(terms, outputs, block)
        or (hits is not TRUE and "add" not in combiner)
    ):
        needed = post_order([at - first], lambda n: _outputs_in([yielded[n]], outputs, block))
        return _in_order(body, {first + n: yielded[n] for n in needed}, along, hits)[at]
    scope = body.scope()
    x, *others = (body.spread(scope.read(each)) for each in terms)
    if combiner == "arith.subf":
        combiner, x = "arith.addf", allowances.apply("arith.negf", x.dtype, x)
    if hits is not TRUE:
        x, *others = (select(hits, v, Bounds.exactly(0).astype(v.dtype)) for v in (x, *others))
    if others:
        return reductions.contract(x, others[0], init, along, body.outer.machine.tf32)
    return reductions.combine(combiner, x, init, along)


def _in_pieces(body: _Body, value: ir.Value) -> Bounds:
    """Slices along the longest loop, since a body holds on to all of its steps."""
    shape = body.shape
    if math.prod(shape) <= _PIECE or len(body_of(body.op).operations) <= 2:
        return body.spread(body.scope().read(value))
    axis = int(np.argmax(shape))
    step = max(1, _PIECE * shape[axis] // math.prod(shape))
    parts = (body.part({axis: slice(at, at + step)}) for at in range(0, shape[axis], step))
    pieces = [part.scope().read(value).broadcast_to(part.shape) for part in parts]
    return Bounds.joined(lambda *ends: np.concatenate(ends, axis), *pieces)


def _in_order(
    body: _Body, yielded: dict[int, ir.Value], along: Along, hits: Bounds
) -> dict[int, Bounds]:
    """Any reduction, one step after another, with every rounding that its body has."""
    carried = {at: body.operands[at] for at in yielded}
    body = replace(body, operands=[*body.operands, body.spread(hits)])
    for point in np.ndindex(*along.values()):
        step = body.part({loop: slice(i, i + 1) for loop, i in zip(along, point, strict=True)})
        hit = step.operands.pop()
        for at, value in carried.items():
            step.operands[at] = value
        scope = step.scope()
        carried = {at: select(hit, scope.read(x), carried[at]) for at, x in yielded.items()}
    return carried


def _outputs_in(values: Sequence[ir.Value], outputs: list[ir.Value], block: ir.Block) -> list[int]:
    """Which of the running values these depend on."""

    def sources(value: ir.Value) -> list[ir.Value]:
        op = producer(value)
        return [x for each in find(op) for x in each.operands] if op and op.block == block else []

    reached = set(post_order(values, sources))
    return [at for at, output in enumerate(outputs) if output in reached]


def _combination(value: ir.Value, total: ir.Value) -> tuple[str, list[ir.Value]]:
    """The op that joins something to `total`, and that term, or else its two factors.

    A sum may be kept in f32, so casts count for nothing unless they round more coarsely than it.
    """
    wide_enough = (str(value.type), "f32", "f64")

    def uncast(value: ir.Value) -> ir.Value:
        op = producer(value)
        is_cast = op is not None and op.name in ("arith.extf", "arith.truncf")
        if op and is_cast and str(op.operands[0].type) in wide_enough:
            return uncast(op.operands[0])
        return value

    if (op := producer(uncast(value))) is None:
        return "", []
    operands = list(op.operands)
    if op.name == "math.fma" and uncast(operands[2]) == total:
        return "arith.addf", operands[:2]
    is_sum = op.name in ("arith.addf", "arith.subf", "arith.addi")
    if is_sum or (op.name in COMBINERS and op.result == value):
        for carry, term in [operands] if op.name == "arith.subf" else [operands, operands[::-1]]:
            if uncast(carry) == total:
                product = producer(uncast(term))
                is_product = is_sum and product and product.name in ("arith.mulf", "arith.muli")
                return op.name, list(product.operands) if product and is_product else [term]
    return "", []


def _index(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    assert scope.indices is not None
    return [Tensor(scope.indices[op.attributes["dim"].value])]


def _softmax(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    """In at least f32, and rounded once."""
    x, axis = scope.read(op.operands[0]), op.attributes["dimension"].value
    wide, along = np.promote_types(x.dtype, np.float32), {axis: x.shape[axis]}

    def reduced(combiner: str, terms: Bounds, start: float) -> Bounds:
        init = Bounds.exactly(np.full((1,) * len(x.shape), start, wide))
        return reductions.combine(combiner, terms, init, along)

    x = x.astype(wide)
    shifted = allowances.apply("arith.subf", wide, x, reduced("arith.maximumf", x, -np.inf))
    power = allowances.apply("math.exp", wide, shifted)
    share = allowances.apply("arith.divf", wide, power, reduced("arith.addf", power, 0))
    return written(scope[op.operands[1]], share.astype(dtype_of(op.operands[1])))


HANDLERS: dict[str, Handler] = {
    "linalg": _structured,
    "linalg.index": _index,
    "linalg.softmax": _softmax,
}
