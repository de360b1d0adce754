"""Descriptors of matrices inside strided, batched or dynamic memrefs.

LLVM 22 ignores a memref's offset in a descriptor. It finds a matrix of a batch through a subview,
and a dynamic size through the memref, and either stops the distribution to lanes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mlir import ir
from mlir.dialects import arith, gpu, memref

from xeschedule.mlir_support import (
    attributes_of,
    body_of,
    element_type,
    find,
    index_constant,
    producer,
)
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.expr import Expr
from xeschedule.program.indices import Axis, Index, dot, product
from xeschedule.program.shapes import delinearize
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.memrefs import DYNAMIC
from xeschedule.schedule.scalars import emit

Number: TypeAlias = "int | ir.Value"
_LAUNCH_SIZES = 6  # the operands of gpu.launch_func before the arguments


@dataclass(frozen=True)
class Surface:
    """An address as an i64, and a shape and strides in elements."""

    address: ir.Value
    shape: Sequence[Number]
    strides: Sequence[Number]

    @classmethod
    def of_descriptor(cls, descriptor: ir.Operation) -> Surface:
        """Of one that `descriptor` has made."""
        address, *values = descriptor.operands
        shape, strides = (
            [values.pop(0) if n == DYNAMIC else n for n in descriptor.attributes[f"const_{name}"]]
            for name in ("shape", "strides")
        )
        return cls(address, shape, strides)

    def descriptor(self, type: ir.Type) -> ir.Value:
        parts = {"const_shape": self.shape, "const_strides": self.strides}
        values = [[n for n in each if not isinstance(n, int)] for each in parts.values()]
        attributes = {
            name: ir.DenseI64ArrayAttr.get([n if isinstance(n, int) else DYNAMIC for n in each])
            for name, each in parts.items()
        }
        attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get([1, 0, *map(len, values)])
        operands = [self.address, *values[0], *values[1]]
        return ir.Operation.create("xegpu.create_nd_tdesc", [type], operands, attributes).result


class Arguments:
    """The views behind a kernel's memrefs. Making this has the kernel take every symbol."""

    def __init__(self, module: ir.Module, spec: KernelSpec) -> None:
        (call,), (kernel,) = find(module, "gpu.launch_func"), find(module, "gpu.func")
        host = list(body_of(call.parent).arguments)
        passed = list(call.operands)[_LAUNCH_SIZES:]
        if missing := [each for each in host[len(spec.views) :] if each not in passed]:
            _add_arguments(call, kernel, missing)
        inside = dict(zip(passed + missing, body_of(kernel).arguments, strict=True))
        self._views = {inside.get(x): view for x, view in zip(host, spec.views, strict=False)}
        symbols = zip(spec.symbols, host[len(spec.views) :], strict=True)
        self._symbols: dict[Expr, ir.Value] = {symbol: inside[x] for symbol, x in symbols}

    def surface(self, memory: ir.Value, rank: int) -> Surface:
        """The last `rank` dimensions. Any others are the batch, which the grid's z runs through."""
        view = self._views[memory]
        batch = len(view.shape) - rank
        z = Axis("z", product(view.shape[:batch]))
        start = view.offset + dot(delinearize(z, view.shape[:batch]), view.strides[:batch])
        known = self._symbols | {z: gpu.block_id(gpu.Dimension.z)}

        def numbers(sizes: Sequence[Index]) -> list[Number]:
            return [n if isinstance(n, int) else emit([n], known)[0] for n in sizes]

        (offset,) = numbers([start * ITEM_BYTES[view.dtype]])
        address = arith.addi(memref.extract_aligned_pointer_as_index(memory), as_value(offset))
        shape, strides = numbers(view.shape[batch:]), numbers(view.strides[batch:])
        return Surface(arith.index_cast(element_type("i64"), address), shape, strides)


def _add_arguments(call: ir.Operation, kernel: ir.Operation, values: Sequence[ir.Value]) -> None:
    for value in values:
        body_of(kernel).add_argument(value.type, kernel.location)
    types = [each.type for each in body_of(kernel).arguments]
    kernel.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, []))
    segments = list(ir.DenseI32ArrayAttr(call.attributes["operandSegmentSizes"]))
    segments[-2] += len(values)
    attributes = attributes_of(call) | {"operandSegmentSizes": ir.DenseI32ArrayAttr.get(segments)}
    ir.Operation.create(
        call.name, [], [*call.operands, *values], attributes, ip=ir.InsertionPoint(call)
    )
    call.erase()


def as_value(number: Number) -> ir.Value:
    return index_constant(number) if isinstance(number, int) else number


def memory_behind(value: ir.Value) -> ir.Value:
    """The kernel argument that a descriptor or a loaded vector comes from."""
    while op := producer(value):
        value = op.operands[0]
    return value
