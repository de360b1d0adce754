from __future__ import annotations

from mlir import ir

from xeschedule.api import ParamsLike, PayloadLike
from xeschedule.driver.configure import choose_for_program
from xeschedule.driver.loading import load_payload
from xeschedule.driver.lower import lower_payload
from xeschedule.errors import InputError
from xeschedule.params.request import Request
from xeschedule.payloads.problem import Problem
from xeschedule.schedule.pipeline import Hooks
from xeschedule.schedule.stages import STAGE_NAMES, position, stages_between
from xeschedule.targets import get_target


def build_payload(problem: Problem) -> ir.Module:
    """The problem as linalg in `@payload`, in the caller's context if there is one."""
    return load_payload(problem).whole_module()


def lower(
    payload: PayloadLike,
    params: ParamsLike = None,
    stop_at: str = "final",
    *,
    function: str | None = None,
    target: str | None = None,
    hooks: Hooks | None = None,
    binary: bool = False,
    precision: str | None = None,
) -> ir.Module:
    """Apply the schedule and the rewrites that LLVM 22 needs. A module that is given stays as is.

    `hooks` maps a stage to a function that may change the module after that stage. It is called
    once for each kernel, on a module that holds that one alone. With `binary`, the kernels of the
    final stage are serialized to `gpu.binary`.
    """
    stages = [stage.name for stage in stages_between("initial", stop_at)]
    for name in hooks or ():
        if name not in stages:
            raise InputError(
                f"a hook after {name!r} would never run; choose from {', '.join(stages)}"
            )
    if binary and position(stop_at) != len(STAGE_NAMES) - 1:
        raise InputError(f"binary=True needs stop_at='final', not {stop_at!r}")
    request, chip = Request.of(params), get_target(target)
    loaded = load_payload(payload, function, precision)
    chosen = choose_for_program(loaded.program, chip, request)
    lowered = lower_payload(loaded, chosen, chip, stop_at, hooks)
    if binary:
        from xeschedule.codegen.binary import embed_binaries

        embed_binaries(lowered, chip)
    return lowered.module
