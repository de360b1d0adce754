"""The parameters that a user asked for, before any kernel is known."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xeschedule.errors import InputError
from xeschedule.params.documents import read_document
from xeschedule.params.keys import describe


@dataclass(frozen=True, eq=False)
class Request:
    """As it was typed. What its keys mean is up to the kinds, so `driver.given` reads it."""

    document: Mapping[str, Any] | list[Any] = field(default_factory=dict)
    path: Path | None = None  # of the document
    assignments: tuple[tuple[str, str], ...] = ()  # which win over the document
    option: str = "--set"  # that gave them
    _told: set[str] = field(default_factory=set, init=False, repr=False)

    @classmethod
    def from_command_line(
        cls, file: Path | None, assignments: Iterable[str], option: str = "--set"
    ) -> Request:
        """From `--params FILE` and each `--set KEY=VALUE`."""
        pairs = []
        for assignment in assignments:
            key, equals, value = assignment.partition("=")
            if not equals:
                raise InputError(f"{option} takes KEY=VALUE, as in auto_k=32, not {assignment!r}")
            pairs.append((key.strip(), value))
        return cls(cls.of(file).document, file, tuple(pairs), option)

    @classmethod
    def of(cls, value: Request | Mapping[str, Any] | str | os.PathLike[str] | None) -> Request:
        """From the `params` argument of a Python call."""
        if isinstance(value, Request):
            return value
        if value is None or isinstance(value, Mapping):
            return cls(dict(value or {}))
        if not isinstance(value, str | os.PathLike):
            raise InputError(f"params must be a mapping or a file's path, not {describe(value)}")
        document = read_document(path := Path(value))
        if not document:
            raise InputError(f"{path} holds no parameters; write lines such as `auto_k: 32` in it")
        if not isinstance(document, dict | list):
            raise InputError(
                f"{path} must hold lines such as `auto_k: 32`, and holds {describe(document)}"
            )
        return cls(document, path)

    @property
    def name(self) -> str:
        """What messages call the document."""
        return str(self.path or "params")

    def tell(self, note: str) -> None:
        """Log a note once, as a warning. Python prints it on standard error."""
        if note not in self._told:
            self._told.add(note)
            logging.getLogger("xeschedule").warning("note: %s", note)
