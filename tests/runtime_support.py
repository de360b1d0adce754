"""Helpers for the runtime's tests."""

import functools

from support import missing

from xeschedule.errors import MissingToolError
from xeschedule.codegen.compiler import build_program
from xeschedule.driver.configure import choose_for_program
from xeschedule.params.request import Request
from xeschedule.driver.loading import load_payload
from xeschedule.runtime.devices import select_device
from xeschedule.targets import DEFAULT_TARGET

# Small subgroup tiles make short kernels, which link quickly.
SMALL = {"auto_wg_d0": 32, "auto_wg_d1": 32, "auto_sg_d0": 16, "auto_sg_d1": 16, "auto_k": 16}
SMALL_FLAGS = [word for key, value in SMALL.items() for word in ("--set", f"{key}={value}")]


def cpu():
    try:
        return select_device("cpu")
    except MissingToolError as error:
        return missing(str(error))


def build_of(payload, **params):
    request = Request.of(SMALL | params)
    chosen = choose_for_program(payload.program, DEFAULT_TARGET, request)
    return build_program(payload.program, chosen, DEFAULT_TARGET)


@functools.cache
def compiled(source, **params):
    payload = load_payload(source)
    return payload, build_of(payload, **params)
