"""Native code from ocloc, Intel's offline compiler."""

from __future__ import annotations

import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from xeschedule.codegen.build import Launch
from xeschedule.codegen.counts import SYMBOLS, NativeStats, count
from xeschedule.errors import CompileError
from xeschedule.targets import Target
from xeschedule.tools import find_tool, require_tool


@dataclass(frozen=True)
class Native:
    binary: bytes = field(repr=False)
    assembly: str = field(repr=False)
    stats: NativeStats


def ocloc_version() -> str | None:
    if not find_tool("ocloc"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        return _ocloc(Path(folder), "--version").strip()


def build_binary(code: bytes | str, options: str, target: Target) -> bytes:
    """From SPIR-V, or from OpenCL C."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel").write_bytes(code if isinstance(code, bytes) else code.encode())
        words = ["compile", "-file", "kernel", "-o", "native", "-device", target.ocloc_device]
        words += ["-spirv_input"] * isinstance(code, bytes)
        words += ["-options", options] * bool(options)
        _ocloc(folder, *words)
        return (folder / "native").read_bytes()


def build_native(launch: Launch, target: Target, source: str | None = None) -> Native:
    """Build and count a kernel's SPIR-V, or else the OpenCL C in `source`."""
    binary = build_binary(launch.spirv if source is None else source, launch.build_options, target)
    assembly, ze_info = _disassemble(binary, target)
    return Native(binary, assembly, count(assembly, ze_info))


def _disassemble(binary: bytes, target: Target) -> tuple[str, str]:
    """The assembly of a binary's one kernel, and its `.ze_info` section."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "native").write_bytes(binary)
        _ocloc(folder, "disasm", "-file", "native", "-device", target.ocloc_device, "-dump", "dump")
        listings = [p for p in folder.glob("dump/.text.*.asm") if SYMBOLS not in p.name]
        if not listings:
            raise CompileError("ocloc could not disassemble; it needs IGC's libiga64.so", "native")
        return listings[0].read_text(), (folder / "dump" / ".ze_info").read_text()


def _ocloc(folder: Path, *words: str) -> str:
    command = [str(require_tool("ocloc").absolute()), *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        lines = (done.stdout + done.stderr).strip().splitlines()[:8]
        details = "".join(f"\n  {line[:300]}" for line in lines)
        raise CompileError(
            f"ocloc {words[0]} failed with status {done.returncode}{details}", "native"
        )
    return done.stdout
