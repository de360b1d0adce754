"""Tuning from end to end: a study for each problem, its search, and its verdict."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xeschedule.errors import InputError, XeScheduleError
from xeschedule.codegen.compiler import compiler_version
from xeschedule.kinds.matmul.cost import estimate_table
from xeschedule.params.request import Request
from xeschedule.driver.loading import load_payload
from xeschedule.kinds.matmul.problem import Matmul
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
from xeschedule.tuner.summary import figure

if TYPE_CHECKING:
    from mlir import ir

MISHAPS = ("crash", "timeout", "build-error")  # which may have been the machine's fault


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a search. `result` holds the best so far."""

    def __init__(self, result: TuneResult) -> None:
        super().__init__()
        self.result = result


class TuneError(XeScheduleError):
    """A search that an error ended, or that has no winner. `result` holds the best so far."""

    def __init__(self, result: TuneResult) -> None:
        super().__init__(result.complaint)
        self.result = result
        self.__cause__ = next((each.error for each in result.problems if each.error), None)
        self.exit_status = getattr(self.__cause__, "exit_status", self.exit_status)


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
    search_group_m: bool = False,
    progress: bool = False,
) -> TuneResult:
    """Search the parameters that `params` does not pin. The arguments are the command's options.

    `study=None` keeps the study in memory. Raises XeScheduleError if no candidate works.
    An error in mid-search has the best so far in its `result`.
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
        search_group_m=search_group_m,
    )
    job = Job((Entry("", load_payload(source, function)),))
    listener = ProgressBar() if progress else Progress()
    result = tune_job(job, target, Request.of(params), settings, listener)
    if result.interrupted:
        raise Interrupted(result)
    if result.complaint:
        raise TuneError(result)
    return result


def tune_job(
    job: Job, target: str | Target | None, request: Request, settings: Settings, progress: Progress
) -> TuneResult:
    """Whatever is wrong with any of the problems is raised before the first search begins.

    An error that shows only later ends that problem's search, and is kept in its result.
    """
    wanted = job.target if target is None else target
    backend, found = choose_backend(
        settings, None if wanted is None else get_target(wanted), progress.notice
    )
    subjects = job.subjects(found, request)
    if settings.replay is not None and len(subjects) > 1:
        raise InputError(f"a table records one problem, and here are {len(subjects)}; give one")
    grouping = settings.search_group_m
    evaluators = [backend(replace(each, search_group_m=grouping)) for each in subjects]
    for caveat in filter(None, (each.caveat for each in evaluators)):
        progress.notice(caveat)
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
    if len(results) == 1 and results[0].error and not results[0].trials:
        raise results[0].error  # There is nothing to deliver.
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
    title = ": ".join(filter(None, [subject.name, str(subject.problem)]))
    total = size and min(size, len(space))

    def baseline(trials: list[Trial]) -> Trial | None:
        return next((trial for trial in trials if trial.params == default), None)

    study, verdict, unpinned, stop = None, None, None, None
    try:
        with closing(evaluator):
            study = Study(database, name, key, sampler, evaluator.run_seconds)
            with (progress or Progress()).watch(title, evaluator.source, total) as watcher:
                search(study, evaluator, size or sys.maxsize, end, watcher)
            # The winner must be compared with the default, so that gets a second chance.
            if (first := baseline(study.trials())) and first.outcome in MISHAPS:
                study.overrule(first.number, evaluator.evaluate(first.params))
            trials = study.trials()
            ranking, first = fastest_first(trials), baseline(trials)
            if ranking and subject.pinned:
                unpinned = evaluator.evaluate_unpinned()
            verdict = evaluator.confirm(ranking, first) if ranking else Verdict([], first, "")
        for number, evaluation in verdict.overruled.items():
            study.overrule(number, evaluation)
        if verdict.overruled:
            verdict = replace(verdict, default=baseline(study.trials()))
    except (KeyboardInterrupt, Exception) as error:
        stop = error
        with suppress(XeScheduleError):  # The database may be what failed.
            if study:
                study.trials()

    trials = study.last_read if study else []
    ranking = fastest_first(trials)
    verdict = verdict or Verdict(ranking, baseline(trials), evaluator.unconfirmed * bool(ranking))
    remarks = [verdict.remark, evaluator.caveat]
    if verdict.ranking and verdict.default and (outcome := verdict.default.outcome) != "ok":
        remarks.append(f"The default cannot run ({outcome}), so the best was not compared with it.")
    if unpinned and unpinned.tflops:
        speed = f"{figure(unpinned.tflops)} TFLOP/s, {evaluator.source}"
        remarks.insert(0, f"With no pins and no tuning, the default gives {speed}.")
    elif unpinned:
        remarks.append(f"The default without the pins gave no speed ({unpinned.outcome}).")
    result = ProblemResult(
        name=subject.name,
        problem=subject.problem,
        target=subject.target,
        source=evaluator.source,
        device=evaluator.device,
        study=study.name if study else "",
        pinned=subject.pinned,
        space_size=len(space),
        trials=tuple(trials),
        ranking=tuple(verdict.ranking),
        default=verdict.default,
        remark="\n".join(filter(None, remarks)),
        error=stop if isinstance(stop, Exception) else None,
        unpinned_tflops=unpinned.tflops if unpinned else None,
    )
    if isinstance(stop, KeyboardInterrupt):
        raise Interrupted(TuneResult((result,), interrupted=True))
    return result
