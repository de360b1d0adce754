"""Refuse, before allocating, what would not fit in memory."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from xeschedule.errors import InputError
from xeschedule.program.buffers import Buffer

if TYPE_CHECKING:
    from xeschedule.runtime.devices import Device

_WAY_OUT = "use a smaller problem; `compile` needs no such memory"


def require_device_memory(device: Device, buffers: Collection[Buffer]) -> None:
    largest = max(buffers, key=lambda buffer: buffer.allocated_bytes)
    require_allocation(device, largest.allocated_bytes, f"buffer {largest.name}")
    total = sum(buffer.allocated_bytes for buffer in buffers)
    if total > (limit := device.handle.global_mem_size):
        raise InputError(
            f"the buffers take {_gib(total)}, and {device} has {_gib(limit)}; {_WAY_OUT}"
        )
    # A GPU's driver keeps a host copy of every buffer that has been mapped.
    require_host_memory(total, "the buffers")


def require_allocation(device: Device, size: int, what: str) -> None:
    if size > (limit := device.handle.max_mem_alloc_size):
        raise InputError(
            f"{what} takes {_gib(size)}, and {device} allows {_gib(limit)} for one buffer; "
            f"{_WAY_OUT}"
        )


def require_host_memory(size: int, what: str) -> None:
    if size > (free := free_host_memory()):
        raise InputError(
            f"{what} take {_gib(size)} of memory, and {_gib(free)} is free; {_WAY_OUT}"
        )


def free_host_memory() -> int:
    """What Linux could give us without swapping, within the container's limit if there is one."""
    free = sys.maxsize
    with contextlib.suppress(OSError, KeyError):
        free = _table("/proc/meminfo")["MemAvailable:"] * 1024
    with contextlib.suppress(OSError, KeyError, ValueError):  # The limit may be the word "max".
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free = min(free, limit - _table("/sys/fs/cgroup/memory.stat")["anon"])
    return free


def _table(path: str) -> dict[str, int]:
    rows = map(str.split, Path(path).read_text().splitlines())
    return {row[0]: int(row[1]) for row in rows}


def _gib(size: int) -> str:
    return f"{size / 2**30:.1f} GiB"
