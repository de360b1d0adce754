"""What a search finds out about one candidate, and about one kernel."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from xeschedule.errors import XeScheduleError
from xeschedule.params.record import Params
from xeschedule.tuner.subjects import Subject

Source = Literal["measured", "estimated", "replayed"]
# "failed" is a replayed row that records a failure without its cause.
Outcome = Literal["ok", "spill", "build-error", "crash", "timeout", "wrong-result", "failed"]


@dataclass(frozen=True)
class Evaluation:
    outcome: Outcome
    seconds: float = math.inf  # finite if the outcome is "ok"
    tflops: float | None = None  # None also for a kernel that sums no products
    detail: str = ""  # what went wrong
    reproduce: str = ""  # a shell command that shows it again
    binary: str = ""  # a hash of the machine code
    counted: Mapping[str, float] = field(default_factory=dict)  # in the machine code
    deadline: float = 0  # of a launch, in the run where it timed out

    @property
    def worked(self) -> bool:
        return self.outcome == "ok"

    @property
    def figure(self) -> str:
        """In its kernel's `unit`. Four digits tell near candidates apart at any size."""
        return f"{self.tflops or self.seconds * 1e6:#.4g}" if self.worked else self.outcome


@dataclass(frozen=True, kw_only=True)
class Trial(Evaluation):
    number: int
    params: Params


def timed(subject: Subject, seconds: float) -> Evaluation:
    return Evaluation("ok", seconds, subject.spec.flops / seconds / 1e12 or None)


def unit(subject: Subject) -> str:
    return "TFLOP/s" if subject.spec.flops else "us"


def fastest_first(trials: Iterable[Trial]) -> list[Trial]:
    """The trials that worked. Of equals, the earlier comes first."""
    return sorted((t for t in trials if t.worked), key=lambda t: (t.seconds, t.number))


@dataclass(frozen=True)
class ProblemResult:
    """One kernel's search, as it stood when it ended."""

    subject: Subject
    source: Source
    device: str
    study: str  # its name in the database
    space_size: int
    trials: tuple[Trial, ...]
    # The winner first, with the figures that decided. Empty when nothing worked.
    ranking: tuple[Trial, ...]
    default: Trial | None  # with a figure that compares with the winner's
    default_name: str
    remark: str  # how the winner was confirmed
    error: BaseException | None = None  # that ended the search early
    unpinned: Evaluation | None = None  # the default without the pins, where they change it

    @property
    def outcomes(self) -> str:
        counts = Counter(trial.outcome for trial in self.trials)
        return ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())

    @property
    def failures(self) -> list[Trial]:
        """The first failed trial of each kind."""
        first = {t.outcome: t for t in reversed(self.trials) if not t.worked}
        return sorted(first.values(), key=lambda trial: trial.number)

    @property
    def best(self) -> Trial:
        if not self.ranking:
            raise XeScheduleError(self.complaint)
        return self.ranking[0]

    @property
    def before(self) -> float | None:
        """The seconds of all its launches with no pins and no tuning, if that can run."""
        plain = self.unpinned or self.default
        return plain.seconds * self.subject.launches if plain and plain.worked else None

    @property
    def after(self) -> float:
        """The seconds of all its launches with the winner; 0 if there is none."""
        return self.best.seconds * self.subject.launches if self.ranking else 0.0

    @property
    def complaint(self) -> str:
        """Why the search ended early, or has no winner. Otherwise empty."""
        title, error = self.subject.title, self.error
        if error is not None:
            kind = "" if isinstance(error, XeScheduleError) else f"{type(error).__name__}: "
            return f"the search for {title} stopped: {kind}{error}"
        if self.ranking:
            return ""
        lines = [f"no candidate worked for {title}: {self.outcomes or 'none finished'}"]
        for trial in self.failures:
            lines.append(f"  {trial.outcome}: {' '.join(trial.detail.split())}")
            if trial.reproduce:
                lines.append(f"    {trial.reproduce}")
        return "\n".join(lines)
