"""The model backend: compile each candidate, count its machine code, and estimate its time."""

from __future__ import annotations

from contextlib import closing

from xeschedule.errors import XeScheduleError
from xeschedule.kernel.native import ocloc_version
from xeschedule.model.cost import estimate
from xeschedule.params.record import Params
from xeschedule.runtime.devices import select_device
from xeschedule.tuner.evaluator import CompilingEvaluator, Subject, Verdict
from xeschedule.tuner.records import Evaluation, Trial
from xeschedule.tuner.tasks import Runner
from xeschedule.tuner.workers import Failure, Worker

CHECK_SECONDS = 600.0  # The CPU emulates the kernel, at about 1 GFLOP/s.


class ModelEvaluator(CompilingEvaluator):
    source = "estimated"
    unconfirmed = "Its result was not checked, because the search was interrupted."
    runner: type = Runner

    def __init__(self, subject: Subject, jobs: int, deadline: float | None) -> None:
        super().__init__(subject, jobs, deadline)
        self._ocloc = ocloc_version()
        self._check_seconds = deadline or CHECK_SECONDS
        counts = "with ocloc's counts" if self._ocloc else "without ocloc"
        self.device = f"a model of the {subject.target.product}, {counts}"
        self.key = {"backend": "model", "device": subject.target.name, "ocloc": self._ocloc}
        self.width = jobs

    def evaluate(self, params: Params) -> Evaluation:
        counted = {}
        try:
            with self.compilers.borrow() as compiler:
                kernel = compiler.call("compile", params, deadline=self.build_seconds)
                if self._ocloc:
                    counted = compiler.call("count", kernel, deadline=self.build_seconds)
            if scratch := counted.get("scratch_bytes"):
                raise Failure("spill", f"ocloc reports {scratch} bytes of scratch memory")
        except Failure as failure:
            return self.failed(failure, params, None)
        subject = self.subject
        guess = estimate(subject.problem, params, subject.target, scratch)
        return Evaluation("ok", guess.tflops, counted=counted)

    def confirm(self, ranking: list[Trial], default: Trial | None) -> Verdict:
        """The winner is the fastest candidate that gives the right result on the CPU."""
        try:
            return self._check(ranking, default)
        except XeScheduleError as error:  # There is no CPU device, or no room on it.
            return Verdict(ranking, default, f"Its result was not checked: {error}.")

    def _check(self, ranking: list[Trial], default: Trial | None) -> Verdict:
        subject, device = self.subject, select_device("cpu")
        overruled: dict[int, Evaluation] = {}
        with closing(Worker(self.runner, subject.payload, subject.index, device)) as runner:
            for place, trial in enumerate(ranking):
                try:
                    with self.compilers.borrow() as compiler:
                        kernel = compiler.call("compile", trial.params, deadline=self.build_seconds)
                    checked = runner.call("check", kernel, deadline=self._check_seconds)
                except Failure as failure:
                    overruled[trial.number] = self.failed(failure, trial.params, "cpu")
                    continue
                part = ", on a sample of workgroups" * (checked == "sample")
                remark = f"Its result was checked on the CPU{part}."
                return Verdict(ranking[place:], default, remark, overruled)
        return Verdict([], default, "", overruled)
