"""Many sets of parameters at once, as NumPy columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from xeschedule.params.record import PREFIX, Params

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Columns = dict[str, Ints]  # keyed by the knobs' names without auto_


@dataclass(frozen=True, eq=False)
class Space(Sequence[Params]):
    """`table` has a row for each set, and a column for each of `keys`."""

    keys: tuple[str, ...]
    table: Ints

    @classmethod
    def of(cls, keys: tuple[str, ...], points: Iterable[Mapping[str, int]]) -> Space:
        rows = [[point[key] for key in keys] for point in points]
        return cls(keys, np.array(rows, dtype=np.int64).reshape(-1, len(keys)))

    @classmethod
    def from_columns(cls, keys: tuple[str, ...], columns: Columns) -> Space:
        return cls(keys, np.stack([columns[key.removeprefix(PREFIX)] for key in keys]).T)

    @property
    def columns(self) -> Columns:
        return {k.removeprefix(PREFIX): c for k, c in zip(self.keys, self.table.T, strict=True)}

    def rows(self, which: Any) -> Space:
        """Those that a NumPy index picks."""
        return Space(self.keys, self.table[which])

    def keeping(self, values: Mapping[str, int]) -> Space:
        """Those that have these values."""
        columns = self.table[:, [self.keys.index(key) for key in values]]
        return self.rows((columns == list(values.values())).all(axis=1))

    def __add__(self, other: Space) -> Space:
        """Each set once, where it first stands."""
        table = np.concatenate([self.table, other.table])
        return Space(self.keys, table[first_of_each(table)])

    def __len__(self) -> int:
        return len(self.table)

    @overload
    def __getitem__(self, index: int) -> Params: ...
    @overload
    def __getitem__(self, index: slice) -> Space: ...
    def __getitem__(self, index: int | slice) -> Params | Space:
        if isinstance(index, slice):
            return self.rows(index)
        return Params(dict(zip(self.keys, self.table[index].tolist(), strict=True)))

    def __contains__(self, point: object) -> bool:
        return len(self._places(point)) > 0

    def index(self, point: Any, start: int = 0, stop: int | None = None) -> int:
        places = self[start:stop]._places(point)
        if not len(places):
            raise ValueError(f"{point} is not in the space")
        return range(len(self))[start:stop][places[0]]

    def _places(self, point: object) -> Sequence[int]:
        if not isinstance(point, Mapping) or point.keys() != set(self.keys):
            return []
        return np.flatnonzero((self.table == [point[k] for k in self.keys]).all(axis=1)).tolist()


def select(columns: Columns, rows: NDArray[Any]) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def first_of_each(table: Ints) -> NDArray[np.intp]:
    """Where each distinct row first stands. Rows as bytes sort far faster than by axis=0."""
    rows = np.ascontiguousarray(table, dtype=np.int32)
    _, first = np.unique(rows.view(f"V{rows.itemsize * rows.shape[1]}"), return_index=True)
    return np.sort(first)
