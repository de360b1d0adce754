"""Compiled kernels, with all that it takes to launch them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from xeschedule.params.record import Params
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Expr, substitute_all
from xeschedule.program.indices import Size, Symbol, as_expr, as_index, limits
from xeschedule.program.program import Program
from xeschedule.program.spec import Dispatch
from xeschedule.targets import Target

Triple = tuple[int, int, int]

LARGE_REGISTER_FILE = "-ze-opt-large-register-file"
LARGE_BUFFERS = "-ze-opt-greater-than-4GB-buffer-required"


@dataclass(frozen=True)
class Launch:
    """One SPIR-V kernel and its launch, as launch.json has it.

    In a program with symbols, `global_size` and the numbers in `args` may depend on them.
    """

    name: str
    spirv: bytes = field(repr=False)
    build_options: str
    global_size: Triple  # in work-items
    local_size: Triple
    args: tuple[tuple[str, str | int], ...]  # ("buffer", name), ("i64", value) or ("i32", value)
    kind: str = ""
    params: Params | None = None

    @property
    def groups(self) -> Triple:
        x, y, z = (
            size // local for size, local in zip(self.global_size, self.local_size, strict=True)
        )
        return x, y, z


@dataclass(frozen=True)
class Binary:
    """What a spec compiles to. It knows no buffer, and its numbers may depend on symbols."""

    name: str
    spirv: bytes = field(repr=False)
    registers: int
    groups: tuple[Expr, ...]
    local_size: Triple
    args: tuple[int | Expr, ...]  # the position of a view, for its buffer; or else an i64

    def launch(
        self, buffers: Sequence[Buffer], values: Mapping[Symbol, Size] | None = None
    ) -> Launch:
        """With a buffer for each view, and a size for each symbol."""
        known = {symbol: as_expr(value) for symbol, value in (values or {}).items()}
        exprs = [*self.groups, *(arg for arg in self.args if isinstance(arg, Expr))]
        numbers = iter(cast(list[int], list(map(as_index, substitute_all(exprs, known)))))
        x, y, z = (next(numbers) * size for size in self.local_size)
        args = tuple(
            ("buffer", buffers[arg].name) if isinstance(arg, int) else ("i64", next(numbers))
            for arg in self.args
        )
        options = build_options(self.registers, buffers)
        return Launch(self.name, self.spirv, options, (x, y, z), self.local_size, args)


@dataclass(frozen=True)
class Kernel:
    """One dispatch of a program. It takes several launches if its parameters add kernels."""

    dispatch: Dispatch
    params: Params
    launches: tuple[Launch, ...]
    launch: Launch  # the one of them that does its work


@dataclass(frozen=True)
class Build:
    """A program compiled for a target. `program` has every buffer that the launches name."""

    program: Program
    target: Target
    kernels: tuple[Kernel, ...]

    @property
    def launches(self) -> list[Launch]:
        return [launch for kernel in self.kernels for launch in kernel.launches]


def build_options(registers: int, buffers: Sequence[Buffer]) -> str:
    """For a buffer that is large only at some sizes, the runtime adds the option when it is."""
    wanted = {
        LARGE_REGISTER_FILE: registers == 256,
        LARGE_BUFFERS: any(limits(buffer.size)[0] >= 2**32 for buffer in buffers),
    }
    return " ".join(option for option, is_wanted in wanted.items() if is_wanted)
