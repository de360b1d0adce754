"""The GPU backend: compile ahead in parallel, then check and time on one device at a time."""

from __future__ import annotations

import fcntl
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from xeschedule.codegen.build import Kernel
from xeschedule.kinds.matmul.tiling import Params
from xeschedule.tools import cache_folder
from xeschedule.tuner.evaluator import CompilingEvaluator, Subject, Verdict
from xeschedule.tuner.records import Evaluation, Trial, fastest_first
from xeschedule.tuner.tasks import Runner
from xeschedule.isolation.workers import Failure, Pool, Worker

if TYPE_CHECKING:
    from xeschedule.runtime.devices import Device

FINALISTS = 5


class DeviceEvaluator(CompilingEvaluator):
    """`devices` are alike. They are GPUs for users; the CPU device runs the same code."""

    source = "measured"
    unconfirmed = "Its result was checked. The finalists were not timed again."
    runner: type = Runner

    def __init__(
        self, subject: Subject, devices: Sequence[Device], jobs: int, deadline: float | None
    ) -> None:
        super().__init__(subject, jobs, deadline)
        self._device = first = devices[0]
        self.device = str(first)
        self.key = {"backend": first.kind, "device": self.device, "driver": first.driver_version}
        self.width = jobs + len(devices)
        self._devices = {
            Worker(self.runner, subject.payload, subject.index, device): device
            for device in devices
        }
        self._runners = Pool(list(self._devices))
        self._timed: dict[str, Evaluation] = {}  # by binary
        self._timing: dict[str, threading.Lock] = {}

    def remember(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            if trial.binary and trial.binary not in self._timed:
                self._timed[trial.binary] = Evaluation("ok", trial.tflops, binary=trial.binary)

    def evaluate(self, params: Params) -> Evaluation:
        try:
            kernel = self._compile(params)
            with self._borrow() as runner:
                [(scratch, binary)] = runner.call("load", [kernel], deadline=self.build_seconds)
                if scratch:
                    raise Failure("spill", f"the driver reports {scratch} bytes of scratch memory")
                with self._timing.setdefault(binary, threading.Lock()):
                    if binary not in self._timed:
                        runner.call("launch", deadline=self.run_seconds)
                        runner.call("check", kernel, deadline=self.check_seconds)
                        [tflops] = self._time(runner, 1)
                        self._timed[binary] = Evaluation("ok", tflops, binary=binary)
                return self._timed[binary]
        except Failure as failure:
            return self.failed(failure, params, self._device.kind)

    def confirm(self, ranking: list[Trial], default: Trial | None) -> Verdict:
        """The fastest of many noisy timings is partly luck, so the leaders race again."""
        if default is None:  # It is the first trial, and a peer still has it.
            default = Trial(**vars(self.evaluate(self.default)), number=0, params=self.default)
        distinct = {trial.binary: trial for trial in reversed(ranking)}
        if default.outcome == "ok":
            distinct[default.binary] = default
        finalists = fastest_first(distinct.values())[:FINALISTS]
        if default.outcome == "ok" and default not in finalists:
            finalists.append(default)
        if len(finalists) < 2:
            return Verdict(finalists, default, "Its result was checked on the device.")
        try:
            kernels = [self._compile(trial.params) for trial in finalists]
            with self._borrow() as runner:
                runner.call("load", kernels, deadline=self.build_seconds * len(kernels))
                speeds = self._time(runner, len(kernels))
        except Failure as failure:
            return Verdict(ranking, default, f"The finalists could not be timed again: {failure}.")
        again = {t.number: replace(t, tflops=s) for t, s in zip(finalists, speeds, strict=True)}
        remark = f"These {len(again)} were checked on the device, and timed again in turns."
        return Verdict(fastest_first(again.values()), again.get(default.number, default), remark)

    def close(self) -> None:
        super().close()
        self._runners.close()

    def _compile(self, params: Params) -> Kernel:
        with self.compilers.borrow() as compiler:
            kernel = compiler.call("compile", params, deadline=self.build_seconds)
            if self._device.kind == "gpu":
                compiler.call("prebuild", kernel, self._device, deadline=self.build_seconds)
        return kernel

    def _time(self, runner: Worker, count: int) -> list[float]:
        times = runner.call("time", deadline=self.run_seconds * count)
        return [self.subject.problem.flops / seconds / 1e12 for seconds in times]

    @contextmanager
    def _borrow(self) -> Iterator[Worker]:
        """A device's worker, while this user's other tuners keep off that device too."""
        with self._runners.borrow() as runner, ExitStack() as stack:
            device = self._devices[runner]
            with suppress(OSError):  # With a read-only home, only this tuner's threads take turns.
                cache_folder().mkdir(parents=True, exist_ok=True)
                path = cache_folder() / f"{device.kind}{device.index}.lock"
                fcntl.flock(stack.enter_context(path.open("w")), fcntl.LOCK_EX)
            yield runner
