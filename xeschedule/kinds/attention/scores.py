"""Tidy the function of the scores: open its masks, and find a causal mask and a plain scale."""

from __future__ import annotations

import math

from xeschedule.kinds.attention.form import PRODUCT
from xeschedule.payloads.graph import Computed, Input
from xeschedule.payloads.planner import Planner, constant_value, inline
from xeschedule.program.expr import Constant, Expr, collect, rewrite, substitute
from xeschedule.program.indices import Axis, Index, as_expr, as_index
from xeschedule.program.loops import Load
from xeschedule.program.ops import Op, arith, compare, is_op, number

MOST_MASK_OPS = 48  # that are computed for each score, to spare a mask's trip through memory
MOST_SEARCHED = 2**24  # elements of a constant mask


def with_masks_opened(score: Expr, key: Axis, planner: Planner) -> Expr:
    """Compute a cheap mask of queries × keys from what it is made of, even if layers share it."""
    score = inline(score, lambda node: not planner.is_stored(node))
    for _ in range(MOST_MASK_OPS):
        loads = (load for load in collect(Load, score) if _is_cheap_matrix(load, key, planner))
        opened = substitute(score, {load: load.source.at(load.indices) for load in loads})
        opened = inline(opened, lambda node: not planner.is_stored(node))
        if opened == score or len(collect(Op, opened)) > MOST_MASK_OPS:
            break
        score = opened
    return rewrite([score], lambda expr: _as_triangle(expr, key, planner) or expr)[0]


def split_off_limit(score: Expr, key: Axis) -> tuple[Expr, Index | None]:
    """If every key from some index on scores -inf: the score of the others, and that index."""
    for test in collect(Op, score):
        if test.predicate != "sle" or test.operands[0].dtype != "index" or collect(Load, test):
            continue
        gap = as_index(test.operands[1]) - as_index(test.operands[0])
        for is_visible, limit in ((True, gap + key + 1), (False, key - gap)):
            if key in as_expr(limit).free:
                continue
            visible, hidden = (
                substitute(score, {test: Constant(value, "i1")})
                for value in (is_visible, not is_visible)
            )
            if _is_hidden(hidden) and PRODUCT in visible.free:
                return visible, limit
    return score, None


def with_one_scale(score: Expr) -> Expr:
    """A chain of constant factors in f32 as one, which the kernel folds into the exponential."""
    inner, factor = split_off_factor(score)
    return arith("mulf", PRODUCT, number(factor, "f32")) if inner == PRODUCT else score


def split_off_factor(expr: Expr) -> tuple[Expr, float]:
    """An expression as another times a constant. Only f32 arithmetic is looked through."""
    factor = 1.0
    while expr.dtype == "f32" and is_op(expr, "arith.mulf", "arith.divf", "arith.addf"):
        x, known = expr.operands
        if isinstance(x, Constant) and not is_op(expr, "arith.divf"):
            x, known = known, x
        if not isinstance(known, Constant) or (known.value == 0) != is_op(expr, "arith.addf"):
            break
        if known.value:
            step = known.value if is_op(expr, "arith.mulf") else 1 / known.value
            if not 2**-60 < abs(factor * step) < 2**60:
                break
            factor *= step
        expr = x
    return expr, factor


def _is_hidden(score: Expr) -> bool:
    """Whether it is -inf, whatever finite values it is made of."""
    if isinstance(score, Constant):
        return score.value == -math.inf
    if is_op(score, "arith.addf", "arith.extf", "arith.truncf"):
        return any(map(_is_hidden, score.operands))
    if is_op(score, "arith.select"):
        return all(map(_is_hidden, score.operands[1:]))
    if is_op(score, "arith.mulf", "arith.divf"):
        x, known = score.operands
        return isinstance(known, Constant) and 0 < known.value < math.inf and _is_hidden(x)
    return False


def _is_cheap_matrix(load: Load, key: Axis, planner: Planner) -> bool:
    node = load.source
    if not isinstance(node, Computed) or node.reduces or not planner.needs_kernel(node):
        return False
    dimensions = sum(isinstance(each, Axis) for each in load.free)
    calls = any(op.name.startswith("math.") for op in collect(Op, node.body))
    return key in load.free and dimensions > 1 and not calls


def _as_triangle(load: Expr, key: Axis, planner: Planner) -> Expr | None:
    """A load from a constant that has one value up to a diagonal and another beyond it."""
    if (
        not isinstance(load, Load)
        or isinstance(load.source, Input)
        or planner.needs_kernel(load.source)
    ):
        return None
    others = load.free - {key}
    if key not in load.free or len(others) != 1 or not isinstance(row := next(iter(others)), Axis):
        return None
    if not isinstance(size := row.size * key.size, int) or size > MOST_SEARCHED:
        return None
    if len(collect(Load, load)) > 1:  # Its indices are data.
        return None

    import numpy as np

    from xeschedule.program.evaluate import evaluate

    mask = evaluate(load, [row, key], constant_value)
    below, above = mask[-1, 0], mask[0, -1]
    rows, keys = np.arange(len(mask))[:, None], np.arange(mask.shape[1])
    shift = int(np.max(keys - rows, where=mask == below, initial=-len(mask)))
    if not np.array_equal(mask, np.where(keys <= rows + shift, below, above)):
        return None
    values = (Constant(value, load.dtype) for value in (below, above))
    return arith("select", compare("sle", key, as_expr(row + shift)), *values)
