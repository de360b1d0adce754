"""Scalar expressions: immutable graphs that are equal when their structure is.

`indices` has those of index arithmetic, `ops` those of the arith and math dialects, and `loops`
loads and reductions. No function here recurses, since expressions can be deep.
"""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

T = TypeVar("T", bound=Hashable)
E = TypeVar("E", bound="Expr")


def digest_of(*parts: object) -> str:
    """A hash that is the same in every process, of anything whose repr is."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).hexdigest()


class Expr:
    """`label` is all that tells it from another of its class with the same operands.

    `free` holds the variables that its value depends on: axes, symbols and a fold's carries.
    """

    __slots__ = ("digest", "dtype", "free", "label", "operands")

    def __init__(self, dtype: str, operands: Iterable[Expr] = (), label: Any = None) -> None:
        self.dtype, self.operands, self.label = dtype, tuple(operands), label
        below = [operand.digest for operand in self.operands]
        self.digest: str = digest_of(type(self).__name__, dtype, label, below)
        self.free: frozenset[Expr] = self._free()

    def _free(self) -> frozenset[Expr]:
        return frozenset().union(*(operand.free for operand in self.operands))

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        """The same operation on other operands, simplified."""
        return _restore(type(self), self.dtype, operands, self.label)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.digest}>"

    def __reduce__(self) -> tuple[Any, ...]:
        places = {each: place for place, each in enumerate(walk([self]))}
        rows = [(type(e), e.dtype, [places[x] for x in e.operands], e.label) for e in places]
        return _unpickle, (rows,)


class Variable(Expr):
    __slots__ = ()

    def _free(self) -> frozenset[Expr]:
        return super()._free() | {self}


class Constant(Expr):
    """An integer is held with its sign, and a boolean as 0 or 1."""

    __slots__ = ()

    def __init__(self, value: float, dtype: str) -> None:
        super().__init__(dtype, (), int(value) if dtype.startswith("i") else float(value))

    @property
    def value(self) -> Any:
        return self.label

    def __str__(self) -> str:
        return str(self.value)


def post_order(roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Each item once, after its children."""
    seen: set[T] = set()
    stack: list[tuple[T | None, Iterator[T]]] = [(None, iter(roots))]
    while stack:
        item, rest = stack[-1]
        for child in rest:
            if child not in seen:
                seen.add(child)
                if below := children(child):
                    stack.append((child, iter(below)))
                    break
                yield child
        else:
            stack.pop()
            if item is not None:
                yield item


def walk(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Each subexpression once, after its operands."""
    return post_order(roots, operator.attrgetter("operands"))


def collect(kind: type[E], *roots: Expr) -> list[E]:
    """The subexpressions of one class, each after those inside it."""
    return [each for each in walk(roots) if isinstance(each, kind)]


def rewrite(roots: Sequence[Expr], change: Callable[[Expr], Expr]) -> list[Expr]:
    """Put `change(e)` in the place of each subexpression, from the leaves up."""
    new: dict[Expr, Expr] = {}
    for expr in walk(roots):
        new[expr] = change(_rebuilt(expr, new))
    return [new[root] for root in roots]


def substitute_all(roots: Sequence[Expr], replacements: Mapping[Any, Expr]) -> list[Expr]:
    """Replace subexpressions, all at once. What is put in is not searched again."""
    new = dict(replacements)
    for expr in post_order(roots, lambda each: () if each in replacements else each.operands):
        if expr not in replacements:
            new[expr] = _rebuilt(expr, new)
    return [new[root] for root in roots]


def substitute(expr: Expr, replacements: Mapping[Any, Expr]) -> Expr:
    return substitute_all([expr], replacements)[0]


def _rebuilt(expr: Expr, new: Mapping[Expr, Expr]) -> Expr:
    if not expr.operands:
        return expr
    operands = tuple(map(new.__getitem__, expr.operands))
    return expr if operands == expr.operands else expr.with_operands(operands)


def _restore(kind: type[Expr], dtype: str, operands: Iterable[Expr], label: Any) -> Expr:
    expr = object.__new__(kind)
    Expr.__init__(expr, dtype, operands, label)
    return expr


def _unpickle(rows: Sequence[tuple[type[Expr], str, list[int], Any]]) -> Expr:
    made: list[Expr] = []
    for kind, dtype, places, label in rows:
        made.append(_restore(kind, dtype, [made[place] for place in places], label))
    return made[-1]
