"""Copy between a dense array and a padded or strided buffer, without leaving the device."""

from __future__ import annotations

import functools
import math
import threading
from typing import Any

import numpy as np

from xeschedule.codegen.build import LARGE_BUFFERS
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.shapes import row_major, static, static_shape
from xeschedule.runtime.opencl import cl
from xeschedule.runtime.programs import Code, build_kernel
from xeschedule.runtime.usm import Heap, totals

_ELEMENTS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
_WORKGROUP = 64
_in_use = threading.Lock()


def repack(heap: Heap, buffer: Buffer, address: int, dense: int, *, inward: bool) -> None:
    """Queue a copy from `dense` to the buffer at `address`, or the other way. Padding is kept."""
    shape = static_shape(buffer.shape)
    strides = row_major(buffer.allocated_shape) if buffer.strides is None else buffer.strides
    if not (count := math.prod(shape)):
        return
    numbers = (inward, count, static(buffer.offset), *shape, *static_shape(strides))
    with _in_use:
        handle = _kernel(
            heap, ITEM_BYTES[buffer.dtype], len(shape), buffer.allocated_bytes >= 2**32
        )
        heap.set_pointer(handle.int_ptr, 0, address)
        heap.set_pointer(handle.int_ptr, 1, dense)
        for index, number in enumerate(numbers, 2):
            handle.set_arg(index, np.int64(number))
        lanes = count + -count % _WORKGROUP
        cl.enqueue_nd_range_kernel(heap.queue, handle, (lanes,), (_WORKGROUP,))
    totals["launches"] += 1


@functools.cache
def _kernel(heap: Heap, item_bytes: int, rank: int, is_large: bool) -> Any:
    element = _ELEMENTS[item_bytes]
    sizes = "".join(f", long {name}{axis}" for name in ("size", "stride") for axis in range(rank))
    steps = (f"at += rest % size{n} * stride{n}, rest /= size{n};" for n in reversed(range(rank)))
    source = f"""
        kernel void repack(global {element}* laid_out, global {element}* dense,
                           long inward, long count, long at{sizes}) {{
            long index = get_global_id(0), rest = index;
            if (index >= count) return;
            {" ".join(steps)}
            if (inward) laid_out[at] = dense[index];
            else dense[index] = laid_out[at];
        }}"""
    code = Code("repack", source, LARGE_BUFFERS if is_large else "")
    return cl.Kernel(build_kernel(heap.device, code), code.name)
