"""Reductions that share one pass over a row, although one of them needs the other's result.

A part of the row is summed up in a few numbers, its state, without knowing the row's maximum or
mean. Once that is known, the state gives the part's share of the reduction.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xeschedule.kinds.reduction.rows import length_of
from xeschedule.program.expr import Constant, Expr, collect
from xeschedule.program.loops import Reduce, neutral
from xeschedule.program.ops import apply, arith, compare, convert, is_op

State = Sequence[Expr]
# Combines a function of `Summary.value` over all elements of a part, with the given op.
Over = Callable[[str, Callable[[Expr], Expr]], Expr]
ADD, MAXIMUM = "arith.addf", "arith.maximumf"


@dataclass(frozen=True)
class Summary:
    """Of any reduction, whose state is its result so far."""

    total: Reduce
    value: Expr  # of one element
    centre: Expr | None = None  # what `total` subtracts from each value

    def empty(self) -> State:
        return [neutral(self.total.combiner, self.total.dtype)]

    def of_part(self, over: Over, count: Expr) -> State:
        return [over(self.total.combiner, lambda x: x)]

    def merged(self, a: State, b: State) -> State:
        return [apply(self.total.combiner, self.total.dtype, a[0], b[0])]

    def share(self, state: State, centre: Expr | None) -> Expr:
        return state[0]

    def number(self, value: float) -> Expr:
        return Constant(value, self.total.dtype)


class Exponentials(Summary):
    """Of exp(value - centre). The state is the greatest value, and the sum relative to that."""

    def empty(self) -> State:
        return [self.number(-math.inf), self.number(0)]

    def of_part(self, over: Over, count: Expr) -> State:
        top = over(MAXIMUM, lambda x: x)
        return [top, over(ADD, lambda x: _exp(x, self._finite(top)))]

    def merged(self, a: State, b: State) -> State:
        top = arith("maximumf", a[0], b[0])
        return [top, arith("addf", *(self.share(each, self._finite(top)) for each in (a, b)))]

    def share(self, state: State, centre: Expr | None) -> Expr:
        assert centre is not None
        return arith("mulf", state[1], _exp(state[0], centre))

    def _finite(self, x: Expr) -> Expr:
        """A part that is masked whole must give 0, and inf - inf would be NaN."""
        is_infinite = compare("oeq", apply("math.absf", x.dtype, x), self.number(math.inf))
        return arith("select", is_infinite, self.number(0), x)


class Squares(Summary):
    """Of (value - centre)². The state is the count, the mean, and the sum relative to that."""

    def empty(self) -> State:
        return [self.number(0)] * 3

    def of_part(self, over: Over, count: Expr) -> State:
        count = apply("arith.sitofp", self.total.dtype, count)
        mean = arith("divf", over(ADD, lambda x: x), arith("maximumf", count, self.number(1)))
        return [count, mean, over(ADD, lambda x: arith("mulf", *[arith("subf", x, mean)] * 2))]

    def merged(self, a: State, b: State) -> State:
        count = arith("addf", a[0], b[0])
        shift = arith("mulf", arith("subf", b[1], a[1]), arith("divf", b[0], count))
        mean = arith("addf", a[1], shift)
        return [count, mean, arith("addf", self.share(a, mean), self.share(b, mean))]

    def share(self, state: State, centre: Expr | None) -> Expr:
        assert centre is not None
        count, mean, squares = state
        distance = arith("subf", mean, centre)
        return arith("addf", squares, arith("mulf", arith("mulf", count, distance), distance))


def summary_of(total: Reduce) -> Summary:
    term = _uncast(total.term)
    if total.combiner == ADD and is_op(term, "math.exp"):
        parts = _difference(_uncast(term.operands[0]), total)
        if parts and any("max" in each.combiner for each in collect(Reduce, parts[1])):
            return Exponentials(total, *(convert(each, total.dtype) for each in parts))
    is_square = is_op(total.term, "arith.mulf") and len(set(total.term.operands)) == 1
    if total.combiner == ADD and is_square and (parts := _difference(term.operands[0], total)):
        return Squares(total, *parts)
    return Summary(total, total.term)


def passes(totals: Sequence[Reduce]) -> list[list[Summary]]:
    """The reductions of each pass over a row, in order."""
    found: list[list[Summary]] = []
    number: dict[Reduce, int] = {}
    for total in totals:
        summary = summary_of(total)
        later = [total.init, summary.centre or total.init]  # needed only when the pass is over
        after = [number[each] + 1 for each in collect(Reduce, summary.value)]
        first = max([0, *after, *(number[each] for each in collect(Reduce, *later))])
        fitting = (
            at
            for at in range(first, len(found))
            if length_of(found[at][0].total) == length_of(total)
        )
        number[total] = next(fitting, len(found))
        if number[total] == len(found):
            found.append([])
        found[number[total]].append(summary)
    return found


def _difference(expr: Expr, total: Reduce) -> tuple[Expr, Expr] | None:
    """A value of an element, less one of its row that another reduction gives."""
    if not is_op(expr, "arith.subf"):
        return None
    value, centre = expr.operands
    is_of_row = centre.free.isdisjoint(total.axes) and collect(Reduce, centre)
    return (value, centre) if is_of_row else None


def _uncast(expr: Expr) -> Expr:
    return _uncast(expr.operands[0]) if is_op(expr, "arith.extf", "arith.truncf") else expr


def _exp(x: Expr, centre: Expr) -> Expr:
    return apply("math.exp", x.dtype, arith("subf", x, centre))
