"""Find the matmul in a kernel's expression, and choose its batch, M, N and K.

An operand that the hardware cannot address is padded, or else copied by a kernel of its own.
"""

from __future__ import annotations

from xeschedule.kinds.matmul.contraction import KIND, add, factors_of, sum_of_products
from xeschedule.kinds.matmul.epilogue import above, can_fuse
from xeschedule.kinds.matmul.match_weights import comes_from_bytes, find_weights
from xeschedule.kinds.matmul.operands import Operands
from xeschedule.kinds.matmul.problem import HALF_TYPES, MAX_BATCH
from xeschedule.payloads.graph import Computed
from xeschedule.payloads.nest import Nest, join
from xeschedule.payloads.planner import Match, Planner
from xeschedule.program.expr import Constant, Expr, collect, substitute
from xeschedule.program.indices import Axis, Index, product
from xeschedule.program.loops import Load, Reduce, reduce, reductions_in
from xeschedule.program.ops import is_op
from xeschedule.program.shapes import shape_of, typical

MOST_COPIED = 2**30  # elements of an operand that overlapping windows make larger than its source
SUM_TYPES = {"f16": "f32", "bf16": "f32", "f32": "f32", "i8": "i32"}  # by the factors' type


def match_matmul(root: Computed, planner: Planner) -> Match | None:
    body = planner.body(root)
    found = reductions_in(body)
    if len(found) != 1 or not isinstance(total := found[0], Reduce):
        return None
    if "add" not in total.combiner or not is_op(total.term, "arith.mulf", "arith.muli"):
        return None
    x, y = factors_of(total)
    own = [axis for axis in root.axes if (axis in x.free) != (axis in y.free)]
    if not own or not set(total.axes) <= x.free & y.free:
        return None
    is_mixed = x.dtype != y.dtype
    if SUM_TYPES.get(x.dtype) != total.dtype or (is_mixed and not _may_be_weights(x, y)):
        reason = f"a matmul kernel cannot sum products of {x.dtype} and {y.dtype} in {total.dtype}"
        planner.remarks.setdefault(root, reason)
        return None

    if not all(isinstance(axis.size, int) for axis in total.axes):
        planner.remarks[root] = "its K is not known until run time"
        return None

    from_zero = reduce(total.combiner, total.axes, total.term, Constant(0, total.dtype))
    if not (isinstance(total.init, Load) and total.init.free >= set(own)):
        body, total = _adding_init(body, total, from_zero), from_zero  # type: ignore[assignment]
    if can_fuse(body, total) and (match := _match(planner.nest(root, body).simplified(), planner)):
        return match
    if is_mixed:
        planner.remarks[root] = f"a matmul kernel cannot multiply {x.dtype} by {y.dtype}"
        return None

    # The sum goes through memory, laid out to suit a matmul, and another kernel does the rest.
    batch = [axis for axis in root.axes if axis in x.free & y.free]
    rows_first = sorted(own, key=lambda axis: (axis in x.free) == (own[-1] in x.free))
    stored = planner.copy([*batch, *rows_first], from_zero)
    if stored.source != root:
        planner.redefine(root, _adding_init(body, total, stored))
    elif not planner.detach(root):
        planner.remarks[root] = "2-D block loads and stores cannot address its matrices"
    return None


