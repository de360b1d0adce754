"""The model backend: compile each candidate, count its machine code, and estimate its time."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing

from xeschedule.errors import XeScheduleError
from xeschedule.codegen.native import ocloc_version
from xeschedule.kinds.matmul.coefficients import FITTED
from xeschedule.kinds.matmul.cost import estimate
from xeschedule.kinds.matmul.tiling import Params
from xeschedule.kinds.matmul.rules import dpas_per_step
from xeschedule.runtime.devices import select_device
from xeschedule.targets import DPAS_K, DPAS_M, DPAS_N, ENGINES_PER_CORE
from xeschedule.tuner.evaluator import CompilingEvaluator, Subject, Verdict
from xeschedule.tuner.records import Evaluation, Trial
from xeschedule.tuner.tasks import Runner
from xeschedule.isolation.workers import Failure, Worker


class ModelEvaluator(CompilingEvaluator):
    source = "estimated"
    unconfirmed = "Its result was not checked, because the search ended early."
    runner: type = Runner

    def __init__(self, subject: Subject, jobs: int, deadline: float | None) -> None:
        super().__init__(subject, jobs, deadline)
        self._ocloc = ocloc_version()
        counts = "with ocloc's counts" if self._ocloc else "without ocloc"
        self.device = f"a model of the {subject.target.product}, {counts}"
        self.key = {"backend": "model", "device": subject.target.name, "ocloc": self._ocloc}
        self.width = jobs

    def evaluate(self, params: Params) -> Evaluation:
        counted: dict[str, float] = {}
        try:
            with self.compilers.borrow() as compiler:
                kernel = compiler.call("compile", params, deadline=self.build_seconds)
                if self._ocloc:
                    counted = compiler.call("count", kernel, deadline=self.build_seconds)
            if scratch := counted.get("scratch_bytes"):
                raise Failure("spill", f"ocloc reports {scratch} bytes of scratch memory")
        except Failure as failure:
            return self.failed(failure, params, None)
        return Evaluation("ok", counted_estimate(self.subject, params, counted), counted=counted)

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
                    checked = runner.call("check", kernel, deadline=self.check_seconds)
                except Failure as failure:
                    overruled[trial.number] = self.failed(failure, trial.params, "cpu")
                    continue
                part = ", on a sample of workgroups" * (checked == "sample")
                remark = f"Its result was checked on the CPU{part}."
                return Verdict(ranking[place:], default, remark, overruled)
        return Verdict([], default, "", overruled)


def counted_estimate(subject: Subject, params: Params, counted: Mapping[str, float]) -> float:
    """The model's TFLOP/s, less the engines' time for messages that it did not foresee."""
    problem, target = subject.problem, subject.target
    guess = estimate(problem, params, target, 0 if counted else None)
    operands = params.operand("a", problem.transpose_a), params.operand("b", problem.transpose_b)
    foreseen = sum(each.load_messages + each.prefetch_messages for each in operands)
    foreseen /= dpas_per_step(params.sg_d0, params.sg_d1, params.k)
    surplus = max(0.0, counted.get("messages_per_dpas", 0) - foreseen)
    dpas_cycles = 2 * DPAS_M * DPAS_N * DPAS_K * ENGINES_PER_CORE / target.ops_per_core_clock
    share = surplus / (dpas_cycles / FITTED.message_cycles + foreseen)
    return problem.flops / (guess.seconds + share * guess.terms["dpas"]) / 1e12
