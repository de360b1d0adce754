"""What can be counted in machine code: registers, scratch, and the K loop's instruction mix."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import yaml

LABEL = re.compile(r"(\w+):")
# An optional (predicate), the opcode with its .suffixes, and the operands.
INSTRUCTION = re.compile(r"(?:\([^)]*\)\s*)?([a-z]\w*)\S*\s*(.*)")
WIDTH = re.compile(r"\((\d+)\|M\d+\)")  # comes before the operands: (16|M0)
SYMBOLS = "Intel_Symbol_Table_Void_Program"  # a dummy kernel, there when tables of constants are
FILLER = "illegal"  # pads the end of a kernel


class Instruction(NamedTuple):
    opcode: str
    text: str  # from the opcode on, with the disassembler's comment


@dataclass(frozen=True)
class NativeStats:
    """Counts, not times. Intel's compiler may unroll the loop, so compare them per DPAS."""

    registers: int
    scratch_bytes: int  # spills and private arrays
    # In one pass through the K loop; in the whole kernel if no loop is left, as `looped` tells.
    dpas: int
    messages: int
    other: int
    looped: bool
    instructions: int  # in the whole kernel

    @property
    def other_per_dpas(self) -> float:
        return self.other / max(self.dpas, 1)

    @property
    def messages_per_dpas(self) -> float:
        return self.messages / max(self.dpas, 1)


def count(assembly: str, ze_info: str) -> NativeStats:
    (kernel,) = (each for each in yaml.safe_load(ze_info)["kernels"] if each["name"] != SYMBOLS)
    environment = kernel["execution_env"]
    scratch = max(
        environment.get("spill_size", 0) + environment.get("private_size", 0),
        sum(buffer["size"] for buffer in kernel.get("per_thread_memory_buffers", [])),
    )
    code, loops = _parse(assembly)
    k_loop = max(loops, key=_dpas, default=[])
    looped = _dpas(k_loop) > 0
    mix = Counter(_kind(each.opcode) for each in (k_loop if looped else code))
    return NativeStats(
        environment["grf_count"],
        scratch,
        mix["dpas"],
        mix["message"],
        mix["other"],
        looped,
        len(code),
    )


def count_wide(assembly: str, lanes: int) -> int:
    """The instructions of at least so many lanes, messages apart."""
    lines = (INSTRUCTION.fullmatch(line.strip()) for line in assembly.splitlines())
    widths = (WIDTH.match(each[2]) for each in lines if each and _kind(each[1]) != "message")
    return sum(int(width[1]) >= lanes for width in widths if width)


def loops_of(assembly: str) -> list[Sequence[Instruction]]:
    """From each label to a branch back to it. One with DPAS hides the loops around it."""
    return _parse(assembly)[1]


def _parse(assembly: str) -> tuple[list[Instruction], list[Sequence[Instruction]]]:
    code: list[Instruction] = []
    spans: list[tuple[int, int]] = []
    labels: dict[str, int] = {}
    for line in map(str.strip, assembly.splitlines()):
        text = line.split("//")[0].strip()
        if label := LABEL.fullmatch(text):
            labels[label[1]] = len(code)
        elif (found := INSTRUCTION.fullmatch(text)) and found[1] != FILLER:
            code.append(Instruction(found[1], line[found.start(1) :]))
            spans += [(labels[word], len(code)) for word in found[2].split() if word in labels]
    inner = [(a, b) for a, b in spans if _dpas(code[a:b])]
    return code, [
        code[start:end]
        for start, end in spans
        if not any(start <= a and b <= end and b - a < end - start for a, b in inner)
    ]


def _dpas(code: Sequence[Instruction]) -> int:
    return sum(each.opcode == "dpas" for each in code)


def _kind(opcode: str) -> str:
    if opcode == "dpas":
        return "dpas"
    return "message" if opcode.startswith("send") else "other"
