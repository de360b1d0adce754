"""Block messages. They also name things: a coordinate is a row or a column of some buffer."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from xeschedule.insight.opencl_c.code import Code, Message
from xeschedule.insight.opencl_c.values import (
    PROLOGUE,
    CType,
    Value,
    Variable,
    below,
    node,
    without_bitcast,
)


def read(code: Code, op: ir.Operation, surface: Sequence[Value], type: CType) -> Value:
    """A block is a private variable, which takes its type from the pieces that are used."""
    kind = "read"
    kind += "_transform" * op.attributes["pack_register"].value
    kind += "_transpose" * op.attributes["transpose"].value
    buffer = _buffer_of(surface[0])
    place = _name_coordinates(code, op, surface, f"{buffer}_")
    block = node("block", type, data=(Variable(buffer, place), 0), depth=code.depth)
    code.statements.append(Message(_builtin(op, kind), tuple(surface), block, type.scalar, True))
    return block


def prefetch(code: Code, op: ir.Operation, *surface: Value) -> None:
    _name_coordinates(code, op, surface, f"{_buffer_of(surface[0])}_prefetch_")
    code.statements.append(Message(_builtin(op, "prefetch"), surface))


def write(code: Code, op: ir.Operation, *operands: Value) -> None:
    surface, value = operands[:-1], without_bitcast(operands[-1])
    place = _name_coordinates(code, op, surface, "")
    for each in below([value]):
        if each.op == "variable" and each.data[0].stem == "acc":
            each.data[0].suffix = place
    if value.op not in ("variable", "block"):
        value = code.declare("out", code.outline("epilogue", value), place)
    code.statements.append(Message(_builtin(op, "write"), surface, value, operands[-1].type.scalar))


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
