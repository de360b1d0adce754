"""Run the matrix. All that touches the device is in a worker, which may hang or crash."""

from __future__ import annotations

import getpass
import platform
import re
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from xeschedule.bench import rival
from xeschedule.bench.cases import Case
from xeschedule.bench.probes import probe
from xeschedule.codegen.compiler import build_program, compiler_version
from xeschedule.driver.configure import choose_for_program
from xeschedule.errors import InputError, WrongResultError
from xeschedule.isolation.workers import Failure, Worker
from xeschedule.kinds.registry import kind_of
from xeschedule.params.problems import problem_fields
from xeschedule.params.record import Params
from xeschedule.params.request import Request
from xeschedule.runtime.devices import Device
from xeschedule.targets import Target
from xeschedule.verify.check import Checker
from xeschedule.verify.timing import flushed_bytes, time_in_queue, time_kernels

FORMAT = 1
BUILD_SECONDS, LAUNCH_SECONDS, CHECK_SECONDS = 300, 30, 300  # after which a step has hung

Record = dict[str, Any]


class Bencher:
    """Lives in the worker."""

    def __init__(self, device: Device, target: Target) -> None:
        self.device, self.target = device, target

    def probe(self) -> dict[str, float]:
        return probe(self.device)

    def build(self, case: Case, params: Params) -> None:
        vars(self).pop("checker", None)  # The device may have no room for both.
        payload = case.payload()
        self.built = build_program(payload.program, [params], self.target)
        self.checker = Checker(payload, self.device)
        session = self.checker.session_for(self.built)
        self.loaded = [session.load(each) for each in self.built.launches]

    def launch(self) -> None:
        """A hang shows here, under a short deadline."""
        for each in self.loaded:
            self.checker.session.launch(each)

    def check(self) -> str:
        if not (report := self.checker.check(self.built)).correct:
            raise WrongResultError(report.message)
        return report.message

    def time(self) -> Record:
        session = self.checker.session
        return {
            "seconds": sum(each.seconds for each in time_kernels(session, self.loaded)),
            "queued_seconds": time_in_queue(session, self.loaded),
            "spill_bytes": max(each.scratch_bytes or 0 for each in self.loaded),
        }

    def rival(self, case: Case) -> Record:
        if isinstance(case.subject, str) or not rival.sees_gpu():
            return {}
        import torch

        seconds = rival.rival_seconds(case.subject, flushed_bytes(self.device))
        return {"torch_seconds": seconds, "torch": str(torch.__version__)}


def run_cases(
    cases: Iterable[Case], device: Device, target: Target, on_case: Callable[[Record], None]
) -> Record:
    """Only a GPU is timed. After Ctrl-C, the result has the cases that were done."""
    is_timed = device.kind == "gpu"
    result: Record = {
        "format": FORMAT,
        "command": "bench",
        "device": {
            "kind": device.kind,
            "name": device.name,
            "driver": device.driver_version,
            "pci_id": device.pci_id,
            "target": device.target and device.target.name,
        },
        "built_for": target.name,
        "versions": f"{compiler_version()}, Python {platform.python_version()}",
        "measured": None,
        "complete": False,
        "cases": [],
    }
    with closing(Worker(Bencher, device, target)) as worker, suppress(KeyboardInterrupt):
        if is_timed:
            with suppress(Failure):  # The cases will show what is wrong.
                result["measured"] = worker.call("probe", deadline=BUILD_SECONDS)
        for case in cases:
            result["cases"].append(record := _run(case, worker, target, is_timed))
            on_case(record)
        result["complete"] = True
    return result


def _run(case: Case, worker: Worker, target: Target, is_timed: bool) -> Record:
    program = case.payload().program
    (params,) = choose_for_program(program, target, Request.of(case.given))
    spec = program.dispatches[0].spec
    subject = case.subject
    record = {
        "group": case.group,
        "kind": spec.kind,
        "description": kind_of(spec).describe(spec),
        **(
            {"module": subject}
            if isinstance(subject, str)
            else {"problem": problem_fields(subject)}
        ),
        "given": dict(case.given),
        "params": dict(params),
        "flops": spec.flops,
        "bytes": spec.bytes_moved,
        "estimated_seconds": kind_of(spec).estimate(spec, params, target).seconds,
    }
    try:
        worker.call("build", case, params, deadline=BUILD_SECONDS)
        if is_timed:
            worker.call("launch", deadline=LAUNCH_SECONDS)
        record |= {"outcome": "ok", "message": worker.call("check", deadline=CHECK_SECONDS)}
        if is_timed:
            record |= worker.call("time", deadline=CHECK_SECONDS)
    except Failure as failure:
        return record | {"outcome": failure.outcome, "message": anonymous(str(failure))}
    except InputError as error:  # such as a problem that this device has no room for
        return record | {"outcome": "skipped", "message": anonymous(str(error))}
    if is_timed and not case.given:
        with suppress(Failure):  # What goes wrong in PyTorch says nothing of our kernel.
            record |= worker.call("rival", case, deadline=CHECK_SECONDS)
    return record


def anonymous(message: str) -> str:
    """Without paths, and without the names of the user and of the machine."""
    message = re.sub(
        r"(?<![\w.])~?/[^\s'\":;,)]+", "PATH", message.replace(str(Path.home()) + "/", "/")
    )
    names = [platform.node()]
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names.append(getpass.getuser())
    for name in filter(None, names):
        message = re.sub(rf"\b{re.escape(name)}\b", "NAME", message)
    return message
