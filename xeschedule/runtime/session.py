"""A program's buffers on a device, and the kernels that run on them."""

from __future__ import annotations

import hashlib
import mmap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xeschedule.codegen.build import Kernel, Launch, Triple
from xeschedule.errors import InputError, XeScheduleError, unknown
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import Array, numpy_type
from xeschedule.program.program import Program
from xeschedule.program.shapes import static_shape
from xeschedule.runtime import queries
from xeschedule.runtime.arrays import caller_shape, check_status, unpadded
from xeschedule.runtime.devices import Device, context_of
from xeschedule.runtime.memory import require_device_memory
from xeschedule.runtime.opencl import cl
from xeschedule.runtime.programs import Code, build_kernel, kernel_of
from xeschedule.runtime.software.monitor import Extent, Message, watch

INTEGERS = {"i32": np.int32, "i64": np.int64}
_REMEMBERED = 8  # builds, so that checking a kernel and then timing it takes only one


@dataclass(frozen=True)
class Loaded:
    """A kernel built for a session's device, with its arguments set."""

    launch: Launch
    scratch_bytes: int | None  # as a GPU's driver reports it
    binary_hash: str  # equal for kernels that run alike
    handle: Any = field(repr=False)


class Session:
    """Allocates a program's buffers once, with constants in place, and padding and scratch zero."""

    def __init__(self, device: Device, program: Program) -> None:
        require_device_memory(device, program.buffers.values())
        self.device, self.program = device, program
        self._extents: list[Extent] = []
        self._loaded: dict[tuple[Launch, str | None], Loaded] = {}
        with self._driver("allocate the buffers"):
            self.context = context_of(device)
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            self.queue = cl.CommandQueue(self.context, properties=profiling)
            self._memory = {name: self._allocate(each) for name, each in program.buffers.items()}
        self.upload({n: each.data for n, each in program.buffers.items() if each.data is not None})

    def _allocate(self, buffer: Buffer) -> Any:
        size = buffer.allocated_bytes
        if self.device.kind == "gpu":
            memory = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
            if buffer.padded_shape or buffer.access in ("scratch", "status"):
                cl.enqueue_fill_buffer(self.queue, memory, np.uint16(0), 0, size)
            return memory
        # The CPU works in pages of ours, so that the builtins can be told where each buffer lies.
        pages = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)
        start = pages.ctypes.data
        self._extents.append(
            Extent(buffer.name, start, start + pages.size, buffer.access != "read")
        )
        return cl.Buffer(self.context, cl.mem_flags.USE_HOST_PTR, hostbuf=pages)

    @contextmanager
    def mapped(self, name: str, write: bool = False) -> Iterator[Array]:
        """A buffer as allocated, padding included. The array is valid only inside the block."""
        buffer = self._buffer(name)
        flags = cl.map_flags.READ | (cl.map_flags.WRITE if write else 0)
        with self._driver(f"map buffer {name}"):
            raw, _ = cl.enqueue_map_buffer(
                self.queue, self._memory[name], flags, 0, (buffer.allocated_bytes,), np.uint8
            )
        try:
            yield raw.view(numpy_type(buffer.dtype)).reshape(static_shape(buffer.allocated_shape))
        finally:
            raw.base.release(self.queue)

    def upload(self, arrays: Mapping[str, Array]) -> None:
        """Arrays have the caller's shapes, and are rounded to their buffers' types."""
        for name, array in arrays.items():
            buffer = self._buffer(name)
            if array.shape not in (buffer.shape, buffer.declared_shape):
                raise InputError(
                    f"{name} must have shape {caller_shape(buffer)}, not {array.shape}"
                )
            with self.mapped(name, write=True) as memory:
                if buffer.padded_shape:
                    memory[..., buffer.shape[-1] :] = 0
                unpadded(buffer, memory)[...] = array.reshape(static_shape(buffer.shape))

    def download(self, names: Iterable[str]) -> dict[str, Array]:
        """Copies, in the caller's shapes."""
        arrays = {}
        for name in names:
            buffer = self._buffer(name)
            with self.mapped(name) as memory:
                copy = np.array(unpadded(buffer, memory), order="C")
            arrays[name] = copy.reshape(caller_shape(buffer))
        return arrays

    def check_status(self) -> None:
        """Raise the message of the run-time check that has failed, if any has."""
        for name, buffer in self.program.buffers.items():
            if buffer.access == "status":
                check_status(buffer, self.download([name])[name])

    def load(self, kernel: Kernel | Launch, source: str | None = None) -> Loaded:
        """Build a kernel's SPIR-V, or else OpenCL C `source` with the same name and arguments."""
        launch = kernel.launch if isinstance(kernel, Kernel) else kernel
        key = (launch, source)
        if key not in self._loaded:
            self._loaded[key] = self._build(launch, launch.spirv if source is None else source)
            if len(self._loaded) > _REMEMBERED + len(self.program.dispatches):
                del self._loaded[next(iter(self._loaded))]
        return self._loaded[key]

    def _build(self, launch: Launch, code: bytes | str) -> Loaded:
        program = build_kernel(self.device, Code(launch.name, code, launch.build_options))
        handle = kernel_of(program, launch.name, len(launch.args))
        if self.device.kind == "cpu":
            binary, scratch = code if isinstance(code, bytes) else code.encode(), None
        else:
            binary, scratch = program.binaries[0], queries.scratch_bytes(handle, self.device.handle)
        for index, (kind, value) in enumerate(launch.args):
            argument = self._memory[str(value)] if kind == "buffer" else INTEGERS[kind](value)
            handle.set_arg(index, argument)
        geometry = repr((launch.global_size, launch.local_size, launch.args)).encode()
        return Loaded(launch, scratch, hashlib.sha256(binary + geometry).hexdigest(), handle)

    def launch(self, loaded: Loaded, groups: Sequence[Triple] | None = None) -> None:
        """Run a kernel to its end. The CPU can run chosen workgroups, and checks every message."""
        with self.running():
            self.enqueue(loaded, groups)

    def trace(self, loaded: Loaded, groups: Sequence[Triple] | None = None) -> list[Message]:
        """Launch on the CPU, and list the block messages: each subgroup's are in its own order."""
        if self.device.kind != "cpu":
            raise InputError("only the CPU device can trace block messages")
        messages: list[Message] = []
        with self.running(messages):
            self.enqueue(loaded, groups)
        return messages

    @contextmanager
    def running(self, trace: list[Message] | None = None) -> Iterator[None]:
        """Enqueue only inside this. It waits at the end, and raises if a rule was broken."""
        watching = watch(self._extents, trace) if self.device.kind == "cpu" else nullcontext()
        with self._driver("run the kernel"), watching:
            try:
                yield
            finally:
                self.queue.finish()

    def enqueue(self, loaded: Loaded, groups: Sequence[Triple] | None = None) -> list[Any]:
        """Queue a launch without waiting for it, and give its events."""
        launch = loaded.launch
        local = launch.local_size
        if groups is None:
            return [
                cl.enqueue_nd_range_kernel(self.queue, loaded.handle, launch.global_size, local)
            ]
        if self.device.kind != "cpu":
            raise InputError("only the CPU device can run chosen workgroups")
        events = []
        for group in groups:
            if not all(0 <= at < count for at, count in zip(group, launch.groups, strict=True)):
                raise InputError(f"workgroup {group} is outside the grid of {launch.groups}")
            offset = tuple(at * size for at, size in zip(group, local, strict=True))
            events.append(
                cl.enqueue_nd_range_kernel(self.queue, loaded.handle, local, local, offset)
            )
        return events

    def _buffer(self, name: str) -> Buffer:
        if name not in self.program.buffers:
            raise unknown("buffer", name, self.program.buffers)
        return self.program.buffers[name]

    @contextmanager
    def _driver(self, task: str) -> Iterator[None]:
        try:
            yield
        except cl.Error as error:
            raise XeScheduleError(f"{self.device} could not {task}: {error}") from None
