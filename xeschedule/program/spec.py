"""A kernel's spec: all that its code depends on, but for the target and the parameters."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.expr import Expr, collect, digest_of, rewrite, substitute_all
from xeschedule.program.indices import Axis, Index, Size, Symbol, as_expr, as_index, dot, product
from xeschedule.program.loops import Load, Reduce, reductions_in
from xeschedule.program.ops import Op, is_op
from xeschedule.program.shapes import ANONYMOUS, Shape, row_major, shape_of, static, typical_values

Attributes = Mapping[str, int | float | str]


@dataclass(frozen=True)
class View:
    """One argument of a kernel: a memref's type, in elements, and what is done with it."""

    dtype: str
    shape: Shape
    strides: Shape
    offset: Size = 0
    access: Literal["read", "write", "readwrite"] = "read"

    @classmethod
    def dense(cls, dtype: str, shape: Iterable[Size]) -> View:
        return cls(dtype, sizes := tuple(shape), row_major(sizes))

    @property
    def is_dense(self) -> bool:
        return self.strides == row_major(self.shape) and self.offset == 0

    @property
    def extent(self) -> Size:
        """How far into its buffer it reaches, in elements."""
        return self.offset + dot((size - 1 for size in self.shape), self.strides) + 1

    @property
    def sizes(self) -> list[Expr]:
        return [as_expr(size) for size in (*self.shape, *self.strides, self.offset)]

    def with_sizes(self, replacements: Mapping[Symbol, Expr]) -> View:
        *sizes, offset = map(as_index, substitute_all(self.sizes, replacements))
        rank = len(self.shape)
        return replace(self, shape=tuple(sizes[:rank]), strides=tuple(sizes[rank:]), offset=offset)


@dataclass(frozen=True, eq=False)
class KernelSpec:
    """At each point of `axes`, every result is computed and goes where its store says.

    The source of a load is a position in `views`. That is the kernel's whole meaning, whatever its
    kind: a matmul's result holds the sum along k. `attributes` are the kind's own.
    """

    kind: str
    axes: tuple[Axis, ...]
    views: tuple[View, ...]
    stores: tuple[Load, ...]
    results: tuple[Expr, ...]
    attributes: Attributes = field(default_factory=dict)

    @functools.cached_property
    def digest(self) -> str:
        """The kernel's identity, which keys the cache and tuning."""
        attributes = sorted(self.attributes.items())
        return digest_of(self.kind, self.axes, self.views, self.stores, self.results, attributes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KernelSpec) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @functools.cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        """The kernel takes them in this order, after its views."""
        sizes = (size for view in self.views for size in view.sizes)
        return tuple(collect(Symbol, *self.axes, *self.results, *self.stores, *sizes))

    def address_of(self, load: Load) -> Index:
        """In its buffer, in elements."""
        view = self.views[load.source]
        return view.offset + dot(load.indices, view.strides)

    def on_buffers(self, exprs: Sequence[Expr]) -> list[Expr]:
        """With Operands for views, on buffers named by position, as `Kind.expand` starts from."""

        def named(expr: Expr) -> Expr:
            if not isinstance(expr, Load):
                return expr
            view = replace(self.views[expr.source], access="read")  # Dispatch.of works it out.
            return Load(Operand(str(expr.source), view), expr.dtype, expr.indices)

        return rewrite(exprs, named)

    def bind(self, values: Mapping[Symbol, int]) -> KernelSpec:
        """With numbers for symbols, as rules, estimates and spaces take it."""
        return self.with_sizes({symbol: as_expr(value) for symbol, value in values.items()})

    def typical(self) -> KernelSpec:
        return self.bind(typical_values(*self.symbols))

    def with_sizes(self, replacements: Mapping[Symbol, Expr]) -> KernelSpec:
        if not self.symbols:
            return self
        axes, stores, results = (
            tuple(substitute_all(each, replacements))
            for each in (self.axes, self.stores, self.results)
        )
        views = tuple(view.with_sizes(replacements) for view in self.views)
        return KernelSpec(self.kind, axes, views, stores, results, self.attributes)  # type: ignore[arg-type]

    @property
    def ops(self) -> frozenset[str]:
        """The names of its ops of the arith and math dialects."""
        return frozenset(op.name for op in collect(Op, *self.results))

    @functools.cached_property
    def flops(self) -> int:
        """Two for each product that is summed. Other arithmetic is not counted."""
        sums = (each for each in collect(Reduce, *self.results) if _sums_products(each))
        return sum(2 * points(*each.term.free, *each.axes) for each in sums)

    @functools.cached_property
    def bytes_moved(self) -> int:
        """The least that must go to and from memory."""
        read: dict[int, int] = {}
        for load in collect(Load, *self.results):
            size = static(product(self.views[load.source].shape))
            read[load.source] = min(size, read.get(load.source, 0) + points(*load.free))
        written = sum(points(*store.free) * ITEM_BYTES[store.dtype] for store in self.stores)
        return written + sum(n * ITEM_BYTES[self.views[at].dtype] for at, n in read.items())


