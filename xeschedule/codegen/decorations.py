"""What Intel's compiler has to be told, and LLVM 22's SPIR-V back end drops or lacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xeschedule.codegen.words import (
    OP_CAPABILITY,
    OP_DECORATE,
    OP_EXTENSION,
    Instruction,
    decode,
    encode,
    imports,
    words_of,
)
from xeschedule.targets import THREADS_PER_ENGINE

OP_ENTRY_POINT, OP_FUNCTION_CALL, OP_DECORATE_STRING = 15, 57, 5632
OP_LOOP_MERGE, OP_LABEL, OP_BRANCH_CONDITIONAL = 246, 248, 250
DONT_UNROLL, PARTIAL_COUNT = 0x2, 0x100
USER_SEMANTIC = 5635
# From SPV_INTEL_cache_controls.
CACHE_CONTROLS, CACHE_CONTROL_LOAD, CACHE_CONTROL_STORE = 6441, 6442, 6443
L1, UNCACHED, CACHED = 0, 0, 1


def decorate(spirv: bytes, unroll: int | None, registers: int) -> bytes:
    code = decode(spirv)
    controls = _cache_controls(code)
    at = _first(code, OP_DECORATE)  # Every kernel has decorations.
    code[at:at] = [_register_mode(code, registers), *controls]
    if controls:
        at = next(n for n, each in enumerate(code) if each.opcode != OP_CAPABILITY)
        extension = Instruction(OP_EXTENSION, words_of("SPV_INTEL_cache_controls"))
        code[at:at] = [Instruction(OP_CAPABILITY, (CACHE_CONTROLS,)), extension]
    return encode(spirv, _with_unrolling(code, unroll) if unroll else code)


def _register_mode(code: Sequence[Instruction], registers: int) -> Instruction:
    """For runtimes that pass no build options. It is given as a count of threads."""
    kernel = code[_first(code, OP_ENTRY_POINT)].operands[1]
    text = words_of(f"num-thread-per-eu {THREADS_PER_ENGINE[registers]}")
    return Instruction(OP_DECORATE_STRING, (kernel, USER_SEMANTIC, *text))


def _cache_controls(code: Sequence[Instruction]) -> list[Instruction]:
    """2-D block loads and prefetches are cached in L1, and stores pass it by, as oneDNN's do.

    L3 is left to the compiler, which caches and writes back there: spirv-val would refuse a second
    decoration of one pointer, although the extension allows it.
    """
    names, controls = imports(code), []
    for opcode, words in code:
        if opcode == OP_FUNCTION_CALL and "2d_block" in (name := names.get(words[2], "")):
            is_store = "2d_block_write" in name
            control = (
                (CACHE_CONTROL_STORE, L1, UNCACHED)
                if is_store
                else (CACHE_CONTROL_LOAD, L1, CACHED)
            )
            controls.append(Instruction(OP_DECORATE, (words[3], *control)))
    return list(dict.fromkeys(controls))


def _with_unrolling(code: Sequence[Instruction], factor: int) -> Iterator[Instruction]:
    """Left to itself, the compiler unrolls a short loop whole, loads too far ahead, and spills.

    Each loop that is one block, which branches to itself, gets a hint: the factor if it has DPAS,
    and otherwise to stay rolled.
    """
    products = {function for function, name in imports(code).items() if "_matrix_mad_" in name}
    label, has_dpas = 0, False
    for instruction in code:
        opcode, words = instruction
        if opcode == OP_LABEL:
            (label,), has_dpas = words, False
        elif opcode == OP_FUNCTION_CALL:
            has_dpas |= words[2] in products
        elif opcode == OP_BRANCH_CONDITIONAL and label in words[1:3]:
            way_out = words[2] if words[1] == label else words[1]
            control = (PARTIAL_COUNT, factor) if has_dpas and factor > 1 else (DONT_UNROLL,)
            yield Instruction(OP_LOOP_MERGE, (way_out, label, *control))
        yield instruction


def _first(code: Sequence[Instruction], opcode: int) -> int:
    return [each.opcode for each in code].index(opcode)
