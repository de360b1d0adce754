"""Descriptors of matrices inside strided, batched or dynamic memrefs.

LLVM 22 ignores a memref's offset in a descriptor. It finds a matrix of a batch through a subview,
and a dynamic size through the memref, and either stops the distribution to lanes.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mlir import ir
from mlir.dialects import arith, gpu, llvm, memref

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
from xeschedule.program.indices import Axis, Index, as_expr, dot, product
from xeschedule.program.shapes import delinearize, shape_of
from xeschedule.program.spec import KernelSpec, View
from xeschedule.schedule.builtins import advanced
from xeschedule.schedule.memrefs import DYNAMIC
from xeschedule.schedule.scalars import emit

Number: TypeAlias = "int | ir.Value"
GLOBAL_MEMORY = 1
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
        count = len(spec.views)
        pass_arguments(module, range(count, count + len(spec.symbols)))
        self._spec, self._inside = spec, kernel_arguments(module)
        self._symbols: dict[Expr, ir.Value] = {
            symbol: self._inside[at] for at, symbol in enumerate(spec.symbols, count)
        }

    def view(self, memory: ir.Value) -> View:
        return self._spec.views[next(at for at, x in self._inside.items() if x == memory)]

    def coordinates(self) -> dict[Expr, ir.Value]:
        """The symbols, and this workgroup's place along each axis before the last two."""
        batch = self._spec.axes[:-2]
        z = Axis("z", product(shape_of(batch)))
        indices = [as_expr(each) for each in delinearize(z, shape_of(batch))]
        places = emit(indices, self._symbols | {z: gpu.block_id(gpu.Dimension.z)})
        return self._symbols | dict(zip(batch, places, strict=True))

    def load(self, load: Expr, indices: Sequence[ir.Value]) -> ir.Value:
        """One element, in this lane."""
        surface = self.surface(self._inside[load.label], len(indices))
        steps = map(arith.muli, indices, map(as_value, surface.strides))
        index = functools.reduce(arith.addi, steps, index_constant(0))
        return load_element(surface.address, index, element_type(load.dtype))

    def surface(self, memory: ir.Value, rank: int) -> Surface:
        """The last `rank` dimensions. Any others are the batch, which the grid's z runs through."""
        view = self.view(memory)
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


def kernel_arguments(module: ir.Module) -> dict[int, ir.Value]:
    """The kernel's own value for each of the host's arguments that it takes, by position."""
    (call,), (kernel,) = find(module, "gpu.launch_func"), find(module, "gpu.func")
    pairs = zip(list(call.operands)[_LAUNCH_SIZES:], body_of(kernel).arguments, strict=True)
    return {ir.BlockArgument(x).arg_number: inside for x, inside in pairs if not producer(x)}


def pass_arguments(module: ir.Module, positions: Iterable[int]) -> None:
    """Have the kernel take these arguments of the host's function too, and all in their types."""
    (call,), (kernel,) = find(module, "gpu.launch_func"), find(module, "gpu.func")
    host, taken = body_of(call.parent).arguments, kernel_arguments(module)
    values = [host[at] for at in dict.fromkeys(positions) if at not in taken]
    for at, inside in taken.items():
        inside.set_type(host[at].type)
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


def load_element(address: ir.Value, index: ir.Value, type: ir.Type) -> ir.Value:
    """From global memory at an i64 address. It is moved as an integer, since SPIR-V lacks bf16."""
    base = llvm.inttoptr(llvm.PointerType.get(GLOBAL_MEMORY), address)
    bits = ir.IntegerType.get_signless(type.width)
    place = advanced(base, str(bits), arith.index_cast(address.type, index))
    return arith.bitcast(type, llvm.load(bits, place, alignment=type.width // 8))


def as_value(number: Number) -> ir.Value:
    return index_constant(number) if isinstance(number, int) else number


def memory_behind(value: ir.Value) -> ir.Value:
    """The kernel argument that a descriptor or a loaded vector comes from."""
    while op := producer(value):
        value = op.operands[0]
    return value
