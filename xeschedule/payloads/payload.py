"""What every command starts from: a problem or a module, together with its program."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xeschedule.errors import InputError
from xeschedule.payloads.builders import program_of
from xeschedule.payloads.problem import Matmul
from xeschedule.payloads.program import Program

if TYPE_CHECKING:
    from mlir import ir

    from xeschedule.payloads.source import Source


@dataclass(frozen=True)
class Payload:
    """Either `problem` or `module` is set. The module's function is `program.name`.

    `module` is for reading only, and its largest weights may be held outside it: get those with
    `constants.read_constant`, and a module to print or to change with `whole_module`.
    A payload can be pickled.
    """

    program: Program
    problem: Matmul | None = None
    module: ir.Module | None = None
    path: Path | None = None  # the module's file, if it has one
    source: Source | None = field(default=None, repr=False)

    def whole_module(self) -> ir.Module:
        """A fresh and complete copy: in its own context if it was given as a module."""
        if self.source is not None:
            return self.source.whole_module()
        from xeschedule.payloads.linalg import build_module

        return build_module(self.program)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.source is None:
            return Payload, (self.program, self.problem)
        return _read, (self.source, self.program.name, self.path)


def load_payload(source: Matmul | str | Path | ir.Module, function: str | None = None) -> Payload:
    """From a problem, a module, or the path of one. Only the last two load MLIR."""
    if isinstance(source, Matmul):
        if function is not None:
            raise InputError("function names a function of a module, and a Matmul has none")
        return Payload(program_of(source), problem=source)

    from mlir import ir

    from xeschedule.payloads.source import Source

    if isinstance(source, ir.Module):
        return _read(Source.of_module(source), function)
    kind = type(source)
    if kind.__name__ == "Module" and hasattr(source, "operation"):
        # It is of other bindings, such as torch-mlir's. Only text passes between LLVM versions.
        return payload_from_text(str(source).encode(), "<module>", function)
    if not isinstance(source, str | os.PathLike):
        name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
        raise InputError(f"a payload is a Matmul, a path or an MLIR module, not {name}")
    if "\n" in str(source) or "func.func @" in str(source):
        raise InputError(
            "a string names a file; for MLIR text, pass "
            "`mlir.ir.Module.parse(text, mlir.ir.Context())`"
        )
    path = Path(source)
    try:
        with path.open("rb") as file:
            parsed = Source.of_file(file, str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return _read(parsed, function, path)


def payload_from_text(data: bytes, name: str, function: str | None = None) -> Payload:
    """From the contents of a file, which messages will call `name`."""
    from xeschedule.payloads.source import Source

    return _read(Source.of_file(io.BytesIO(data), name), function)


def _read(source: Source, function: str | None, path: Path | None = None) -> Payload:
    from xeschedule.payloads.reader import read_program

    return Payload(read_program(source, function), None, source.module, path, source)
