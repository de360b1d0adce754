"""The values of expressions, in NumPy."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from xeschedule.program.dtypes import Array, numpy_type
from xeschedule.program.expr import Constant, Expr, collect, post_order
from xeschedule.program.folding import compute
from xeschedule.program.indices import Axis, DataIndex, IndexOp, Polynomial
from xeschedule.program.loops import Carry, Fold, Load, Reduce
from xeschedule.program.ops import Op
from xeschedule.program.shapes import shape_of, static, static_shape

Reader = Callable[[Any], Array]  # the array that a load's source stands for

_AT_ONCE = 2**22  # points
_INDEX_OPS = {"floordiv": np.floor_divide, "mod": np.mod, "min": np.minimum, "max": np.maximum}


def evaluate(expr: Expr, axes: Sequence[Axis], read: Reader) -> Array:
    """An array with a dimension for each of `axes`, whose sizes must be known."""
    every = list(dict.fromkeys([*axes, *collect(Axis, expr)]))
    shape = static_shape(shape_of(every))
    grid = dict(zip(every, np.indices(shape, sparse=True), strict=True))
    result = np.empty(shape[: len(axes)], numpy_type(expr.dtype))
    spread = result.reshape(result.shape + (1,) * (len(every) - len(axes)))
    if not axes or any(axes[0] in each.axes for each in collect(Reduce, expr)):
        spread[...] = _Evaluation(every, read).value(expr, grid)
        return result
    step = max(1, _AT_ONCE * shape[0] // result.size)
    for start in range(0, shape[0], step):
        rows = slice(start, start + step)
        spread[rows] = _Evaluation(every, read).value(expr, grid | {axes[0]: grid[axes[0]][rows]})
    return result


class _Evaluation:
    """Each axis has a dimension of its own, along which the values that ignore it broadcast."""

    def __init__(self, axes: Sequence[Axis], read: Reader) -> None:
        self.axes, self.read = axes, read

    def value(self, root: Expr, variables: Mapping[Any, Array]) -> Array:
        known = dict(variables)
        for expr in post_order([root], lambda e: () if isinstance(e, Axis | Fold) else e.operands):
            if isinstance(expr, Fold):
                known[expr] = self._fold(expr, variables)
            elif expr not in known:
                value = np.asarray(self._step(expr, [known[each] for each in expr.operands]))
                known[expr] = value.reshape(value.shape or (1,) * len(self.axes))
        return known[root]

    def _step(self, expr: Expr, operands: list[Array]) -> Any:
        if isinstance(expr, Op):
            return compute(expr.name, expr.dtype, operands, expr.predicate)
        if isinstance(expr, Load):
            return self.read(expr.source)[tuple(operands)]
        if isinstance(expr, Polynomial):
            total: Any = 0
            for places, term in expr.label:
                for place in places:
                    term = term * operands[place]
                total = total + term
            return total
        if isinstance(expr, IndexOp):
            return _INDEX_OPS[expr.name](*operands)
        if isinstance(expr, DataIndex):
            return operands[0]
        if isinstance(expr, Reduce):
            return self._reduce(expr, *operands[:2])
        assert isinstance(expr, Constant), f"{expr} has no value"
        return np.array(expr.value).astype(numpy_type(expr.dtype))

    def _reduce(self, expr: Reduce, terms: Array, init: Array) -> Array:
        """Pairwise."""
        for axis in expr.axes:
            at = self.axes.index(axis)
            shape = (*terms.shape[:at], static(axis.size), *terms.shape[at + 1 :])
            terms = np.broadcast_to(terms, shape)
            while half := terms.shape[at] // 2:
                left, right, odd = np.split(terms, [half, 2 * half], at)
                terms = np.concatenate([compute(expr.combiner, expr.dtype, [left, right]), odd], at)
        return compute(expr.combiner, expr.dtype, [init, terms])

    def _fold(self, expr: Fold, variables: Mapping[Any, Array]) -> Array:
        values = [self.value(init, variables) for init in expr.inits]
        carries = [Carry(at, init.dtype) for at, init in enumerate(expr.inits)]
        for point in itertools.product(*map(range, static_shape(shape_of(expr.axes)))):
            indices = [np.full((1,) * len(self.axes), index) for index in point]
            step = {**variables, **dict(zip([*expr.axes, *carries], indices + values, strict=True))}
            values = [self.value(update, step) for update in expr.updates]
        return values[expr.result]
