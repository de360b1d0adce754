"""Read a payload, and cut it into kernels."""

from __future__ import annotations

import functools
import io
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from xeschedule.errors import InputError
from xeschedule.kinds.registry import KINDS, kind_of
from xeschedule.payloads.partition import partition
from xeschedule.payloads.payload import Payload
from xeschedule.payloads.problem import Problem, check_precision
from xeschedule.program.program import Program

if TYPE_CHECKING:
    from mlir import ir

    from xeschedule.payloads.mlir.source import Source


def load_payload(
    source: Problem | str | Path | ir.Module,
    function: str | None = None,
    precision: str | None = None,
) -> Payload:
    """From a problem, a module, or the path of one. Only the last two load MLIR."""
    payload = _load(source, function)
    return replace(payload, program=with_precision(payload.program, precision))


def _load(source: Problem | str | Path | ir.Module, function: str | None) -> Payload:
    if isinstance(source, Problem):
        if function is not None:
            raise InputError("function names a function of a module, and a problem has none")
        owner = next(kind for kind in KINDS if isinstance(source, kind.problems))
        builder = functools.partial(owner.module_of, source)
        return Payload(owner.program_of(source, KINDS), source, builder=builder)

    from mlir import ir

    from xeschedule.payloads.mlir.source import Source

    if isinstance(source, ir.Module):
        return _read(Source.of_module(source), function)
    kind = type(source)
    if kind.__name__ == "Module" and hasattr(source, "operation"):
        # It is of other bindings, such as torch-mlir's. Only text passes between LLVM versions.
        return payload_from_text(str(source).encode(), "<module>", function)
    if not isinstance(source, str | os.PathLike):
        name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
        raise InputError(
            f"a payload is a problem such as Matmul, a path or an MLIR module, not {name}"
        )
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
    from xeschedule.payloads.mlir.source import Source

    return _read(Source.of_file(io.BytesIO(data), name), function)


def _read(source: Source, function: str | None, path: Path | None = None) -> Payload:
    from xeschedule.payloads.mlir import read_graph

    return Payload(partition(read_graph(source, function), KINDS), None, source, path)


def with_precision(program: Program, precision: str | None) -> Program:
    check_precision(precision)
    if precision is None:
        return program
    dispatches = (
        replace(each, spec=kind_of(each.spec).with_precision(each.spec, precision))
        for each in program.dispatches
    )
    return replace(program, dispatches=tuple(dispatches))
