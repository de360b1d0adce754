"""What the backends have in common: a kernel's candidates, and a way to evaluate one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from xeschedule.errors import InputError, XeScheduleError
from xeschedule.isolation.workers import Failure, Pool, Worker
from xeschedule.params.record import Params
from xeschedule.params.space import Space
from xeschedule.tuner.backends.tasks import Compiler, Runner
from xeschedule.tuner.records import Evaluation, Source, Trial
from xeschedule.tuner.settings import Settings
from xeschedule.tuner.subjects import Subject

if TYPE_CHECKING:
    from xeschedule.codegen.build import Build
    from xeschedule.runtime.devices import Device

BUILD_SECONDS = 120.0
CHECK_SECONDS = 900.0  # The first check works out the reference.
RUN_SECONDS = 30.0  # and, on top, the estimated time of this many launches:
RUN_LAUNCHES = 2000
MOST_REORDERED = 10_000  # points, the model's favourites, that are also tried in other orders

# Gives what a study holds for some parameters, after evaluating them if it holds nothing.
Once = Callable[[Params, Callable[[Params], Evaluation]], Evaluation]


@dataclass(frozen=True)
class Verdict:
    ranking: list[Trial]  # the winner first
    default: Trial | None
    remark: str
    overruled: Mapping[int, Evaluation] = field(default_factory=dict)  # by trial number


class Evaluator(ABC):
    """Making one is quick and starts no process, but refuses pins that nothing satisfies."""

    source: Source
    default: Params | None  # None if it is not in the space
    starts: Sequence[Params]
    device: str  # for people
    key: Mapping[str, Any]  # "device", and all else but the kernel that its figures depend on
    width = 1  # how many threads may call `evaluate` at once
    run_seconds: float = 0  # allowed for a launch
    guess = 1.0  # the default's estimated seconds
    unconfirmed = ""  # what an early end leaves undone
    caveat = ""  # on all of its figures

    def __init__(self, subject: Subject, settings: Settings) -> None:
        self.subject, self.settings = subject, settings
        whose = "pinned " if subject.pinned else "table's " if settings.lighthouse else ""
        self.default_name = f"the {whose}default"

    @property
    def openings(self) -> list[Params]:
        return [each for each in (self.default, *self.starts) if each is not None]

    @abstractmethod
    def space(self) -> Space: ...

    @abstractmethod
    def evaluate(self, params: Params) -> Evaluation: ...

    @abstractmethod
    def evaluate_unpinned(self, once: Once) -> Evaluation | None:
        """What no tuning and no pins would give. None if that is the search's own default."""

    def with_stored(self, space: Space, stored: Sequence[Params]) -> Space:
        """The space, and those candidates of earlier searches that this one may choose too."""
        return space

    def remember(self, trials: Sequence[Trial]) -> None:  # noqa: B027
        """Hear of the trials so far, those of earlier runs and of peers included."""

    def confirm(self, ranking: list[Trial], default: Trial | None) -> Verdict:
        """Look harder at the leaders among the trials that worked."""
        return Verdict(ranking, default, "")


class Crew:
    """The worker processes, which serve one kernel after another. Each starts when first called."""

    compiler: type = Compiler
    runner: type = Runner

    def __init__(self, jobs: int, devices: Sequence[Device]) -> None:
        self.compilers = Pool([Worker(self.compiler) for _ in range(jobs)])
        self.devices = {Worker(self.runner, device): device for device in devices}
        self.runners = Pool(list(self.devices))

    def close(self) -> None:
        """End the workers, and with them every call under way."""
        self.compilers.close()
        self.runners.close()


class CompilingEvaluator(Evaluator):
    default: Params

    def __init__(self, subject: Subject, settings: Settings, crew: Crew) -> None:
        super().__init__(subject, settings)
        self.crew, self.default = crew, self._complete({})
        try:
            self.starts = list(map(self._complete, subject.starts))
        except InputError as error:
            raise InputError(f"cannot start {subject.title} from those values: {error}") from None
        self.guess = subject.kind.estimate(subject.spec, self.default, subject.target).seconds
        self.build_seconds = max(BUILD_SECONDS, settings.deadline or 0)
        self.check_seconds = max(CHECK_SECONDS, settings.deadline or 0)
        self.run_seconds = settings.deadline or round(RUN_SECONDS + RUN_LAUNCHES * self.guess)

    def _complete(self, given: Mapping[str, int]) -> Params:
        subject, values = self.subject, {**given, **self.subject.pinned}
        params = subject.complete(values)
        if self.settings.lighthouse and not subject.fits_table(params):
            return subject.table_space(values)[0]
        return params

    def space(self) -> Space:
        subject, kind, spec = self.subject, self.subject.kind, self.subject.spec
        if self.settings.lighthouse:
            space = subject.table_space(subject.pinned)
        else:
            space = kind.space(spec, subject.target, subject.pinned)
        if self.settings.search_group_m:
            order = kind.seconds(spec, space, subject.target).argsort(kind="stable")
            space += kind.reordered(spec, space.rows(order[:MOST_REORDERED])).keeping(
                subject.pinned
            )
        return space + Space.of(kind.keys, self.openings)

    def with_stored(self, space: Space, stored: Sequence[Params]) -> Space:
        """A pin may hold other knobs still, so a candidate must keep all that the space does."""
        subject, kind = self.subject, self.subject.kind
        held = {
            knob.name: int(column[0])
            for knob, column in zip(kind.knobs, space.table.T, strict=True)
            if (knob.off is None or knob.name in subject.pinned) and (column == column[0]).all()
        }
        wider = space + Space.of(kind.keys, stored).keeping(held)
        legal = [each for each in wider[len(space) :] if not kind.violations(subject.spec, each)]
        if self.settings.lighthouse:
            legal = list(filter(subject.fits_table, legal))
        return space + Space.of(kind.keys, legal)

    def evaluate_unpinned(self, once: Once) -> Evaluation | None:
        params = self.subject.complete({})
        return None if params == self.default else once(params, self.evaluate)

    def compile(self, compiler: Worker, params: Params) -> Build:
        arguments = self.subject.program, params, self.subject.target
        build: Build = compiler.call("compile", *arguments, deadline=self.build_seconds)
        return build

    def prepare(self, runner: Worker) -> None:
        """Have a runner hold this kernel's data. No candidate is to blame if it cannot."""
        try:
            runner.call("prepare", self.subject.program, deadline=self.check_seconds)
        except Failure as failure:
            raise XeScheduleError(f"a worker could not start: {failure}") from None

    def failed(self, failure: Failure, params: Params, device: str | None) -> Evaluation:
        """`device` is the kind on which it shows, if it takes a launch or a driver."""
        if device is None:
            command = self.subject.command("compile", params, "--native", "-o", "reproduced")
        else:
            command = self.subject.command("run", params, "--device", device)
        deadline = self.run_seconds if failure.outcome == "timeout" else 0
        return Evaluation(
            failure.outcome, detail=str(failure), reproduce=command, deadline=deadline
        )

    def spilled(self, witness: str, size: float, params: Params) -> Evaluation:
        detail = f"{witness} reports {size} bytes of spills"
        return Evaluation("spill", detail=detail, reproduce=self.subject.command("explain", params))
