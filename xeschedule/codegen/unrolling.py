"""Tell Intel's compiler how far to unroll the innermost loops.

Left to itself it unrolls a short loop whole, loads too far ahead, and spills. LLVM 22's SPIR-V
back end drops loop hints for kernels, so ours goes into the binary.
"""

from __future__ import annotations

import struct

HEADER_WORDS = 5
OP_LOOP_MERGE, OP_LABEL, OP_BRANCH_CONDITIONAL = 246, 248, 250
DONT_UNROLL, PARTIAL_COUNT = 0x2, 0x100


def hint_unrolling(spirv: bytes, factor: int) -> bytes:
    """Each loop that is one block, which branches to itself, gets the hint."""
    control = [PARTIAL_COUNT, factor] if factor > 1 else [DONT_UNROLL]
    words = struct.unpack(f"<{len(spirv) // 4}I", spirv)
    hinted, at, label = list(words[:HEADER_WORDS]), HEADER_WORDS, None
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        if opcode == OP_LABEL:
            label = words[at + 1]
        elif opcode == OP_BRANCH_CONDITIONAL and label in (targets := words[at + 2 : at + 4]):
            operands = [targets[targets[0] == label], label, *control]  # the exit comes first
            hinted += [(1 + len(operands)) << 16 | OP_LOOP_MERGE, *operands]
        hinted += words[at : at + length]
        at += length
    return struct.pack(f"<{len(hinted)}I", *hinted)
