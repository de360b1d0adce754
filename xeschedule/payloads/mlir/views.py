"""Ways to look at an array: each can read the part that it shows, and replace it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from xeschedule.payloads.graph import Computed, Node, computed, reshape
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.indices import Index, as_expr, dot, limits
from xeschedule.program.loops import Load
from xeschedule.program.ops import arith, compare, is_op
from xeschedule.program.shapes import delinearize, linearize

TRUE = Constant(True, "i1")


class Step(Protocol):
    def read(self, whole: Node) -> Node: ...

    def write(self, whole: Node, part: Node) -> Node: ...


@dataclass(frozen=True)
class Reshape:
    shape: tuple[int, ...]

    def read(self, whole: Node) -> Node:
        return whole if whole.shape == self.shape else reshape(whole, self.shape)

    def write(self, whole: Node, part: Node) -> Node:
        return part if whole.shape == self.shape else reshape(part, whole.shape)


@dataclass(frozen=True)
class Transpose:
    order: tuple[int, ...]  # the dimension of the whole that each of the view's is

    def read(self, whole: Node) -> Node:
        places = [self.order.index(at) for at in range(len(self.order))]
        shape = [whole.shape[at] for at in self.order]
        return computed(shape, lambda *indices: whole[[indices[at] for at in places]])

    def write(self, whole: Node, part: Node) -> Node:
        return computed(whole.shape, lambda *indices: part[[indices[at] for at in self.order]])


@dataclass(frozen=True)
class Slice:
    """It lies within the whole, and has its rank."""

    offsets: tuple[Index, ...]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def read(self, whole: Node) -> Node:
        def element(*indices: Index) -> Expr:
            steps = zip(self.offsets, indices, self.strides, strict=True)
            return element_of(whole, [offset + x * stride for offset, x, stride in steps])

        return whole if self._is_all_of(whole) else computed(self.shape, element)

    def write(self, whole: Node, part: Node) -> Node:
        def element(*indices: Index) -> Expr:
            steps = zip(indices, self.offsets, self.shape, self.strides, strict=True)
            found = [unravel(x - offset, [size], [stride]) for x, offset, size, stride in steps]
            inside = every(condition for _, condition in found)
            return arith("select", inside, part[[x for [x], _ in found]], whole[indices])

        return part if self._is_all_of(whole) else computed(whole.shape, element)

    @property
    def overlaps(self) -> bool:
        return any(overlaps([n], [step]) for n, step in zip(self.shape, self.strides, strict=True))

    def _is_all_of(self, whole: Node) -> bool:
        return whole.shape == self.shape and all(stride > 0 for stride in self.strides)


@dataclass(frozen=True)
class Strided:
    """Over the whole's elements in row-major order. It cannot be written if it `overlaps`."""

    offset: Index
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def overlaps(self) -> bool:
        return overlaps(self.shape, self.strides)

    def read(self, whole: Node) -> Node:
        def element(*indices: Index) -> Expr:
            flat = self.offset + dot(indices, self.strides)
            return element_of(whole, delinearize(flat, whole.shape))

        return computed(self.shape, element)

    def write(self, whole: Node, part: Node) -> Node:
        def element(*indices: Index) -> Expr:
            distance = linearize(indices, whole.shape) - self.offset
            found, inside = unravel(distance, self.shape, self.strides)
            return arith("select", inside, part[found], whole[indices])

        return computed(whole.shape, element)


def element_of(node: Node, indices: Sequence[Index]) -> Expr:
    """Straight from the piece that holds it, where a node is put together from several."""
    element = node[indices]
    while isinstance(element, Load) and isinstance(source := element.source, Computed):
        if not is_op(source.body, "arith.select"):
            break
        piece = source.at(element.indices)
        if not isinstance(piece, Load | Constant):
            break
        element = piece
    return element


def every(conditions: Iterable[Expr]) -> Expr:
    first, *rest = [each for each in conditions if each != TRUE] or [TRUE]
    return functools.reduce(functools.partial(arith, "andi"), rest, first)


def negated(condition: Expr) -> Expr:
    return arith("xori", condition, TRUE)


def below(index: Index, size: int) -> Expr:
    """Whether it is from 0 to below `size`."""
    low, high = limits(index)
    if low >= 0 and high < size:
        return TRUE
    x = as_expr(index)
    return every([compare("sge", x, as_expr(0)), compare("slt", x, as_expr(size))])


def overlaps(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether some stride is within the reach of the smaller ones."""
    reach = 0
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


def unravel(
    distance: Index, shape: Sequence[int], strides: Sequence[int]
) -> tuple[list[Index], Expr]:
    """The indices whose product with `strides` is `distance`, and whether there are any.

    Where there are none they wrap around, which leaves neighbours next to each other.
    """
    indices: list[Index] = [0] * len(shape)
    conditions = []
    distance -= sum(min(stride, 0) * (n - 1) for n, stride in zip(shape, strides, strict=True))
    for at in sorted(range(len(shape)), key=lambda at: -abs(strides[at])):
        if (size := shape[at]) > 1:
            index, distance = distance // abs(strides[at]), distance % abs(strides[at])
            conditions.append(below(index, size))
            indices[at] = index % size if strides[at] > 0 else size - 1 - index % size
    return indices, every([*conditions, below(distance, 1)])
