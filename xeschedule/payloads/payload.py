"""What every command starts from: a problem or a module, together with its program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlir import ir

    from xeschedule.payloads.mlir.source import Source
    from xeschedule.payloads.problem import Problem
    from xeschedule.program.dtypes import Array
    from xeschedule.program.program import Program


@dataclass(frozen=True)
class Payload:
    """Either `problem` or `source` is set. The module's function is `program.name`."""

    program: Program
    problem: Problem | None = None
    source: Source | None = field(default=None, repr=False)
    path: Path | None = None  # the module's file, if it has one
    builder: Callable[[], ir.Module] | None = field(default=None, compare=False)  # of a problem

    @property
    def module(self) -> ir.Module | None:
        """For reading only. Its largest weights may be held outside it, in `source.blobs`."""
        return self.source.module if self.source else None

    def read_constant(self, attribute: ir.Attribute) -> Array:
        """The elements of one of `module`'s constants. Do not write to them."""
        from xeschedule.payloads.mlir.constants import elements_of

        return elements_of(attribute, self.source.blobs if self.source else {})

    def whole_module(self) -> ir.Module:
        """A fresh and complete copy: in its own context if it was given as a module."""
        if self.source is not None:
            return self.source.whole_module()
        assert self.builder is not None
        return self.builder()
