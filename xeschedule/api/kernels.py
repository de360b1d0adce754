from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from xeschedule.api import ParamsLike, PayloadLike
from xeschedule.codegen.compiler import build_program
from xeschedule.codegen.saved import read_build
from xeschedule.driver.configure import choose_for_program
from xeschedule.driver.loading import load_payload
from xeschedule.errors import InputError
from xeschedule.kinds.registry import kind_of
from xeschedule.params.request import Request
from xeschedule.runtime.arrays import host_array
from xeschedule.runtime.call import CompiledKernel
from xeschedule.runtime.resident import DeviceArray, upload
from xeschedule.targets import get_target


def compile(
    problem: PayloadLike,
    params: ParamsLike = None,
    target: str | None = None,
    *,
    function: str | None = None,
    device: str | None = None,
    precision: str | None = None,
) -> CompiledKernel:
    """Compile to SPIR-V. The result is callable on arrays, and only the call needs a device.

    `device` is "gpu" or "cpu"; by default it is a GPU when there is one. With `precision`
    "tf32", matmuls of f32 use the matrix engines.
    """
    request, chip = Request.of(params), get_target(target)
    payload = load_payload(problem, function, precision)
    chosen = choose_for_program(payload.program, chip, request)
    specs = dict.fromkeys(each.spec for each in payload.program.dispatches)
    title = "; ".join(kind_of(spec).describe(spec) for spec in specs)
    return CompiledKernel(build_program(payload.program, chosen, chip), device, title)


def load(folder: str | Path, *, device: str | None = None) -> CompiledKernel:
    """The kernel that `xeschedule compile` or `save` wrote to a folder, with no compiling."""
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"load takes the path of a folder, not {type(folder).__name__}")
    return CompiledKernel(read_build(Path(folder)), device)


def to_device(array: Any, device: str | None = None) -> DeviceArray:
    """Copy an array to a device: one of NumPy's, or any with DLPack. It keeps its type.

    `device` is "gpu" or "cpu"; by default it is a GPU when there is one. A device array is returned
    as it is, unless another device is named.
    """
    from xeschedule.runtime.devices import select_device

    if isinstance(array, DeviceArray) and device in (None, array.device.kind):
        return array
    return upload(host_array(array, "the argument of to_device"), select_device(device))
