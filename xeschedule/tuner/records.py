"""What a search finds out: about one candidate, one problem, and a list of problems."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from xeschedule.errors import XeScheduleError
from xeschedule.kinds.matmul.tiling import Params
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.targets import Target

Source = Literal["measured", "estimated", "replayed"]
# "failed" is a replayed row that records a failure without its cause.
Outcome = Literal["ok", "spill", "build-error", "crash", "timeout", "wrong-result", "failed"]


@dataclass(frozen=True)
class Evaluation:
    outcome: Outcome
    tflops: float | None = None  # None unless the outcome is "ok"
    detail: str = ""  # what went wrong
    reproduce: str = ""  # a shell command that shows it again
    binary: str = ""  # a hash of the machine code
    counted: Mapping[str, float] = field(default_factory=dict)  # in the machine code
    deadline: float = 0  # of a launch, in the run where it timed out


@dataclass(frozen=True, kw_only=True)
class Trial(Evaluation):
    number: int
    params: Params

    @property
    def speed(self) -> float:
        return self.tflops or 0.0


def fastest_first(trials: Iterable[Trial]) -> list[Trial]:
    """The trials that worked. Of equals, the earlier comes first."""
    return sorted((t for t in trials if t.outcome == "ok"), key=lambda t: (-t.speed, t.number))


@dataclass(frozen=True)
class ProblemResult:
    """One study, as it stood when the search ended."""

    name: str  # of the layers or job entries that it serves; may be empty
    problem: Matmul
    target: Target
    source: Source
    device: str
    study: str  # its name in the database
    pinned: Mapping[str, int]
    space_size: int
    trials: tuple[Trial, ...]
    # The winner first, with the figures that decided. Empty when nothing worked.
    ranking: tuple[Trial, ...]
    default: Trial | None  # with a figure that compares with the winner's
    remark: str  # how the winner was confirmed
    error: Exception | None = None  # that ended the search early
    unpinned_tflops: float | None = None  # of the default without the pins, where they change it

    @property
    def title(self) -> str:
        return f"{self.name}: {self.problem}" if self.name else str(self.problem)

    @property
    def outcomes(self) -> str:
        counts = Counter(trial.outcome for trial in self.trials)
        return ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())

    @property
    def failures(self) -> list[Trial]:
        """The first failed trial of each kind."""
        first = {t.outcome: t for t in reversed(self.trials) if t.outcome != "ok"}
        return sorted(first.values(), key=lambda trial: trial.number)

    @property
    def best(self) -> Trial:
        if not self.ranking:
            raise XeScheduleError(self.complaint)
        return self.ranking[0]

    @property
    def complaint(self) -> str:
        """Why the search ended early, or has no winner. Otherwise empty."""
        if self.error is not None:
            kind = (
                "" if isinstance(self.error, XeScheduleError) else f"{type(self.error).__name__}: "
            )
            return f"the search for {self.title} stopped: {kind}{self.error}"
        if self.ranking:
            return ""
        lines = [f"no candidate worked for {self.title}: {self.outcomes or 'none finished'}"]
        for trial in self.failures:
            lines.append(f"  {trial.outcome}: {' '.join(trial.detail.split())}")
            lines += [f"    {trial.reproduce}"] * bool(trial.reproduce)
        return "\n".join(lines)


@dataclass(frozen=True)
class TuneResult:
    """`best` and `trials` are those of `main`, which matters only with several problems."""

    problems: tuple[ProblemResult, ...]
    interrupted: bool = False

    @property
    def main(self) -> ProblemResult:
        """The problem with the most arithmetic, among those that have a winner."""
        return max(self.problems, key=lambda each: (bool(each.ranking), each.problem.flops))

    @property
    def source(self) -> Source:
        return self.main.source

    @property
    def best(self) -> Trial:
        return self.main.best

    @property
    def trials(self) -> tuple[Trial, ...]:
        return self.main.trials

    @property
    def complaint(self) -> str:
        """Empty when every problem was searched to the end, and has a winner."""
        return "\n".join(filter(None, (each.complaint for each in self.problems)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Add every problem's winner to a file that `params` reads, as `tune -o` does.

        Its notes, such as that a faster entry was replaced, are logged as warnings.
        """
        from xeschedule.tuner.export import write_params

        for note in write_params(self, path):
            logging.getLogger("xeschedule").warning("note: %s", note)
