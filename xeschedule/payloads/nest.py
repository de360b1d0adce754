"""The loops of a kernel that is being matched, and their splitting and merging."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from xeschedule.program.expr import Expr, post_order, substitute_all
from xeschedule.program.indices import (
    Axis,
    DataIndex,
    Index,
    IndexExpr,
    IndexOp,
    Size,
    as_expr,
    divides,
    is_size,
    product,
    terms_of,
)
from xeschedule.program.loops import Load, axes_in, reductions_in
from xeschedule.program.shapes import delinearize, shape_of

MOST_SPLITS = 8


@dataclass(frozen=True)
class Nest:
    """As a KernelSpec, but the source of a load or a store is still a node of the graph."""

    axes: tuple[Axis, ...]
    stores: tuple[Load, ...]
    results: tuple[Expr, ...]
    address: Callable[[Load], Index]  # of an element in its buffer

    def substitute(self, changes: Mapping[Axis, Index]) -> Nest:
        """The nest and its reductions then run along the axes that stand for the old ones."""
        replacements = {axis: as_expr(index) for axis, index in changes.items()}
        new = substitute_all([*self.results, *self.stores, *self.axes], replacements)
        count = len(self.results)
        stores, axes = tuple(new[count : 2 * count]), tuple(axes_in(new[2 * count :]))
        return Nest(axes, stores, tuple(new[:count]), self.address)  # type: ignore[arg-type]

    def with_results(self, *results: Expr) -> Nest:
        return replace(self, results=results)

    def simplified(self) -> Nest:
        """With addresses affine wherever a split makes them so, and then with the fewest axes."""
        return self.split().merged()

    def split(self) -> Nest:
        nest = self
        for _ in range(MOST_SPLITS):
            cuts = (cut for op in _divisions(nest.indices()) if (cut := _cut_for(op)))
            if not (found := next(cuts, None)):
                break
            axis, inner = found
            high, low = Axis(f"{axis.name}.0", axis.size // inner), Axis(f"{axis.name}.1", inner)
            nest = nest.substitute({axis: high * inner + low})
        return nest

    def merged(self) -> Nest:
        """Join neighbouring axes that no address, and no use of an index, tells apart."""
        indices = self.indices()
        groups = [self.axes, *(each.axes for each in reductions_in(*self.results))]
        for pair in dict.fromkeys(p for group in groups for p in itertools.pairwise(group)):
            if any(set(pair) & set(g) and pair not in itertools.pairwise(g) for g in groups):
                continue
            joined, changes = join(pair)
            after = substitute_all(indices, {axis: as_expr(x) for axis, x in changes.items()})
            if not any(joined in op.free for op in _divisions(after)):
                return self.substitute(changes).merged()
        return self

    def indices(self) -> list[Expr]:
        """Every address, and every index that is used as a number."""
        found: dict[Expr, None] = {}

        def inside(expr: Expr) -> Sequence[Expr]:
            if isinstance(expr, Load | IndexExpr):
                index = as_expr(self.address(expr)) if isinstance(expr, Load) else expr
                found[index] = None
                return [each.operands[0] for each in _parts([index]) if isinstance(each, DataIndex)]
            return expr.operands[: len(expr.operands) - len(getattr(expr, "axes", ()))]

        for _ in post_order([*self.stores, *self.results], inside):
            pass
        return [index for index in found if isinstance(index, IndexExpr)]


def join(axes: Sequence[Axis], name: str = "") -> tuple[Axis, dict[Axis, Index]]:
    """One axis that runs through several in row-major order, and each of those in terms of it."""
    joined = Axis(name or f"{axes[0].name}+", product(shape_of(axes)))
    return joined, dict(zip(axes, delinearize(joined, shape_of(axes)), strict=True))


def _parts(indices: Sequence[Expr]) -> list[Expr]:
    return list(post_order(indices, lambda e: () if isinstance(e, DataIndex) else e.operands))


def _divisions(indices: Sequence[Expr]) -> list[IndexOp]:
    ops = (each for each in _parts(indices) if isinstance(each, IndexOp))
    return [op for op in ops if op.name in ("floordiv", "mod")]


def _cut_for(division: IndexOp) -> tuple[Axis, Size] | None:
    """An axis, and the size of an inner part of it, that would help a division come out even."""
    dividend, divisor = division.pair
    for factors, coefficient in terms_of(dividend).items():
        varying = [factor for factor in factors if not is_size(factor)]
        if len(varying) == 1 and isinstance(axis := varying[0], Axis) and coefficient > 0:
            step = coefficient * product(factor for factor in factors if factor != axis)
            inner = divisor // step
            if divides(step, divisor) and inner not in (1, axis.size) and divides(inner, axis.size):
                return axis, inner
    return None
