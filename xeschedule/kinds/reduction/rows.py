"""A reduction kernel's spec, read as rows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from xeschedule.program.expr import Expr, collect
from xeschedule.program.indices import Axis, Size, product
from xeschedule.program.loops import Reduce, neutral, reduce
from xeschedule.program.shapes import ANONYMOUS, shape_of, typical
from xeschedule.program.spec import KernelSpec

KIND = "reduction"
COLUMN = "column"  # the name of the results' axis along a row


@dataclass(frozen=True)
class Rows:
    """Each of `totals` has one value for a row, and one axis. It follows those that it uses."""

    axes: tuple[Axis, ...]  # that tell the rows apart
    column: Axis | None  # None if every result has just one value for a row
    totals: tuple[Reduce, ...]

    @property
    def count(self) -> Size:
        return product(shape_of(self.axes))

    @property
    def length(self) -> Size:
        """Of the longest reduction."""
        return max((length_of(total) for total in self.totals), key=typical)


@functools.lru_cache(maxsize=1024)
def rows_of(spec: KernelSpec) -> Rows:
    column = next((axis for axis in spec.axes if axis.name == COLUMN), None)
    axes = tuple(axis for axis in spec.axes if axis != column)
    return Rows(axes, column, tuple(collect(Reduce, *spec.results)))


def length_of(total: Reduce) -> Size:
    return total.axes[0].size


def total_along(combiner: str, term: Callable[[Axis], Expr], length: Size) -> Expr:
    """Its axis is named after its term, so equal totals are one, and nested ones do not clash."""
    sample = term(Axis(COLUMN, length))
    axis = Axis(ANONYMOUS + sample.digest, length)
    return reduce(combiner, [axis], term(axis), neutral(combiner, sample.dtype))
