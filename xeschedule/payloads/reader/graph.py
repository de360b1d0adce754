"""A function as a graph of elementwise ops and sums of products.

A node is a flat array. An edge, `Ref`, reads one through a layout, so ops that only move
elements make no node.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from mlir import ir

from xeschedule.payloads.dtypes import Array
from xeschedule.payloads.reader.layout import Layout, compose, identity, repeated, repeats, size_of

T = TypeVar("T", bound=Hashable)
_serial = itertools.count()


@dataclass(frozen=True)
class Ref:
    node: Node
    layout: Layout

    @property
    def size(self) -> int:
        return size_of(self.layout)

    @property
    def dtype(self) -> str:
        return self.node.dtype

    @property
    def operands(self) -> list[Ref]:
        """An elementwise node's operands, indexed as this is."""
        return [operand.through(self.layout) for operand in self.node.operands]

    @property
    def host(self) -> Ref | None:
        """The node's host, indexed as this is."""
        host = self.node.host
        return None if host is None or repeats(self.layout) else host.through(self.layout)

    def through(self, layout: Layout) -> Ref:
        return Ref(self.node, compose(layout, self.layout))

    def spread(self, size: int) -> Ref:
        """A scalar repeated `size` times; anything else as it is."""
        return self.through(repeated(size)) if self.size == 1 else self

    def unwidened(self) -> Ref:
        return self.operands[0] if self.node.op == "arith.extf" else self


@dataclass(eq=False, repr=False)
class Node:
    """`op` is a scalar op's name, or else one of these.

    | op          | meaning                                                              |
    | ----------- | -------------------------------------------------------------------- |
    | "argument"  | what the argument at position `value` holds on entry                 |
    | "constant"  | `data`                                                               |
    | "undefined" | memory that nothing has written                                      |
    | "sum"       | operands a, b and perhaps init: `init[i] + Σk a[i·K + k] b[i·K + k]` |
    """

    op: str
    dtype: str
    size: int
    at: ir.Operation
    operands: tuple[Ref, ...] = ()
    value: int | None = None  # also a comparison's predicate
    data: Array | None = None  # also a folded op's elements
    holds: int | None = None  # as in Buffer
    order: int = field(default_factory=lambda: next(_serial))  # operands come first
    is_constant: bool = field(init=False)
    has_sum: bool = field(init=False)
    # The sum whose epilogue can compute this: the latest that it uses element for element.
    host: Ref | None = field(init=False)

    def __post_init__(self) -> None:
        below = [operand.node for operand in self.operands]
        if self.op == "sum":
            self.is_constant, self.has_sum, self.host = False, True, self.whole
            return
        self.is_constant = all(n.is_constant for n in below) if below else self.op == "constant"
        self.has_sum = any(node.has_sum for node in below)
        hosts = [host for operand in self.operands if (host := operand.host)]
        self.host = max(
            hosts, key=lambda host: (host == host.node.whole, host.node.order), default=None
        )

    @property
    def whole(self) -> Ref:
        return Ref(self, identity(self.size))


def constant(data: Array, dtype: str, at: ir.Operation) -> Ref:
    if not any(data.strides):  # a splat
        return Ref(Node("constant", dtype, 1, at, data=data.flat[:1]), repeated(data.size))
    return Node("constant", dtype, data.size, at, data=data.reshape(-1)).whole


def post_order(roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Each item once, after its children. No recursion, since models can be deep."""
    seen: set[T] = set()
    stack: list[tuple[T | None, Iterator[T]]] = [(None, iter(roots))]
    while stack:
        item, rest = stack[-1]
        child = next((each for each in rest if each not in seen), None)
        if child is not None:
            seen.add(child)
            stack.append((child, iter(children(child))))
            continue
        stack.pop()
        if item is not None:
            yield item
