"""What can be counted in machine code: registers, scratch, and the K loop's instruction mix."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import yaml

LABEL = re.compile(r"(\w+):")
# An optional (predicate), the opcode with its .suffixes, and the operands.
INSTRUCTION = re.compile(r"(?:\([^)]*\)\s*)?([a-z]\w*)\S*\s*(.*)")
WIDTH = re.compile(r"\((\d+)\|M\d+\)")  # comes before the operands: (16|M0)
SYMBOLS = "Intel_Symbol_Table_Void_Program"  # a dummy kernel, there when tables of constants are
FILLER = "illegal"  # pads the end of a kernel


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
    opcodes, loops = _parse(assembly)
    k_loop = max(loops, key=lambda loop: loop.count("dpas"), default=[])
    looped = "dpas" in k_loop
    mix = Counter(map(_kind, k_loop if looped else opcodes))
    return NativeStats(
        environment["grf_count"],
        scratch,
        mix["dpas"],
        mix["message"],
        mix["other"],
        looped,
        len(opcodes),
    )


def count_wide(assembly: str, lanes: int) -> int:
    """The instructions of at least so many lanes, messages apart."""
    lines = (INSTRUCTION.fullmatch(line.strip()) for line in assembly.splitlines())
    widths = (WIDTH.match(each[2]) for each in lines if each and _kind(each[1]) != "message")
    return sum(int(width[1]) >= lanes for width in widths if width)


def _parse(assembly: str) -> tuple[list[str], list[Sequence[str]]]:
    """All opcodes, and those from each label to a branch back to it."""
    opcodes: list[str] = []
    loops: list[Sequence[str]] = []
    labels: dict[str, int] = {}
    for line in assembly.splitlines():
        text = line.split("//")[0].strip()
        if label := LABEL.fullmatch(text):
            labels[label[1]] = len(opcodes)
        elif (instruction := INSTRUCTION.fullmatch(text)) and instruction[1] != FILLER:
            opcodes.append(instruction[1])
            loops += [opcodes[labels[word] :] for word in instruction[2].split() if word in labels]
    return opcodes, loops


def _kind(opcode: str) -> str:
    if opcode == "dpas":
        return "dpas"
    return "message" if opcode.startswith("send") else "other"
