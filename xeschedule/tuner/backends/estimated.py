"""The model backend: compile each candidate, count its machine code, and estimate its time."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace

from xeschedule.codegen.native import ocloc_version
from xeschedule.errors import XeScheduleError
from xeschedule.isolation.workers import Failure
from xeschedule.params.record import Params
from xeschedule.runtime.devices import select_device
from xeschedule.tuner.backends.evaluator import CompilingEvaluator, Crew, Verdict
from xeschedule.tuner.records import Evaluation, Trial, timed
from xeschedule.tuner.settings import Settings
from xeschedule.tuner.subjects import Subject


class ModelEvaluator(CompilingEvaluator):
    """The crew has the CPU device, if there is one."""

    source = "estimated"
    unconfirmed = "Its result was not checked, because the search ended early."

    def __init__(self, subject: Subject, settings: Settings, crew: Crew) -> None:
        super().__init__(subject, settings, crew)
        self._ocloc = _ocloc_of(crew)
        counts = "with ocloc's counts" if self._ocloc else "without ocloc"
        self.device = f"a model of the {subject.target.product}, {counts}"
        # One estimate stands for the model, so that a calibrated one gets studies of its own.
        probe = f"{counted_seconds(subject, subject.complete({}), {}):.6g}"
        self.key = {
            "backend": "model",
            "device": subject.target.name,
            "ocloc": self._ocloc,
            "model": probe,
        }
        self.width = len(crew.compilers.workers)

    def evaluate(self, params: Params) -> Evaluation:
        counted: dict[str, float] = {}
        try:
            with self.crew.compilers.borrow() as compiler:
                build = self.compile(compiler, params)
                if self._ocloc:
                    counted = compiler.call("count", build, deadline=self.build_seconds)
        except Failure as failure:
            return self.failed(failure, params, None)
        if scratch := counted.get("scratch_bytes"):
            return self.spilled("ocloc", scratch, params)
        seconds = counted_seconds(self.subject, params, counted)
        return replace(timed(self.subject, seconds), counted=counted)

    def confirm(self, ranking: list[Trial], default: Trial | None) -> Verdict:
        """The winner is the fastest candidate that gives the right result on the CPU."""
        try:
            select_device("cpu")
            return self._check(ranking, default)
        except XeScheduleError as error:  # There is no CPU device, or no room on it.
            return Verdict(ranking, default, f"Its result was not checked: {error}.")

    def _check(self, ranking: list[Trial], default: Trial | None) -> Verdict:
        overruled: dict[int, Evaluation] = {}
        runner = self.crew.runners.workers[0]
        for place, trial in enumerate(ranking):
            self.prepare(runner)
            try:
                with self.crew.compilers.borrow() as compiler:
                    build = self.compile(compiler, trial.params)
                checked = runner.call("check", build, deadline=self.check_seconds)
            except Failure as failure:
                overruled[trial.number] = self.failed(failure, trial.params, "cpu")
                continue
            part = ", on a sample of workgroups" if checked == "sample" else ""
            remark = f"Its result was checked on the CPU{part}."
            return Verdict(ranking[place:], default, remark, overruled)
        return Verdict([], default, "", overruled)


@functools.lru_cache(maxsize=1)
def _ocloc_of(crew: Crew) -> str | None:
    """Asking takes a process, so it is done once for all the kernels of a job."""
    return ocloc_version()


def counted_seconds(subject: Subject, params: Params, counted: Mapping[str, float]) -> float:
    """The model's estimate, and the time of what the machine code has beyond its guess."""
    kind, arguments = subject.kind, (subject.spec, params, subject.target)
    if not counted:
        return kind.estimate(*arguments).seconds
    return kind.estimate(*arguments, 0).seconds + kind.unforeseen_seconds(*arguments, counted)
