"""The memory through which the software builtins learn of buffers, and report their messages."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from xeschedule.errors import InputError, WrongResultError

KINDS = ("read", "read_transform", "read_transpose", "write", "prefetch")
RULES = {
    "lanes": "all 16 lanes must make the call, with the same arguments",
    "base": "the base must be a multiple of 64 bytes",
    "width": "the width must be 64 to 2^24 bytes, and a multiple of 4",
    "height": "the height must be 1 to 2^24",
    "pitch": "the pitch must be at least the width, and a multiple of 16 bytes",
    "column": "x must be even for 16-bit data",
    "bounds": "the block must lie within one of the kernel's buffers",
    "read_only": "a buffer that is only read must not be written",
}
TRACE_CAPACITY = 2**22  # messages; pages that are never written cost nothing

# These mirror the structures in builtins.cl.
_FIELDS = "subgroup kind element_bytes rows columns width height pitch x y broken"
_MESSAGE = np.dtype([("base", "u8"), ("group", "i4", 3), *((n, "i4") for n in _FIELDS.split())])
_MONITOR = np.dtype(
    [
        *((name, "u8") for name in ("extents", "extent_count", "trace", "capacity")),
        *((name, "u4") for name in ("traced", "broken")),
        ("fault", _MESSAGE),
    ]
)

# The CPU device shares our address space, so the builtins are compiled with this one's address.
_state = np.zeros((), _MONITOR)
_in_use = threading.Lock()
ADDRESS = _state.ctypes.data


@dataclass(frozen=True)
class Extent:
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


@contextmanager
def watch(extents: Sequence[Extent], trace: list[Message] | None = None) -> Iterator[None]:
    """Raise if kernels that run inside break a rule. They must have finished by the end."""
    table = np.array([(each.start, each.end, each.writable) for each in extents], np.uint64)
    records = np.empty(0 if trace is None else TRACE_CAPACITY, _MESSAGE)
    with _in_use:
        _state["extents"], _state["extent_count"] = table.ctypes.data, len(table)
        _state["trace"], _state["capacity"] = records.ctypes.data, len(records)
        _state["traced"] = _state["broken"] = 0
        yield
        state = _state.copy()

    if state["broken"]:
        fault = state["fault"][()]
        rules = [rule for bit, rule in enumerate(RULES.values()) if fault["broken"] >> bit & 1]
        lines = [f"a block message broke a rule: {rule}" for rule in rules]
        raise WrongResultError("\n".join([*lines, f"  it was the {_decode(fault, extents)}"]))
    if trace is not None:
        if state["traced"] > len(records):
            raise InputError(f"a trace holds {len(records)} messages; launch fewer workgroups")
        trace += (_decode(record, extents) for record in records[: state["traced"]])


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
