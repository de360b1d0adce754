"""The stages that every kind of kernel goes through, in order."""

from __future__ import annotations

from dataclasses import dataclass

from xeschedule.errors import InputError, unknown

LLVM_VERSIONS = (22, 23)  # for which a standalone schedule can be written


@dataclass(frozen=True)
class Stage:
    name: str
    summary: str  # of the payload after it


STAGES = (
    Stage("initial", "untouched"),
    Stage("tiled", "a forall over workgroup tiles, around the loops of any reduction"),
    Stage("vectorized", "vector ops; the loops carry the accumulators"),
    Stage("bufferized", "transfers on the arguments, with no allocation or copy"),
    Stage("xegpu-initial", "a GPU kernel, with XeGPU ops for its tiles"),
    Stage("xegpu-wg", "prefetches, and a layout on every tile"),
    Stage("xevm", "one lane's program, with XeVM block loads and DPAS"),
    Stage("final", "host and kernel in the LLVM dialect"),
)
STAGE_NAMES = tuple(stage.name for stage in STAGES)


def position(name: str) -> int:
    """The empty name stands for the last stage."""
    if name == "":
        return len(STAGES) - 1
    if name not in STAGE_NAMES:
        raise unknown("stage", name, STAGE_NAMES)
    return STAGE_NAMES.index(name)


def stages_between(after: str, through: str) -> tuple[Stage, ...]:
    if position(through) < position(after):
        raise InputError(
            f"stage {through} comes before {after}; the order is {', '.join(STAGE_NAMES)}"
        )
    return STAGES[position(after) + 1 : position(through) + 1]
