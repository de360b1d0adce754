"""Ops that only move elements: views, joins, padding, gathers and scatters."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import torch

from xeschedule.errors import UnsupportedError
from xeschedule.payloads.graph import Node, computed, concatenate, reshape
from xeschedule.payloads.torch.elementwise import add, select
from xeschedule.payloads.torch.table import lowers
from xeschedule.payloads.torch.tensors import Call, Tensor, replaced, scalar
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.indices import (
    Axis,
    Index,
    Size,
    as_expr,
    as_index,
    at_most,
    dot,
    least,
    most,
)
from xeschedule.program.loops import reduce
from xeschedule.program.ops import apply, arith, compare
from xeschedule.program.shapes import delinearize, typical

MOST_COMPARED = 2**28  # pairs of an index and a position, in a scatter


@lowers("view.default", "_unsafe_view", "squeeze", "unsqueeze", "alias", "detach")
def _view(call: Call, x: Tensor, *_: object) -> Node:
    return x.node if x.shape == call.shape else reshape(x.node, call.shape)


@lowers("as_strided")
def _as_strided(
    call: Call, x: Tensor, _: object, strides: Sequence[Size], storage_offset: Index | None = None
) -> Node:
    """The reader has made sure that `x` is contiguous."""
    last = dot((size - 1 for size in call.shape), strides)
    if storage_offset is not None or not at_most(last, x.node.size - 1):
        raise UnsupportedError("it may read the storage around its operand")
    return call.result(lambda *at: x.node[delinearize(dot(at, strides), x.shape)])


@lowers("permute")
def _permute(call: Call, x: Tensor, order: Sequence[int]) -> Node:
    return permuted(x.node, [each % len(order) for each in order])


def permuted(node: Node, order: Sequence[int]) -> Node:
    shape = [node.shape[each] for each in order]
    return computed(shape, lambda *at: node[[at[order.index(n)] for n in range(len(at))]])


@lowers("expand")
def _expand(call: Call, x: Tensor, *_: object, **__: object) -> Node:
    return x.node if x.shape == call.shape else call.result(lambda *at: x.at(at))


@lowers("repeat")
def _repeat(call: Call, x: Tensor, _: object) -> Node:
    rank = len(call.shape) - len(x.shape)
    return call.result(lambda *at: x.node[[i % n for i, n in zip(at[rank:], x.shape, strict=True)]])


@lowers("flip")
def _flip(call: Call, x: Tensor, dimensions: Sequence[int]) -> Node:
    flipped = {each % max(len(x.shape), 1) for each in dimensions}
    return call.result(
        lambda *at: x.node[[i.size - 1 - i if n in flipped else i for n, i in enumerate(at)]]
    )


def _from_front(index: Index, size: Size) -> Index:
    """A negative index counts from the end."""
    if at_most(0, index):
        return index
    if at_most(index, -1):
        return index + size
    return index - size * most(least(index, 0), -1)


def _bound(index: Index, size: Size) -> Index:
    """One end of a slice."""
    return least(most(_from_front(index, size), 0), size)


@lowers("slice.Tensor")
def _slice(
    call: Call,
    x: Tensor,
    dim: int = 0,
    start: Index | None = None,
    end: object = None,
    step: Index = 1,
) -> Node:
    first = _bound(start or 0, x.shape[dim])
    return call.result(lambda *at: x.node[replaced(at, dim, first + at[dim] * step)])


@lowers("select.int")
def _select(call: Call, x: Tensor, dim: int, index: Index) -> Node:
    dim, index = dim % len(x.shape), _from_front(index, x.shape[dim])
    return call.result(lambda *at: x.node[[*at[:dim], index, *at[dim:]]])


@lowers("split_with_sizes")
def _split(_: Call, x: Tensor, sizes: Sequence[Size], dim: int = 0) -> list[Node | None]:
    def piece(start: Index, size: Size) -> Node:
        shape = replaced(x.shape, dim, size)
        return computed(shape, lambda *at: x.node[replaced(at, dim, start + at[dim])])

    pairs = zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)
    return [None if size == 0 else piece(start, size) for start, size in pairs]


@lowers("diagonal.default")
def _diagonal(call: Call, x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Node:
    starts = {dim1 % len(x.shape): max(-offset, 0), dim2 % len(x.shape): max(offset, 0)}

    def indices(*at: Index) -> list[Index]:
        others = iter(at)
        return [at[-1] + starts[n] if n in starts else next(others) for n in range(len(x.shape))]

    return call.result(lambda *at: x.node[indices(*at)])


@lowers("unfold")
def _unfold(call: Call, x: Tensor, dim: int, _: Size, step: Size) -> Node:
    if not x.shape:
        return _view(call, x)
    return call.result(lambda *at: x.node[replaced(at[:-1], dim, at[:-1][dim] * step + at[-1])])


@lowers("cat.default")
def _cat(call: Call, tensors: Sequence[Tensor | None], dim: int = 0) -> Node:
    """An empty tensor comes as None."""

    def converted(x: Tensor) -> Node:
        return computed(x.shape, lambda *at: x.at(at, call.dtype))

    pieces = [x.node if x.dtype == call.dtype else converted(x) for x in tensors if x]
    return concatenate(pieces, dim % len(call.shape))


def _is_inside(index: Index, size: Size) -> Expr:
    return arith(
        "andi",
        compare("sge", as_expr(index), as_expr(0)),
        compare("slt", *map(as_expr, (index, size))),
    )


def padded(node: Node, shape: Sequence[Size], before: Sequence[Index], value: Expr) -> Node:
    """`before` is the padding ahead of each of the last dimensions."""
    if tuple(shape) == node.shape and not any(before):
        return node
    before = [*[0] * (len(shape) - len(before)), *before]

    def element(*at: Index) -> Expr:
        indices = [i - ahead for i, ahead in zip(at, before, strict=True)]
        inside = map(_is_inside, indices, node.shape)
        return select(
            functools.reduce(functools.partial(arith, "andi"), inside), node[indices], value
        )

    return computed(shape, element)


@lowers("constant_pad_nd")
def _pad(call: Call, x: Tensor, pad: Sequence[Index], value: float = 0) -> Node:
    return padded(x.node, call.shape, pad[::2][::-1], scalar(value, call.dtype))


@lowers("slice_scatter")
def _slice_scatter(
    call: Call,
    x: Tensor,
    source: Tensor,
    dim: int = 0,
    start: Index | None = None,
    end: object = None,
    step: Index = 1,
) -> Node:
    def element(*at: Index) -> Expr:
        distance = at[dim] - _bound(start or 0, x.shape[dim])
        is_hit = compare("eq", as_expr(distance % step), as_expr(0))
        is_hit = arith("andi", is_hit, _is_inside(distance, source.shape[dim] * step))
        return select(is_hit, source.at(replaced(at, dim, distance // step), call.dtype), x.at(at))

    return call.result(element)


def _checked(call: Call, index: Tensor, size: Size, wraps: bool = False) -> Node:
    """Positions as i64, each of which a run-time check keeps below `size`."""
    if index.dtype not in (torch.int32, torch.int64):
        raise UnsupportedError("it is indexed by a mask")
    end, zero = scalar(size, torch.int64), Constant(0, "i64")

    def position(*at: Index) -> Expr:
        value = index.at(at, torch.int64)
        return select(compare("slt", value, zero), add(value, end), value) if wraps else value

    node = computed(index.shape, position)
    where = f" for a dimension of size {size}" if isinstance(size, int) else ""
    is_valid = arith("andi", compare("sge", node.body, zero), compare("slt", node.body, end))
    call.graph.require(is_valid, f"an index is out of range{where}")
    return node


def _index(positions: Node, at: Sequence[Index]) -> Index:
    value = positions[at[len(at) - len(positions.shape) :]]
    return as_index(apply("arith.index_cast", "index", value))


@lowers("embedding.default")
def _embedding(call: Call, table: Tensor, index: Tensor, *_: object) -> Node:
    rows = _checked(call, index, table.shape[0])
    return call.result(lambda *at: table.node[_index(rows, at[:-1]), at[-1]])


@lowers("gather.default")
def _gather(call: Call, x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Node:
    positions = _checked(call, index, x.shape[dim] if x.shape else 1)
    return call.result(lambda *at: x.at(replaced(at or [0], dim, _index(positions, at))))


@lowers("index.Tensor", "_unsafe_index")
def _advanced_index(call: Call, x: Tensor, indices: Sequence[Tensor | None]) -> Node:
    given = {n: _checked(call, i, x.shape[n], wraps=True) for n, i in enumerate(indices) if i}
    rank = max(len(each.shape) for each in given.values())
    # The indices' own dimensions stand where those that they replace did, if these are adjacent.
    start = min(given) if max(given) - min(given) < len(given) else 0

    def element(*at: Index) -> Expr:
        own, others = at[start : start + rank], iter([*at[:start], *at[start + rank :]])
        every = range(len(x.shape))
        return x.node[[_index(given[n], own) if n in given else next(others) for n in every]]

    return call.result(element)


@lowers("index_put.default")
def _index_put(
    call: Call,
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
) -> Node:
    """Kernels only gather, so each position looks for the last index that names it."""
    (dim, index), *others = ((n, each) for n, each in enumerate(indices) if each)
    if accumulate or others or len(index.shape) != 1:
        raise UnsupportedError("only a scatter along one dimension that overwrites is supported")
    if typical(x.shape[dim] * index.shape[0]) > MOST_COMPARED:
        raise UnsupportedError("it has too many indices")
    positions, none = _checked(call, index, x.shape[dim], wraps=True), Constant(-1, "i64")
    which = Axis("which", index.shape[0])

    def last(i: Index) -> Expr:
        is_named = compare("eq", positions[which], scalar(i, torch.int64))
        return reduce(
            "arith.maxsi", [which], select(is_named, scalar(which, torch.int64), none), none
        )

    found = computed([x.shape[dim]], last)

    def element(*at: Index) -> Expr:
        new = values.at(replaced(at, dim, _index(found, [at[dim]])), call.dtype)
        return select(compare("eq", found[at[dim]], none), x.at(at), new)

    return call.result(element)
