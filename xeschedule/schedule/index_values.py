"""Index arithmetic in a function's IR, read back as polynomials."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence

from mlir import ir

from xeschedule.mlir_support import attributes_of, producer
from xeschedule.program.expr import Expr, post_order
from xeschedule.program.indices import Index, Symbol, as_expr, at_most, least, limits, most
from xeschedule.schedule.scalars import emit
from xeschedule.targets import LANES

_ANY = (-(2**63), 2**63 - 1)
_ON_ANY: dict[str, Callable[..., Index]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.minsi": least,
    "arith.maxsi": most,
}
_ON_NATURALS: dict[str, Callable[..., Index]] = {
    "arith.index_castui": lambda x: x,
    "arith.divui": operator.floordiv,
    "arith.divsi": operator.floordiv,
    "arith.remui": operator.mod,
}


class IndexValues:
    """A value that is no such arithmetic, or that may wrap around, becomes a symbol of its own.

    Read values in the order of their uses. No load may depend on a store in its block.
    """

    def __init__(self, symbols: Mapping[Symbol, ir.Value]) -> None:
        self._values: dict[Expr, ir.Value] = dict(symbols.items())
        self._indices: dict[ir.Value, Index | None] = {v: s for s, v in symbols.items()}
        self._numbers: dict[ir.Value, int] = {}
        self._keys: dict[object, int] = {}

    def read(self, value: ir.Value) -> Index:
        """Of a value of type index."""
        for each in post_order([value], self._operands):
            if each not in self._indices:
                found = self._computed(each)
                is_opaque = found is None and isinstance(each.type, ir.IndexType)
                self._indices[each] = self._symbol(each) if is_opaque else found
        index = self._indices[value]
        assert index is not None
        return index

    def write(self, index: Index) -> ir.Value:
        """At the insertion point, which must come after the values that `index` was read from."""
        return emit([as_expr(index)], self._values)[0]

    def mixed(self, static: ir.Attribute, dynamic: Sequence[ir.Value]) -> list[Index]:
        """An op's list of numbers, in which its operands fill the gaps."""
        rest, gap = iter(dynamic), ir.ShapedType.get_dynamic_size()
        return [self.read(next(rest)) if n == gap else n for n in ir.DenseI64ArrayAttr(static)]

    def _operands(self, value: ir.Value) -> list[ir.Value]:
        op = None if value in self._indices else producer(value)
        is_known = op and (op.name in (*_ON_ANY, *_ON_NATURALS, "arith.floordivsi"))
        return list(op.operands) if op and is_known else []

    def _computed(self, value: ir.Value) -> Index | None:
        op = producer(value)
        if op is None or str(value.type) not in ("index", "i32"):
            return None
        if op.name == "arith.constant":
            return ir.IntegerAttr(op.attributes["value"]).value
        operands = [x for each in self._operands(value) if (x := self._indices[each]) is not None]
        if not operands or len(operands) < len(op.operands):
            return None
        is_defined = len(operands) == 1 or at_most(1, operands[1])
        if op.name in _ON_ANY:
            index = _ON_ANY[op.name](*operands)
        elif op.name == "arith.floordivsi" and is_defined:
            index = operands[0] // operands[1]
        elif is_defined and at_most(0, operands[0]):
            index = _ON_NATURALS[op.name](*operands)
        else:
            return None
        low, high = limits(index)
        return index if str(value.type) == "index" or 0 <= low <= high < 2**31 else None

    def _symbol(self, value: ir.Value) -> Symbol:
        low, high = self._range(value)
        symbol = Symbol(f"v{self._number(value):06}", low, max(low, high))
        self._values.setdefault(symbol, value)
        return symbol

    def _number(self, value: ir.Value) -> int:
        """The same for values that one block computes alike, even by loading them again."""

        def sources(each: ir.Value) -> list[ir.Value]:
            op = None if each in self._numbers else producer(each)
            return list(op.operands) if op else []

        for each in post_order([value], sources):
            if each not in self._numbers:
                key: object = each
                if (op := producer(each)) and len(op.results) == 1 and not len(op.regions):
                    operands = (self._numbers[operand] for operand in op.operands)
                    key = (op.block, op.name, each.type, *attributes_of(op).items(), *operands)
                self._numbers[each] = self._keys.setdefault(key, len(self._keys))
        return self._numbers[value]

    def _range(self, value: ir.Value) -> tuple[int, int]:
        if op := producer(value):
            return (0, LANES - 1) if op.name == "gpu.lane_id" else _ANY
        loop, at = value.owner.owner, ir.BlockArgument(value).arg_number
        if loop.operation.name == "scf.for" and at == 0:
            start, end = self.read(loop.lowerBound), self.read(loop.upperBound)
        elif loop.operation.name == "scf.forall":
            start = self.mixed(loop.staticLowerBound, loop.dynamicLowerBound)[at]
            end = self.mixed(loop.staticUpperBound, loop.dynamicUpperBound)[at]
        else:
            return _ANY
        return limits(start)[0], limits(end)[1] - 1
