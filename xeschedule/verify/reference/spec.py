"""Bounds on what a kernel of any kind must write, from its spec, a region at a time."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from xeschedule.program.dtypes import Array, numpy_type
from xeschedule.program.expr import Constant, Expr, collect, post_order
from xeschedule.program.indices import Axis, DataIndex, IndexOp, Polynomial, as_expr, dot
from xeschedule.program.loops import Carry, Fold, Load, Reduce
from xeschedule.program.ops import PREDICATES, Op, is_op
from xeschedule.program.shapes import static
from xeschedule.program.spec import KernelSpec, View
from xeschedule.runtime.memory import require_host_memory
from xeschedule.verify.reference import allowances, reductions
from xeschedule.verify.reference.bounds import Bounds

Region = tuple[range, ...]  # along each of a spec's axes

_BAND = 2**25  # elements of all subexpressions together, evaluated at once
_BYTES_PER_ELEMENT = 12
_INDEX_OPS: dict[str, Callable[..., Array]] = {
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "min": np.minimum,
    "max": np.maximum,
}


def whole(spec: KernelSpec) -> Region:
    return tuple(range(static(axis.size)) for axis in spec.axes)


def factors(expr: Expr) -> tuple[Expr, ...]:
    """Those of a sum of products; otherwise nothing."""
    for add, multiply in (("arith.addf", "arith.mulf"), ("arith.addi", "arith.muli")):
        if isinstance(expr, Reduce) and expr.combiner == add and is_op(expr.term, multiply):
            return expr.term.operands
    return ()


def allows_tf32(spec: KernelSpec) -> bool:
    return spec.attributes.get("precision") == "tf32"


def work(spec: KernelSpec, sizes: Sequence[int]) -> tuple[int, int]:
    """For a region of these sizes: the flops of its sums of products, and its other values."""
    given, totals = dict(zip(spec.axes, sizes, strict=True)), [0, 0]
    for is_product, outer, points in _shapes(spec):
        totals[not is_product] += points * math.prod(given[axis] for axis in outer)
    return 2 * totals[0], totals[1]


@functools.lru_cache(64)
def _shapes(spec: KernelSpec) -> list[tuple[bool, list[Axis], int]]:
    """For each subexpression, the spec's axes that it runs along, and the points of its others."""
    Item = tuple[Expr, frozenset[Expr]]  # with the axes that reductions around it bind

    def parts(item: Item) -> list[Item]:
        expr, bound = item
        inside = bound | set(expr.axes) if isinstance(expr, Reduce | Fold) else bound
        operands = [*pair, expr.operands[1]] if (pair := factors(expr)) else expr.operands
        return [(each, inside & each.free) for each in operands]

    def shape(free: frozenset[Expr], bound: frozenset[Expr]) -> tuple[list[Axis], int]:
        outer = [axis for axis in spec.axes if axis in free - bound]
        return outer, math.prod(static(a.size) for a in bound if isinstance(a, Axis))

    roots = [(each, frozenset[Expr]()) for each in (*spec.results, *spec.stores)]
    shapes = []
    for expr, bound in post_order(roots, parts):
        shapes.append((False, *shape(expr.free, bound)))
        if isinstance(expr, Reduce) and factors(expr):
            shapes.append((True, *shape(expr.free, bound | set(expr.axes))))
    return shapes


