"""Intel's own OpenCL queries, which pyopencl does not pass on."""

from __future__ import annotations

import ctypes
from typing import Any

from xeschedule.runtime.opencl import cl, loader

_DEVICE_ID = 0x4251  # cl_intel_device_attribute_query
_KERNEL_SPILL_MEM_SIZE = 0x4109  # cl_intel_required_subgroup_size


def pci_id(device: Any) -> int | None:
    return _query("clGetDeviceInfo", [device], _DEVICE_ID, ctypes.c_uint32())


def scratch_bytes(kernel: Any, device: Any) -> int | None:
    """Spilled registers, and private arrays that were left in memory."""
    query = "clGetKernelWorkGroupInfo"
    spilled = _query(query, [kernel, device], _KERNEL_SPILL_MEM_SIZE, ctypes.c_uint64())
    private = kernel.get_work_group_info(cl.kernel_work_group_info.PRIVATE_MEM_SIZE, device)
    return None if spilled is None else spilled + private


def _query(function: str, objects: list[Any], name: int, answer: Any) -> int | None:
    call = getattr(loader(), function)
    pointers = [ctypes.c_void_p(each.int_ptr) for each in objects]
    size = ctypes.c_size_t(ctypes.sizeof(answer))
    return None if call(*pointers, name, size, ctypes.byref(answer), None) else answer.value
