"""The exceptions that xeschedule raises, each with the exit status that it stands for."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from pathlib import Path


class XeScheduleError(Exception):
    """Base of all our errors. Each line of the message is one complaint."""

    exit_status = 1


class InputError(XeScheduleError, ValueError):
    """A problem, parameter or file is wrong. The message names the cause and a way out."""

    exit_status = 2


class UnsupportedError(InputError):
    """The input is well formed, but asks for something that xeschedule cannot do."""


class CompileError(XeScheduleError):
    """A compiler failed. `stage` says where, and `ir_path` keeps the IR that went in."""

    def __init__(self, message: str, stage: str = "", ir_path: Path | None = None) -> None:
        super().__init__(message)
        self.stage = stage
        self.ir_path = ir_path


class WrongResultError(XeScheduleError):
    """A kernel gave wrong numbers, or broke a rule of the hardware."""


class MissingToolError(XeScheduleError):
    """A tool or a device is not there."""

    exit_status = 3


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name outside a closed set, with the nearest one."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f"did you mean {nearest[0]}? " if nearest else ""
    return InputError(f"unknown {kind} {name!r}; {hint}choose from {', '.join(names)}")
