"""Find attention at a kernel's root: a contraction of V with the softmax of another contraction."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator

from xeschedule.kinds.attention.form import (
    OUTPUT,
    PRODUCT,
    TOTAL,
    ZERO,
    Form,
    normalized,
)
from xeschedule.kinds.attention.limits import HEAD_SIZES, INPUT_TYPES, KIND, OUTPUT_TYPES
from xeschedule.kinds.attention.placement import matrices, place, with_roles
from xeschedule.kinds.attention.scores import (
    split_off_factor,
    split_off_limit,
    with_masks_opened,
    with_one_scale,
)
from xeschedule.kinds.attention.softmax import Softmax, find_softmax
from xeschedule.payloads.graph import Computed, Node
from xeschedule.payloads.nest import Nest
from xeschedule.payloads.planner import Match, Planner, inline
from xeschedule.program.expr import Constant, Expr, collect, post_order, substitute, walk
from xeschedule.program.indices import as_expr
from xeschedule.program.loops import Load, Reduce, reductions_in
from xeschedule.program.ops import Op, arith, compare, convert, is_op, number, unwidened

MOST_NODES = 96  # that are searched between the two contractions
MOST_AXES = 10  # as many as a forall can map to workgroups


def match_attention(root: Computed, planner: Planner) -> Match | None:
    found = reductions_in(planner.body(root))
    if len(found) != 1 or not _is_contraction(found[0]):
        return None
    forms = (_recognize(root, factor, planner) for factor in found[0].operands[0].operands)
    if (form := next(filter(None, forms), None)) is None:
        return None
    nest = planner.nest(root, form.result()).simplified()
    if any(len(each.axes) != 1 for each in reductions_in(*nest.results)):
        return None
    along_root, form = form, Form.of(nest.axes, nest.results[0])
    taken = form.q.free | form.k.free | form.score.free | as_expr(form.limit or 0).free
    columns = [axis for axis in nest.axes if axis in form.v.free - taken]
    if not columns or len(nest.axes) >= MOST_AXES:
        return None
    if form.depth.size not in HEAD_SIZES or columns[-1].size not in HEAD_SIZES:
        planner.remarks[root] = (
            f"attention is fused for head sizes from {HEAD_SIZES[0]} to {HEAD_SIZES[-1]} "
            f"that are multiples of {HEAD_SIZES.step}"
        )
        return None
    nest = with_roles(nest, columns[-1])
    if root.dtype in OUTPUT_TYPES and place(nest, *matrices(nest)["o"]):
        return _placed(nest, planner)
    _store_first(root, found[0], along_root, planner)
    return None


def _recognize(root: Computed, factor: Expr, planner: Planner) -> Form | None:
    """`factor` may be the probabilities. The form is along the root's own axes."""
    region = _region(root, factor, planner)
    if not any(op.name == "math.exp" for node in region for op in collect(Op, node.body)):
        return None
    body = inline(root.body, region.__contains__)
    nested = [e for e in collect(Reduce, body) if _is_contraction(e) and reductions_in(e.term)]
    if len(nested) != 1:
        return None
    (second,) = nested
    (key,) = second.axes
    probabilities, values = second.term.operands
    if not (found := find_softmax(probabilities, key)):
        values, found = probabilities, find_softmax(values, key)
    if not found:
        return None
    softmax, is_normalized, zero_rows = found
    inner = reductions_in(softmax.scores)
    if len(inner) != 1 or not _is_contraction(first := inner[0]) or not isinstance(first, Reduce):
        return None

    operands = [_scaled_load(each) for each in (*first.term.operands, values)]
    (q, q_scale), (k, k_scale), (v, v_scale) = operands
    if not (isinstance(q, Load) and isinstance(k, Load) and isinstance(v, Load)):
        return None
    if not q.dtype == k.dtype == v.dtype or q.dtype not in INPUT_TYPES:
        planner.remarks[root] = "attention is fused when Q, K and V are all f16, or all bf16"
        return None
    q, k = (k, q) if key in q.free else (q, k)
    if key in q.free or key not in k.free & v.free or not set(first.axes) <= q.free & k.free:
        return None

    product = _in_place_of(first, PRODUCT, q_scale * k_scale)
    score = convert(substitute(softmax.scores, {first: product}), "f32")
    score, limit = split_off_limit(with_masks_opened(score, key, planner), key)
    output = normalized(OUTPUT, TOTAL, zero_rows) if is_normalized else _as_given(OUTPUT, softmax)
    finish = substitute(body, {second: _in_place_of(second, output, v_scale)})
    finish = substitute(finish, dict(_statistics(finish, softmax)))
    finish = inline(finish, lambda node: not planner.is_stored(node))
    if reductions_in(score, finish) or PRODUCT not in score.free:
        return None
    if not finish.free >= {OUTPUT, TOTAL}:
        return None
    return Form(root.axes, key, first.axes[0], q, k, v, with_one_scale(score), finish, limit)


