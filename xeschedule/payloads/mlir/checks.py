"""Assertions and checks of indices: settled at compile time where no argument has a say."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xeschedule.errors import InputError, UnsupportedError
from xeschedule.payloads.graph import Computed, Data, Graph, Node
from xeschedule.payloads.mlir.views import TRUE, negated
from xeschedule.payloads.planner import constant_value
from xeschedule.program.dtypes import Array
from xeschedule.program.expr import Constant, Expr, collect, post_order
from xeschedule.program.indices import Axis
from xeschedule.program.loops import Carry
from xeschedule.program.ops import arith
from xeschedule.program.spec import points

MOST_POINTS = 2**22  # of a node that is worked out in order to settle a check or a branch


class Checks:
    def __init__(self) -> None:
        self._reached: Expr = TRUE  # whether the op that is being traced runs
        self._open: dict[tuple[Expr, str], None] = {}
        self._is_known: dict[Node, bool] = {}

    @contextmanager
    def only_if(self, condition: Expr) -> Iterator[None]:
        before, self._reached = self._reached, arith("andi", self._reached, condition)
        yield
        self._reached = before

    def require(self, condition: Expr, message: str) -> None:
        """That `condition` holds at every point of its axes."""
        if self._reached != TRUE:
            condition = arith("ori", negated(self._reached), condition)
        if condition == TRUE:
            return
        if any(isinstance(each, Carry) for each in condition.free):
            raise UnsupportedError(
                "this must be checked against a reduction's running value, which is "
                "data-dependent control flow; move it to an op after the reduction"
            )
        holds = self.known(condition)
        if holds is None:
            self._open[condition, message] = None
        elif not holds.all():
            raise InputError(f"this always fails: {message}")

    def known(self, expr: Expr) -> Array | None:
        """Its value at every point of its axes, if constants decide that."""
        node = Computed(sorted((x for x in expr.free if isinstance(x, Axis)), key=str), expr)
        roots: list[Node] = [node]
        for each in post_order(roots, lambda n: () if n in self._is_known else n.sources):
            if each not in self._is_known:
                self._is_known[each] = isinstance(each, Data) or (
                    isinstance(each, Computed)
                    and all(self._is_known[source] for source in each.sources)
                    and points(*each.axes, *collect(Axis, each.body)) <= MOST_POINTS
                )
        return constant_value(node) if self._is_known[node] else None

    def constant(self, expr: Expr) -> int | None:
        """The value of an integer that is the same on every run and at every point."""
        if isinstance(expr, Constant):
            return int(expr.value)
        value = None if expr.free else self.known(expr)
        return None if value is None else int(value)

    def add_to(self, graph: Graph) -> None:
        for condition, message in self._open:
            graph.require(condition, message)
