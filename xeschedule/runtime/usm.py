"""Memory on a device, through cl_intel_unified_shared_memory, which pyopencl does not wrap."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable
from ctypes import c_int, c_size_t, c_uint, c_void_p
from typing import Any

import numpy as np

from xeschedule.errors import InputError, MissingToolError, XeScheduleError
from xeschedule.program.dtypes import Array
from xeschedule.runtime.devices import Device, context_of
from xeschedule.runtime.memory import require_allocation
from xeschedule.runtime.opencl import cl, loader
from xeschedule.targets import BASE_ALIGNMENT

POOL_BYTES = 2**29  # of dropped memory, kept for the next allocation of the same size
_BASE_POINTER = 0x419B
_ALLOCATE = (c_void_p, c_void_p, c_void_p, c_size_t, c_uint, c_void_p)
_EVENTS = (c_uint, c_void_p, c_void_p)

totals: Counter[str] = Counter()  # of this process: "launches" and "bytes_to_device"


class Memory:
    """One allocation, which returns to the pool when it is dropped."""

    __slots__ = ("__weakref__", "address", "heap", "is_shared", "size")

    def __init__(self, heap: Heap, address: int, size: int, is_shared: bool) -> None:
        self.heap, self.address, self.size, self.is_shared = heap, address, size, is_shared

    def __del__(self) -> None:
        self.heap.give_back(self)

    def __reduce__(self) -> Any:
        raise TypeError("device memory cannot be copied or pickled; copy the array that holds it")

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """NumPy sees shared memory as bytes, and keeps it alive."""
        assert self.is_shared
        return {"shape": (self.size,), "typestr": "|u1", "data": (self.address, False)}


class Heap:
    """A device's memory, and the one queue that all work on it goes through, in order.

    That order is why memory may be dropped and reused while kernels that use it are still queued.
    """

    def __init__(self, device: Device) -> None:
        self.device, self.context = device, context_of(device)
        self.queue = cl.CommandQueue(self.context)
        self.generation = 0  # rises when memory is freed, since its address may then be another's
        self._pool: dict[tuple[int, bool], list[int]] = defaultdict(list)
        self._pooled_bytes = 0
        self._shared = weakref.WeakValueDictionary[int, Memory]()
        self._allocators = {
            False: self._function("clDeviceMemAllocINTEL", c_void_p, *_ALLOCATE),
            True: self._function("clSharedMemAllocINTEL", c_void_p, *_ALLOCATE),
        }
        self._free = self._checked("clMemBlockingFreeINTEL", c_void_p, c_void_p)
        self._describe = self._checked(
            "clGetMemAllocInfoINTEL", c_void_p, c_void_p, c_uint, c_size_t, c_void_p, c_void_p
        )
        self._copy = self._checked(
            "clEnqueueMemcpyINTEL", c_void_p, c_uint, c_void_p, c_void_p, c_size_t, *_EVENTS
        )
        self._fill = self._checked(
            "clEnqueueMemFillINTEL", c_void_p, c_void_p, c_void_p, c_size_t, c_size_t, *_EVENTS
        )
        # Takes a kernel's `int_ptr`, the argument's position and an address.
        self.set_pointer = self._checked(
            "clSetKernelArgMemPointerINTEL", c_void_p, c_uint, c_void_p
        )

    def allocate(self, size: int, shared: bool = True) -> Memory:
        """Its contents are undefined. The host can address it only if it is `shared`."""
        size = max(size + -size % BASE_ALIGNMENT, BASE_ALIGNMENT)
        try:
            address = self._pool[size, shared].pop()
            self._pooled_bytes -= size
        except IndexError:
            address = self._new(size, shared)
        memory = Memory(self, address, size, shared)
        if shared:
            self._shared[address] = memory
        return memory

    def give_back(self, memory: Memory) -> None:
        """The garbage collector calls this, at any time and in any thread, so it takes no lock."""
        self._pool[memory.size, memory.is_shared].append(memory.address)
        self._pooled_bytes += memory.size
        if self._pooled_bytes > POOL_BYTES:
            self.trim()

    def trim(self) -> None:
        """Free all that is pooled."""
        self.queue.finish()
        self._pooled_bytes = 0
        for addresses in list(self._pool.values()):
            while True:
                try:
                    address = addresses.pop()
                except IndexError:
                    break
                self.generation += 1
                self._free(self.context.int_ptr, address)

    def find(self, address: int) -> tuple[Memory, int] | None:
        """The live shared memory that holds a host address, and the offset in it."""
        if memory := self._shared.get(address):
            return memory, 0
        if not address:
            return None
        base = c_void_p()
        self._describe(self.context.int_ptr, address, _BASE_POINTER, 8, ctypes.byref(base), None)
        memory = self._shared.get(base.value or 0)
        return (memory, address - memory.address) if memory else None

    def upload(self, address: int, array: Array) -> None:
        """The array may change as soon as this returns."""
        array = np.asarray(array, order="C")
        self.copy(address, array.ctypes.data, array.nbytes, wait=True)
        totals["bytes_to_device"] += array.nbytes

    def download(self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        array = np.empty(shape, dtype)
        self.copy(array.ctypes.data, address, array.nbytes, wait=True)
        return array

    def copy(self, to: int, source: int, size: int, wait: bool = False) -> None:
        if size:
            self._copy(self.queue.int_ptr, wait, to, source, size, 0, None, None)

    def zero(self, memory: Memory) -> None:
        self._fill(self.queue.int_ptr, memory.address, bytes(4), 4, memory.size, 0, None, None)

    def wait(self) -> None:
        """Until all that is queued has run. The host may touch shared memory only then."""
        try:
            self.queue.finish()
        except cl.Error as error:
            raise XeScheduleError(f"{self.device} could not run a kernel: {error}") from None

    def _new(self, size: int, shared: bool) -> int:
        require_allocation(self.device, size, "an array")
        where = self.context.int_ptr, self.device.handle.int_ptr
        for _ in range(2):
            if address := self._allocators[shared](*where, None, size, BASE_ALIGNMENT, None):
                return address
            self.trim()
        raise InputError(f"{self.device} has no room for {size} more bytes; drop some arrays")

    def _function(self, name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
        find = loader().clGetExtensionFunctionAddressForPlatform
        find.restype = c_void_p
        if not (address := find(c_void_p(self.device.handle.platform.int_ptr), name.encode())):
            raise MissingToolError(f"the driver of {self.device} lacks {name}; upgrade it")
        return ctypes.CFUNCTYPE(result, *parameters)(address)

    def _checked(self, name: str, *parameters: Any) -> Callable[..., None]:
        function = self._function(name, c_int, *parameters)

        def call(*arguments: Any) -> None:
            if status := function(*arguments):
                words = cl.status_code.to_string(status, "status %d")
                raise XeScheduleError(f"{self.device} failed in {name}: {words}")

        return call


@functools.cache
def heap_of(device: Device) -> Heap:
    return Heap(device)
