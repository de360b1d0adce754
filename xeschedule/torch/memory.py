"""Tensors in shared memory, which both PyTorch and the device address.

To PyTorch they are ordinary CPU tensors. There is one copy of each, so no write can be missed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided

from xeschedule.errors import InputError
from xeschedule.runtime.devices import Device, select_device
from xeschedule.runtime.resident import DeviceArray, upload
from xeschedule.runtime.usm import heap_of
from xeschedule.targets import get_target

T = TypeVar("T", torch.nn.Module, torch.Tensor)


def to_device(model: T, device: str | None = None) -> T:
    """Move a module's parameters and buffers, or one tensor, in place. Tied weights stay tied.

    `device` is "gpu" or "cpu"; by default it is a GPU when there is one.
    """
    if not isinstance(model, torch.nn.Module | torch.Tensor):
        raise InputError(f"to_device takes a module or a tensor, not {type(model).__name__}")
    chosen = select_device(device, get_target(None))
    tensors = (
        [model] if isinstance(model, torch.Tensor) else [*model.parameters(), *model.buffers()]
    )
    sharers: dict[int, list[torch.Tensor]] = {}
    for tensor in tensors:
        if not tensor.is_cpu:
            raise InputError(f"to_device takes tensors on the CPU, and one is on {tensor.device}")
        if tensor.layout == torch.strided and tensor.numel() and not is_resident(tensor, chosen):
            sharers.setdefault(tensor.untyped_storage().data_ptr(), []).append(tensor)
    for group in sharers.values():
        whole = max((tensor.untyped_storage() for tensor in group), key=len)
        array = upload(torch.empty(0, dtype=torch.uint8).set_(whole).numpy(), chosen)
        storage = _storage_of(array)
        for tensor in group:
            layout = tensor.storage_offset(), tensor.shape, tensor.stride()
            with torch.inference_mode(tensor.is_inference()):
                tensor.data = torch.empty(0, dtype=tensor.dtype).set_(storage, *layout)
    return model


def is_resident(tensor: torch.Tensor, device: Device) -> bool:
    return heap_of(device).find(tensor.data_ptr()) is not None


def bytes_of(tensor: torch.Tensor) -> np.ndarray:
    """The memory from its first element to its last, with whatever lies between them."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    extent = 1 + sum((size - 1) * stride for size, stride in steps)
    return tensor.detach().as_strided([extent], [1]).view(torch.uint8).numpy()


def write_back(tensor: torch.Tensor, array: DeviceArray) -> None:
    """From a copy of `bytes_of(tensor)`. What lies between its elements may have changed since."""
    item = tensor.element_size()
    layout = (*tensor.shape, item), (*(item * stride for stride in tensor.stride()), 1)
    own, changed = (as_strided(each, *layout) for each in (bytes_of(tensor), array.shared()))
    own[...] = changed


def tensor_of(array: DeviceArray, dtype: torch.dtype, order: Sequence[int]) -> torch.Tensor:
    """The array has the tensor's dimensions in this order. The device must have finished it."""
    places = [order.index(dimension) for dimension in range(len(order))]
    shape = [array.shape[place] for place in places]
    strides = [math.prod(array.shape[place + 1 :]) for place in places]
    return torch.empty(0, dtype=dtype).set_(_storage_of(array), 0, shape, strides)


def _storage_of(array: DeviceArray) -> torch.UntypedStorage:
    """It ends where the array does, so that saving it writes nothing that the pool left there."""
    return torch.from_numpy(np.asarray(array.memory)[: array.nbytes]).untyped_storage()
