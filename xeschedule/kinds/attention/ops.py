"""The linalg ops of an attention, on tensors whose dimensions are named by letters or axes."""

from __future__ import annotations

import math as constants
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, linalg, math, tensor

from xeschedule.mlir_support import element_type
from xeschedule.schedule.scalars import constant

Dimensions = Sequence[Hashable]


@dataclass(frozen=True)
class Tensor:
    value: ir.Value
    dimensions: Dimensions


def generic(inputs: Sequence[Tensor], out: Tensor, body: Callable[..., ir.Value]) -> Tensor:
    """It reduces along what `out` lacks. `body` takes an element of each input, and of `out`."""
    loops = _loops([out, *inputs])
    kinds = ("parallel" if each in out.dimensions else "reduction" for each in loops)
    op = linalg.GenericOp(
        [out.value.type],
        [each.value for each in inputs],
        [out.value],
        ir.ArrayAttr.get([ir.AffineMapAttr.get(_map(loops, each)) for each in (*inputs, out)]),
        iterator_types(*kinds),
    )
    block = op.regions[0].blocks.append(*(each.type.element_type for each in op.operands))
    with ir.InsertionPoint(block):
        linalg.YieldOp([body(*block.arguments)])
    return Tensor(op.result, out.dimensions)


def contract(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    loops = _loops([out, a, b])
    maps = [_map(loops, each) for each in (a, b, out)]
    value = linalg.contract(a.value, b.value, outs=[out.value], indexing_maps=maps)
    return Tensor(value, out.dimensions)


def filled(sizes: Sequence[int | ir.Value], value: float) -> ir.Value:
    return linalg.fill(f32(value), outs=[tensor.empty(sizes, element_type("f32"))])


def iterator_types(*kinds: str) -> ir.ArrayAttr:
    return ir.ArrayAttr.get([ir.Attribute.parse(f"#linalg.iterator_type<{k}>") for k in kinds])


def f32(value: float) -> ir.Value:
    return constant(element_type("f32"), value)


def weight(score: ir.Value, maximum: ir.Value, scale: float) -> ir.Value:
    """exp(scale · (score - maximum)), by the hardware's own exp2.

    Subtracting first costs one more instruction than an fma, but no score overflows.
    """
    exponent = arith.mulf(arith.subf(score, maximum), f32(scale / constants.log(2)))
    return math.exp2(exponent, fastmath=ir.Attribute.parse("#arith.fastmath<afn>"))


def rounded(weight: ir.Value, dtype: str) -> ir.Value:
    """To bf16 in two instructions, not six: a weight is at most 1, and a NaN shows in the sum."""
    if dtype != "bf16":
        return arith.truncf(element_type(dtype), weight)
    i32 = element_type("i32")
    bits = arith.addi(arith.bitcast(i32, weight), constant(i32, 2**15))
    high = arith.trunci(element_type("i16"), arith.shrui(bits, constant(i32, 16)))
    return arith.bitcast(element_type(dtype), high)


def _loops(tensors: Sequence[Tensor]) -> list[Hashable]:
    return list(dict.fromkeys(name for each in tensors for name in each.dimensions))


def _map(loops: Dimensions, operand: Tensor) -> ir.AffineMap:
    results = [ir.AffineDimExpr.get(loops.index(each)) for each in operand.dimensions]
    return ir.AffineMap.get(len(loops), 0, results)
