"""What one lane does for its row: the schedule's normal form.

The lanes of a row take its elements in turns, `auto_lane_d1` neighbours at a time. If a lane's
elements fit its registers, it loads them once. Otherwise it loops over them in each pass.
"""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager

from mlir import ir
from mlir.dialects import arith, gpu, linalg, memref, scf

from xeschedule.kinds.reduction.online import Summary, passes
from xeschedule.kinds.reduction.rows import COLUMN, length_of, rows_of
from xeschedule.kinds.reduction.rules import MOST_HELD, held_elements, tiling_of
from xeschedule.mlir_support import index_constant
from xeschedule.params.record import Params
from xeschedule.program.expr import Constant, Expr, collect, post_order, substitute
from xeschedule.program.indices import Axis, Size, as_expr
from xeschedule.program.loops import Carry, Load, Reduce, neutral
from xeschedule.program.ops import apply
from xeschedule.program.shapes import static
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.flat import FlatFunction, Values, flat_module, for_loop, to_memory
from xeschedule.schedule.llvm22.lane_reductions import reduce_lanes
from xeschedule.schedule.scalars import combine, divide, emit

Scope = MutableMapping[Expr, ir.Value]  # the values of a row, or of one element and its row
Step = tuple[list[Scope], ir.Value | None]  # neighbours, and whether they lie inside the row


def build_reduction(spec: KernelSpec, params: Params, name: str) -> ir.Module:
    def fill(function: FlatFunction) -> None:
        axes = tiling_of(spec, params).axes
        with ir.InsertionPoint(function.parallel_body(axes)):
            row: dict[Expr, ir.Value] = {x: linalg.IndexOp(at).result for at, x in enumerate(axes)}
            lane = _Lane(function, params, {**function.symbols, **row})
            lane.reduce(collect(Reduce, *function.results))
            lane.write(rows_of(spec).column, axes[-1])
            linalg.YieldOp([])

    return flat_module(spec, name, fill)


