"""Native code from ocloc, Intel's offline compiler."""

from __future__ import annotations

import functools
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from xeschedule import cache
from xeschedule.codegen.build import Launch
from xeschedule.codegen.counts import SYMBOLS, NativeStats, count
from xeschedule.errors import CompileError
from xeschedule.targets import Target
from xeschedule.tools import find_tool, require_tool

SETTINGS = ("IGC_", "NEO", "LD_LIBRARY_PATH")  # how the variables that ocloc and IGC heed begin
# IGC is a library that can be upgraded under the same ocloc, which rewrites this file.
LOADER_CACHE = Path("/etc/ld.so.cache")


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
    parts = (_identity(), type(code).__name__, code, options, target.ocloc_device)
    return cache.cached("native", parts, lambda: _compile(code, options, target))


def _compile(code: bytes | str, options: str, target: Target) -> bytes:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel").write_bytes(code if isinstance(code, bytes) else code.encode())
        words = ["compile", "-file", "kernel", "-o", "native", "-device", target.ocloc_device]
        if isinstance(code, bytes):
            words.append("-spirv_input")
        if options:
            words += ["-options", options]
        _ocloc(folder, *words)
        return (folder / "native").read_bytes()


def build_native(launch: Launch, target: Target, source: str | None = None) -> Native:
    """Build and count a kernel's SPIR-V, or else the OpenCL C in `source`."""
    binary = build_binary(launch.spirv if source is None else source, launch.build_options, target)
    parts = (_identity(), binary, target.ocloc_device)
    listing = cache.cached("assembly", parts, lambda: _disassemble(binary, target))
    assembly, ze_info = json.loads(listing)
    return Native(binary, assembly, count(assembly, ze_info))


def _disassemble(binary: bytes, target: Target) -> bytes:
    """The assembly of a binary's one kernel and its `.ze_info` section, as a JSON list."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "native").write_bytes(binary)
        _ocloc(folder, "disasm", "-file", "native", "-device", target.ocloc_device, "-dump", "dump")
        listings = [p for p in folder.glob("dump/.text.*.asm") if SYMBOLS not in p.name]
        if not listings:
            raise CompileError("ocloc could not disassemble; it needs IGC's libiga64.so", "native")
        texts = [path.read_text() for path in (listings[0], folder / "dump" / ".ze_info")]
        return json.dumps(texts).encode()


def _identity() -> str:
    """All of the machine that can change what ocloc gives."""
    tool = require_tool("ocloc").resolve()
    stamps = [path.stat().st_mtime_ns for path in (tool, LOADER_CACHE) if path.exists()]
    settings = sorted(each for each in os.environ.items() if each[0].startswith(SETTINGS))
    return _with_version(repr((str(tool), stamps, settings)))


@functools.cache
def _with_version(installation: str) -> str:
    return f"{installation} {ocloc_version()}"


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
