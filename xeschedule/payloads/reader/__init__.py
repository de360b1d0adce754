"""From a user's module to a Program."""

from __future__ import annotations

from xeschedule.errors import UnsupportedError
from xeschedule.payloads.program import Program
from xeschedule.payloads.source import Source


def read_program(source: Source, function: str | None) -> Program:
    raise UnsupportedError("modules cannot be read yet")