def _match(nest: Nest, planner: Planner) -> Match | None:
    # Axes that only a factor kept apart merge once that is copied.
    named, operands = _named(nest, planner)
    unfit = [
        at for at, factor in enumerate(factors_of(_total(named))) if not operands.factor(factor)
    ]
    for at in unfit:
        total = _total(nest)
        factor, other = factors_of(total)[at], factors_of(total)[1 - at]
        outer = [axis for axis in nest.axes if axis in factor.free]
        axes = [*sorted(outer, key=lambda axis: axis not in other.free), *total.axes]
        largest = max((typical(load.source.size) for load in collect(Load, factor)), default=0)
        if typical(product(shape_of(axes))) > max(largest, MOST_COPIED):
            return None
        nest = _with_factor(nest, at, planner.copy(axes, factor))
    if unfit:
        named, operands = _named(nest.merged(), planner)
    if typical(product(shape_of(operands.batch))) > MAX_BATCH:
        return None

    total, (store,), (result,) = _total(named), named.stores, named.results
    a, b = sorted(factors_of(total), key=lambda factor: operands.n in factor.free)
    weights = find_weights(b, a.dtype, operands) if a.dtype in HALF_TYPES else None
    if not weights and a.dtype != b.dtype:
        return None
    a = operands.or_copy(operands.factor, a)
    b = weights.factor if weights else operands.or_copy(operands.factor, b)
    init = total.init
    init = operands.or_copy(operands.whole, init) if isinstance(init, Load) else init
    loads = (each for each in above(result, total) if isinstance(each, Load))
    inputs = {load: operands.or_copy(operands.input, load) for load in loads}
    if not isinstance(operands.n.size, int) or not operands.whole(store) or not operands.are_placed:
        return None
    result = substitute(result, {**inputs, total: sum_of_products(total.axes, a, b, init)})
    attributes = weights.attributes if weights else None
    match = planner.match(KIND, named.with_results(result), operands.placed, attributes)

    from xeschedule.kinds.matmul.linalg import uses_sum  # which loads MLIR

    return match if uses_sum(match.dispatch.spec) else None


def _named(nest: Nest, planner: Planner) -> tuple[Nest, Operands]:
    """N is the result's innermost axis, and M the longest that only the other factor has.

    The rest are the batch. So a matrix times a vector is one row, and not one column.
    """
    total = _total(nest)
    x, y = factors_of(total)
    *others, columns = (axis for axis in nest.axes if (axis in x.free) != (axis in y.free))
    candidates = [axis for axis in others if (axis in x.free) != (columns in x.free)]
    rows = sorted(candidates, key=lambda axis: typical(axis.size))[-1:]
    batch = [axis for axis in nest.axes if axis not in (*rows, columns)]
    names = ["b"] if len(batch) == 1 else [f"b{at}" for at in range(len(batch))]
    groups = [*([axis] for axis in batch), rows, [columns], list(total.axes)]
    axes: list[Axis] = []
    changes: dict[Axis, Index] = {}
    for name, group in zip([*names, "m", "n", "k"], groups, strict=True):
        axis, replaced = join(group, name)
        axes.append(axis)
        changes |= replaced
    *batch, m, n, k = axes
    nest, operands = nest.substitute(changes), Operands(planner, tuple(batch), m, n, k)
    outer = (*operands.batch, operands.m, operands.n)
    return Nest(outer, nest.stores, nest.results, nest.address), operands


def _total(nest: Nest) -> Reduce:
    return collect(Reduce, *nest.results)[0]


def _with_factor(nest: Nest, position: int, factor: Expr) -> Nest:
    total = _total(nest)
    a, b = (factor if at == position else each for at, each in enumerate(total.term.operands))
    changed = sum_of_products(total.axes, a, b, total.init)
    return nest.with_results(substitute(nest.results[0], {total: changed}))


def _may_be_weights(*factors: Expr) -> bool:
    """One is of 16 bits, and the other is computed from bytes in f32."""
    narrow, wide = sorted(factors, key=lambda factor: factor.dtype == "f32")
    sources = [load.source for load in collect(Load, wide)]
    is_from_bytes = any(node.dtype == "i8" or comes_from_bytes(node) for node in sources)
    return narrow.dtype in HALF_TYPES and wide.dtype == "f32" and is_from_bytes


def _adding_init(body: Expr, total: Reduce, from_zero: Expr) -> Expr:
    is_zero = total.init == Constant(0, total.dtype)
    return substitute(body, {total: from_zero if is_zero else add(from_zero, total.init)})
