"""Gather the chain of elementwise ops and reductions along rows that ends in a kernel's root."""

from __future__ import annotations

from xeschedule.kinds.reduction.precision import with_f32_statistics
from xeschedule.kinds.reduction.rows import COLUMN, KIND
from xeschedule.payloads.fusion import MOST_OPS
from xeschedule.payloads.graph import Computed, Node
from xeschedule.payloads.nest import Nest, join
from xeschedule.payloads.planner import Match, Planner
from xeschedule.program.expr import Expr, collect, post_order, substitute_all
from xeschedule.program.indices import Axis, Index, Size, product, terms_of
from xeschedule.program.loops import Fold, Load, Reduce, reductions_in
from xeschedule.program.ops import Op, is_op
from xeschedule.program.shapes import linearize, shape_of, typical
from xeschedule.schedule.lane_tiling import MOST_MAPPED

MOST_REDUCTIONS = 8

Chain = dict[Load, Expr]  # each result after its store, in terms of the root's axes


def match_reduction(root: Computed, planner: Planner) -> Match | None:
    """Nodes that would go through memory join one at a time, while the whole stays of rows."""
    chain = {root.load(root.axes): planner.body(root)}
    nest = _along_rows(root, chain, planner)
    if nest is None and reductions_in(*chain.values()):
        return None
    inside, tried = _fused_into(root, planner), set[Node]()
    while waiting := _producers(chain, planner) - tried:
        tried.add(node := max(waiting, key=lambda each: (each.depth, each.serial)))
        is_shared = planner.is_output(node) or not inside.issuperset(planner.users(node))
        longer = _joined(chain, node, root, is_shared, planner)
        if longer is None:
            continue
        found = _along_rows(root, longer, planner)
        if found or not (is_shared or reductions_in(*longer.values())):
            chain, nest = longer, found
            inside |= _fused_into(node, planner)
    return planner.match(KIND, with_f32_statistics(nest)) if nest else None


def _producers(chain: Chain, planner: Planner) -> set[Computed]:
    sources = (load.source for load in collect(Load, *chain.values()))
    return {node for node in sources if planner.needs_kernel(node)}


def _fused_into(root: Node, planner: Planner) -> set[Node]:
    return set(post_order([root], lambda n: (x for x in n.sources if not planner.is_stored(x))))


def _joined(
    chain: Chain, node: Computed, root: Computed, is_shared: bool, planner: Planner
) -> Chain | None:
    """With `node` computed in place of its loads, and stored too if other kernels need it."""
    loads = [each for each in collect(Load, *chain.values()) if each.source == node]
    body, is_repeated = planner.body(node), any(_points(each) != node.size for each in loads)
    if is_repeated and not reductions_in(body):
        return None
    values = {load: node.at(load.indices, body) for load in loads}
    longer = dict(zip(chain, substitute_all(list(chain.values()), values), strict=True))
    if is_shared:
        store = next((load for load in loads if _is_in_order(load, root)), None)
        if store is None:
            return None
        longer[store] = values[store]
    return longer


def _axes(expr: Expr) -> set[Axis]:
    return {each for each in expr.free if isinstance(each, Axis)}


def _points(expr: Expr) -> Size:
    return product(shape_of(_axes(expr)))


def _is_in_order(load: Load, root: Computed) -> bool:
    """Whether it runs through its node once as some of the root's axes run."""
    axes = [axis for axis in root.axes if axis in load.free]
    is_same = linearize(load.indices, load.source.shape) == linearize(axes, shape_of(axes))
    return is_same and _points(load) == load.source.size


def _along_rows(root: Computed, chain: Chain, planner: Planner) -> Nest | None:
    """The chain with one axis for each reduction and one along a row, if it is of rows."""
    totals = collect(Reduce, *chain.values())
    if not 0 < len(totals) <= MOST_REDUCTIONS or len(collect(Op, *chain.values())) > MOST_OPS:
        return None
    if collect(Fold, *chain.values()) or any(each.dtype == "index" for each in totals):
        return None
    if any(not _axes(each) <= set(root.axes) or _is_contraction(each) for each in totals):
        return None
    (_, body), *others = chain.items()
    nest = planner.nest(root, body, *others)
    if others and not planner.can_write_together(nest):
        return None
    nest = nest.simplified()
    totals = collect(Reduce, *nest.results)
    rows = [axis for axis in nest.axes if any(axis in each.free for each in totals)]
    columns = [axis for axis in nest.axes if axis not in rows]
    groups = list(dict.fromkeys(each.axes for each in totals))
    lengths = {product(shape_of(group)) for group in filter(None, [*groups, columns])}
    if len(lengths) != 1 or 0 in lengths or len(rows) >= MOST_MAPPED:
        return None
    if len({axis for group in groups for axis in group}) < sum(map(len, groups)):
        return None
    if not all(_axes(each) == set(rows) and _is_contiguous(each, nest) for each in totals):
        return None
    changes: dict[Axis, Index] = {}
    for group in groups:
        changes |= join(group)[1]
    if columns:
        column, replaced = join(columns, COLUMN)
        changes, rows = changes | replaced, [*rows, column]
    nest = nest.substitute(changes)
    return Nest(tuple(rows), nest.stores, nest.results, nest.address)


def _is_contraction(total: Reduce) -> bool:
    """A lane's tile in a generic kernel reuses each factor, and a row would not."""
    is_product = is_op(total.term, "arith.mulf", "arith.muli")
    return is_product and all(_axes(total) - factor.free for factor in total.term.operands)


def _is_contiguous(total: Reduce, nest: Nest) -> bool:
    """Whether the largest array that it reads lies along its innermost axis."""
    loads = [load for load in collect(Load, total.term) if not load.free.isdisjoint(total.axes)]
    sizes = {load: typical(_points(load)) for load in loads}
    largest = (load for load in loads if sizes[load] == max(sizes.values()))
    return any(terms_of(nest.address(load)).get(total.axes[-1:]) == 1 for load in largest)
