"""PyTorch's symbolic sizes, as indices over symbols with bounds."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import TypeAlias

import sympy
import torch

from xeschedule.errors import UnsupportedError
from xeschedule.program.indices import Index, Symbol, at_most, least, most, product

Values: TypeAlias = Mapping[sympy.Symbol, int]

# Bounds let a kernel prove that batch × tokens rows are within the hardware's 2^24.
USUAL_BOUND = 2**12
BOUNDS = (2**8, USUAL_BOUND, 2**16, 2**20, 2**24, 2**31, 2**63 - 1)

_FUNCTIONS: dict[str, Callable[[Index, Index], Index]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Max": most,
    "Min": least,
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
}


def symbols_for(values: Values) -> dict[sympy.Symbol, Symbol]:
    """A program that is read with these serves all values that give the same ones.

    Equal values get one symbol. PyTorch has one for each layer's cached keys and another for its
    values, and without this no two layers would be known to share a kernel.
    """
    distinct = dict.fromkeys(values.values())
    floor = USUAL_BOUND if all(abs(value) <= USUAL_BOUND for value in distinct) else 0
    symbols = {}
    for number, value in enumerate(distinct):
        high = next(bound for bound in BOUNDS if bound >= max(floor, value, -value - 1))
        symbols[value] = _symbol(f"s{number}", min(value, 2) if value >= 0 else -high - 1, high)
    return {name: symbols[value] for name, value in values.items()}


_symbol = functools.cache(Symbol)


def index_of(size: int | torch.SymInt, symbols: Mapping[sympy.Symbol, Symbol]) -> Index:
    def read(expr: sympy.Expr) -> Index:
        if expr.is_Integer:
            return int(expr)
        if expr in symbols:
            return symbols[expr]
        if expr.is_Symbol:
            raise UnsupportedError("a size depends on the data")
        function, operands = _FUNCTIONS.get(type(expr).__name__), [read(x) for x in expr.args]
        if expr.is_Pow and isinstance(operands[1], int) and operands[1] > 0:
            return product([operands[0]] * operands[1])
        is_division = function in (operator.floordiv, operator.mod)
        if function is None or (is_division and not at_most(1, operands[1])):
            raise UnsupportedError(f"kernels cannot compute the size {expr}")
        return functools.reduce(function, operands)

    return size if isinstance(size, int) else read(size.node.expr)


def value_of(size: int | torch.SymInt, values: Values) -> int:
    return size if isinstance(size, int) else int(size.node.expr.xreplace(values))
