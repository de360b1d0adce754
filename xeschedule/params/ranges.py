"""Ranges of size. One set of parameters serves a kernel at every size in a range.

The ranges end at 1, 8, 32, 128, 512 and so on, each four times the last.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from xeschedule.program.expr import Constant, Expr, collect, digest_of, post_order, substitute
from xeschedule.program.indices import (
    Axis,
    DataIndex,
    IndexExpr,
    Size,
    Symbol,
    as_expr,
    as_index,
    bind,
    dot,
    limits,
    terms_of,
)
from xeschedule.program.loops import Load
from xeschedule.program.shapes import static, typical_values
from xeschedule.program.spec import Dispatch, KernelSpec


def range_of(size: int) -> tuple[int, int]:
    """Its first and last size."""
    first, last = (1, 1) if size <= 1 else (2, 8)
    while last < size:
        first, last = last + 1, 4 * last
    return first, last


@dataclass(frozen=True)
class Identity:
    """A kernel as tuned files know it: a hash of all but its elastic sizes, and those sizes."""

    digest: str
    sizes: tuple[tuple[str, int], ...]  # by name, in order of name

    def distance(self, other: Identity) -> float:
        """In doublings of the sizes. It is infinite unless both lie in the same ranges."""
        if (self.digest, self.ranges) != (other.digest, other.ranges):
            return math.inf
        pairs = zip(self.sizes, other.sizes, strict=True)
        return sum(abs(math.log2(ours / theirs)) for (_, ours), (_, theirs) in pairs)

    @functools.cached_property
    def ranges(self) -> dict[str, tuple[int, int]]:
        return {name: range_of(size) for name, size in self.sizes}


def identity_of(spec: KernelSpec, elastic: Iterable[Axis]) -> Identity:
    """Strides, offsets and the numbers in indices follow from the sizes, so they are left out too.

    An index counts by the axes that it depends on, and a load by those that it is contiguous along.
    """
    sizes = {axis.name: static(axis.size) for axis in elastic}
    digests: dict[Expr, str] = {}
    roots = (*spec.axes, *spec.stores, *spec.results)
    for expr in post_order(roots, _parts):
        label, parts = expr.label, [digests[part] for part in _parts(expr)]
        if isinstance(expr, Axis):
            label = expr.name, None if sizes.get(expr.name) == expr.size else expr.size
        elif isinstance(expr, IndexExpr | Constant) and expr.dtype == "index":
            label, parts = None, sorted(parts)
        elif isinstance(expr, Load):
            label = expr.source, _contiguous_axes(expr, spec)
        digests[expr] = digest_of(expr.dtype, label, parts)
    views = [(view.dtype, view.access) for view in spec.views]
    attributes = sorted(spec.attributes.items())
    digest = digest_of(spec.kind, views, attributes, [digests[root] for root in roots])
    return Identity(digest, tuple(sorted(sizes.items())))


def _parts(expr: Expr) -> Iterable[Expr]:
    if isinstance(expr, Axis):
        return ()
    if isinstance(expr, DataIndex) or not isinstance(expr, IndexExpr):
        return expr.operands
    return [*collect(Axis, expr), *collect(DataIndex, expr)]


def _contiguous_axes(load: Load, spec: KernelSpec) -> list[str]:
    terms = terms_of(dot(load.indices, spec.views[load.source].strides))
    units = (factors[0] for factors, stride in terms.items() if len(factors) == stride == 1)
    return sorted(axis.name for axis in units if isinstance(axis, Axis) and axis.size != 1)


def stand_in(dispatch: Dispatch, values: Mapping[Symbol, int] | None = None) -> KernelSpec:
    """The static spec that parameters are chosen and tuned for, at these values of the symbols.

    It depends only on the ranges that the axes' sizes then lie in. Without values, typical ones do.
    """
    return _bound(dispatch.spec, _own_values(dispatch, values))


def stand_in_values(dispatch: Dispatch, values: Mapping[Symbol, int] | None) -> dict[Symbol, int]:
    """The values of the program's symbols that give the stand-in."""
    pairs = zip(dispatch.sizes, _own_values(dispatch, values), strict=True)
    return {size: value for size, value in pairs if isinstance(size, Symbol)}


def _own_values(dispatch: Dispatch, values: Mapping[Symbol, int] | None) -> tuple[int, ...]:
    spec = dispatch.spec
    if not spec.symbols:
        return ()
    own = typical_values(*spec.symbols)
    if values is not None:
        pairs = zip(spec.symbols, dispatch.sizes, strict=True)
        own = {symbol: static(bind(size, values)) for symbol, size in pairs}
    return _largest(spec, tuple(range_of(static(bind(size, own)))[1] for size in _varying(spec)))


@functools.lru_cache(maxsize=4096)
def _bound(spec: KernelSpec, values: tuple[int, ...]) -> KernelSpec:
    return spec.bind(dict(zip(spec.symbols, values, strict=True)))


def varying_sizes(dispatch: Dispatch) -> list[Size]:
    """Those whose ranges `stand_in` goes by, in terms of the program's symbols."""
    sizes = dict(zip(dispatch.spec.symbols, map(as_expr, dispatch.sizes), strict=True))
    return [as_index(substitute(as_expr(size), sizes)) for size in _varying(dispatch.spec)]


@functools.lru_cache(maxsize=4096)
def _varying(spec: KernelSpec) -> list[Size]:
    axes = collect(Axis, *spec.axes, *spec.results)
    return list(dict.fromkeys(axis.size for axis in axes if not isinstance(axis.size, int)))


@functools.lru_cache(maxsize=4096)
def _largest(spec: KernelSpec, ends: tuple[int, ...]) -> tuple[int, ...]:
    """Each symbol in turn raised as far as the ends of the ranges allow."""
    sizes = _varying(spec)
    used = [each for each in spec.symbols if any(each in size.free for size in sizes)]  # type: ignore[union-attr]
    values = typical_values(*spec.symbols) | {symbol: limits(symbol)[0] for symbol in used}

    def most(symbol: Symbol) -> int:
        def is_too_large(value: int) -> bool:
            bound = (static(bind(size, values | {symbol: value})) for size in sizes)
            return any(size > end for size, end in zip(bound, ends, strict=True))

        low, high = limits(symbol)
        choices = range(low, max(low, min(high, 2**40)) + 1)
        return choices[max(0, bisect.bisect_left(choices, True, key=is_too_large) - 1)]

    # The tightest goes first: with keys = cached + tokens, the cache would leave the tokens none.
    for symbol in sorted(used, key=most):
        values[symbol] = most(symbol)
    return tuple(values[symbol] for symbol in spec.symbols)
