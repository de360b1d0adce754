"""What any linalg op means, most of them from their indexing maps and their body."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from mlir import ir
from mlir.dialects import linalg

from xeschedule.errors import InputError, UnsupportedError
from xeschedule.mlir_support import body_of
from xeschedule.payloads.graph import Computed, Data, Node, computed
from xeschedule.payloads.mlir import advice
from xeschedule.payloads.mlir.argmax import in_any_order
from xeschedule.payloads.mlir.refusal import name_of
from xeschedule.payloads.mlir.tracer import Tracer, by_name
from xeschedule.payloads.mlir.types import dtype_of, integer, integers, mapped, shape_of_type
from xeschedule.payloads.mlir.values import (
    Undefined,
    Value,
    contents,
    scalar,
    undefined_behind,
    written,
)
from xeschedule.payloads.mlir.views import TRUE, below, every, overlaps, unravel
from xeschedule.program.dtypes import FLOATS, numpy_type
from xeschedule.program.expr import Constant, Expr, post_order, substitute, substitute_all
from xeschedule.program.indices import Axis, Index, as_expr, terms_of
from xeschedule.program.loops import Carry, fold, reduce
from xeschedule.program.ops import apply, arith, convert, is_op, unwidened
from xeschedule.program.shapes import axes_of, shape_of, static, static_shape

_MOST_SPLAT = 2**28  # elements that are worth their memory
_UNFILLED = "it adds to its outs operand, which nothing has written; set it with linalg.fill first"


@dataclass(frozen=True)
class _Visits:
    """The points of the loops that reach the element of an output at `axes`."""

    axes: tuple[Axis, ...]
    solved: dict[Axis, Expr]  # the loops that the element decides
    reduced: list[Axis]  # and the others
    hits: Expr  # whether a point of those reaches it


def _structured(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    maps = linalg.get_indexing_maps(op)
    if maps is None:
        raise UnsupportedError(advice.for_op(op))
    body = body_of(op)
    first = len(operands) - len(body.operations[len(body.operations) - 1].operands)
    shapes = [shape_of_type(operand.type) for operand in op.operands]
    if any(0 in shape for shape in shapes):
        return operands[first:] if len(op.results) else []
    loops = _loops(maps, shapes)
    point: list[Index] = [0 if loop.size == 1 else loop for loop in loops]
    indices = [tuple(mapped(each, point)) for each in maps]
    for operand, where, shape in zip(op.operands, indices, shapes, strict=True):
        if (inside := every(map(below, where, shape))) != TRUE:
            tracer.checks.require(inside, f"{op.name} indexes outside {operand.type}")

    elements = [
        each if isinstance(each, Expr) else contents(each)[where]
        for each, where in zip(operands, indices, strict=True)
    ]
    if first == 2:
        elements[:2] = _as_factors(elements[:2], shapes, indices)
    outputs = [_visits(loops, *each) for each in zip(indices[first:], shapes[first:], strict=True)]
    carries = [Carry(n, each.dtype) for n, each in enumerate(elements[first:])]
    before = [
        carry if visits.reduced else element
        for visits, carry, element in zip(outputs, carries, elements[first:], strict=True)
    ]
    updates = tracer.element(body, elements[:first] + before, list(map(as_expr, point)))

    nodes = []
    for n, visits in enumerate(outputs):
        needed = set(post_order([n], lambda at: _carried(updates[at])))
        if any(set(indices[first + at]) != set(indices[first + n]) for at in needed):
            raise UnsupportedError(
                f"what it writes to {name_of(op.operands[first + n])} depends on the order of its "
                "loops, through the running value of another output; compute that one first"
            )
        inits = [
            _init(op, contents(each)) if visits.reduced else contents(each)
            for each in operands[first:]
        ]
        starts = [
            substitute(init[where], visits.solved) if at != n else init[visits.axes]
            for at, (init, where) in enumerate(zip(inits, indices[first:], strict=True))
        ]
        steps = substitute_all(updates, visits.solved)
        nodes.append(Computed(visits.axes, _final(visits, starts, steps, n)))
    results = []
    for at, node in enumerate(nodes, first):
        results += written(operands[at], node)
        if not results:
            tracer.name(operands[at], at)
    return results


def _as_factors(
    inputs: Sequence[Expr], shapes: Sequence[Sequence[int]], indices: Sequence[Sequence[Index]]
) -> list[Expr]:
    """A splat operand of a contraction stays an array. As a number it would hide the matmul."""
    x, y, result = (set(where) for where in indices[:3])
    is_contraction = (x & y) - result - {0} and (x ^ y) & result
    return [
        Data(np.broadcast_to(np.array(each.value, numpy_type(each.dtype)), shape), each.dtype)[
            where
        ]
        if is_contraction and isinstance(each, Constant) and math.prod(shape) <= _MOST_SPLAT
        else each
        for each, shape, where in zip(inputs, shapes, indices, strict=False)
    ]


def _loops(maps: Sequence[ir.Attribute], shapes: Sequence[Sequence[int]]) -> tuple[Axis, ...]:
    """Each is as long as the first dimension that it indexes by itself."""
    sizes: dict[int, int] = {}
    for indexing, shape in zip(maps, shapes, strict=True):
        for result, size in zip(ir.AffineMapAttr(indexing).value.results, shape, strict=True):
            if isinstance(loop := result.maybe_downcast(), ir.AffineDimExpr):
                sizes.setdefault(loop.position, size)
    return axes_of((size for _, size in sorted(sizes.items())), "l")


@functools.lru_cache(maxsize=1024)  # The layers of a model repeat themselves.
def _visits(loops: tuple[Axis, ...], indices: tuple[Index, ...], shape: tuple[int, ...]) -> _Visits:
    axes = axes_of(shape)
    solved: dict[Axis, Expr] = {}
    conditions = []
    for axis, index in zip(axes, indices, strict=True):
        terms = terms_of(index)
        own = [f[0] for f in terms if len(f) == 1 and isinstance(f[0], Axis) and f[0] not in solved]
        sizes, strides = static_shape(shape_of(own)), [terms[loop,] for loop in own]
        offset = terms.get((), 0)
        if own == [index] and index.size == axis.size:  # type: ignore[union-attr]
            solved[own[0]] = axis
        elif len(own) == len(terms) - bool(offset) and not overlaps(sizes, strides):
            found, inside = unravel(axis - offset, sizes, strides)
            solved.update(zip(own, map(as_expr, found), strict=True))
            conditions.append(inside)
        else:
            conditions.append(below(index - axis, 1))
    reduced = [loop for loop in loops if loop not in solved and loop.size != 1]
    return _Visits(axes, solved, reduced, substitute(every(conditions), solved))


def _carried(update: Expr) -> list[int]:
    return [each.position for each in update.free if isinstance(each, Carry)]


def _init(op: ir.Operation, node: Node) -> Node:
    if undefined_behind(node):
        return Undefined(static_shape(node.shape), node.dtype, op, _UNFILLED)
    return node


def _final(visits: _Visits, inits: Sequence[Expr], updates: Sequence[Expr], n: int) -> Expr:
    """The element of output `n` when the loops have ended."""
    if not visits.reduced:
        return arith("select", visits.hits, updates[n], inits[n])
    carries = [Carry(at, init.dtype) for at, init in enumerate(inits)]
    if (term := _summand(updates[n], carries[n])) is not None:
        term = arith("select", visits.hits, term, Constant(-0.0, term.dtype))
        total = reduce("arith.addf", visits.reduced, term, convert(inits[n], term.dtype))
        return convert(total, inits[n].dtype)
    steps = [arith("select", visits.hits, *pair) for pair in zip(updates, carries, strict=True)]
    return in_any_order(fold(visits.reduced, inits, steps, n), visits.axes)


def _summand(update: Expr, total: Carry) -> Expr | None:
    """What a step adds to a sum of floats, in at least f32.

    Neither the running sum nor a product that goes straight into it is rounded to 16 bits.
    """
    if total.dtype not in FLOATS:
        return None
    wide = _at_least_f32(total.dtype)

    def unrounded(x: Expr) -> Expr:
        return x.operands[0] if is_op(x, "arith.truncf") and x.dtype == total.dtype != wide else x

    def product(a: Expr, b: Expr) -> Expr:
        return convert(arith("mulf", *(convert(x, _at_least_f32(x.dtype)) for x in (a, b))), wide)

    def widened(term: Expr) -> Expr:
        inner = unrounded(unwidened(term))
        is_exact = is_op(inner, "arith.mulf") and inner.dtype in (total.dtype, wide)
        return product(*inner.operands) if is_exact and total.dtype != wide else convert(term, wide)

    update, term = unrounded(update), None
    parts = update.operands
    if is_op(update, "math.fma") and unwidened(parts[2]) == total:
        term = product(*parts[:2])
    elif is_op(update, "arith.subf") and unwidened(parts[0]) == total:
        term = arith("negf", widened(parts[1]))
    elif is_op(update, "arith.addf") and total in map(unwidened, parts):
        term = widened(parts[unwidened(parts[0]) == total])
    return None if term is None or _carried(term) else term


def _at_least_f32(dtype: str) -> str:
    return "f64" if dtype == "f64" else "f32"


def _index(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    assert tracer.indices is not None  # MLIR has verified it
    return [tracer.indices[integer(op, "dim")]]


def _softmax(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    """In at least f32, and rounded once."""
    x, at = contents(operands[0]), integer(op, "dimension")
    dtype = dtype_of(op.operands[1].type)
    if x.dtype not in FLOATS or dtype not in FLOATS:
        raise InputError(f"{name_of(op.operands[0])} and the result must both hold floats")
    wide, axes = _at_least_f32(x.dtype), x.axes
    rows = axes[:at] + axes[at + 1 :]

    def along_rows(combiner: str, term: Expr, init: float) -> Expr:
        return Computed(rows, reduce(combiner, [axes[at]], term, Constant(init, wide)))[rows]

    element = convert(x[axes], wide)
    shifted = arith("subf", element, along_rows("arith.maximumf", element, float("-inf")))
    power = Computed(axes, apply("math.exp", wide, shifted))[axes]
    share = arith("divf", power, along_rows("arith.addf", power, 0))
    return _finished(tracer, operands[1], Computed(axes, convert(share, dtype)))


def _pack(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    source, shape = contents(operands[0]), shape_of_type(op.operands[1].type)
    rank = len(source.shape)
    order, tiled = integers(op, "outer_dims_perm") or range(rank), integers(op, "inner_dims_pos")

    def element(*packed: Axis) -> Expr:
        indices: list[Index] = [packed[order.index(at)] for at in range(rank)]
        for at, inner in zip(tiled, packed[rank:], strict=True):
            indices[at] = indices[at] * inner.size + inner
        inside = every(map(below, indices, static_shape(source.shape)))
        padding = op.opview.padding_value
        outside = Constant(0, source.dtype) if padding is None else scalar(operands[2])
        wrapped = [x % size for x, size in zip(indices, source.shape, strict=True)]
        return arith("select", inside, source[wrapped], outside)

    return _finished(tracer, operands[1], computed(shape, element))


def _unpack(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    source, shape = contents(operands[0]), shape_of_type(op.operands[1].type)
    order = integers(op, "outer_dims_perm") or range(len(shape))
    sizes = map(static, source.shape[len(shape) :])
    tiles = dict(zip(integers(op, "inner_dims_pos"), sizes, strict=True))

    def element(*indices: Axis) -> Expr:
        outer = [indices[at] // tiles.get(at, 1) for at in order]
        return source[outer + [indices[at] % size for at, size in tiles.items()]]

    return _finished(tracer, operands[1], computed(shape, element))


def _finished(tracer: Tracer, destination: Value, node: Node) -> Sequence[Value]:
    """For an op whose second operand is its one destination."""
    results = written(destination, node)
    if not results:
        tracer.name(destination, 1)
    return results


HANDLERS = by_name(
    {
        _structured: "linalg",
        _index: "linalg.index",
        _softmax: "linalg.softmax",
        _pack: "linalg.pack",
        _unpack: "linalg.unpack",
    }
)
