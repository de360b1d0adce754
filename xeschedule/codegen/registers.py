"""Put the register mode inside the SPIR-V, for runtimes that pass no build options."""

from __future__ import annotations

import struct

from xeschedule.codegen.unrolling import HEADER_WORDS
from xeschedule.targets import THREADS_PER_ENGINE

OP_ENTRY_POINT, OP_DECORATE, OP_DECORATE_STRING = 15, 71, 5632
USER_SEMANTIC = 5635


def request_registers(spirv: bytes, grf: int) -> bytes:
    """Intel's compiler takes the mode from an annotation of the kernel, as a count of threads."""
    words = struct.unpack(f"<{len(spirv) // 4}I", spirv)
    at = HEADER_WORDS
    while (opcode := words[at] & 0xFFFF) != OP_DECORATE:  # Every kernel has decorations.
        if opcode == OP_ENTRY_POINT:
            kernel = words[at + 2]
        at += words[at] >> 16
    text = f"num-thread-per-eu {THREADS_PER_ENGINE[grf]}".encode()
    text += bytes(4 - len(text) % 4)
    head = struct.pack(
        "<3I", (3 + len(text) // 4) << 16 | OP_DECORATE_STRING, kernel, USER_SEMANTIC
    )
    return spirv[: 4 * at] + head + text + spirv[4 * at :]
