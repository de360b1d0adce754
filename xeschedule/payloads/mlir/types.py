"""MLIR's types and affine maps, in the terms of a program."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from mlir import ir

from xeschedule.errors import UnsupportedError
from xeschedule.payloads.mlir.views import overlaps
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.indices import Index, ceil_div
from xeschedule.program.shapes import row_major

MAX_ELEMENTS = 2**48
DYNAMIC = ir.ShapedType.get_dynamic_size()  # also of a stride or an offset


def dtype_of(type_: ir.Type) -> str:
    return str(type_.element_type if isinstance(type_, ir.ShapedType) else type_)


def shape_of_type(type_: ir.Type) -> tuple[int, ...]:
    return tuple(type_.shape) if isinstance(type_, ir.ShapedType) else ()


def integers(op: ir.Operation, name: str) -> list[int]:
    """An array attribute's elements; none if it is absent."""
    return list(ir.DenseI64ArrayAttr(op.attributes[name])) if name in op.attributes else []


def integer(op: ir.Operation, name: str) -> int:
    return int(ir.IntegerAttr(op.attributes[name]).value)


def fault_of(type_: ir.Type) -> str | None:
    """Why no kernel can hold a value of this type, to follow "NAME is TYPE, "."""
    if isinstance(type_, ir.VectorType):
        return "but a payload is made of tensors and memrefs; give it before it is vectorized"
    if isinstance(type_, ir.ShapedType) and not type_.has_static_shape:
        return (
            "which has a dynamic shape, but kernels are built for fixed sizes; "
            "export the model with static shapes"
        )
    if dtype_of(type_) not in ITEM_BYTES:
        return f"but elements must be one of {', '.join(ITEM_BYTES)}; convert it to one of those"
    if isinstance(type_, ir.RankedTensorType) and type_.encoding is not None:
        return "but kernels address dense arrays; drop the encoding"
    if math.prod(shape_of_type(type_)) > MAX_ELEMENTS:
        return "but an array must have from 1 to 2^48 elements; split it"
    return None


def buffer_of(name: str, type_: ir.Type, is_result: bool = False) -> Buffer:
    """For one of the function's arguments or results. A result's open layout is row-major."""

    def refusal(fault: str) -> UnsupportedError:
        return UnsupportedError(f"{name} is {type_}, {fault}")

    if fault := fault_of(type_):
        raise refusal(fault)
    shape = shape_of_type(type_)
    if 0 in shape:
        raise refusal("but an array must have from 1 to 2^48 elements; leave it out")
    buffer = Buffer(name, shape, dtype_of(type_), fixed=isinstance(type_, ir.MemRefType))
    if not buffer.fixed:
        return buffer
    plain = ir.MemRefType.get(shape, type_.element_type)
    if type_.memory_space is not None:
        raise refusal(f"but kernels take arrays in global memory; make it {plain}")
    try:
        strides, offset = type_.get_strides_and_offset()
    except RuntimeError:
        raise refusal(f"whose layout has no strides; make it {plain}") from None
    if is_result:
        strides = row_major(shape) if DYNAMIC in strides else strides
        offset = 0 if offset == DYNAMIC else offset
    if DYNAMIC in (*strides, offset):
        raise refusal(f"whose layout is dynamic; give its strides and offset, or make it {plain}")
    if min([*strides, offset]) < 0 or (is_result and overlaps(shape, strides)):
        raise refusal(f"whose strides go backwards or overlap; make it {plain}")
    steps = zip(shape, strides, row_major(shape), strict=True)
    if offset == 0 and all(size == 1 or stride == dense for size, stride, dense in steps):
        return buffer
    buffer = replace(buffer, strides=tuple(strides), offset=offset)
    if buffer.allocated_bytes > MAX_ELEMENTS * ITEM_BYTES[buffer.dtype]:
        raise refusal("but an array must span from 1 to 2^48 elements; use smaller strides")
    return buffer


def mapped(attribute: ir.Attribute, operands: Sequence[Index]) -> list[Index]:
    """An affine map's results, for its dimensions followed by its symbols."""
    indexing = ir.AffineMapAttr(attribute).value

    def value(expr: ir.AffineExpr) -> Index:
        expr = expr.maybe_downcast()
        if isinstance(expr, ir.AffineDimExpr):
            return operands[int(expr.position)]
        if isinstance(expr, ir.AffineSymbolExpr):
            return operands[int(indexing.n_dims + expr.position)]
        if isinstance(expr, ir.AffineConstantExpr):
            return int(expr.value)
        a, b = value(expr.lhs), value(expr.rhs)
        if isinstance(expr, ir.AffineAddExpr | ir.AffineMulExpr):
            return a + b if isinstance(expr, ir.AffineAddExpr) else a * b
        if not isinstance(b, int) or b < 1:
            raise UnsupportedError(f"the divisor in {expr} must be a positive constant")
        if isinstance(expr, ir.AffineCeilDivExpr):
            return ceil_div(a, b)
        return a % b if isinstance(expr, ir.AffineModExpr) else a // b

    return [value(each) for each in indexing.results]
