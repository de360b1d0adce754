"""Kernels built for a device by its own compiler, and kept in the disk cache."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import warnings
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from xeschedule import cache
from xeschedule.errors import CompileError
from xeschedule.isolation.workers import Failure, Pool, Worker, cores
from xeschedule.runtime import software
from xeschedule.runtime.devices import Device, build, context_of
from xeschedule.runtime.opencl import cl
from xeschedule.runtime.software import builtins, monitor

SECTION = "device"
KERNELS_PER_WORKER = 3  # Starting a worker takes about as long as one or two kernels.
_SPIRV_MAGIC = b"\x03\x02\x23\x07"
_DRIVER_SETTINGS = ("CL_CONFIG_", "IGC_", "NEO")  # how the names of their variables start

Progress = Callable[[int, int], object]  # the kernels built so far, and how many were missing


class Code(NamedTuple):
    name: str
    text: bytes | str  # SPIR-V or OpenCL C
    options: str = ""


def build_kernel(device: Device, code: Code) -> Any:
    return build_kernels(device, [code])[code]


def build_kernels(
    device: Device, codes: Iterable[Code], progress: Progress | None = None
) -> dict[Code, Any]:
    """A program for each. Those that the cache lacks are built on all cores."""
    keys = {code: _key(device, code) for code in dict.fromkeys(codes)}
    programs = {code: _reload(device, code, cache.read(key)) for code, key in keys.items()}
    missing = [code for code, program in programs.items() if program is None]
    if progress and missing:
        progress(0, len(missing))
    with contextlib.closing(_build_all(device, missing)) as built:
        for done, (code, program) in enumerate(zip(missing, built, strict=True), 1):
            programs[code] = program
            cache.write(keys[code], program.binaries[0])
            cache.misses[SECTION] += 1
            if progress:
                progress(done, len(missing))
    return programs


def kernel_of(program: Any, name: str, arguments: int) -> Any:
    """A handle with arguments of its own."""
    try:
        handle = cl.Kernel(program, name)
    except cl.Error as error:
        raise CompileError(f"the code has no kernel called {name}: {error}", "driver") from None
    if handle.num_args != arguments:
        raise CompileError(f"{name} takes {handle.num_args} arguments, not {arguments}", "driver")
    return handle


def _build_all(device: Device, codes: list[Code]) -> Generator[Any, None, None]:
    """pyopencl holds the GIL while it links, so it takes processes."""
    count = min(cores(), len(codes) // KERNELS_PER_WORKER)
    if count < 2:
        yield from (_build(device, code) for code in codes)
        return
    pool = Pool([Worker(Builder, device) for _ in range(count)])

    def remotely(code: Code) -> Any:
        with pool.borrow() as worker:
            try:
                return worker.call("binary", code, deadline=math.inf)
            except Failure as failure:
                raise CompileError(f"{code.name}: {failure}", "driver") from None

    # The pool closes first, which ends the threads' calls after an error or Ctrl-C.
    with ThreadPoolExecutor(count) as threads, contextlib.closing(pool):
        for code, binary in zip(codes, threads.map(remotely, codes), strict=True):
            yield _reload(device, code, binary) or _build(device, code)


class Builder:
    """Lives in a worker."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def binary(self, code: Code) -> bytes:
        return _build(self.device, code).binaries[0]


def _build(device: Device, code: Code) -> Any:
    if isinstance(code.text, bytes) and not code.text.startswith(_SPIRV_MAGIC):
        raise CompileError(f"the code of {code.name} is not SPIR-V", "driver")
    try:
        if device.kind == "cpu":
            return builtins.link(context_of(device), code.text)
        return build(device, code.text, code.options)
    except cl.Error as error:
        raise CompileError(f"{device} could not build {code.name}: {error}", "driver") from None


def _reload(device: Device, code: Code, binary: bytes | None) -> Any:
    """None if there is no binary, or if the driver refuses it."""
    if binary is None:
        return None
    with contextlib.suppress(cl.Error), warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        program = cl.Program(context_of(device), [device.handle], [binary])
        if device.kind == "cpu":
            return monitor.attach(program.build())
        return program.build(code.options)
    return None


def _key(device: Device, code: Code) -> str:
    settings = sorted(each for each in os.environ.items() if each[0].startswith(_DRIVER_SETTINGS))
    extra = os.environ.get("PYOPENCL_BUILD_OPTIONS")
    builder = repr(
        (device.kind, device.name, device.driver_version, device.pci_id, settings, extra)
    )
    how = _cpu_identity() if device.kind == "cpu" else code.options
    return cache.key(SECTION, builder, how, code.text)


@functools.cache
def _cpu_identity() -> str:
    """The builtins' source, and the processor's instructions, which its name does not settle."""
    files = sorted(Path(software.__file__).parent.iterdir())
    with Path("/proc/cpuinfo").open("rb") as lines:
        flags = next((line for line in lines if line.startswith(b"flags")), b"")
    return cache.key(flags, *(each.read_bytes() for each in files if each.suffix in (".py", ".cl")))
