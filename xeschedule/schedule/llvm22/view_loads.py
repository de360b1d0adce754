"""One lane's loads from descriptors that are column-major, or have strides of zero.

LLVM 22 distributes a load from such a descriptor, but no 2-D block load can read it.
"""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, gpu, llvm, vector

from xeschedule.mlir_support import element_type, find, index_constant, producer
from xeschedule.schedule.llvm22.surfaces import (
    GLOBAL_MEMORY,
    Number,
    Surface,
    as_value,
    load_element,
)
from xeschedule.schedule.memrefs import DYNAMIC
from xeschedule.schedule.plan import Plan, rewrite
from xeschedule.targets import BLOCK_COLUMNS, LANES

NO_MEMORY = (0, 0)  # the shape of a surface whose every element is its own address


@dataclass(frozen=True)
class _Block:
    surface: Surface
    row: ir.Value
    column: ir.Value
    type: ir.VectorType  # of a lane's column

    def base(self) -> ir.Value:
        return llvm.inttoptr(llvm.PointerType.get(GLOBAL_MEMORY), self.surface.address)


@rewrite()
def lower_view_loads(module: ir.Module, plan: Plan) -> None:
    """A column-major load becomes a transposing message; a broadcast one, plain loads."""
    for load in find(module, "xegpu.load_nd"):
        descriptor = producer(load.operands[0])
        if descriptor is None or "const_strides" not in descriptor.attributes:
            continue
        surface = Surface.of_descriptor(descriptor)
        is_broadcast = any(isinstance(each, int) and each == 0 for each in surface.strides)
        if not is_broadcast and isinstance(surface.strides[1], int) and surface.strides[1] == 1:
            continue
        with ir.InsertionPoint(load):
            row, column = offsets_of(load)
            block = _Block(surface, row, column, load.result.type)
            value = _broadcast(block) if is_broadcast else _transposed(block)
        load.result.replace_all_uses_with(value)
        load.erase()


def offsets_of(access: ir.Operation, before: ir.Operation | None = None) -> list[ir.Value]:
    """The row and column of a load or store."""
    dynamic = (value for value in access.operands if isinstance(value.type, ir.IndexType))
    with ir.InsertionPoint(before or access):
        return [
            next(dynamic) if offset == DYNAMIC else index_constant(offset)
            for offset in ir.DenseI64ArrayAttr(access.attributes["const_offsets"])
        ]


def _broadcast(block: _Block) -> ir.Value:
    strides = block.surface.strides
    if strides[0]:
        rows = [arith.addi(block.row, index_constant(n)) for n in range(block.type.shape[0])]
        return vector.from_elements(block.type, [_element(block, 0, row) for row in rows])
    column = arith.addi(block.column, gpu.lane_id()) if strides[1] else index_constant(0)
    return vector.broadcast(block.type, _element(block, 1, column))


def _element(block: _Block, axis: int, position: ir.Value) -> ir.Value:
    """Past the vector's end this gives zero, as a block read would."""
    element = block.type.element_type
    surface, i64 = block.surface, element_type("i64")
    if tuple(surface.shape) == NO_MEMORY:
        return arith.trunci(element, arith.addi(surface.address, arith.index_cast(i64, position)))
    bits = ir.IntegerType.get_signless(element.width)
    inside = arith.cmpi(arith.CmpIPredicate.ult, position, as_value(surface.shape[axis]))
    index = arith.select(inside, position, index_constant(0))
    loaded = load_element(surface.address, arith.muli(index, as_value(surface.strides[axis])), bits)
    return arith.bitcast(element, arith.select(inside, loaded, arith.constant(bits, 0)))


def _transposed(block: _Block) -> ir.Value:
    """There is no 16-bit transposing message, but the 32-bit one moves pairs of elements.

    It gives lane l sixteen neighbours from row l in memory, which is column l of the view.
    """
    i32, pairs = element_type("i32"), BLOCK_COLUMNS // 2
    (columns, rows), (_, stride) = block.surface.shape, block.surface.strides  # as in memory

    def times(number: Number, factor: int) -> ir.Value:
        if isinstance(number, int):
            return arith.constant(i32, number * factor)
        return arith.muli(arith.index_cast(i32, number), arith.constant(i32, factor))

    width, height, pitch = times(columns, 2), times(rows, 1), times(stride, 2)
    x = arith.shrui(arith.index_cast(i32, block.row), arith.constant(i32, 1))
    shape = {"elem_size_in_bits": 32, "tile_width": pairs, "tile_height": LANES, "v_blocks": 1}
    attributes = {name: ir.IntegerAttr.get(i32, value) for name, value in shape.items()}
    attributes["transpose"] = ir.BoolAttr.get(True)
    attributes["pack_register"] = ir.BoolAttr.get(False)
    attributes["cache_control"] = ir.Attribute.parse("#xevm.load_cache_control<L1c_L2uc_L3c>")
    operands = [block.base(), width, height, pitch, x, arith.index_cast(i32, block.column)]
    message = ir.Operation.create(
        "xevm.blockload2d", [ir.VectorType.get([pairs], i32)], operands, attributes
    )
    return vector.bitcast(block.type, message.result)
