"""Loads and stores. Those of 2-D blocks name each coordinate as a buffer's row or column."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from xeschedule.insight.opencl_c import values as c
from xeschedule.insight.opencl_c.code import Assignment, BlockCall, Code, lacking
from xeschedule.insight.opencl_c.values import (
    PROLOGUE,
    CType,
    Identifier,
    Value,
    below,
    c_type,
    node,
    without_bitcast,
)


def read(code: Code, op: ir.Operation, surface: Sequence[Value], type: CType) -> Value:
    """A block is a private variable, which takes its type from the pieces that are used."""
    kind = "read"
    if op.attributes["pack_register"].value:
        kind += "_transform"
    if op.attributes["transpose"].value:
        kind += "_transpose"
    buffer = _buffer_of(surface[0])
    place = _name_coordinates(code, op, surface, f"{buffer}_")
    block = node("block", type, data=(Identifier(buffer, place), 0), depth=code.depth)
    code.statements.append(BlockCall(_builtin(op, kind), tuple(surface), block, type.scalar, True))
    return block


def prefetch(code: Code, op: ir.Operation, *surface: Value) -> None:
    _name_coordinates(code, op, surface, f"{_buffer_of(surface[0])}_prefetch_")
    code.statements.append(BlockCall(_builtin(op, "prefetch"), surface))


def write(code: Code, op: ir.Operation, *operands: Value) -> None:
    surface, value = operands[:-1], without_bitcast(operands[-1])
    place = _name_coordinates(code, op, surface, "")
    for each in below([value]):
        if each.op == "variable" and each.data[0].stem == "acc":
            each.data[0].suffix = place
    if value.op not in ("variable", "block"):
        value = code.declare("out", code.outline("epilogue", value), place)
    code.statements.append(
        BlockCall(_builtin(op, "write"), surface, value, operands[-1].type.scalar)
    )


def allocate(code: Code, op: ir.Operation) -> Value:
    """An array in shared local memory (SLM)."""
    name = op.attributes["global_name"].value
    array = ir.SymbolTable(op.parent.parent)[name].attributes["global_type"].value
    length, _, dtype = str(array).removeprefix("!llvm.array<").removesuffix(">").split()
    pointer = node("variable", CType(c.SCALARS[dtype], 1, "local"), data=(Identifier(name), 0))
    code.slm[pointer] = int(length)
    return pointer


def element(code: Code, op: ir.Operation, pointer: Value, *index: Value) -> Value:
    if c_type(op.attributes["elem_type"].value).bits != pointer.type.width:
        raise lacking("an llvm.getelementptr in units other than the buffer's")
    position = c.narrowed(index[0]) if index else c.constant(op.attributes["rawConstantIndices"][0])
    return node("+", pointer.type, pointer, position)


def load(code: Code, op: ir.Operation, address: Value) -> Value:
    type = c_type(op.result.type)
    if address.type.pointer == "local":
        return code.declare("part", node("[]", type, _as_pointer(address, type), c.constant(0)))
    pointer, index = address.operands if address.op == "+" else (address, c.constant(0))
    value = node("[]", CType(pointer.type.scalar), pointer, index, depth=code.depth)
    if (buffer := _buffer_of(pointer)) in code.written:  # It has to be read here, and no later.
        value = code.declare(f"{buffer}_value", value)
    return c.bitcast(value, type)


def store(code: Code, op: ir.Operation, value: Value, address: Value) -> None:
    place = node("[]", value.type, _as_pointer(address, value.type), c.constant(0))
    code.statements.append(Assignment(place, value, declares=False))


def _as_pointer(address: Value, type: CType) -> Value:
    return c.cast(address, CType(type.scalar, type.count, address.type.pointer))


def buffer_behind(value: Value) -> str | None:
    """The buffer that `value` is loaded from, element by element."""
    return next((_buffer_of(each.operands[0]) for each in below([value]) if each.op == "[]"), None)


def _buffer_of(pointer: Value) -> str:
    while pointer.operands:
        pointer = pointer.operands[0]
    return pointer.data[0].stem


def _shape(op: ir.Operation) -> tuple[int, int, int]:
    blocks = op.attributes["v_blocks"].value if "v_blocks" in op.attributes else 1
    return op.attributes["tile_height"].value, op.attributes["tile_width"].value, blocks


def _builtin(op: ir.Operation, kind: str) -> str:
    bits = op.attributes["elem_size_in_bits"].value
    return "intel_sub_group_2d_block_{}_{}b_{}r{}x{}c".format(kind, bits, *_shape(op))


def _name_coordinates(code: Code, op: ir.Operation, surface: Sequence[Value], prefix: str) -> str:
    """Gives the block's place among its neighbours, as `_row_column`.

    The name of fewest words wins, so a row that A shares with the output is just `row`.
    """
    base, *_, x, y = surface
    if base.operands:
        code.roles[base] = f"{_buffer_of(base)}_matrix"
    rows, columns, blocks = _shape(op)
    place = ""
    for coordinate, name, size in ((y, "row", rows), (x, "column", columns * blocks)):
        origin, offset = _origin_of(coordinate)
        place += f"_{offset // size}"
        if origin.op not in ("constant", "variable", "call"):
            names = code.roles.get(origin, prefix + name), prefix + name
            code.roles[origin] = min(names, key=lambda each: each.count("_"))
    return place


def _origin_of(value: Value) -> tuple[Value, int]:
    """A coordinate without its constant and its loop counter; and that constant."""
    if value.op == ">>" and (shift := value.operands[1].number):
        origin, offset = _origin_of(value.operands[0])
        return origin, offset >> shift
    offset = value.number or 0
    while value.op == "+" and (value.depth > PROLOGUE or value.operands[1].number):
        offset += value.operands[1].number or 0
        value = value.operands[0]
    return value, offset
