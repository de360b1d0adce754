"""A payload as the compiler sees it: buffers, and the kernels that run on them in order."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from xeschedule.program.buffers import Buffer
from xeschedule.program.spec import Dispatch

MAX_NAME = 100


@dataclass(frozen=True)
class Program:
    """Buffers are listed as arguments, results, then the rest."""

    name: str
    buffers: Mapping[str, Buffer]
    dispatches: tuple[Dispatch, ...]

    @property
    def identifier(self) -> str:
        """The name, made fit for C and for files."""
        return re.sub(r"\W|^(?=\d)", "_", self.name[:MAX_NAME], flags=re.ASCII)

    @property
    def arguments(self) -> dict[str, Buffer]:
        """What the caller provides or receives."""
        return {name: buffer for name, buffer in self.buffers.items() if buffer.is_argument}

    @property
    def outputs(self) -> list[str]:
        return [name for name, buffer in self.arguments.items() if buffer.access != "read"]
