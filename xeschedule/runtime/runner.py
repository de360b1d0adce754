"""Run a whole program on memory that the caller provides, at sizes given with each call."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from xeschedule.codegen.build import LARGE_BUFFERS, Build
from xeschedule.codegen.executable import Executable
from xeschedule.errors import InputError
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import Array, numpy_type
from xeschedule.program.indices import Size, Symbol
from xeschedule.runtime.arrays import caller_shape, check_status, unpadded
from xeschedule.runtime.devices import Device
from xeschedule.runtime.launcher import Launcher, sizes_in
from xeschedule.runtime.memory import require_device_memory
from xeschedule.runtime.programs import Progress
from xeschedule.runtime.repacking import repack
from xeschedule.runtime.resident import DeviceArray
from xeschedule.runtime.sizes import Sizes
from xeschedule.runtime.software.monitor import Extent, watch
from xeschedule.runtime.usm import Memory, heap_of
from xeschedule.targets import BASE_ALIGNMENT

# An array has the caller's shape and the buffer's type, and is never changed. An int is the address
# of shared memory that is laid out as the buffer is allocated; kernels read and write it in place.
Argument: TypeAlias = "Array | DeviceArray | int"
_STATUS = numpy_type("i32")


class Runner:
    """Holds a program's built kernels and its constants. All other memory comes from the pool."""

    def __init__(
        self, device: Device, build: Build | Executable, progress: Progress | None = None
    ) -> None:
        executable = Executable.of(build) if isinstance(build, Build) else build
        self.device, self.heap = device, heap_of(device)
        self.buffers, self._launches = executable.program.buffers, executable.launches
        self._bytes = {name: buffer.size for name, buffer in self.buffers.items()}
        own = (size for buffer in self.buffers.values() for size in _sizes_in(buffer))
        self.sizes = Sizes([*self._bytes.values(), *own, *sizes_in(self._launches)])
        if self.buffers and not self.sizes.symbols:
            require_device_memory(device, self.buffers.values())
        self._launchers = {False: Launcher(self.heap, self._launches, self.sizes, "", progress)}
        self._constants: dict[str, Memory] = {}
        for name, buffer in self.buffers.items():
            if buffer.data is not None:
                self._constants[name] = self.heap.allocate(buffer.allocated_bytes, shared=False)
                self.heap.upload(self._constants[name].address, buffer.allocated_data())
        self._varying = {
            name: self.sizes.places[size]
            for name, size in self._bytes.items()
            if not isinstance(size, int)
        }
        self._fixed = {name: size for name, size in self._bytes.items() if isinstance(size, int)}
        self._arguments = executable.program.arguments
        self._outputs = executable.program.outputs
        self._own = [each for each in self.buffers.values() if each.access in ("scratch", "status")]
        self._in_use = threading.Lock()

    def __call__(
        self, arguments: Mapping[str, Argument], sizes: Mapping[Symbol, int] | None = None
    ) -> dict[str, DeviceArray]:
        """The outputs that were not given as addresses. One that is only written may be left out.

        On a GPU it returns once all is queued, unless the program has run-time checks. The CPU
        waits, to report the block loads and stores that broke a rule.
        """
        call = _Call(self, self.sizes.values(sizes or {}))
        lengths = self._fixed | {name: call.values[at] for name, at in self._varying.items()}
        addresses = {name: memory.address for name, memory in self._constants.items()}
        for name, buffer in self._arguments.items():
            given = arguments.get(name)
            if type(given) is int and not given % BASE_ALIGNMENT:
                addresses[name] = given
            else:
                addresses[name] = call.place(buffer, given, lengths[name])
        for buffer in self._own:
            addresses[buffer.name] = call.allocate(buffer, lengths[buffer.name], False).address
        with self._in_use:
            self._run(addresses, lengths, call.values)
        for buffer in self._own:
            if buffer.access == "status":
                check_status(buffer, self.heap.download(addresses[buffer.name], (1,), _STATUS))
        outputs = {}
        for name in self._outputs:
            given = arguments.get(name)
            if not isinstance(given, int):
                outputs[name] = call.result(self.buffers[name])
            elif given != addresses[name]:
                self.heap.copy(given, addresses[name], lengths[name], self.device.kind == "cpu")
        while call.memory:  # Last first, so that the next call gets the same addresses.
            call.memory.popitem()
        return outputs

    def _run(self, addresses: dict[str, int], lengths: dict[str, int], values: list[int]) -> None:
        if self.device.kind == "gpu":
            is_large = any(lengths[name] >= 2**32 for name in self._varying)
            if is_large not in self._launchers:
                launcher = Launcher(self.heap, self._launches, self.sizes, LARGE_BUFFERS)
                self._launchers[is_large] = launcher
            self._launchers[is_large].enqueue(addresses, values)
            return
        extents = [
            Extent(name, start, start + lengths[name], self.buffers[name].access != "read")
            for name, start in addresses.items()
        ]
        with watch(extents):
            try:
                self._launchers[False].enqueue(addresses, values)
            finally:
                self.heap.wait()


