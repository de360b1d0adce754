"""Expressions that read memory or run along axes: loads and reductions."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from xeschedule.program.dtypes import FLOATS, ITEM_BYTES
from xeschedule.program.expr import (
    Constant,
    Expr,
    Variable,
    collect,
    post_order,
    substitute,
    substitute_all,
    walk,
)
from xeschedule.program.indices import Axis, Index, as_expr, as_index
from xeschedule.program.ops import Op, apply

# The ops that a reduction may apply in any order.
COMBINERS = frozenset(
    f"arith.{name}"
    for names in (
        ("addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"),
        ("addi", "muli", "maxsi", "minsi", "maxui", "minui", "andi", "ori", "xori"),
    )
    for name in names
)


class Load(Expr):
    """An element of `source`: a node of a graph, or in a kernel's spec the number of a view.

    The indices are always in range, whatever the data.
    """

    __slots__ = ()

    def __init__(self, source: Hashable, dtype: str, indices: Iterable[Index]) -> None:
        super().__init__(dtype, map(as_expr, indices), source)

    @property
    def source(self) -> Any:
        return self.label

    @property
    def indices(self) -> tuple[Index, ...]:
        return tuple(map(as_index, self.operands))


class Reduce(Expr):
    """`init`, combined with `term` at every point of `axes`, in any order. See `reduce`."""

    __slots__ = ()

    def _free(self) -> frozenset[Expr]:
        return super()._free() - set(self.axes) | self.init.free

    @property
    def combiner(self) -> str:
        return self.label

    @property
    def term(self) -> Expr:
        return self.operands[0]

    @property
    def init(self) -> Expr:
        return self.operands[1]

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.operands[2:]  # type: ignore[return-value]

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        return reduce(self.combiner, axes_in(operands[2:]), operands[0], operands[1])


class Carry(Variable):
    """In the updates of a fold, its value number `position` before the step."""

    __slots__ = ()

    def __init__(self, position: int, dtype: str) -> None:
        super().__init__(dtype, (), position)

    @property
    def position(self) -> int:
        return self.label


class Fold(Expr):
    """Any other reduction, such as an argmax. See `fold`."""

    __slots__ = ()

    def _free(self) -> frozenset[Expr]:
        inside = super()._free() - set(self.axes)
        return frozenset(each for each in inside if not isinstance(each, Carry))

    @property
    def result(self) -> int:
        """Which of the carried values this is."""
        return self.label[1]

    @property
    def inits(self) -> tuple[Expr, ...]:
        return self.operands[: self.label[0]]

    @property
    def updates(self) -> tuple[Expr, ...]:
        return self.operands[self.label[0] : 2 * self.label[0]]

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.operands[2 * self.label[0] :]  # type: ignore[return-value]

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        count = self.label[0]
        inits, updates = operands[:count], operands[count : 2 * count]
        return fold(axes_in(operands[2 * count :]), inits, updates, self.result)


def reduce(combiner: str, axes: Sequence[Axis], term: Expr, init: Expr) -> Expr:
    if not axes:
        return apply(combiner, term.dtype, init, term)
    return Reduce(term.dtype, [term, init, *axes], combiner)


def neutral(combiner: str, dtype: str) -> Expr:
    """The term that leaves any total as it is."""
    name = combiner.removeprefix("arith.")
    if dtype in FLOATS:
        special = {"addf": -0.0, "mulf": 1.0, "maximumf": -math.inf, "minimumf": math.inf}
        return Constant(special.get(name, math.nan), dtype)
    top = 1 if dtype == "i1" else 2 ** (8 * ITEM_BYTES[dtype] - 1)
    value = {"muli": 1, "andi": -1, "minui": -1, "maxsi": -top, "minsi": top - 1}.get(name, 0)
    return Constant(value & 1 if dtype == "i1" else value, dtype)


def fold(axes: Sequence[Axis], inits: Sequence[Expr], updates: Sequence[Expr], result: int) -> Expr:
    """Carry values along `axes` in row-major order, and give number `result` at the end.

    Values that it does not need are dropped, and what a `Reduce` can say becomes one.
    """
    if not axes:
        return substitute(updates[result], {Carry(n, x.dtype): x for n, x in enumerate(inits)})

    def needs(position: int) -> list[int]:
        return [each.position for each in updates[position].free if isinstance(each, Carry)]

    kept = sorted(post_order([result], needs))
    update, carry = updates[result], Carry(result, inits[result].dtype)
    if kept == [result] and isinstance(update, Op) and update.name in COMBINERS:
        for total, term in (update.operands, update.operands[::-1]):
            if total == carry and carry not in term.free:
                return reduce(update.name, axes, term, inits[result])
    renamed = {Carry(n, inits[n].dtype): Carry(at, inits[n].dtype) for at, n in enumerate(kept)}
    updates = substitute_all([updates[n] for n in kept], renamed)
    operands = [*(inits[n] for n in kept), *updates, *axes]
    return Fold(carry.dtype, operands, (len(kept), kept.index(result)))


def reductions_in(*roots: Expr) -> list[Reduce | Fold]:
    """Each after those inside it."""
    return [each for each in walk(roots) if isinstance(each, Reduce | Fold)]


def axes_in(indices: Sequence[Expr]) -> list[Axis]:
    """What became of some axes that were renamed, split, merged or fixed, in order."""
    return list(dict.fromkeys(a for x in indices for a in sorted(collect(Axis, x), key=str)))
