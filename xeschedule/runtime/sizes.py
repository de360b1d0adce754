"""The values of many sizes at once, quickly enough for every call."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from xeschedule.errors import InputError
from xeschedule.program.dtypes import numpy_type
from xeschedule.program.expr import Constant, Expr, walk
from xeschedule.program.folding import compute
from xeschedule.program.indices import DataIndex, IndexOp, Polynomial, Size, Symbol, limits
from xeschedule.program.ops import Op

Step = Callable[[list[int]], int]  # from the values of all the expressions before it

_INDEX_OPS = {"floordiv": operator.floordiv, "mod": operator.mod, "min": min, "max": max}


class Sizes:
    """Holds each distinct expression once, in a place of its own, after its operands."""

    def __init__(self, sizes: Iterable[Size]) -> None:
        exprs = list(walk(each for each in sizes if isinstance(each, Expr)))
        self.symbols = {each: limits(each) for each in exprs if isinstance(each, Symbol)}
        others = [each for each in exprs if not isinstance(each, Symbol)]
        self.places = {each: at for at, each in enumerate([*self.symbols, *others])}
        self._steps = list(map(self._step, others))

    def values(self, given: Mapping[Symbol, int]) -> list[int]:
        values = []
        for symbol, (low, high) in self.symbols.items():
            if symbol not in given:
                raise InputError(f"the size {symbol} is missing")
            if not low <= given[symbol] <= high:
                raise InputError(f"{symbol} must be from {low} to {high}, not {given[symbol]}")
            values.append(int(given[symbol]))
        for step in self._steps:
            values.append(step(values))
        return values

    def shape(self, sizes: Iterable[Size], values: list[int]) -> tuple[int, ...]:
        return tuple(x if isinstance(x, int) else values[self.places[x]] for x in sizes)

    def _step(self, expr: Expr) -> Step:
        places = [self.places[each] for each in expr.operands]
        if isinstance(expr, Polynomial):
            terms = [([places[at] for at in factors], scale) for factors, scale in expr.label]
            return lambda values: sum(
                scale * math.prod([values[at] for at in factors]) for factors, scale in terms
            )
        if isinstance(expr, IndexOp):
            function: Any = _INDEX_OPS[expr.name]
            return lambda values: function(values[places[0]], values[places[1]])
        if isinstance(expr, DataIndex):
            return operator.itemgetter(places[0])
        if isinstance(expr, Op):
            types = [numpy_type(each.dtype) for each in expr.operands]

            def step(values: list[int]) -> int:
                operands = [np.array(values[at], x) for at, x in zip(places, types, strict=True)]
                return int(compute(expr.name, expr.dtype, operands, expr.predicate))

            return step
        assert isinstance(expr, Constant), f"{expr} is no size"
        return lambda values: expr.value
