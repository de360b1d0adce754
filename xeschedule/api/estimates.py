from __future__ import annotations

from xeschedule.api import ParamsLike
from xeschedule.driver.configure import choose_for_program
from xeschedule.driver.loading import load_payload
from xeschedule.errors import InputError
from xeschedule.kinds.kind import Estimate
from xeschedule.kinds.registry import kind_of
from xeschedule.params.request import Request
from xeschedule.payloads.problem import Problem
from xeschedule.targets import get_target


def estimate(problem: Problem, params: ParamsLike = None, target: str | None = None) -> Estimate:
    """The model's guess at `.tflops`, `.seconds` and their `.bound`. Needs no compiler or device.

    Tilings that would spill, or that do not divide the problem, are priced and not refused.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a Matmul or the like, not {type(problem).__name__}")
    device, program = get_target(target), load_payload(problem).program
    (chosen,) = choose_for_program(program, device, Request.of(params), strict=False)
    spec = program.dispatches[0].spec
    return kind_of(spec).estimate(spec, chosen, device)
