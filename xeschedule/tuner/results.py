"""The result of tuning several kernels, and saving it for `--params`."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from xeschedule.driver.given import entry_for, tuning_identity
from xeschedule.errors import InputError
from xeschedule.kinds.registry import KINDS
from xeschedule.params.tuned import check_tuned, write_tuned
from xeschedule.program.spec import KernelSpec
from xeschedule.tuner.records import ProblemResult, Source, Trial

(TABLES,) = filter(None, (kind.tables for kind in KINDS))


def is_table(path: str | os.PathLike[str] | None) -> bool:
    return path is not None and Path(path).suffix.lower() == ".json"


def check_saving(path: Path) -> None:
    """Raise now, before a long search, if the file holds what saving would not replace."""
    if is_table(path):
        TABLES.check(path)
    else:
        check_tuned(path, KINDS)


@dataclass(frozen=True)
class TuneResult:
    """`best` and `trials` are those of `main`, which matters only with several problems."""

    problems: tuple[ProblemResult, ...]  # in the order of the job
    interrupted: bool = False

    @property
    def main(self) -> ProblemResult:
        """The problem with the most arithmetic, among those that have a winner."""
        return max(self.problems, key=lambda p: (bool(p.ranking), p.subject.spec.flops, p.after))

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
    def by_share(self) -> list[ProblemResult]:
        return sorted(self.problems, key=lambda each: -each.after)

    def share(self, problem: ProblemResult) -> float:
        """Of the total time after tuning."""
        return problem.after and problem.after / sum(each.after for each in self.problems)

    @property
    def totals(self) -> tuple[float, float, int]:
        """The seconds before and after, and the number of kernels that have both."""
        pairs = [(each.before, each.after) for each in self.problems if each.before and each.after]
        return sum(before for before, _ in pairs), sum(after for _, after in pairs), len(pairs)

    @property
    def complaint(self) -> str:
        """Empty when every problem was searched to the end, and has a winner."""
        return "\n".join(filter(None, (each.complaint for each in self.problems)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Add every problem's winner to a file that `params` reads, as `tune -o` does.

        Its notes, such as that a faster entry was replaced, are logged as warnings.
        """
        for note in self.write(Path(path)):
            logging.getLogger("xeschedule").warning("note: %s", note)

    def write(self, path: Path) -> list[str]:
        """As `save`, but returns the notes."""
        notes: list[str] = []
        winners = [each for each in self.by_share if each.ranking]
        if is_table(path):
            winners = [each for each in winners if each.subject.kind.tables]
            rows = {
                each.subject.spec: _best_row(each, notes).params
                for each in _one_to_a_slot(winners, TABLES.slot, notes)
            }
            return notes + TABLES.write(path, rows)
        entries = []
        for each in _one_to_a_slot(winners, tuning_identity, notes):
            subject, best = each.subject, each.best
            if faults := subject.kind.violations(subject.spec, best.params):
                notes.append(f"the best for {subject.title} cannot be compiled here: {faults[0]}")
            entries.append(
                entry_for(subject.spec, subject.target, best.params, best.seconds, each.source)
            )
        return notes + write_tuned(path, entries, KINDS)


def _one_to_a_slot(
    by_share: list[ProblemResult], slot: Callable[[KernelSpec], object], notes: list[str]
) -> list[ProblemResult]:
    chosen: dict[object, ProblemResult] = {}
    for each in by_share:
        if (kept := chosen.setdefault(slot(each.subject.spec), each)) is not each:
            loser, winner = each.subject.title, kept.subject.title
            notes.append(f"{loser} shares its entry with the slower {winner}")
    return list(chosen.values())


def _best_row(result: ProblemResult, notes: list[str]) -> Trial:
    subject = result.subject
    best = next((trial for trial in result.ranking if subject.fits_table(trial.params)), None)
    if best is None:
        raise InputError(
            f"lighthouse can lower none of the best for {subject.title}; "
            "tune with lighthouse=True, or save a YAML file"
        )
    if best is not result.best:
        notes.append(
            f"lighthouse cannot lower the best for {subject.title}; its row is trial {best.number}"
        )
    return best
