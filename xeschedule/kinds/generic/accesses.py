"""How a kernel's loads and stores move through memory. This guides choices of speed alone."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.expr import Expr, collect, substitute
from xeschedule.program.indices import Axis, Index, as_expr, as_index
from xeschedule.program.loops import Fold, Load, Reduce, reductions_in
from xeschedule.program.shapes import static, typical
from xeschedule.program.spec import KernelSpec, points

FAR = 2**20  # stands for a stride that the data decides


@dataclass(frozen=True)
class Access:
    item: int  # bytes
    strides: Mapping[str, int]  # in elements, for each axis that it depends on, by name
    points: int  # of those axes
    terms: int  # how often it runs for each element of the result

    def along(self, axis: str) -> int:
        return self.strides.get(axis, 0)


@dataclass(frozen=True)
class Pattern:
    """A kernel's axes by name, at typical sizes, and what is accessed along them."""

    sizes: Mapping[str, int]  # of the result's axes
    accesses: tuple[Access, ...]  # the stores first
    columns: str  # the axis along which the result is most nearly contiguous
    rows: str  # the other axis of a lane's tile, or "" if there is none
    is_transposing: bool  # whether a load is contiguous along the rows and not along the columns
    terms: int  # of all reductions, for one element of the result
    inner: str  # the innermost axis of the longest reduction, or ""
    inner_size: int
    is_reorderable: bool  # whether it reduces, and only in ways that allow any order


def terms_of(reduction: Reduce | Fold) -> int:
    return functools.reduce(lambda n, axis: n * typical(axis.size), reduction.axes, 1)


@functools.lru_cache(maxsize=1024)
def pattern_of(spec: KernelSpec) -> Pattern:
    spec = spec.typical()
    sizes = {axis.name: static(axis.size) for axis in spec.axes}
    loads = [*spec.stores, *collect(Load, *spec.results)]
    accesses = tuple(_access(load, spec) for load in loads)
    columns = min(reversed(sizes), key=lambda axis: accesses[0].along(axis) or FAR, default="")
    others = [axis for axis in sizes if axis != columns]
    crosswise = [
        (access.points, axis)
        for access in accesses
        for axis in others
        if access.along(axis) == 1 and access.along(columns) > 1
    ]
    reductions = reductions_in(*spec.results)
    longest = max(reductions, key=terms_of, default=None)

    def reuse(axis: str) -> int:
        shared = (a for a in accesses if a.terms > 1 and a.along(columns) and not a.along(axis))
        return min(sizes[axis], 16) * sum(access.terms for access in shared)

    return Pattern(
        sizes,
        accesses,
        columns,
        rows=max(crosswise)[1] if crosswise else max(reversed(others), key=reuse, default=""),
        is_transposing=bool(crosswise),
        terms=sum(map(terms_of, reductions)),
        inner=longest.axes[-1].name if longest else "",
        inner_size=static(longest.axes[-1].size) if longest else 1,
        is_reorderable=bool(reductions) and all(isinstance(each, Reduce) for each in reductions),
    )


def _access(load: Load, spec: KernelSpec) -> Access:
    address = as_expr(spec.address_of(load))
    axes = [each for each in address.free if isinstance(each, Axis)]
    # A third of the way along, an index is clear of a pad's edges and of the seam between halves.
    inside = {axis: max(static(axis.size) - 1, 0) // 3 for axis in axes}

    def at(point: Mapping[Axis, int]) -> Index:
        numbers: dict[Axis, Expr] = {axis: as_expr(n) for axis, n in point.items()}
        return as_index(substitute(address, numbers))

    here = at(inside)
    steps = {axis.name: at(inside | {axis: inside[axis] + 1}) - here for axis in axes}
    strides = {name: abs(n) if isinstance(n, int) else FAR for name, n in steps.items()}
    terms = points(*(axis for axis in axes if axis not in spec.axes))
    return Access(ITEM_BYTES[load.dtype], strides, points(*axes), terms)
