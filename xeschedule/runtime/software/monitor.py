"""The memory through which the software builtins learn of buffers, and report their messages."""

from __future__ import annotations

import ctypes
import itertools
import threading
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xeschedule.errors import InputError, WrongResultError
from xeschedule.runtime.opencl import cl

KINDS = ("read", "read_transform", "read_transpose", "write", "prefetch")
RULES = {
    "lanes": "all 16 lanes must make the call, with the same arguments",
    "base": "the base must be a multiple of 64 bytes",
    "width": "the width must be 64 to 2^24 bytes, and a multiple of 4",
    "height": "the height must be 1 to 2^24",
    "pitch": "the pitch must be at least the width, and a multiple of 16 bytes",
    "column": "x must be even for 16-bit data, and a multiple of 4 for 8-bit data",
    "bounds": "the block must lie within one of the kernel's buffers",
    "read_only": "a buffer that is only read must not be written",
}
_ATTACH = "xeschedule_attach"
TRACE_CAPACITY = 2**22  # messages; pages that are never written cost nothing

# These mirror the structures in builtins.cl.
_MESSAGE = np.dtype(
    [
        ("base", "u8"),
        ("group", "i4", 3),
        ("subgroup", "i4"),
        *((name, "u1") for name in ("columns", "rows", "element_bytes", "kind")),
        *((name, "i4") for name in ("width", "height", "pitch", "x", "y", "broken")),
    ],
    align=True,
)
_MONITOR = np.dtype(
    [
        *((name, "u8") for name in ("extents", "extent_count", "trace", "capacity")),
        *((name, "u4") for name in ("traced", "broken")),
        ("fault", _MESSAGE),
    ]
)

# The CPU device shares our address space, so `attach` has only to pass this one's address.
_state = np.zeros((), _MONITOR)
# The same memory, quicker to set: the first four fields, then `traced` and `broken` together.
_header = (ctypes.c_uint64 * 5).from_address(_state.ctypes.data)
_in_use = threading.Lock()


class Extent(NamedTuple):
    """Where a buffer lies in memory."""

    name: str
    start: int
    end: int
    writable: bool


@dataclass(frozen=True)
class Message:
    """One block message of one subgroup. x and columns count elements of `element_bytes`."""

    group: tuple[int, ...]
    subgroup: int
    kind: str  # one of KINDS
    buffer: str | None  # the one that holds the surface's base
    offset: int  # of that base, in bytes
    x: int
    y: int
    rows: int
    columns: int
    element_bytes: int
    width: int  # of the surface, in bytes
    height: int
    pitch: int

    def __str__(self) -> str:
        return (
            f"{self.kind} of {self.rows}x{self.columns} {8 * self.element_bytes}-bit elements at "
            f"x={self.x}, y={self.y} of {self.buffer or 'address 0'}+{self.offset} (width "
            f"{self.width}, height {self.height}, pitch {self.pitch}) by subgroup {self.subgroup} "
            f"of workgroup {self.group}"
        )


def attach(program: Any) -> Any:
    """Tell a program where the monitor is, if it calls a builtin. Returns the program."""
    if _ATTACH in program.kernel_names.split(";"):
        kernel, queue = cl.Kernel(program, _ATTACH), cl.CommandQueue(program.context)
        kernel.set_arg(0, np.uint64(_state.ctypes.data))
        cl.enqueue_nd_range_kernel(queue, kernel, (1,), None).wait()
    return program


@contextmanager
def watch(extents: Sequence[Extent], trace: list[Message] | None = None) -> Iterator[None]:
    """Raise if kernels that run inside break a rule. They must have finished by the end."""
    table, log, capacity = array("Q", itertools.chain(*_merged(extents))), 0, 0
    if trace is not None:
        records = np.empty(TRACE_CAPACITY, _MESSAGE)
        log, capacity = records.ctypes.data, len(records)
    with _in_use:
        _header[:] = [table.buffer_info()[0], len(table) // 3, log, capacity, 0]
        yield
        if not _header[-1]:
            return
        state = _state.copy()

    if state["broken"]:
        fault = state["fault"][()]
        rules = [rule for bit, rule in enumerate(RULES.values()) if fault["broken"] >> bit & 1]
        lines = [f"a 2-D block access broke a rule: {rule}" for rule in rules]
        raise WrongResultError("\n".join([*lines, f"  it was the {_decode(fault, extents)}"]))
    if trace is not None:
        if state["traced"] > len(records):
            raise InputError(f"a trace holds {len(records)} messages; launch fewer workgroups")
        trace += (_decode(record, extents) for record in records[: state["traced"]])


def _merged(extents: Sequence[Extent]) -> list[tuple[int, int, bool]]:
    """In order, and with no overlap: a caller's arrays may share memory."""
    table = [(0, 0, False)]
    for start, end, writable in sorted(each[1:] for each in extents):
        if start < table[-1][1]:
            start, earlier_end, was_writable = table.pop()
            end, writable = max(end, earlier_end), writable or was_writable
        table.append((start, end, writable))
    return table


def _decode(record: Any, extents: Sequence[Extent]) -> Message:
    base = int(record["base"])
    home = next((each for each in extents if each.start <= base < each.end), None)
    plain = ("subgroup", "x", "y", "rows", "columns", "element_bytes", "width", "height", "pitch")
    return Message(
        group=tuple(record["group"].tolist()),
        kind=KINDS[record["kind"]],
        buffer=home.name if home else None,
        offset=base - home.start if home else base,
        **{name: int(record[name]) for name in plain},
    )
