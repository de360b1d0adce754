"""Choosing a backend, and with it the target."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from xeschedule.errors import MissingToolError
from xeschedule.targets import Target, get_target
from xeschedule.tools import HOW_TO_FETCH, find_tool
from xeschedule.tuner.evaluator import Evaluator, Subject
from xeschedule.tuner.replay import ReplayEvaluator
from xeschedule.tuner.settings import Settings
from xeschedule.tuner.sweeps import read_table

if TYPE_CHECKING:
    from xeschedule.runtime.devices import Device

Backend = Callable[[Subject], Evaluator]


def choose_backend(
    settings: Settings, wanted: Target | None, notice: Callable[[str], None]
) -> tuple[Backend, Target]:
    """The imports are late because a replay needs neither OpenCL nor the compiler."""
    if settings.replay is not None:
        table = read_table(Path(settings.replay))
        for remark in table.remarks:
            notice(remark)
        return functools.partial(ReplayEvaluator, table=table), get_target(wanted)

    from xeschedule.tuner.estimated import ModelEvaluator
    from xeschedule.tuner.measured import DeviceEvaluator

    jobs, deadline = settings.jobs, settings.deadline
    if settings.backend != "model":
        try:
            gpus = matching_gpus(wanted)
        except MissingToolError as error:
            if settings.backend == "gpu":
                raise
            cause = str(error).partition(":")[0]
            notice(f"{cause}, so the model backend is used: its results are estimated")
        else:
            backend = functools.partial(DeviceEvaluator, devices=gpus, jobs=jobs, deadline=deadline)
            return backend, get_target(wanted or gpus[0].target)
    if not find_tool("ocloc"):
        notice(f"without ocloc, spills are only guessed; {HOW_TO_FETCH}")
    return functools.partial(ModelEvaluator, jobs=jobs, deadline=deadline), get_target(wanted)


def matching_gpus(target: Target | None) -> list[Device]:
    """The GPUs whose times can share a study. One whose model we do not know may be any target."""
    from xeschedule.runtime.devices import find_devices, select_device

    first = select_device("gpu", target)
    if target and first.target and first.target != target:
        raise MissingToolError(
            f"no {target.product} was found: leave out the target to tune for the {first.name}"
        )
    return [
        each
        for each in find_devices("gpu")
        if (each.name, each.driver_version, each.target)
        == (first.name, first.driver_version, first.target)
    ]
