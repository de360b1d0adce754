"""Another program's table of parameters, which one kind reads and writes for us."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from xeschedule.params.space import Space
from xeschedule.program.spec import KernelSpec
from xeschedule.targets import Target


@dataclass(frozen=True)
class Row:
    description: str
    traits: Mapping[str, Any]  # what it says of the kernels that it serves
    params: Mapping[str, int]  # in our keys, with our meaning


class Tables(Protocol):
    def read(self, document: Any, name: str) -> Sequence[Row] | None:
        """None if the document is neither such a table nor one of its rows."""

    def rows_for(self, rows: Sequence[Row], spec: KernelSpec) -> Sequence[Row]:
        """Those that serve a kernel best."""

    def space(self, spec: KernelSpec, target: Target, pinned: Mapping[str, int]) -> Space:
        """The points that the other program can compile. InputError if there are none."""

    def slot(self, spec: KernelSpec) -> object:
        """Equal for kernels that have to share a row."""

    def check(self, path: Path) -> None:
        """Raise now, before a long search, what `write` would raise about the file's contents."""

    def write(self, path: Path, winners: Mapping[KernelSpec, Mapping[str, int]]) -> list[str]:
        """Add a row for each kernel. Returns notes on what the rows cannot say."""
