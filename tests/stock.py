"""Apply our schedules with Debian's own mlir-opt."""

import re
import shlex
import struct
import subprocess
from dataclasses import replace

import stock_llvm
from support import cli


def emit(*words):
    done = cli("emit", *words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def words_for(problem, given):
    return [*problem.flags(), *(f"--set={key}={value}" for key, value in given.items())]


def apply_stock(folder, version, words, stage):
    """Run the very command that the schedule's header gives."""
    schedule = emit(*words, "--schedule", "--llvm", version, "--stop-at", stage)
    (folder / "schedule.mlir").write_text(schedule)
    (folder / "payload.mlir").write_text(emit(*words, "--stop-at", "initial"))
    program, *options = shlex.split(re.search(r"//   (mlir-opt.*)", schedule)[1])
    command = [stock_llvm.require_tool(program), *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:3000]
    return done.stdout


def bf16_as_half(launch):
    """The CPU device lacks SPV_KHR_bfloat16. Where bf16 is only moved, any 16-bit type will do."""
    words = struct.unpack(f"<{len(launch.spirv) // 4}I", launch.spirv)
    kept, at = list(words[:5]), 5
    while at < len(words):
        instruction = words[at : at + (words[at] >> 16)]
        at += len(instruction)
        opcode, raw = instruction[0] & 0xFFFF, struct.pack(f"<{len(instruction)}I", *instruction)
        if opcode == 22 and len(instruction) == 4:  # OpTypeFloat, with an encoding
            instruction = (3 << 16 | 22, *instruction[1:3])
        elif opcode == 17 and instruction[1] == 5116:  # OpCapability BFloat16TypeKHR
            instruction = (instruction[0], 9)  # Float16
        elif opcode == 10 and b"bfloat16" in raw:  # OpExtension
            continue
        kept += instruction
    return replace(launch, spirv=struct.pack(f"<{len(kept)}I", *kept))