def bands(spec: KernelSpec, region: Region) -> Iterator[Region]:
    """A region, in parts that take a bounded amount of memory."""
    sizes = [len(each) for each in region]
    while (now := work(spec, sizes)[1]) > _BAND and sizes:
        halved = [[*sizes[:at], -(-n // 2), *sizes[at + 1 :]] for at, n in enumerate(sizes)]
        best = min(halved, key=lambda each: work(spec, each)[1])
        if work(spec, best)[1] > 0.9 * now:  # What is left belongs to reductions.
            break
        sizes = best
    cuts = ([r[i : i + n] for i in range(0, len(r), n)] for r, n in zip(region, sizes, strict=True))
    return itertools.product(*cuts)


def expected(spec: KernelSpec, memories: Sequence[Array], region: Region) -> list[Bounds]:
    """Each result, in the region's shape. `memories` has the flat buffer of each view."""
    shape = tuple(map(len, region))
    require_host_memory(work(spec, shape)[1] * _BYTES_PER_ELEMENT, "the reference's values")
    return _Evaluation(spec, memories).over(spec.results, region)


def addresses(spec: KernelSpec, region: Region) -> list[Array]:
    """Where in its flat buffer each element of each result goes."""
    views = [spec.views[store.source] for store in spec.stores]
    places = [
        as_expr(view.offset + dot(store.indices, view.strides))
        for store, view in zip(spec.stores, views, strict=True)
    ]
    return [each.low for each in _Evaluation(spec, ()).over(places, region)]


def _viewed(memory: Array, view: View) -> Array:
    bits = memory[static(view.offset) :].view(f"u{memory.itemsize}")  # as_strided lacks bf16
    shape, strides = map(static, view.shape), (static(n) * memory.itemsize for n in view.strides)
    array = np.lib.stride_tricks.as_strided(bits, tuple(shape), tuple(strides))
    return array.view(numpy_type(view.dtype))


class _Evaluation:
    """Each axis has a dimension of its own, along which the values that ignore it broadcast."""

    def __init__(self, spec: KernelSpec, memories: Sequence[Array]) -> None:
        self.spec, self.memories = spec, memories
        every = dict.fromkeys([*spec.axes, *collect(Axis, *spec.results)])
        self.dimensions: dict[Expr, int] = {axis: at for at, axis in enumerate(every)}

    def over(self, exprs: Sequence[Expr], region: Region) -> list[Bounds]:
        ranges: dict[Expr, range] = dict(zip(self.spec.axes, region, strict=True))
        shape, extra = tuple(map(len, region)), len(self.dimensions) - len(region)
        values = self._values(exprs, ranges, {})
        return [each.broadcast_to(shape + (1,) * extra).reshape(shape) for each in values]

    def _values(
        self, roots: Sequence[Expr], ranges: Mapping[Expr, range], known: dict[object, Bounds]
    ) -> list[Bounds]:
        """An axis may have one range outside a reduction, and another inside it."""

        def key(expr: Expr) -> object:
            return expr, frozenset((axis, ranges.get(axis)) for axis in expr.free)

        def needed(expr: Expr) -> Sequence[Expr]:
            is_leaf = isinstance(expr, Axis | Reduce | Fold) or key(expr) in known
            return () if is_leaf else expr.operands

        for expr in post_order(roots, needed):
            if key(expr) in known:
                continue
            if isinstance(expr, Axis):
                shape = [-1 if axis == expr else 1 for axis in self.dimensions]
                value = Bounds.exactly(
                    np.arange(ranges[expr].start, ranges[expr].stop).reshape(shape)
                )
            elif isinstance(expr, Reduce):
                value = self._reduce(expr, ranges, known)
            elif isinstance(expr, Fold):
                value = self._fold(expr, ranges, known)
            else:
                value = self._step(expr, [known[key(each)] for each in expr.operands])
            known[key(expr)] = value.reshape(value.shape or (1,) * len(self.dimensions))
        return [known[key(root)] for root in roots]

    def _step(self, expr: Expr, operands: list[Bounds]) -> Bounds:
        if isinstance(expr, Op):
            number = PREDICATES[expr.name].index(expr.predicate) if expr.predicate else 0
            return allowances.apply(expr.name, numpy_type(expr.dtype), *operands, predicate=number)
        if isinstance(expr, Load):
            array = _viewed(self.memories[expr.source], self.spec.views[expr.source])
            return Bounds.exactly(array).gather(operands)
        if isinstance(expr, DataIndex):
            return operands[0]
        if isinstance(expr, Constant):
            return Bounds.exactly(expr.value).astype(numpy_type(expr.dtype))
        points = [each.low for each in operands]
        if isinstance(expr, IndexOp):
            index = Bounds.exactly(_INDEX_OPS[expr.name](*points))
        else:
            assert isinstance(expr, Polynomial), f"{expr} has no value"
            terms = (math.prod((points[at] for at in places), start=n) for places, n in expr.label)
            index = Bounds.exactly(sum(terms))
        for each in operands:
            index = index if each.is_exact else index.or_anything(each.low != each.high)
        return index

    def _reduce(
        self, expr: Reduce, ranges: Mapping[Expr, range], known: dict[object, Bounds]
    ) -> Bounds:
        [init] = self._values([expr.init], ranges, known)
        along = {self.dimensions[axis]: static(axis.size) for axis in expr.axes}
        inside = dict(ranges)
        inside.update((axis, range(static(axis.size))) for axis in expr.axes)
        if pair := factors(expr):
            x, y = self._values(pair, inside, known)
            return reductions.contract(x, y, init, along, allows_tf32(self.spec))
        [terms] = self._values([expr.term], inside, known)
        return reductions.combine(expr.combiner, terms, init, along)

    def _fold(
        self, expr: Fold, ranges: Mapping[Expr, range], known: dict[object, Bounds]
    ) -> Bounds:
        values = self._values(expr.inits, ranges, known)
        carries = [(Carry(at, init.dtype)) for at, init in enumerate(expr.inits)]
        for point in np.ndindex(*(static(axis.size) for axis in expr.axes)):
            step: dict[Expr, range] = {
                axis: range(at, at + 1) for axis, at in zip(expr.axes, point, strict=True)
            }
            carried: dict[object, Bounds] = {
                (carry, frozenset([(carry, None)])): value
                for carry, value in zip(carries, values, strict=True)
            }
            values = self._values(expr.updates, {**ranges, **step}, carried)
        return values[expr.result]
