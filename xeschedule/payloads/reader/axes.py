"""Cut a layer's flat output into batch, M and N so that every operand is a whole dense array."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from xeschedule.payloads.problem import MAX_BATCH
from xeschedule.payloads.reader.graph import Ref
from xeschedule.payloads.reader.layout import Layout, digits, layout_of, row_major_strides
from xeschedule.targets import MAX_HEIGHT


@dataclass(frozen=True)
class Split:
    sizes: Mapping[str, int]  # of b, m, n and k, in that order
    a: Ref  # these two are indexed by all four axes
    b: Ref

    def layout(self, axes: str, loops: str) -> Layout:
        """That of a dense array along `axes`, when indexed by `loops`."""
        strides = dict(zip(axes, row_major_strides(self.shape(axes)), strict=True))
        return layout_of((self.sizes[loop], strides.get(loop, 0)) for loop in loops)

    def shape(self, axes: str) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in axes)

    def operand_axes(self, operand: Ref, plain: str) -> str | None:
        """Where a size of 1 leaves the choice open, long rows spare padding."""
        orders = sorted([plain, plain[::-1]], key=lambda axes: self.sizes[axes[-1]] == 1)
        choices = (batch + order for order in orders for batch in ("", "b"))
        return next((x for x in choices if self.layout(x, "bmnk") == operand.layout), None)

    def input_axes(self, operand: Ref) -> str | None:
        """As few as will do, since a vector need not meet the rules for a matrix."""
        choices = ("", "n", "m", "b", "mn", "bn", "bm", "bmn")
        return next((x for x in choices if self.layout(x, "bmn") == operand.layout), None)

    def misfits(self, inputs: Sequence[Ref]) -> list[Ref]:
        operands = ((self.a, "mk"), (self.b, "kn"))
        return [
            *(each for each, plain in operands if self.operand_axes(each, plain) is None),
            *(each for each in inputs if self.input_axes(each) is None),
        ]

    def is_matmul(self) -> bool:
        """Whether A is the same for every n, and B for every m."""
        _, m, n, k = self.sizes.values()
        parts = (digits(self.a.layout, k, n * k), digits(self.b.layout, n * k, m * n * k))
        return all(part is not None and not any(s for _, s in part) for part in parts)


def best_split(a: Ref, b: Ref, size: int, inputs: Sequence[Ref]) -> Split:
    """Constants can be laid out afresh, so they alone may misfit. The caller checks the rest.

    The smallest batch is best. Swapping the operands gives the transposed result, and turns a
    single column into a single row.
    """

    def cost(split: Split) -> tuple[int, ...]:
        misfits = split.misfits(inputs)
        batch, m, n, _ = split.sizes.values()
        unmendable = sum(not each.node.is_constant for each in misfits)
        too_large = m > MAX_HEIGHT or batch > MAX_BATCH
        return unmendable, len(misfits), too_large, batch, n == 1, split.a is not a

    return min(filter(Split.is_matmul, _splits(a, b, size, inputs)), key=cost)


def _splits(a: Ref, b: Ref, size: int, inputs: Sequence[Ref]) -> Iterator[Split]:
    k = a.size // size
    edges = {1, size}
    for operand, inner in ((a, k), (b, k), *((each, 1) for each in inputs)):
        for first in range(len(operand.layout)):
            edges.add(math.prod(radix for radix, _ in operand.layout[first:]) // inner or 1)
    for n, mn in itertools.combinations_with_replacement(sorted(edges), 2):
        if size % mn == 0 and mn % n == 0:
            sizes = {"b": size // mn, "m": mn // n, "n": n, "k": k}
            yield from (Split(sizes, a, b), Split(sizes, b, a))
