"""The ops that compute one element: loads, arithmetic, and a loop for each reduction."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mlir import ir
from mlir.dialects import arith, gpu

from xeschedule.mlir_support import index_constant
from xeschedule.program.expr import Expr, post_order
from xeschedule.program.indices import Axis, as_expr
from xeschedule.program.loops import Carry, Fold, Load, Reduce, neutral
from xeschedule.schedule.flat import Body, Known, Values, for_loop
from xeschedule.schedule.llvm22.lane_reductions import reduce_lanes
from xeschedule.schedule.scalars import combine, emit

UNROLLED = "xeschedule.unrolled"  # marks the loop over the terms of one step


def loop_bounds(axis: Axis, step: int) -> list[Expr]:
    """Its size, the whole steps in that, and the terms in those."""
    return [as_expr(n) for n in (axis.size, axis.size // step, axis.size // step * step)]


class Elements:
    """`step` terms of a reduction are taken at a time, by each of `lanes` lanes in turn."""

    def __init__(self, load: Callable[[Expr, Values], ir.Value], step: int, lanes: int) -> None:
        self.load, self.step, self.lanes = load, step, lanes

    def values(self, roots: Sequence[Expr], known: Known, is_outermost: bool = True) -> Values:
        found = dict(known)
        for each in _down_to_reductions(roots, known):
            if isinstance(each, Reduce) and each not in found:
                found[each] = self._reduce(each, found, is_outermost)
            elif isinstance(each, Fold) and each not in found:
                found[each] = self._fold(each, found)
        return emit(roots, found, self.load)

    def _reduce(self, expr: Reduce, known: Known, is_outermost: bool) -> ir.Value:
        lanes = self.lanes if is_outermost and expr.dtype != "index" else 1
        (init,) = self.values([expr.init], known, is_outermost)

        def add(inside: Known, totals: Values) -> Values:
            return [combine(expr.combiner, totals[0], *self.values([expr.term], inside, False))]

        start = init if lanes == 1 else emit([neutral(expr.combiner, expr.dtype)], {})[0]
        known = self._hoisted([expr.term], expr.axes, known)
        (total,) = self._nest(expr.axes, known, [start], add, lanes)
        if lanes == 1:
            return total
        return combine(expr.combiner, init, reduce_lanes(expr.combiner, total))

    def _fold(self, expr: Fold, known: Known) -> ir.Value:
        carries = [Carry(at, init.dtype) for at, init in enumerate(expr.inits)]

        def update(inside: Known, carried: Values) -> Values:
            current = dict(inside)
            current.update(zip(carries, carried, strict=True))
            return self.values(expr.updates, current, False)

        inits = self.values(expr.inits, known, False)
        known = self._hoisted(expr.updates, [*expr.axes, *carries], known)
        return self._nest(expr.axes, known, inits, update, 1)[expr.result]

    def _hoisted(self, roots: Sequence[Expr], bound: Sequence[Expr], known: Known) -> Known:
        """What stays known inside a loop, with the loads and reductions that do not vary in it."""
        fixed = [
            each
            for each in _down_to_reductions(roots, {})
            if isinstance(each, Load | Reduce | Fold) and each.free.isdisjoint(bound)
        ]
        kept = {expr: value for expr, value in known.items() if expr.free.isdisjoint(bound)}
        return kept | dict(zip(fixed, self.values(fixed, kept, False), strict=True))

    def _nest(
        self,
        axes: Sequence[Axis],
        known: Known,
        inits: Values,
        body: Callable[[Known, Values], Values],
        lanes: int,
    ) -> Values:
        """The innermost axis is taken in whole steps, and then term by term."""
        axis, *inner = axes
        steps = axis.size // self.step
        size, whole, done = emit(loop_bounds(axis, self.step), known)

        def at(index: ir.Value, carried: Values) -> Values:
            inside = {**known, axis: index}
            return (
                self._nest(inner, inside, carried, body, lanes) if inner else body(inside, carried)
            )

        def one_step(number: ir.Value, carried: Values) -> Values:
            first, count = arith.muli(number, width := index_constant(self.step)), width
            term: Body = lambda offset, values: at(arith.addi(first, offset), values)  # noqa: E731
            return for_loop(zero, count, 1, carried, term, UNROLLED)

        zero = index_constant(0)
        if inner:
            return for_loop(zero, size, 1, inits, at)
        lane = gpu.lane_id(upper_bound=lanes) if lanes > 1 else zero
        if self.step == 1 or steps == 0:
            return for_loop(lane, size, lanes, inits, at)
        values = for_loop(lane, whole, lanes, inits, one_step)
        if steps * self.step == axis.size:
            return values
        return for_loop(arith.addi(done, lane), size, lanes, values, at)


def _down_to_reductions(roots: Sequence[Expr], known: Known) -> list[Expr]:
    def inside(expr: Expr) -> Sequence[Expr]:
        return () if expr in known or isinstance(expr, Reduce | Fold) else expr.operands

    return list(post_order(roots, inside))
