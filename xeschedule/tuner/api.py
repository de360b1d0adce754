"""Tuning from end to end: a study for each problem, its search, and its verdict."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xeschedule.errors import InputError, XeScheduleError
from xeschedule.kernel.compiler import compiler_version
from xeschedule.model.cost import estimate_table
from xeschedule.params.request import Request
from xeschedule.payloads.payload import load_payload
from xeschedule.payloads.problem import Matmul
from xeschedule.targets import Target, get_target
from xeschedule.tuner.backends import choose_backend
from xeschedule.tuner.evaluator import Evaluator, Verdict
from xeschedule.tuner.jobs import Entry, Job
from xeschedule.tuner.progress import Progress, ProgressBar
from xeschedule.tuner.records import ProblemResult, Trial, TuneResult, fastest_first
from xeschedule.tuner.sampler import LegalSampler
from xeschedule.tuner.search import search
from xeschedule.tuner.settings import DEFAULT_TRIALS, Settings
from xeschedule.tuner.storage import Database
from xeschedule.tuner.study import Study

if TYPE_CHECKING:
    from mlir import ir


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a search. `result` holds the best so far."""

    def __init__(self, result: TuneResult) -> None:
        super().__init__()
        self.result = result


def tune(
    source: Matmul | str | Path | ir.Module,
    *,
    function: str | None = None,
    target: str | Target | None = None,
    params: Request | Mapping[str, Any] | str | os.PathLike[str] | None = None,
    backend: str | None = None,
    trials: int | None = None,
    timeout: float | None = None,
    seed: int = 0,
    replay: str | os.PathLike[str] | None = None,
    study: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    deadline: float | None = None,
    progress: bool = False,
) -> TuneResult:
    """Search the parameters that `params` does not pin. The arguments are the command's options.

    `study=None` keeps the study in memory. Raises XeScheduleError if no candidate works.
    """
    settings = Settings(
        backend=backend,
        replay=replay,
        trials=trials,
        timeout=timeout,
        seed=seed,
        study=study,
        workers=workers,
        deadline=deadline,
    )
    job = Job((Entry("", load_payload(source, function)),))
    listener = ProgressBar() if progress else Progress()
    result = tune_job(job, target, Request.of(params), settings, listener)
    if result.interrupted:
        raise Interrupted(result)
    if result.complaint:
        raise XeScheduleError(result.complaint)
    return result


def tune_job(
    job: Job, target: str | Target | None, request: Request, settings: Settings, progress: Progress
) -> TuneResult:
    """Whatever is wrong with any of the problems is raised before the first search begins."""
    wanted = job.target if target is None else target
    backend, found = choose_backend(
        settings, None if wanted is None else get_target(wanted), progress.notice
    )
    subjects = job.subjects(found, request)
    if settings.replay is not None and len(subjects) > 1:
        raise InputError(f"a table records one problem, and here are {len(subjects)}; give one")
    evaluators = [backend(subject) for subject in subjects]
    size = settings.trials or job.trials or (None if settings.timeout else DEFAULT_TRIALS)
    results: list[ProblemResult] = []
    with closing(Database(settings.study)) as database:
        if settings.study is not None:
            progress.notice(f"the study is kept in {database.shown}")
        end = time.monotonic() + (settings.timeout or math.inf)
        for done, evaluator in enumerate(evaluators):
            now = time.monotonic()
            share = now + (end - now) / (len(evaluators) - done)
            try:
                results.append(tune_one(evaluator, database, size, share, settings.seed, progress))
            except KeyboardInterrupt as stop:
                results += stop.result.problems if isinstance(stop, Interrupted) else ()
                if not results:
                    raise
                return TuneResult(tuple(results), interrupted=True)
    return TuneResult(tuple(results))


def tune_one(
    evaluator: Evaluator,
    database: Database,
    size: int | None,
    end: float = math.inf,
    seed: int = 0,
    progress: Progress | None = None,
) -> ProblemResult:
    """Fill the evaluator's study to `size` trials or until the clock's `end`, and close it."""
    subject, space, default = evaluator.subject, evaluator.space(), evaluator.default
    guesses = estimate_table(subject.problem, space, subject.target)
    sampler = LegalSampler(space.table, guesses, space.index(default) if default else None, seed)
    key = {
        **subject.key,
        **evaluator.key,
        "source": evaluator.source,
        "compiler": compiler_version(),
    }
    name = f"{subject.problem}: {evaluator.source} on {evaluator.key['device']}"
    study = Study(database, name, key, sampler)
    title = ": ".join(filter(None, [subject.name, str(subject.problem)]))
    total = size and min(size, len(space))

    def baseline(trials: list[Trial]) -> Trial | None:
        return next((trial for trial in trials if trial.params == default), None)

    def result(verdict: Verdict) -> ProblemResult:
        return ProblemResult(
            name=subject.name,
            problem=subject.problem,
            target=subject.target,
            source=evaluator.source,
            device=evaluator.device,
            study=study.name,
            pinned=subject.pinned,
            space_size=len(space),
            trials=tuple(trials),
            ranking=tuple(verdict.ranking),
            default=verdict.default,
            remark=verdict.remark,
        )

    try:
        with closing(evaluator):
            with (progress or Progress()).watch(title, evaluator.source, total) as watcher:
                search(study, evaluator, size or sys.maxsize, end, watcher)
            trials = study.trials()
            ranking, first = fastest_first(trials), baseline(trials)
            verdict = evaluator.confirm(ranking, first) if ranking else Verdict([], first, "")
    except KeyboardInterrupt:
        trials = study.trials()
        verdict = Verdict(fastest_first(trials), baseline(trials), evaluator.unconfirmed)
        raise Interrupted(TuneResult((result(verdict),), interrupted=True)) from None
    for number, evaluation in verdict.overruled.items():
        study.overrule(number, evaluation)
    if verdict.overruled:
        trials = study.trials()
        verdict = replace(verdict, default=baseline(trials))
    return result(verdict)