class _Lane:
    def __init__(self, function: FlatFunction, params: Params, row: Scope) -> None:
        self.function, self.row = function, row
        self.lanes, self.width = params.row_lanes, params.lane_d1
        self.number = divide(gpu.thread_id(gpu.Dimension.x), index_constant(self.lanes))[1]
        self._steps: dict[int, list[Step]] = {}

    def reduce(self, totals: Sequence[Reduce]) -> None:
        for summaries in passes(totals):
            length = length_of(summaries[0].total)
            if steps := self._held(length):
                for summary in summaries:
                    self._finish(summary.total, self._combined(summary.total, steps))
                continue
            for summary, state in zip(summaries, self._streamed(summaries, length), strict=True):
                carries = [Carry(at, each.dtype) for at, each in enumerate(summary.empty())]
                scope = ChainMap(dict[Expr, ir.Value](zip(carries, state, strict=True)), self.row)
                self._finish(
                    summary.total, self._value(summary.share(carries, summary.centre), scope)
                )

    def write(self, column: Axis | None, piece: Axis) -> None:
        pairs = list(zip(self.function.stores, self.function.results, strict=True))
        start = arith.addi(self.number, arith.muli(self.row[piece], index_constant(self.lanes)))
        if of_row := [pair for pair in pairs if column not in pair[0].free]:
            is_first = arith.cmpi(arith.CmpIPredicate.eq, start, index_constant(0))
            self._store(of_row, ([self.row], is_first))
        if column is None:
            return
        pairs = [pair for pair in pairs if pair not in of_row]
        self._hoist([result for _, result in pairs], column)
        if piece.size == 1 and (steps := self._held(column.size)):
            for step in steps:
                self._store(pairs, step)
            return

        def body(elements: list[Scope], _: Values) -> Values:
            self._store(pairs, (elements, None))
            return []

        self._loop(column.size, start, self.lanes * static(piece.size), [], body)

    def _finish(self, total: Reduce, own: ir.Value) -> None:
        value = reduce_lanes(total.combiner, own, self.lanes)
        self.row[total] = combine(total.combiner, self._value(total.init, self.row), value)

    def _combined(self, total: Reduce, steps: Sequence[Step]) -> ir.Value:
        term, values = self._along_row(total.term, total), []
        nothing = self._value(neutral(total.combiner, total.dtype), self.row)
        for elements, is_inside in steps:
            terms = [self._value(term, element) for element in elements]
            value = functools.reduce(functools.partial(combine, total.combiner), terms)
            values.append(value if is_inside is None else arith.select(is_inside, value, nothing))
        return functools.reduce(functools.partial(combine, total.combiner), values)

    def _streamed(self, summaries: Sequence[Summary], length: Size) -> list[Values]:
        """The state of each summary, after all of this lane's elements."""
        values = [self._along_row(each.value, each.total) for each in summaries]
        empty = [[self._value(x, self.row) for x in each.empty()] for each in summaries]

        def by_summary(carried: Values) -> list[Values]:
            rest = iter(carried)
            return [[next(rest) for _ in each] for each in empty]

        def body(elements: list[Scope], carried: Values) -> Values:
            updated = []
            for summary, value, state in zip(summaries, values, by_summary(carried), strict=True):
                updated += _updated(summary, state, [self._value(value, x) for x in elements])
            return updated

        inits = [value for each in empty for value in each]
        return by_summary(self._loop(length, self.number, self.lanes, inits, body))

    def _store(self, pairs: Sequence[tuple[Load, Expr]], step: Step) -> None:
        elements, is_inside = step
        stores = [
            (to_memory(self._value(result, x)), store.source, self._value(store.operands[0], x))
            for store, result in pairs
            for x in elements
        ]
        with _only_if(is_inside):
            for value, view, address in stores:
                memref.store(value, self.function.memory[view], [address])

    def _held(self, length: Size) -> list[Step]:
        """None at all if they would not fit. Past the row's end, a lane loads its last again."""
        if not isinstance(length, int) or held_elements(length, self.lanes, self.width) > MOST_HELD:
            return []
        if length not in self._steps:
            self._steps[length] = []
            for first, count, width in self._runs(length):
                count = static(count)
                for done in range(0, count, self.lanes):
                    turn, is_inside = arith.addi(self.number, index_constant(done)), None
                    if done + self.lanes > count:
                        last = index_constant(count - 1)
                        is_inside = arith.cmpi(arith.CmpIPredicate.sle, turn, last)
                        turn = arith.select(is_inside, turn, last)
                    self._steps[length].append(
                        (self._elements(length, first, turn, width), is_inside)
                    )
        return self._steps[length]

    def _loop(
        self,
        length: Size,
        start: ir.Value,
        stride: int,
        carried: Values,
        body: Callable[[list[Scope], Values], Values],
    ) -> Values:
        for first, count, width in self._runs(length):

            def step(turn: ir.Value, values: Values, first: Size = first, n: int = width) -> Values:
                return body(self._elements(length, first, turn, n), values)

            carried = for_loop(start, self._value(as_expr(count), self.row), stride, carried, step)
        return carried

    def _runs(self, length: Size) -> list[tuple[Size, Size, int]]:
        """The start, turns and width of the whole loads, and of the single elements after them."""
        whole = length // self.width
        runs = [(0, whole, self.width), (whole * self.width, length % self.width, 1)]
        return [run for run in runs if run[1] != 0]

    def _elements(self, length: Size, first: Size, turn: ir.Value, width: int) -> list[Scope]:
        (start,) = emit([as_expr(first)], self.row)
        start = arith.addi(arith.muli(turn, index_constant(width)), start)
        places = (arith.addi(start, index_constant(offset)) for offset in range(width))
        return [ChainMap({Axis(COLUMN, length): place}, self.row) for place in places]

    def _along_row(self, expr: Expr, total: Reduce) -> Expr:
        """On the axis that all reductions of this length share, so that they share loads too."""
        finished = {each: each for each in collect(Reduce, expr)}
        column = Axis(COLUMN, length_of(total))
        self._hoist([expr := substitute(expr, {**finished, total.axes[0]: column})], column)
        return expr

    def _hoist(self, roots: Sequence[Expr], column: Axis) -> None:
        """Compute here, once, what is the same all along the row."""
        for each in post_order(roots, lambda e: e.operands if column in e.free - {e} else ()):
            if column not in each.free:
                self._value(each, self.row)

    def _value(self, expr: Expr, scope: Scope) -> ir.Value:
        new = list(post_order([expr], lambda each: () if each in scope else each.operands))
        new = [each for each in new if each not in scope]
        scope.update(zip(new, emit(new, scope, self.function.load), strict=True))
        return scope[expr]


def _updated(summary: Summary, state: Values, values: Values) -> Values:
    """A summary's state, after some more values."""
    before = [Carry(at, each.dtype) for at, each in enumerate(summary.empty())]
    terms = [Carry(len(before) + at, summary.value.dtype) for at in range(len(values))]

    def over(combiner: str, function: Callable[[Expr], Expr]) -> Expr:
        return functools.reduce(lambda x, y: apply(combiner, x.dtype, x, y), map(function, terms))

    after = summary.merged(before, summary.of_part(over, Constant(len(terms), "i64")))
    return emit(after, dict(zip([*before, *terms], [*state, *values], strict=True)))


@contextmanager
def _only_if(condition: ir.Value | None) -> Iterator[None]:
    if condition is None:
        yield
        return
    with ir.InsertionPoint(scf.IfOp(condition).then_block):
        yield
        scf.YieldOp([])