@dataclass(frozen=True)
class Operand:
    """The source of a load, while a dispatch is being put together.

    Loads of one view share an argument of the kernel, unless their roles differ.
    """

    buffer: str
    view: View
    role: str = ""


@dataclass(frozen=True)
class Dispatch:
    """A spec, with a buffer for each of its views and a size for each of its symbols."""

    spec: KernelSpec
    buffers: tuple[str, ...]
    sizes: tuple[Size, ...] = ()
    note: str = field(default="", compare=False)  # for `explain`: why no better kind took it

    @classmethod
    def of(
        cls,
        kind: str,
        axes: Sequence[Axis],
        stores: Sequence[Expr],
        results: Sequence[Expr],
        attributes: Attributes | None = None,
    ) -> Dispatch:
        """From loads of Operands. Equal kernels get equal specs, whatever they called things.

        The views that reductions read come first, and those that are written last.
        """
        inner = reductions_in(*results)
        read = dict.fromkeys(load.source for load in collect(Load, *inner, *results))
        written = [store.label for store in stores]
        operands = [*(each for each in read if each not in written), *written]
        views = [
            replace(each.view, access="readwrite" if each in read else "write")
            if each in written
            else each.view
            for each in operands
        ]
        bound = dict.fromkeys(axis for each in inner for axis in each.axes if axis not in axes)
        names = {
            axis.name: f"{prefix}{at}"
            for prefix, group in (("d", axes), ("r", bound))
            for at, axis in enumerate(group)
            if axis.name.startswith(ANONYMOUS)
        }

        def numbered(expr: Expr) -> Expr:
            if isinstance(expr, Load):
                return Load(operands.index(expr.source), expr.dtype, expr.indices)
            if isinstance(expr, Axis):
                return Axis(names.get(expr.name, expr.name), expr.size)
            return expr

        axes, stores, results = (tuple(rewrite(x, numbered)) for x in (axes, stores, results))  # type: ignore[assignment]
        spec = KernelSpec(kind, axes, tuple(views), stores, results, attributes or {})  # type: ignore[arg-type]
        own = {each: Symbol(f"s{at}", *each.label[1:]) for at, each in enumerate(spec.symbols)}
        spec, given = spec.with_sizes(own), {new: old for old, new in own.items()}
        buffers = tuple(each.buffer for each in operands)
        return cls(spec, buffers, tuple(given[symbol] for symbol in spec.symbols))

    @property
    def reads(self) -> list[str]:
        return self._buffers_but("write")

    @property
    def writes(self) -> list[str]:
        return self._buffers_but("read")

    def _buffers_but(self, access: str) -> list[str]:
        pairs = zip(self.buffers, self.spec.views, strict=True)
        return list(dict.fromkeys(name for name, view in pairs if view.access != access))


def points(*variables: Expr) -> int:
    """How many points the axes among these have together."""
    return static(product(shape_of({each for each in variables if isinstance(each, Axis)})))


def _sums_products(reduction: Reduce) -> bool:
    """A sum of squares does not count, since it has no more products than elements."""
    is_product = is_op(reduction.term, "arith.mulf", "arith.muli")
    return is_product and len(set(reduction.term.operands)) == 2 and "add" in reduction.combiner
