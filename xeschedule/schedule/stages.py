"""The ordered table of stages. Steps are named, not imported, so that reading it loads no MLIR."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xeschedule.errors import InputError, unknown
from xeschedule.schedule.plan import Plan


@dataclass(frozen=True)
class Step:
    """Appends transform ops to a module handle, or else is one of our rewrites of a module."""

    path: str

    @property
    def is_rewrite(self) -> bool:
        return self.path.startswith("rewrites.")

    @property
    def function(self) -> Callable[[Any, Plan], Any]:
        return pkgutil.resolve_name(f"xeschedule.schedule.{self.path}")


@dataclass(frozen=True)
class Stage:
    name: str
    summary: str  # of the payload after it
    steps: tuple[Step, ...]


def _stage(name: str, summary: str, *steps: str) -> Stage:
    return Stage(name, summary, tuple(map(Step, steps)))


STAGES = (
    _stage("initial", "untouched"),
    _stage("tiled", "a forall over workgroup tiles, around a loop over K", "tensor_stages:tile"),
    _stage("vectorized", "vector ops; the loop carries the accumulator", "tensor_stages:vectorize"),
    _stage(
        "bufferized",
        "transfers on the arguments, with no allocation or copy",
        "buffer_stages:bufferize",
        "rewrites.edges:fold_padding",
        "buffer_stages:finish_buffers",
    ),
    _stage(
        "xegpu-initial",
        "a GPU kernel of XeGPU ops",
        "gpu_stages:outline",
    ),
    _stage("xegpu-wg", "prefetches, and a layout on every tile", "gpu_stages:assign_layouts"),
    _stage(
        "xevm",
        "one lane's XeVM messages and DPAS",
        "rewrites.grouping:group_workgroups",
        "rewrites.views:address_batch_slices",
        "rewrites.views:load_through_views",
        "lowering_stages:distribute",
        "rewrites.view_loads:lower_view_loads",
        "rewrites.erf:expand_erf",
        "rewrites.math_calls:call_opencl_math",
        "lowering_stages:convert_to_xevm",
        "rewrites.joins:join_blocks",
        "rewrites.vnni:avoid_odd_vnni_loads",
    ),
    _stage("final", "host and kernel in the LLVM dialect", "lowering_stages:convert_to_llvm"),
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


def steps_between(after: str, through: str) -> list[Step]:
    return [step for stage in stages_between(after, through) for step in stage.steps]