def _region(root: Computed, factor: Expr, planner: Planner) -> set[Computed]:
    """The last contraction before `factor`, and the nodes between it and the root.

    There are none if another kernel needs one of them, since the scores are then stored anyway.
    """
    sources = {load.source for load in collect(Load, factor)}
    waiting = sorted((-node.depth, node.serial, node) for node in sources)
    while waiting and len(sources) < MOST_NODES:
        first = heapq.heappop(waiting)[-1]
        if isinstance(first, Computed) and any(map(_is_contraction, reductions_in(first.body))):
            break
        for node in set(first.sources) - sources:
            sources.add(node)
            heapq.heappush(waiting, (-node.depth, node.serial, node))
    else:
        return set()

    def later(node: Node) -> list[Node]:
        return [source for source in node.sources if source.depth > first.depth]

    region = {first}
    for node in post_order(later(root), later):
        if isinstance(node, Computed) and region.intersection(node.sources):
            region.add(node)
    outside = {user for node in region for user in planner.users(node)} - region - {root}
    # A root that nothing uses is another kind's rearrangement of the one user that it replaces.
    replaced = 0 if planner.users(root) or planner.is_output(root) else 1
    return set() if len(outside) > replaced or any(map(planner.is_output, region)) else region


def _is_contraction(expr: Expr) -> bool:
    is_sum = isinstance(expr, Reduce) and expr.combiner == "arith.addf" and len(expr.axes) == 1
    return is_sum and expr.dtype != "f64" and is_op(expr.operands[0], "arith.mulf")


def _scaled_load(expr: Expr) -> tuple[Expr, float]:
    """Look through what torch-mlir does to an operand in f32: it widens it, and scales it."""
    scale = 1.0
    while True:
        expr, factor = split_off_factor(expr)
        expr, scale = unwidened(expr), scale * factor
        node = expr.source if isinstance(expr, Load) and expr.dtype == "f32" else None
        if not isinstance(node, Computed) or node.reduces:
            return expr, scale
        expr = node.at(expr.indices)  # type: ignore[attr-defined]


def _in_place_of(contraction: Reduce, value: Expr, scale: float) -> Expr:
    """With the factor that its operands had, its initial value and its type."""
    if scale != 1:
        value = arith("mulf", value, number(scale, "f32"))
    if contraction.init != Constant(0, contraction.dtype):
        value = arith("addf", value, convert(contraction.init, "f32"))
    return convert(value, contraction.dtype)


def _as_given(value: Expr, softmax: Softmax) -> Expr:
    """A sum of the weights. For a fully masked row ours is zero, where the module's may be NaN."""
    if softmax.is_safe:
        return value
    return arith("select", compare("oeq", TOTAL, ZERO), Constant(math.nan, "f32"), value)


def _statistics(finish: Expr, softmax: Softmax) -> Iterator[tuple[Expr, Expr]]:
    """What the epilogue takes from the softmax, in the kernel's terms."""
    for expr in walk([finish]):
        if isinstance(expr, Reduce) and softmax.is_total(expr):
            yield expr, convert(_as_given(TOTAL, softmax), expr.dtype)
        elif expr.dtype == "i1" and (is_masked := softmax.tests_masked_row(expr)) is not None:
            yield expr, compare("oeq" if is_masked else "une", TOTAL, ZERO)


def _store_first(root: Computed, contraction: Expr, form: Form, planner: Planner) -> None:
    """2-D block stores cannot write the root, so leave that to a kernel after the attention."""
    columns = form.v.free - form.q.free - form.k.free
    axes = sorted((a for a in root.axes if a in contraction.free), key=lambda a: a in columns)
    if (stored := planner.copy(axes, contraction)).source != root:
        planner.redefine(root, substitute(planner.body(root), {contraction: stored}))
    else:
        planner.detach(root)


def _placed(nest: Nest, planner: Planner) -> Match | None:
    """An operand that 2-D block loads cannot address is copied."""
    operands = {}
    for role, (load, rows, columns) in matrices(nest).items():
        if (placed := place(nest, load, rows, columns)) is None:
            axes = [*(axis for axis in nest.axes[:-2] if axis in load.free), rows, columns]
            copy = planner.copy(axes, load)
            nest, load = nest.with_results(substitute(nest.results[0], {load: copy})), copy
            if (placed := place(nest, copy, rows, columns)) is None:
                return None
        operands[load] = planner.operand(load, *placed, role)
    return planner.match(KIND, nest, operands)