class _Call:
    """The memory of one call, which it holds until the last use of it is queued."""

    def __init__(self, runner: Runner, values: list[int]) -> None:
        self.heap, self.sizes, self.values = runner.heap, runner.sizes, values
        self.memory: dict[str, Memory] = {}

    def allocate(self, buffer: Buffer, length: int, shared: bool) -> Memory:
        memory = self.memory[buffer.name] = self._pooled(length, shared)
        if buffer.padded_shape or buffer.access == "status":
            self.heap.zero(memory)
        return memory

    def place(self, buffer: Buffer, given: Argument | None, length: int) -> int:
        """The address at which the kernels find an argument."""
        is_dense = _is_dense(buffer)
        if isinstance(given, DeviceArray):
            if given.memory.heap is not self.heap:
                raise InputError(
                    f"{buffer.name} is on {given.device}, and the kernel runs on "
                    f"{self.heap.device}; move it there with to_device"
                )
            if is_dense and buffer.access == "read":
                return given.memory.address
        address = self.allocate(buffer, length, is_dense and buffer.access != "read").address
        if isinstance(given, int):  # It is not aligned.
            self.heap.copy(address, given, length)
        elif buffer.access == "write":
            pass
        elif given is None:
            raise InputError(f"array {buffer.name} is missing")
        elif isinstance(given, np.ndarray):
            self.heap.upload(address, _laid_out(self._bound(buffer), given))
        elif is_dense:
            self.heap.copy(address, given.memory.address, length)
        else:
            repack(self.heap, self._bound(buffer), address, given.memory.address, inward=True)
        return address

    def result(self, buffer: Buffer) -> DeviceArray:
        shape, dtype = self.sizes.shape(buffer.caller_shape, self.values), numpy_type(buffer.dtype)
        memory = self.memory[buffer.name]
        if _is_dense(buffer):
            return DeviceArray(memory, shape, dtype)
        dense = self._pooled(math.prod(shape) * dtype.itemsize, True)
        repack(self.heap, self._bound(buffer), memory.address, dense.address, inward=False)
        return DeviceArray(dense, shape, dtype)

    def _pooled(self, length: int, shared: bool) -> Memory:
        """Sizes that vary are rounded up by at most an eighth, so that the pool can serve them."""
        step = 1 << max(length.bit_length() - 4, 0) if self.values else 1
        return self.heap.allocate(length + -length % step, shared)

    def _bound(self, buffer: Buffer) -> Buffer:
        """As `Buffer.bind` gives it, but sooner."""
        if not self.values:
            return buffer
        shapes = {
            name: self.sizes.shape(shape, self.values)
            for name in ("shape", "padded_shape", "declared_shape", "strides")
            if (shape := getattr(buffer, name))
        }
        (offset,) = self.sizes.shape([buffer.offset], self.values)
        return replace(buffer, offset=offset, **shapes)  # type: ignore[arg-type]


def _is_dense(buffer: Buffer) -> bool:
    return buffer.padded_shape is None and buffer.strides is None


def _sizes_in(buffer: Buffer) -> Iterator[Size]:
    for shape in (buffer.shape, buffer.padded_shape, buffer.declared_shape, buffer.strides):
        yield from shape or ()
    yield buffer.offset


def _laid_out(buffer: Buffer, array: Array) -> Array:
    dtype = numpy_type(buffer.dtype)
    if (array.shape, array.dtype) != (caller_shape(buffer), dtype):
        raise InputError(
            f"{buffer.name} must be {buffer.dtype} of shape {caller_shape(buffer)}, "
            f"not {array.dtype} of shape {array.shape}"
        )
    if _is_dense(buffer):
        return array
    whole = np.zeros(buffer.allocated_shape, dtype)  # type: ignore[type-var]
    elements = unpadded(buffer, whole)
    elements[...] = array.reshape(elements.shape)
    return whole
