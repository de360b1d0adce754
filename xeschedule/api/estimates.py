from __future__ import annotations

from xeschedule.api import ParamsLike
from xeschedule.errors import InputError
from xeschedule.model import cost
from xeschedule.model.defaults import choose
from xeschedule.params.request import Request
from xeschedule.payloads.problem import Matmul
from xeschedule.targets import get_target


def estimate(
    problem: Matmul, params: ParamsLike = None, target: str | None = None
) -> cost.Estimate:
    """The model's guess at `.tflops`, `.seconds` and their `.bound`. Needs no compiler or device.

    Tilings that would spill, or that do not divide the problem, are priced and not refused.
    """
    if not isinstance(problem, Matmul):
        raise InputError(f"problem must be a Matmul, not {type(problem).__name__}")
    device = get_target(target)
    chosen = choose(problem, device, Request.of(params).given(problem, device), strict=False)
    return cost.estimate(problem, chosen, device)
