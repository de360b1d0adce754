"""Scaled dot-product attention as plain nodes, for a front end that meets it as one op."""

from __future__ import annotations

import math

from xeschedule.payloads.graph import Node, computed
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.indices import Axis, Index, Size, as_expr
from xeschedule.program.loops import reduce
from xeschedule.program.ops import apply, arith, compare, convert, number
from xeschedule.program.shapes import static


def attention(
    q: Node,
    k: Node,
    v: Node,
    *,
    scale: float | None = None,
    mask: Node | None = None,
    diagonal: Size | None = None,
) -> Node:
    """`softmax(scale · q kᵀ + mask) v` in q's type. A row with no visible key gives zeros.

    Each array ends in tokens × head size. Its other dimensions broadcast, and one that divides the
    result's is shared by consecutive heads. A boolean mask says which keys are visible. With
    `diagonal`, query i sees no key beyond i + diagonal.
    """
    wide = "f64" if q.dtype == "f64" else "f32"
    zero, hidden = Constant(0, wide), Constant(-math.inf, wide)
    depth, key = Axis("depth", q.shape[-1]), Axis("key", k.shape[-2])
    factor = number(1 / math.sqrt(static(depth.size)) if scale is None else scale, wide)
    batch = _broadcast([each.shape[:-2] for each in (q, k, v, mask) if each])
    rows = (*batch, q.shape[-2])
    square = (*rows, key.size)

    def read(node: Node, *at: Index) -> Expr:
        """`at` is an index for each dimension of the batch, then two into the node's matrix."""
        indices = list(at[len(at) - len(node.shape) :])
        for place, own in enumerate(node.shape[:-2]):
            if own not in (1, size := batch[place + 2 - len(node.shape)]):
                indices[place] //= size // own
        return node[indices]

    def contract(axis: Axis, a: Expr, b: Expr) -> Expr:
        return reduce("arith.addf", [axis], arith("mulf", convert(a, wide), convert(b, wide)), zero)

    def score(*at: Index) -> Expr:
        x = arith("mulf", products[at], factor)
        if mask and mask.dtype == "i1":
            x = arith("select", read(mask, *at), x, hidden)
        elif mask:
            x = arith("addf", x, convert(read(mask, *at), wide))
        if diagonal is None:
            return x
        is_visible = compare("sle", as_expr(at[-1]), as_expr(at[-2] + diagonal))
        return arith("select", is_visible, x, hidden)

    def probability(*at: Index) -> Expr:
        is_masked = compare("oeq", maxima[at[:-1]], hidden)
        quotient = arith("divf", weights[at], totals[at[:-1]])
        return convert(arith("select", is_masked, zero, quotient), v.dtype)

    products = computed(
        square,
        lambda *at: contract(depth, read(q, *at[:-1], depth), read(k, *at[:-2], at[-1], depth)),
    )
    scores = computed(square, score)
    maxima = computed(rows, lambda *at: reduce("arith.maximumf", [key], scores[(*at, key)], hidden))
    weights = computed(
        square, lambda *at: apply("math.exp", wide, arith("subf", scores[at], maxima[at[:-1]]))
    )
    totals = computed(rows, lambda *at: reduce("arith.addf", [key], weights[(*at, key)], zero))
    probabilities = computed(square, probability)
    output = computed(
        (*rows, v.shape[-1]),
        lambda *at: contract(key, probabilities[(*at[:-1], key)], read(v, *at[:-2], key, at[-1])),
    )
    return computed(output.shape, lambda *at: convert(output[at], q.dtype))


def _broadcast(shapes: list[tuple[Size, ...]]) -> tuple[Size, ...]:
    """In each dimension, the first size that is not 1."""
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in columns)
