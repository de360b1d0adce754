"""The parameters that a user asked for, before a problem is known."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from xeschedule.errors import InputError
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.params.files import SOURCES, Contents, TableRow, TunedEntry, read_file, read_mapping
from xeschedule.params.keys import describe, read_values
from xeschedule.targets import Target

Origin = Literal["given", "tuned"]


@dataclass(frozen=True)
class Request:
    """`values` hold for every problem, and win over the entry that a file has for it."""

    values: Mapping[str, int] = field(default_factory=dict)
    entries: Sequence[TunedEntry | TableRow] | None = None
    path: Path | None = None
    _told: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    @classmethod
    def from_command_line(cls, file: Path | None, assignments: Iterable[str]) -> Request:
        """From `--params FILE` and each `--set KEY=VALUE`."""
        pairs = []
        for assignment in assignments:
            key, equals, value = assignment.partition("=")
            if not equals:
                raise InputError(f"--set takes KEY=VALUE, as in auto_k=32, not {assignment!r}")
            pairs.append((key.strip(), value))
        values = read_values(pairs, "--set: ")
        base = cls.of(file)
        return cls({**base.values, **values}, base.entries, base.path)

    @classmethod
    def of(cls, value: Request | Mapping[str, Any] | str | os.PathLike[str] | None) -> Request:
        """From the `params` argument of a Python call."""
        if value is None:
            return cls()
        if isinstance(value, Request):
            return value
        if isinstance(value, Mapping):
            return cls._holding(read_mapping(value), None)
        if isinstance(value, str | os.PathLike):
            return cls._holding(read_file(Path(value)), Path(value))
        raise InputError(f"params must be a mapping or a file's path, not {describe(value)}")

    @classmethod
    def _holding(cls, contents: Contents, path: Path | None) -> Request:
        return cls(contents, None, path) if isinstance(contents, dict) else cls({}, contents, path)

    def given(self, problem: Matmul | None, target: Target) -> dict[str, int]:
        """The values that hold for a problem. None stands for one whose sizes are not known.

        Each of `notes` is logged once, as a warning. Python prints it on standard error.
        """
        entry = self.entry(problem, target)
        for note in self.notes(problem, target):
            if note not in self._told:
                self._told.add(note)
                logging.getLogger("xeschedule").warning("note: %s", note)
        return {**(entry.params if entry else {}), **self.values}

    def origins(self, problem: Matmul | None, target: Target) -> dict[str, Origin]:
        """A value counts as tuned only if it was tuned for this problem on this target."""
        entry = self.entry(problem, target)
        tuned = isinstance(entry, TunedEntry) and entry.target_name == target.name
        return {
            key: "tuned" if tuned and key not in self.values else "given"
            for key in self.given(problem, target)
        }

    def notes(self, problem: Matmul | None, target: Target) -> list[str]:
        """What a user should be told about the entry in use."""
        entry = self.entry(problem, target)
        if not isinstance(entry, TunedEntry):
            return []
        notes = {
            f"were tuned for {entry.target_name}, not {target.name}": (
                entry.target_name != target.name
            ),
            f"rest on {entry.source} times, not measured ones": entry.source != "measured",
        }
        subject = f"the parameters for {entry.problem} in {self.path}"
        return [f"{subject} {note}" for note, holds in notes.items() if holds]

    def entry(self, problem: Matmul | None, target: Target) -> TunedEntry | TableRow | None:
        """The file's entry for a problem: for this target if there is one, and the most trusted."""
        if self.entries is None:
            return None
        names = list(dict.fromkeys(map(_problem_name, self.entries)))
        held = "; ".join(names[:8]) + (f"; and {len(names) - 8} more" if len(names) > 8 else "")
        if problem is None and len(names) > 1:
            raise InputError(f"{self.path} holds several problems ({held}); give the sizes")
        found = [each for each in self.entries if problem is None or _serves(each, problem)]
        if not found:
            raise InputError(
                f"{self.path or 'params'} has no entry for {problem or 'a matmul'}. It holds: "
                f"{held or 'none'}. Tune this problem, or copy an entry's values to a flat file"
            )
        if problem is not None and (rows := [e for e in found if isinstance(e, TableRow)]):
            best = max(row.fit(problem) for row in rows)
            found = [row for row in rows if row.fit(problem) == best]
        if isinstance(found[0], TableRow) and any(e.params != found[0].params for e in found):
            raise InputError(f"{self.path} has {len(found)} entries for {found[0]}; keep one")
        return min(found, key=lambda entry: _distrust(entry, target))


def _problem_name(entry: TunedEntry | TableRow) -> str:
    return str(entry.problem if isinstance(entry, TunedEntry) else entry)


def _serves(entry: TunedEntry | TableRow, problem: Matmul) -> bool:
    return entry.problem == problem if isinstance(entry, TunedEntry) else entry.serves(problem)


def _distrust(entry: TunedEntry | TableRow, target: Target) -> tuple[bool, int]:
    if isinstance(entry, TableRow):
        return False, 0
    return entry.target_name != target.name, SOURCES.index(entry.source)
