"""The steps that take one kernel through the stages, and what they need to know."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from xeschedule.schedule.stages import stages_between

if TYPE_CHECKING:
    from mlir import ir


@dataclass(frozen=True)
class Gap:
    """A feature of a kernel that a stock LLVM cannot lower."""

    what: str
    way_out: str = ""
    closed_in_23: bool = False


@dataclass(frozen=True)
class Rewrite:
    """Our own change to a module that holds one kernel. It does nothing where it is not needed."""

    apply: Callable[[ir.Module, Any], None]
    gaps: Callable[[Any], Iterable[Gap]]  # why a plan cannot do without it


def rewrite(
    gaps: Callable[[Any], Iterable[Gap]] = lambda plan: (),
) -> Callable[[Callable[[ir.Module, Any], None]], Rewrite]:
    """A decorator. A rewrite with no gaps only makes a kernel faster."""
    return lambda function: Rewrite(function, gaps)


# Any other step appends transform ops. It takes a handle to the payload's module and the plan, and
# returns the handle to go on with.
Step: TypeAlias = "Rewrite | Callable[[ir.Value, Any], ir.Value]"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A kind adds what its own steps need."""

    steps: Mapping[str, Sequence[Step]]  # by the stage that they lead to
    function: str | None  # None is the one function that holds the kind's ops
    kernel_suffix: str = ""  # after the name of its gpu.module, if the function has several
    chip: str
    subgroups: int  # in a workgroup
    grid_axes: str = "x"  # where the dimensions of the forall go, outermost first
    registers: int = 128  # of a subgroup
    unroll: int | None = None  # the loops of DPAS by this factor; None leaves it to the driver
    llvm: int = 22
    ops: frozenset[str] = frozenset()  # those of the arith and math dialects in the kernel

    def steps_between(self, after: str, through: str) -> list[Step]:
        stages = stages_between(after, through)
        return [step for stage in stages for step in self.steps.get(stage.name, ())]

    @property
    def register_modes(self) -> list[int]:
        """Of each kernel that it makes."""
        return [self.registers]

    def notes(self, stop_at: str) -> list[str]:
        """What a standalone schedule up to that stage does less well than xeschedule would."""
        return []
