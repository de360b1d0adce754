"""The ops of the arith and math dialects, on scalars and on whole tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import ml_dtypes
from mlir import ir

from xeschedule.errors import UnsupportedError
from xeschedule.payloads.graph import Computed, constant
from xeschedule.payloads.mlir.constants import elements_of
from xeschedule.payloads.mlir.refusal import name_of
from xeschedule.payloads.mlir.tracer import Tracer, by_name
from xeschedule.payloads.mlir.types import dtype_of, integer, mapped, shape_of_type
from xeschedule.payloads.mlir.values import Memory, Memref, Tensor, Value, contents, scalar
from xeschedule.program.dtypes import ITEM_BYTES, numpy_type
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.indices import as_expr, as_index, least, most
from xeschedule.program.ops import PREDICATES, apply, arith, compare, convert
from xeschedule.program.shapes import axes_of

_ROUNDINGS = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")


def _literal(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    type_ = op.result.type
    data = elements_of(op.attributes["value"], tracer.source.blobs)
    if not isinstance(type_, ir.ShapedType):
        return [Constant(data.item(), str(type_))]
    node = constant(data, dtype_of(type_))
    return [Memref(Memory(node), (), False) if isinstance(type_, ir.MemRefType) else Tensor(node)]


def _elementwise(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    type_ = op.results[0].type
    if not isinstance(type_, ir.ShapedType):
        return _results(op, list(map(scalar, operands)))
    if op.name == "arith.select" and isinstance(type_, ir.MemRefType):
        return [operands[1 if tracer.constant(op.operands[0], "the condition") else 2]]
    axes = axes_of(shape_of_type(type_))
    elements = [x if isinstance(x, Expr) else contents(x)[axes] for x in operands]
    return [Tensor(Computed(axes, each)) for each in _results(op, elements)]


def _affine(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    results = mapped(op.attributes["map"], [as_index(scalar(each)) for each in operands])
    return [as_expr(functools.reduce(least if op.name == "affine.min" else most, results))]


def _results(op: ir.Operation, operands: Sequence[Expr]) -> list[Expr]:
    """Ops that a program lacks, such as those with two results, are spelled out in simpler ones."""
    name, dtype = op.name.replace("tensor.", "arith."), dtype_of(op.results[0].type)
    if name.startswith("arith.scaling_"):
        raise UnsupportedError(
            f"{name_of(op.operands[1])} is taken as f8E8M0FNU, which no kernel holds; "
            "multiply by the scale with arith.mulf"
        )
    if name == "math.isnormal":
        [x] = operands
        tiny = Constant(ml_dtypes.finfo(numpy_type(x.dtype)).smallest_normal, x.dtype)
        is_large = compare("oge", apply("math.absf", x.dtype, x), tiny)
        return [arith("andi", is_large, apply("math.isfinite", dtype, x))]
    if name == "math.sincos":
        return [apply(each, dtype, *operands) for each in ("math.sin", "math.cos")]
    if name == "arith.addui_extended":
        total = arith("addi", *operands)
        return [total, compare("ult", total, operands[0])]
    if name in ("arith.mulsi_extended", "arith.mului_extended"):
        a, b = operands
        return [arith("muli", a, b), _high_half(a, b, signed="mulsi" in name)]
    if "roundingmode" in op.attributes and (mode := integer(op, "roundingmode")):
        return [_rounded(operands[0], dtype, _ROUNDINGS[mode])]
    predicate = PREDICATES[name][integer(op, "predicate")] if name in PREDICATES else None
    return [apply(name, dtype, *operands, predicate=predicate)]


def _high_half(a: Expr, b: Expr, signed: bool) -> Expr:
    """Of the product, in twice the operands' width."""
    dtype, bits = a.dtype, 1 if a.dtype == "i1" else 8 * ITEM_BYTES[a.dtype]

    def shifted(x: Expr, count: int, how: str = "shrui") -> Expr:
        return arith(how, x, Constant(count, x.dtype))

    if bits < 64:
        a, b = (apply("arith.extsi" if signed else "arith.extui", "i64", x) for x in (a, b))
        return apply("arith.trunci", dtype, shifted(arith("muli", a, b), bits))

    def halves(x: Expr) -> tuple[Expr, Expr]:
        return arith("andi", x, Constant(2**32 - 1, dtype)), shifted(x, 32)

    def multiply_add(x: Expr, y: Expr, z: Expr) -> Expr:
        return arith("addi", arith("muli", x, y), z)

    (a0, a1), (b0, b1) = halves(a), halves(b)
    # The high half of a0 * b0, by way of the whole product. LLVM would recognize the usual long
    # multiplication, and make it one of 128 bits, which SPIR-V lacks.
    crossed = multiply_add(a1, b0, arith("muli", a0, b1))
    lowest = halves(arith("subi", shifted(arith("muli", a, b), 32), crossed))[0]
    middle, carry = halves(multiply_add(a1, b0, lowest))
    high = arith("addi", multiply_add(a1, b1, carry), shifted(multiply_add(a0, b1, middle), 32))
    for x, y in ((a, b), (b, a)) if signed else ():
        high = arith("subi", high, arith("andi", shifted(x, 63, "shrsi"), y))
    return high


def _rounded(x: Expr, dtype: str, mode: str) -> Expr:
    """The nearest number, or the one next to it: floats of one sign are ordered as their bits."""
    near, integers = convert(x, dtype), f"i{8 * ITEM_BYTES[dtype]}"

    def magnitude(y: Expr) -> Expr:
        return apply("math.absf", x.dtype, convert(y, x.dtype))

    def moved(steps: int) -> Expr:
        bits = arith("addi", apply("arith.bitcast", integers, near), Constant(steps, integers))
        return apply("arith.bitcast", dtype, bits)

    exact, got = magnitude(x), magnitude(near)
    inward = arith("select", compare("ogt", got, exact), moved(-1), near)
    outward = arith("select", compare("olt", got, exact), moved(1), near)
    if mode == "toward_zero":
        return inward
    if mode == "to_nearest_away":
        gaps = arith("subf", exact, got), arith("subf", magnitude(outward), exact)
        return arith("select", compare("oeq", *gaps), outward, near)
    away = compare("olt" if mode == "downward" else "ogt", x, Constant(0, x.dtype))
    return arith("select", away, outward, inward)


HANDLERS = by_name(
    {
        _literal: "arith.constant",
        _elementwise: "arith math tensor.bitcast",
        _affine: "affine.apply affine.min affine.max",
    }
)
