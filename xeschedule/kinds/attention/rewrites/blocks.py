"""One lane's part of the 2-D block loads, stores and prefetches of a workgroup's tile."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, memref, vector

from xeschedule.mlir_support import attributes_of, element_type, index_constant
from xeschedule.schedule.llvm22.surfaces import Number, Surface, as_value
from xeschedule.schedule.llvm22.view_loads import offsets_of
from xeschedule.schedule.memrefs import DYNAMIC
from xeschedule.schedule.tile_layout import TileLayout
from xeschedule.targets import BASE_ALIGNMENT, BLOCK_COLUMNS, DPAS_K, DPAS_M, LANES, MAX_BLOCKS

WIDTH = MAX_BLOCKS * BLOCK_COLUMNS


class Blocks:
    """Rows and columns count from the corner of the tile that an access names."""

    def __init__(self) -> None:
        self._descriptors: dict[tuple[ir.Value, str], ir.Value] = {}

    def load(
        self, op: ir.Operation, row: ir.Value, column: int, rows: int, blocks: int, packed: bool
    ) -> ir.Value:
        element = op.result.type.element_type
        descriptor = self._descriptor(op.operands[0], rows, element, blocks)
        type = ir.VectorType.get([rows * blocks], element)
        more = {"packed": ir.UnitAttr.get()} if packed else {}
        return _access(op, [type], [descriptor, *_corner(op, row, column)], more).result

    def load_transposed(self, op: ir.Operation, row: int, column: int) -> ir.Value:
        """There is no 16-bit transposing load, but the 32-bit one gives B's pairs of elements."""
        i32 = element_type("i32")
        descriptor = self._descriptor(op.operands[0], LANES, i32, pairs=True)
        y, x = _corner(op, index_constant(row), 0)
        x = plus(_half(x), column // 2)
        more = {"transpose": ir.DenseI64ArrayAttr.get([1, 0])}
        pairs = _access(op, [ir.VectorType.get([DPAS_K // 2], i32)], [descriptor, y, x], more)
        return vector.bitcast(
            ir.VectorType.get([DPAS_K], op.result.type.element_type), pairs.result
        )

    def store(self, op: ir.Operation, value: ir.Value, row: ir.Value, column: int) -> None:
        descriptor = self._descriptor(op.operands[1], DPAS_M, value.type.element_type)
        y, x = offsets_of(op)
        _access(op, [], [value, descriptor, arith.addi(y, row), plus(x, column)])

    def prefetch(
        self, op: ir.Operation, subgroup: ir.Value, layout: TileLayout, element: ir.Type
    ) -> None:
        """This subgroup's tile."""
        (down, across), (rows, columns) = layout.sg_layout, layout.sg_data
        height = layout.inst_data[0]
        descriptor = self._descriptor(op.operands[0], height, element, MAX_BLOCKS)
        y, x = offsets_of(op)
        tile_row = arith.remui(arith.divui(subgroup, index_constant(across)), index_constant(down))
        tile_column = arith.remui(subgroup, index_constant(across))
        y = arith.addi(y, arith.muli(tile_row, index_constant(rows)))
        x = arith.addi(x, arith.muli(tile_column, index_constant(columns)))
        for row in range(0, rows, height):
            for column in range(0, columns, WIDTH):
                _access(op, [], [descriptor, plus(y, row), plus(x, column)])

    def _descriptor(
        self, whole: ir.Value, rows: int, element: ir.Type, blocks: int = 1, pairs: bool = False
    ) -> ir.Value:
        """Of the same surface as `whole`. With `pairs`, two of its elements count as one."""
        shape = f"{rows}x{BLOCK_COLUMNS // 2 if pairs else BLOCK_COLUMNS}x{element}"
        if blocks > 1:
            shape += f", #xegpu.block_tdesc_attr<array_length = {blocks}>"
        if (whole, shape) not in self._descriptors:
            with ir.InsertionPoint(whole.owner):
                surface = _surface(whole.owner.operation)
                if pairs:
                    (height, width), (pitch, _) = surface.shape, surface.strides
                    surface = Surface(surface.address, [height, _half(width)], [_half(pitch), 1])
                type = ir.Type.parse(f"!xegpu.tensor_desc<{shape}>")
                self._descriptors[whole, shape] = surface.descriptor(type)
        return self._descriptors[whole, shape]


def plus(index: ir.Value, number: int) -> ir.Value:
    return arith.addi(index, index_constant(number)) if number else index


def _corner(load: ir.Operation, row: ir.Value, column: int) -> list[ir.Value]:
    """Intel's compiler gives a register to the descriptor of each load whose column is a constant.

    Loads whose columns are one unknown plus a constant share one. So add the base's misalignment,
    which is zero.
    """
    y, x = offsets_of(load)
    base = arith.index_cast(ir.IndexType.get(), _surface(load.operands[0].owner.operation).address)
    zero = arith.andi(base, index_constant(BASE_ALIGNMENT - 2))
    return [arith.addi(y, row), plus(arith.addi(x, zero), column)]


def _half(number: Number) -> ir.Value:
    return arith.shrui(as_value(number), index_constant(1))


def _surface(descriptor: ir.Operation) -> Surface:
    source = descriptor.operands[0]
    if not isinstance(source.type, ir.MemRefType):
        return Surface.of_descriptor(descriptor)
    strides, offset = source.type.get_strides_and_offset()
    address = memref.extract_aligned_pointer_as_index(source)
    address = plus(address, offset * source.type.element_type.width // 8)
    return Surface(arith.index_cast(element_type("i64"), address), source.type.shape, strides)


def _access(
    like: ir.Operation,
    types: Sequence[ir.Type],
    operands: Sequence[ir.Value],
    more: dict[str, ir.Attribute] | None = None,
) -> ir.Operation:
    attributes = {
        name: each for name, each in attributes_of(like).items() if name.endswith("_hint")
    }
    attributes["const_offsets"] = ir.DenseI64ArrayAttr.get([DYNAMIC, DYNAMIC])
    return ir.Operation.create(like.name, types, operands, attributes | (more or {}))
