"""Schedules that run without us, and how far a stock LLVM can take each feature."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence

from xeschedule.errors import UnsupportedError
from xeschedule.schedule.plan import Plan, Rewrite
from xeschedule.schedule.sequence import print_schedule
from xeschedule.schedule.stages import STAGE_NAMES, position
from xeschedule.targets import Target
from xeschedule.version import __version__

FORMAT = 1
OUR_WAY = "let xeschedule lower it, with xs.lower or with emit without --schedule"

# What is in the way, the last stage that a stock LLVM reaches with it, and another way out.
Obstacle = tuple[str, str, str]


def refuse(plan: Plan, stop_at: str, obstacles: Iterable[Obstacle]) -> None:
    """Raise for the first obstacle that lies before `stop_at`."""
    for what, last, way in obstacles:
        if position(stop_at) > position(last):
            beyond, stop = ("", "") if last == "initial" else (f" beyond {last}", f"stop at {last}")
            advice = "; or ".join(filter(None, [way, stop, OUR_WAY]))
            raise UnsupportedError(f"stock LLVM {plan.llvm} cannot lower {what}{beyond}; {advice}")


def missing_rewrites(plan: Plan) -> Iterator[Obstacle]:
    """A standalone schedule has none of our rewrites, so it ends before any that is needed."""
    for stage, steps in plan.steps.items():
        # LLVM 23's own pipeline takes over after xegpu-wg, so what it cannot do stops before that.
        last = STAGE_NAMES[position(stage) - (2 if (stage, plan.llvm) == ("xevm", 23) else 1)]
        for gap in (gap for step in steps if isinstance(step, Rewrite) for gap in step.gaps(plan)):
            if not gap.closed_in_23:
                yield gap.what, last, gap.way_out
            elif plan.llvm != 23:
                yield gap.what, last, "write it for LLVM 23 (--llvm 23)"


def schedule_text(
    plan: Plan, stop_at: str, problem: str, params: Sequence[Mapping[str, int]], target: Target
) -> str:
    """A file for mlir-opt, under a comment that says what it is for and how to apply it."""
    command = [f"mlir-opt-{plan.llvm}", "payload.mlir"]
    command += [
        "--transform-preload-library=transform-library-paths=schedule.mlir",
        "--transform-interpreter",
    ]
    kernels = []
    for number, (own, registers) in enumerate(zip(params, plan.register_modes, strict=True), 1):
        values = " ".join(f"{key}={value}" for key, value in own.items())
        title = f"Parameters of kernel {number}" if len(params) > 1 else "Parameters"
        kernels += textwrap.wrap(f"{title}: {values}", 96, subsequent_indent="  ")
        kernels.append(f"Launch with {registers} registers a thread.")
    header = [
        f"Transform schedule by xeschedule {__version__}, format {FORMAT}, for LLVM {plan.llvm}.",
        f"Problem: {problem}",
        f"Target: {target.name}",
        *([f"Function: {plan.function!r}"] if plan.function else []),
        f"Stops after stage: {STAGE_NAMES[position(stop_at)]}",
        *kernels[:-1],
        f"{kernels[-1]} Apply with:",
        f"  {shlex.join(command)}",
    ]
    comment = "".join(f"// {line}\n" for line in header)
    return comment + print_schedule(plan, plan.steps_between("initial", stop_at))
