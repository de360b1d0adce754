"""SPIR-V as a list of instructions, for the small changes that its back end cannot make."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

HEADER_BYTES = 20
OP_EXTENSION, OP_CAPABILITY, OP_DECORATE = 10, 17, 71
LINKAGE_ATTRIBUTES, IMPORT = 41, 1


class Instruction(NamedTuple):
    opcode: int
    operands: tuple[int, ...]


def decode(spirv: bytes) -> list[Instruction]:
    """Raises ValueError if it is damaged."""
    words = struct.unpack_from(f"<{len(spirv) // 4}I", spirv)
    instructions, at = [], HEADER_BYTES // 4
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        if not 0 < length <= len(words) - at:
            raise ValueError("the SPIR-V is damaged or cut short")
        instructions.append(Instruction(opcode, words[at + 1 : at + length]))
        at += length
    return instructions


def encode(original: bytes, instructions: Iterable[Instruction]) -> bytes:
    """Under the header of `original`, so they must use no new ids."""
    words = [
        word
        for opcode, operands in instructions
        for word in ((1 + len(operands)) << 16 | opcode, *operands)
    ]
    return original[:HEADER_BYTES] + struct.pack(f"<{len(words)}I", *words)


def words_of(text: str) -> tuple[int, ...]:
    count = len(text) // 4 + 1
    return struct.unpack(f"<{count}I", text.encode().ljust(4 * count, b"\0"))


def imports(instructions: Sequence[Instruction]) -> dict[int, str]:
    """By id, the names in `OpDecorate %id LinkageAttributes "name" Import`."""
    return {
        words[0]: struct.pack(f"<{len(words) - 2}I", *words[2:]).partition(b"\0")[0].decode()
        for opcode, words in instructions
        if opcode == OP_DECORATE and words[1] == LINKAGE_ATTRIBUTES and words[-1] == IMPORT
    }
