"""Tell Intel's compiler how far to unroll the K loop.

Left to itself it unrolls a short loop whole, loads too far ahead, and spills. LLVM 22's SPIR-V
back end drops loop hints for kernels, so ours goes into the binary.
"""

from __future__ import annotations

import struct

from xeschedule.params.record import Params
from xeschedule.params.rules import dpas_per_step

MOST_DPAS = 256  # in one pass; a longer body would only crowd the instruction cache
HEADER_WORDS = 5
OP_LOOP_MERGE, OP_LABEL, OP_BRANCH_CONDITIONAL = 246, 248, 250
DONT_UNROLL, PARTIAL_COUNT = 0x2, 0x100


def unroll_factor(params: Params, k: int) -> int:
    """Up to four steps at a time, which saves nearly all that unrolling can.

    With a factor that leaves a remainder, the compiler would again unroll the whole loop.
    """
    steps, dpas = params.k_steps(k), dpas_per_step(params.sg_d0, params.sg_d1, params.k)
    return next((n for n in (4, 3, 2) if steps % n == 0 and steps > n and n * dpas <= MOST_DPAS), 1)


def hint_unrolling(spirv: bytes, factor: int) -> bytes:
    """The K loop is the one block that branches to itself."""
    control = [PARTIAL_COUNT, factor] if factor > 1 else [DONT_UNROLL]
    words = struct.unpack(f"<{len(spirv) // 4}I", spirv)
    at, label = HEADER_WORDS, None
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        if opcode == OP_LABEL:
            label = words[at + 1]
        elif opcode == OP_BRANCH_CONDITIONAL and label in (targets := words[at + 2 : at + 4]):
            operands = [targets[targets[0] == label], label, *control]  # the exit comes first
            merge = [(1 + len(operands)) << 16 | OP_LOOP_MERGE, *operands]
            return spirv[: 4 * at] + struct.pack(f"<{len(merge)}I", *merge) + spirv[4 * at :]
        at += length
    return spirv
