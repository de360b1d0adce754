"""Choosing a backend, and with it the target."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from xeschedule.errors import MissingToolError
from xeschedule.targets import Target, get_target
from xeschedule.tools import HOW_TO_FETCH, find_tool
from xeschedule.tuner.backends.evaluator import Crew, Evaluator
from xeschedule.tuner.backends.replay import ReplayEvaluator
from xeschedule.tuner.backends.sweeps import read_table
from xeschedule.tuner.settings import Settings
from xeschedule.tuner.subjects import Subject

if TYPE_CHECKING:
    from xeschedule.runtime.devices import Device

Backend = Callable[[Subject], Evaluator]


def choose_backend(
    settings: Settings, wanted: Target | None, notice: Callable[[str], None], stack: ExitStack
) -> tuple[Backend, Target]:
    """Its workers end with `stack`. The imports are late because a replay needs no OpenCL."""
    if settings.replay is not None:
        table = read_table(Path(settings.replay))
        for remark in table.remarks:
            notice(remark)
        return functools.partial(ReplayEvaluator, settings=settings, table=table), get_target(
            wanted
        )

    from xeschedule.runtime.devices import find_devices
    from xeschedule.tuner.backends.estimated import ModelEvaluator
    from xeschedule.tuner.backends.measured import DeviceEvaluator

    def backend(evaluator: Callable[..., Evaluator], devices: list[Device]) -> Backend:
        crew = stack.enter_context(closing(Crew(settings.jobs, devices)))
        return functools.partial(evaluator, settings=settings, crew=crew)

    if settings.backend != "model":
        try:
            gpus = matching_gpus(wanted)
        except MissingToolError as error:
            if settings.backend == "gpu":
                raise
            cause = str(error).partition(":")[0]
            notice(f"{cause}, so the model backend is used: its results are estimated")
        else:
            return backend(DeviceEvaluator, gpus), get_target(wanted or gpus[0].target)
    if not find_tool("ocloc"):
        notice(f"without ocloc, spills are only guessed; {HOW_TO_FETCH}")
    return backend(ModelEvaluator, find_devices("cpu")), get_target(wanted)


def matching_gpus(target: Target | None) -> list[Device]:
    """The GPUs whose times can share a study. One whose model we do not know may be any target."""
    from xeschedule.runtime.devices import find_devices, select_device

    first = select_device("gpu", target)
    if target and first.target and not first.is_a(target):
        raise MissingToolError(
            f"no {target.product} was found: leave out the target to tune for the {first.name}"
        )
    return [
        each
        for each in find_devices("gpu")
        if (each.name, each.driver_version, each.target)
        == (first.name, first.driver_version, first.target)
    ]
