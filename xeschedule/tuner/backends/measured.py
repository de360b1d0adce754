"""The GPU backend: compile ahead in parallel, then check and time on one device at a time."""

from __future__ import annotations

import fcntl
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from xeschedule.codegen.build import Build
from xeschedule.isolation.workers import Failure, Worker
from xeschedule.params.record import Params
from xeschedule.tools import cache_folder
from xeschedule.tuner.backends.evaluator import CompilingEvaluator, Crew, Verdict
from xeschedule.tuner.records import Evaluation, Trial, fastest_first, timed
from xeschedule.tuner.settings import Settings
from xeschedule.tuner.subjects import Subject

FINALISTS = 5


class DeviceEvaluator(CompilingEvaluator):
    """The crew's devices are alike. They are GPUs for users; the CPU device runs the same code."""

    source = "measured"
    unconfirmed = "Its result was checked. The finalists were not timed again."

    def __init__(self, subject: Subject, settings: Settings, crew: Crew) -> None:
        super().__init__(subject, settings, crew)
        self._device = first = next(iter(crew.devices.values()))
        self.device = str(first)
        self.key = {"backend": first.kind, "device": self.device, "driver": first.driver_version}
        self.width = len(crew.compilers.workers) + len(crew.devices)
        self._timed: dict[str, Evaluation] = {}  # by binary
        self._timing: dict[str, threading.Lock] = {}

    def remember(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            if trial.binary and trial.binary not in self._timed:
                self._timed[trial.binary] = Evaluation("ok", trial.seconds, trial.tflops)

    def evaluate(self, params: Params) -> Evaluation:
        try:
            build = self._compile(params)
            with self._borrow() as runner:
                [(scratch, binary)] = runner.call("load", [build], deadline=self.build_seconds)
                if scratch:
                    return self.spilled("the driver", scratch, params)
                with self._timing.setdefault(binary, threading.Lock()):
                    if binary not in self._timed:
                        runner.call("launch", deadline=self.run_seconds)
                        runner.call("check", build, deadline=self.check_seconds)
                        [self._timed[binary]] = self._time(runner, 1)
                return replace(self._timed[binary], binary=binary)
        except Failure as failure:
            return self.failed(failure, params, self._device.kind)

    def confirm(self, ranking: list[Trial], default: Trial | None) -> Verdict:
        """The fastest of many noisy timings is partly luck, so the leaders race again."""
        if default is None:  # A peer still has it, so its number is not known.
            default = Trial(**vars(self.evaluate(self.default)), number=-1, params=self.default)
        distinct = {trial.binary: trial for trial in reversed(ranking)}
        if default.worked:
            distinct[default.binary] = default
        finalists = fastest_first(distinct.values())[:FINALISTS]
        if default.worked and default not in finalists:
            finalists.append(default)
        if len(finalists) < 2:
            return Verdict(finalists, default, "Its result was checked on the device.")
        try:
            builds = [self._compile(trial.params) for trial in finalists]
            with self._borrow() as runner:
                runner.call("load", builds, deadline=self.build_seconds * len(builds))
                timings = self._time(runner, len(builds))
        except Failure as failure:
            return Verdict(ranking, default, f"The finalists could not be timed again: {failure}.")
        again = {
            trial.number: replace(trial, seconds=timing.seconds, tflops=timing.tflops)
            for trial, timing in zip(finalists, timings, strict=True)
        }
        remark = f"These {len(again)} were checked on the device, and timed again in turns."
        return Verdict(fastest_first(again.values()), again.get(default.number, default), remark)

    def _compile(self, params: Params) -> Build:
        with self.crew.compilers.borrow() as compiler:
            build = self.compile(compiler, params)
            if self._device.kind == "gpu":
                compiler.call("prebuild", build, self._device, deadline=self.build_seconds)
        return build

    def _time(self, runner: Worker, count: int) -> list[Evaluation]:
        times = runner.call("time", deadline=self.run_seconds * count)
        return [timed(self.subject, seconds) for seconds in times]

    @contextmanager
    def _borrow(self) -> Iterator[Worker]:
        """A device's worker, while this user's other tuners keep off that device too."""
        with self.crew.runners.borrow() as runner, ExitStack() as stack:
            device = self.crew.devices[runner]
            with suppress(OSError):  # With a read-only home, only this tuner's threads take turns.
                cache_folder().mkdir(parents=True, exist_ok=True)
                path = cache_folder() / f"{device.kind}{device.index}.lock"
                fcntl.flock(stack.enter_context(path.open("w")), fcntl.LOCK_EX)
            self.prepare(runner)
            yield runner
