"""What every command starts from: a problem or a module, together with its program."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from xeschedule.payloads.builders import program_of
from xeschedule.payloads.problem import Matmul
from xeschedule.payloads.program import Program

if TYPE_CHECKING:
    from mlir import ir


@dataclass(frozen=True)
class Payload:
    """Either `problem` or `module` is set. The module's function is `program.name`."""

    program: Program
    problem: Matmul | None = None
    module: ir.Module | None = None
    path: Path | None = None  # the module's file, if it has one


def load_payload(source: Matmul | str | Path | ir.Module, function: str | None = None) -> Payload:
    """From a problem, a module, or the path of one. Only the last two load MLIR."""
    if isinstance(source, Matmul):
        return Payload(program_of(source), problem=source)
    raise NotImplementedError
