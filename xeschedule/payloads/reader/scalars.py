"""Add elementwise ops to the graph, restating those that a kernel lacks in ones that it has."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np
from mlir import ir

from xeschedule.payloads.reader.folding import FLOAT_RELATIONS, fold, rounded
from xeschedule.payloads.reader.graph import Node, Ref, constant
from xeschedule.payloads.reader.layout import repeated

_BITS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}
_UNORDERED = 14  # cmpf's "uno"
_MULTIPLIED_POWERS = range(-8, 9)


@dataclass(frozen=True)
class Scalars:
    """Makes the nodes for the op `at`. Equal nodes are made once, by way of `made`."""

    at: ir.Operation
    made: dict[Hashable, Node] = field(default_factory=dict)

    def apply(self, op: str, dtype: str, *operands: Ref, predicate: int | None = None) -> Ref:
        size = max(operand.size for operand in operands)
        x, *rest = operands = tuple(operand.spread(size) for operand in operands)
        if op in ("arith.extf", "arith.truncf"):
            return self.convert(x, dtype)
        if op == "math.isnan":
            return self.apply("arith.cmpf", dtype, x, x, predicate=_UNORDERED)
        if op == "math.clampf":
            return self.apply(
                "arith.maximumf", dtype, self.apply("arith.minimumf", dtype, x, rest[1]), rest[0]
            )
        if all(operand.node.is_constant for operand in operands):
            return self._node(op, dtype, operands, predicate)
        if op in ("arith.uitofp", "arith.sitofp") and x.dtype == "i1":
            one = self.number(1 if op == "arith.uitofp" else -1, dtype)
            return self.apply("arith.select", dtype, x, one, self.number(0, dtype))
        if op in ("math.fpowi", "math.powf") and (exponent := _number(rest[0])) is not None:
            return self._power(x, exponent)
        if op == "arith.cmpf" and x.dtype == "f64" and predicate is not None:
            operands = self._compared_in_f32(x, rest[0], predicate) or operands
        return self._node(op, dtype, operands, predicate)

    def number(self, value: float, dtype: str) -> Ref:
        key = (float(value).hex(), dtype)
        if key not in self.made:
            data = rounded(np.array([value], np.float64), dtype)
            self.made[key] = constant(data, dtype, self.at).node
        return self.made[key].whole

    def convert(self, x: Ref, dtype: str) -> Ref:
        """Widening is exact, so what was widened can be converted in its place."""
        x = x.unwidened()
        if x.dtype == dtype:
            return x
        before, after = _BITS.get(x.dtype, 0), _BITS.get(dtype, 0)
        if before == after == 16:
            x, before = self.convert(x, "f32"), 32
        return self._node("arith.extf" if before < after else "arith.truncf", dtype, (x,))

    def _node(
        self, op: str, dtype: str, operands: tuple[Ref, ...], predicate: int | None = None
    ) -> Ref:
        """A layout that the operands share moves to the result: f(xᵀ) is f(x)ᵀ."""
        size = operands[0].size
        arrays = [operand for operand in operands if operand.node.size > 1]
        layout = None
        if len({array.layout for array in arrays}) <= 1:
            layout = arrays[0].layout if arrays else repeated(size)
            size = arrays[0].node.size if arrays else 1
            operands = tuple(operand.node.whole.spread(size) for operand in operands)
        key = (op, dtype, operands, predicate)
        if key not in self.made:
            self.made[key] = Node(op, dtype, size, self.at, operands, predicate)
        return self.made[key].whole if layout is None else Ref(self.made[key], layout)

    def _power(self, x: Ref, exponent: float) -> Ref:
        """In f32, so that a 16-bit power is rounded once."""
        wide = x if x.dtype == "f64" else self.convert(x, "f32")
        if exponent == 0 or exponent not in _MULTIPLIED_POWERS:
            power = self._node(
                "math.powf", wide.dtype, (wide, self.number(exponent, wide.dtype).spread(x.size))
            )
            return self.convert(power, x.dtype)
        if exponent < 0:
            wide = self.apply("arith.divf", wide.dtype, self.number(1, wide.dtype), wide)
        power = wide
        for _ in range(abs(int(exponent)) - 1):
            power = self.apply("arith.mulf", wide.dtype, power, wide)
        return self.convert(power, x.dtype)

    def _compared_in_f32(self, x: Ref, y: Ref, predicate: int) -> tuple[Ref, Ref] | None:
        """PyTorch compares with a Python number in f64. Some f32 bound draws the same line."""
        bound, narrow = _number(y), x.unwidened()
        if bound is None or narrow.dtype == "f64":
            return None
        near = rounded(np.array(bound), "f32")
        if float(near) != bound and not math.isnan(bound) and predicate not in (0, 7, 14, 15):
            relation = FLOAT_RELATIONS[predicate % 7 - 1]
            if relation in ("eq", "ne"):
                if predicate not in (1, 13):
                    return None
                near = np.array(np.nan)  # oeq never holds, and une always does
            elif (float(near) > bound) == (down := relation in ("gt", "le")):
                near = np.nextafter(near, np.float32(-np.inf if down else np.inf))
        return self.convert(narrow, "f32"), self.number(float(near), "f32").spread(x.size)


def _number(ref: Ref) -> float | None:
    """The value of a scalar constant."""
    node = ref.node
    return float(fold(node.whole)[0]) if node.is_constant and node.size == 1 else None


def is_zero(ref: Ref) -> bool:
    return _number(ref) == 0
