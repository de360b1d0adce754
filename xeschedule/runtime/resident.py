"""Arrays that stay on a device between calls."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from xeschedule.program.dtypes import Array

if TYPE_CHECKING:
    from xeschedule.runtime.devices import Device
    from xeschedule.runtime.usm import Memory


class DeviceArray:
    """A dense, row-major array on a device, from `to_device` or from a kernel.

    `dtype` is NumPy's. Its memory is reused once nothing refers to it.
    """

    __slots__ = ("dtype", "memory", "shape")

    def __init__(self, memory: Memory, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.memory, self.shape, self.dtype = memory, shape, dtype

    @property
    def device(self) -> Device:
        return self.memory.heap.device

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def numpy(self) -> Array:
        """A copy on the host. It waits for the kernels that are queued."""
        return self.memory.heap.download(self.memory.address, self.shape, self.dtype)

    def shared(self) -> Array:
        """The same memory, which the result keeps alive. It waits for the kernels that are queued.

        The host must not touch it while later ones run.
        """
        self.memory.heap.wait()
        return np.asarray(self.memory)[: self.nbytes].view(self.dtype).reshape(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a device array comes to the host only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return upload, (self.numpy(), self.device)

    def __repr__(self) -> str:
        return f"<DeviceArray {self.dtype}{list(self.shape)} on {self.device}>"


def upload(array: Array, device: Device) -> DeviceArray:
    from xeschedule.runtime.usm import heap_of

    heap = heap_of(device)
    memory = heap.allocate(array.nbytes)
    heap.upload(memory.address, array)
    return DeviceArray(memory, array.shape, array.dtype)
