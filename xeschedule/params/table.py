"""Many parameter sets at once, as NumPy columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from xeschedule.params.record import KEYS, Params
from xeschedule.params.rules import SHARES
from xeschedule.targets import (
    BLOCK_COLUMNS,
    MAX_BLOCK_ROWS,
    MAX_BLOCKS,
    MAX_SUBGROUPS,
    REGISTER_BYTES,
)

Ints = NDArray[np.int64]
Columns = dict[str, Ints]  # keyed by the fields of Params
FIELDS = tuple(key.removeprefix("auto_") for key in KEYS)


@dataclass(frozen=True, eq=False)
class Space(Sequence[Params]):
    """A sequence of Params. `table` has a row for each, and a column for each of KEYS."""

    table: Ints

    @classmethod
    def of(cls, points: Iterable[Mapping[str, int]]) -> Space:
        rows = [[point[key] for key in KEYS] for point in points]
        return cls(np.array(rows, dtype=np.int64).reshape(-1, len(KEYS)))

    @classmethod
    def from_columns(cls, columns: Columns) -> Space:
        return cls(np.stack([columns[name] for name in FIELDS]).T)

    @property
    def columns(self) -> Columns:
        return dict(zip(FIELDS, self.table.T, strict=True))

    def __len__(self) -> int:
        return len(self.table)

    @overload
    def __getitem__(self, index: int) -> Params: ...
    @overload
    def __getitem__(self, index: slice) -> Space: ...
    def __getitem__(self, index: int | slice) -> Params | Space:
        rows = self.table[index]
        return Space(rows) if isinstance(index, slice) else Params(*rows.tolist())

    def __contains__(self, point: object) -> bool:
        return len(self._places(point)) > 0

    def index(self, point: Any, start: int = 0, stop: int | None = None) -> int:
        places = self[start:stop]._places(point)
        if not len(places):
            raise ValueError(f"{point} is not in the space")
        return range(len(self))[start:stop][places[0]]

    def _places(self, point: object) -> Sequence[int]:
        if not isinstance(point, Mapping) or point.keys() != set(KEYS):
            return []
        return np.flatnonzero((self.table == [point[key] for key in KEYS]).all(axis=1)).tolist()


def select(columns: Columns, rows: NDArray[Any]) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def subgroups(columns: Columns) -> Ints:
    return (columns["wg_d0"] // columns["sg_d0"]) * (columns["wg_d1"] // columns["sg_d1"])


def subgroup_limit(columns: Columns) -> Ints:
    """The subgroups that a core holds, and so the most that a workgroup can have."""
    return np.where(columns["grf"] == 128, MAX_SUBGROUPS[128], MAX_SUBGROUPS[256])


def live_registers(columns: Columns) -> Ints:
    """The accumulator and all of one K step's operands: what a thread would like to hold."""
    rows, width, k = columns["sg_d0"], columns["sg_d1"], columns["k"]
    return (4 * rows * width + 2 * (rows + width) * k) // REGISTER_BYTES


def prefetch_cost(
    tile: tuple[Ints, Ints], share: tuple[Ints, Ints], count: Ints
) -> tuple[Ints, Ints]:
    """The messages that each of `count` subgroups sends in a K step, and the elements in them.

    This is `OperandTiles.prefetch_messages` over arrays. Pairs are rows and columns in memory.
    """
    shares = (tile[0] // share[0]) * (tile[1] // share[1])
    most = max(MAX_SUBGROUPS.values())
    distinct, places = np.unique(shares, return_inverse=True)
    sizes = np.arange(1, most + 1)
    # For each number of shares and of subgroups, the most subgroups that split them evenly.
    takers = np.maximum.accumulate(np.where(distinct[:, None] % sizes, 1, sizes), axis=1)
    elements = tile[0] * tile[1] // takers[places, np.minimum(count, most) - 1]
    message = np.gcd(share[0], MAX_BLOCK_ROWS) * np.gcd(share[1], MAX_BLOCKS * BLOCK_COLUMNS)
    return elements // message, elements


def operand_prefetch(columns: Columns, operand: str, transposed: bool) -> tuple[Ints, Ints]:
    """`prefetch_cost` of "a" or "b", which is nothing at distance 0."""
    names = [f"prefetch_{operand}_d{axis}" for axis in ((1, 0) if transposed else (0, 1))]
    rows, width = (columns[SHARES[name]] for name in names)
    share = columns[names[0]], columns[names[1]]
    messages, elements = prefetch_cost((rows, width), share, subgroups(columns))
    used = columns["nb_prefetch" if operand == "a" else "nb_prefetch_b"] > 0
    return messages * used, elements * used
