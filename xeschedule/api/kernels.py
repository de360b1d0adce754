from __future__ import annotations

from xeschedule.api import ParamsLike, PayloadLike
from xeschedule.codegen.compiler import build_program
from xeschedule.driver.configure import choose_for_program
from xeschedule.driver.loading import load_payload
from xeschedule.params.request import Request
from xeschedule.runtime.call import CompiledKernel
from xeschedule.targets import get_target


def compile(
    problem: PayloadLike,
    params: ParamsLike = None,
    target: str | None = None,
    *,
    function: str | None = None,
    device: str | None = None,
) -> CompiledKernel:
    """Compile to SPIR-V. The result is callable on NumPy arrays, and only the call needs a device.

    `device` is "gpu" or "cpu"; by default it is a GPU when there is one.
    """
    request, chip, payload = Request.of(params), get_target(target), load_payload(problem, function)
    chosen = choose_for_program(payload.program, chip, request)
    return CompiledKernel(payload, build_program(payload.program, chosen, chip), device)
