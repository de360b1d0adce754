"""What is tuned, and the shape of a thing that says how fast a candidate is."""

from __future__ import annotations

import functools
import hashlib
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from xeschedule.kinds.matmul.cost import estimate_table
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.tiling import Params
from xeschedule.kinds.matmul.space import Space, grouped, legal_space
from xeschedule.payloads.payload import Payload
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.targets import Target
from xeschedule.tools import cache_folder
from xeschedule.tuner.records import Evaluation, Source, Trial
from xeschedule.tuner.tasks import Compiler
from xeschedule.isolation.workers import Failure, Pool, Worker

BUILD_SECONDS = 120.0
CHECK_SECONDS = 900.0  # The first check works out the reference.
RUN_SECONDS = 30.0  # and, on top, the time of this many launches at the target's peak:
RUN_LAUNCHES = 2000
MOST_GROUPED = 10_000  # points, the model's favourites, that are also tried in groups


@dataclass(frozen=True)
class Subject:
    """One layer of a payload, for one target, with some parameters pinned."""

    name: str
    payload: Payload
    index: int
    target: Target
    pinned: Mapping[str, int]
    search_group_m: bool = False

    @property
    def problem(self) -> Matmul:
        return self.payload.program.layers[self.index].problem

    @property
    def key(self) -> dict[str, Any]:
        """Equal for subjects whose kernels differ in nothing but the names of their buffers."""
        program = self.payload.program
        layer = program.layers[self.index]
        return {
            "problem": str(self.problem),
            "operands": [
                [view.axes, program.buffers[view.buffer].dtype, *program.shape_of(layer, view)]
                for view in layer.views
            ],
            "epilogue": [f"{s.op} {s.dtype} {s.operands} {s.value}" for s in layer.epilogue],
            "target": self.target.name,
            "pinned": dict(sorted(self.pinned.items())),
            **({"search_group_m": True} if self.search_group_m else {}),
        }

    def command(self, verb: str, params: Params, *options: str) -> str:
        """A shell command for this subject with these parameters."""
        sets = [word for key, value in params.items() for word in ("--set", f"{key}={value}")]
        words = [verb, *self._words, "--target", self.target.name, *options, *sets]
        return shlex.join(["xeschedule", *words])

    @functools.cached_property
    def _words(self) -> list[str]:
        if self.payload.problem is not None:
            return self.problem.flags()
        path = self.payload.path
        if path is None or not path.is_file():  # It came from a pipe or from Python.
            text = str(self.payload.whole_module()).encode()
            path = cache_folder() / "reproducers" / f"{hashlib.sha256(text).hexdigest()[:16]}.mlir"
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text)
            except OSError:
                return self.problem.flags()
        return [str(path.absolute()), f"--function={self.payload.program.name}"]


@dataclass(frozen=True)
class Verdict:
    ranking: list[Trial]  # the winner first
    default: Trial | None
    remark: str
    overruled: Mapping[int, Evaluation] = field(default_factory=dict)  # by trial number


class Evaluator(ABC):
    """Making one is quick and starts no process, but refuses pins that nothing satisfies."""

    source: Source
    subject: Subject
    default: Params | None  # None if it is not in the space
    device: str  # for people
    key: Mapping[str, Any]  # "device", and all else but the subject that its figures depend on
    width = 1  # how many threads may call `evaluate` at once
    run_seconds: float = 0  # allowed for a launch
    unconfirmed = ""  # what an early end leaves undone
    caveat = ""  # on all of its figures

    @abstractmethod
    def space(self) -> Space: ...

    @abstractmethod
    def evaluate(self, params: Params) -> Evaluation: ...

    def evaluate_unpinned(self) -> Evaluation | None:
        """What no tuning and no pins would give. None if that is the study's own default."""
        params = choose(self.subject.problem, self.subject.target, {})
        return None if params == self.default else self.evaluate(params)

    def remember(self, trials: Sequence[Trial]) -> None:  # noqa: B027
        """Hear of the trials so far, those of earlier runs and of peers included."""

    def confirm(self, ranking: list[Trial], default: Trial | None) -> Verdict:
        """Look harder at the leaders among the trials that worked."""
        return Verdict(ranking, default, "")

    def close(self) -> None:  # noqa: B027
        """End the workers, and with them every call under way."""


class CompilingEvaluator(Evaluator):
    """Has `jobs` compiler processes. `deadline` is the seconds allowed for running a kernel."""

    compiler: type = Compiler

    def __init__(self, subject: Subject, jobs: int, deadline: float | None) -> None:
        self.subject = subject
        self.default: Params = choose(subject.problem, subject.target, subject.pinned)
        at_peak = subject.problem.flops / (subject.target.peak_tflops * 1e12)
        self.build_seconds = max(BUILD_SECONDS, deadline or 0)
        self.check_seconds = max(CHECK_SECONDS, deadline or 0)
        self.run_seconds = deadline or round(RUN_SECONDS + RUN_LAUNCHES * at_peak)
        program = subject.payload.program
        weightless = {name: replace(each, data=None) for name, each in program.buffers.items()}
        arguments = replace(program, buffers=weightless), subject.index, subject.target
        self.compilers = Pool([Worker(self.compiler, *arguments) for _ in range(jobs)])

    def space(self) -> Space:
        subject = self.subject
        space = legal_space(subject.problem, subject.target, subject.pinned)
        tables = [space.table]
        if self.default not in space:
            tables.insert(0, Space.of([self.default]).table)
        if subject.search_group_m and "auto_group_m" not in subject.pinned:
            order = np.argsort(
                -estimate_table(subject.problem, space, subject.target), kind="stable"
            )
            tables.append(grouped(Space(space.table[order[:MOST_GROUPED]]), subject.problem).table)
        return Space(np.concatenate(tables))

    def failed(self, failure: Failure, params: Params, device: str | None) -> Evaluation:
        """`device` is the kind on which it shows, if it takes a launch or a driver."""
        if failure.outcome == "spill":
            command = self.subject.command("explain", params)
        elif device is None:
            command = self.subject.command("compile", params, "--native", "-o", "reproduced")
        else:
            command = self.subject.command("run", params, "--device", device)
        deadline = self.run_seconds if failure.outcome == "timeout" else 0
        return Evaluation(
            failure.outcome, detail=str(failure), reproduce=command, deadline=deadline
        )

    def close(self) -> None:
        self.compilers.close()
