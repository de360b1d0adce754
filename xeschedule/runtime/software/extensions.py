"""The extensions of SPIR-V that a GPU's kernels use and the CPU device refuses."""

from __future__ import annotations

from xeschedule.codegen.decorations import CACHE_CONTROL_LOAD, CACHE_CONTROL_STORE, CACHE_CONTROLS
from xeschedule.codegen.words import (
    OP_CAPABILITY,
    OP_DECORATE,
    OP_EXTENSION,
    Instruction,
    decode,
    encode,
    words_of,
)

OP_CONTROL_BARRIER = 224
SPLIT_BARRIER, OP_ARRIVE, OP_WAIT = 6141, 6142, 6143  # from SPV_INTEL_split_barrier
DECLARATIONS = (
    Instruction(OP_CAPABILITY, (CACHE_CONTROLS,)),
    Instruction(OP_CAPABILITY, (SPLIT_BARRIER,)),
    Instruction(OP_EXTENSION, words_of("SPV_INTEL_cache_controls")),
    Instruction(OP_EXTENSION, words_of("SPV_INTEL_split_barrier")),
)
# What `without_extensions` does, for OpenCL C.
WHOLE_BARRIER = """\
#define intel_work_group_barrier_arrive(flags)
#define intel_work_group_barrier_wait(flags) barrier(flags)
"""


def without_extensions(spirv: bytes) -> bytes:
    """Cache controls are only hints. A split barrier becomes a whole one where it waits.

    By cl_intel_split_work_group_barrier, a wait ends once all have arrived, and all must wait if
    any does. So those that have come to the wait have arrived, and none is missing there.
    """

    def is_kept(each: Instruction) -> bool:
        if each.opcode == OP_DECORATE:
            return each.operands[1] not in (CACHE_CONTROL_LOAD, CACHE_CONTROL_STORE)
        return each.opcode != OP_ARRIVE and each not in DECLARATIONS

    code = (
        each._replace(opcode=OP_CONTROL_BARRIER) if each.opcode == OP_WAIT else each
        for each in filter(is_kept, decode(spirv))
    )
    return encode(spirv, code)
