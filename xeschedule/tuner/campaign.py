"""Tuning from end to end: a study for each kernel, its part of the budget, and its verdict."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from xeschedule.driver.jobs import Job
from xeschedule.errors import InputError, XeScheduleError
from xeschedule.params.request import Request
from xeschedule.targets import get_target
from xeschedule.tuner.backends.choice import choose_backend
from xeschedule.tuner.backends.evaluator import Evaluator, Verdict
from xeschedule.tuner.records import Evaluation, ProblemResult, Trial, fastest_first, unit
from xeschedule.tuner.reports.progress import Progress
from xeschedule.tuner.results import TuneResult
from xeschedule.tuner.search.sampler import LegalSampler
from xeschedule.tuner.settings import DEFAULT_TRIALS, FEWEST_TRIALS, FULL_SHARE, Settings
from xeschedule.tuner.studies.filling import fill
from xeschedule.tuner.studies.storage import Database
from xeschedule.tuner.studies.study import Study
from xeschedule.tuner.subjects import subjects_of

MISHAPS = ("crash", "timeout", "build-error")  # which may have been the machine's fault


def tune_job(job: Job, settings: Settings, progress: Progress) -> TuneResult:
    """Whatever is wrong with any of the problems is raised before the first search begins.

    An error that shows only later ends that problem's search, and is kept in its result.
    """
    request, starts = Request.of(settings.params), settings.starts
    wanted = job.target if settings.target is None else settings.target
    with ExitStack() as stack:
        backend, target = choose_backend(
            settings, None if wanted is None else get_target(wanted), progress.notice, stack
        )
        subjects = subjects_of(job, target, request, starts)
        if settings.lighthouse and (tabled := [each for each in subjects if each.kind.tables]):
            if left_out := len(subjects) - len(tabled):
                progress.notice(f"left out {left_out} kernels that lighthouse's table cannot hold")
            subjects = tabled
        if settings.replay is not None and len(subjects) > 1:
            raise InputError(f"a table records one problem, and here are {len(subjects)}; give one")
        evaluators = list(map(backend, subjects))
        for caveat in filter(None, (each.caveat for each in evaluators)):
            progress.notice(caveat)
        database = stack.enter_context(closing(Database(settings.study)))
        if settings.study is not None:
            progress.notice(f"the study is kept in {database.shown}")
        settings = replace(settings, trials=settings.trials or job.trials)
        return _tune_by_share(evaluators, database, settings, progress)


def _tune_by_share(
    evaluators: Sequence[Evaluator], database: Database, settings: Settings, progress: Progress
) -> TuneResult:
    """The largest share of the estimated time comes first, and gets as much of the clock."""
    weights = {each: each.subject.launches * each.guess for each in evaluators}
    total = left = sum(weights.values())
    end = time.monotonic() + (settings.timeout or math.inf)
    results: dict[Evaluator, ProblemResult] = {}
    interrupted = False
    for evaluator in sorted(evaluators, key=lambda each: -weights[each]):
        weight, size, now = weights[evaluator], settings.trials, time.monotonic()
        if not size and not settings.timeout:
            part = min(1, weight / total / min(FULL_SHARE, 1 / len(evaluators)))
            size = max(FEWEST_TRIALS, math.ceil(DEFAULT_TRIALS * part))
        until, left = now + (end - now) * weight / max(left, weight), left - weight
        try:
            result = tune_one(evaluator, database, size, until, settings.seed, progress)
        except KeyboardInterrupt:  # It came before the search began.
            if not (interrupted := bool(results)):
                raise
            break
        interrupted = isinstance(result.error, KeyboardInterrupt)
        results[evaluator] = replace(result, error=None) if interrupted else result
        if interrupted:
            break
    problems = tuple(results[each] for each in evaluators if each in results)
    if len(problems) == 1 and problems[0].error and not problems[0].trials:
        raise problems[0].error  # There is nothing to deliver.
    return TuneResult(problems, interrupted)


def tune_one(
    evaluator: Evaluator,
    database: Database,
    size: int | None,
    end: float = math.inf,
    seed: int = 0,
    progress: Progress | None = None,
) -> ProblemResult:
    """Fill the evaluator's study to `size` trials, or until the clock's `end`.

    What ends the search early, Ctrl-C included, is the result's `error`.
    """
    subject, space = evaluator.subject, evaluator.space()

    def baseline(trials: list[Trial]) -> Trial | None:
        return next((trial for trial in trials if trial.params == evaluator.default), None)

    study, verdict, unpinned, stop = None, None, None, None
    try:
        study = Study(database, subject, evaluator.source, evaluator.key, evaluator.run_seconds)
        space = evaluator.with_stored(space, [trial.params for trial in study.every_trial()])
        guesses = subject.kind.seconds(subject.spec, space, subject.target)
        study.sampler = LegalSampler(subject.kind.knobs, space, guesses, evaluator.openings, seed)
        total = size and min(size, len(space))
        with (progress or Progress()).watch(subject, evaluator.source, total) as watcher:
            fill(study, evaluator, size or sys.maxsize, end, watcher)
        # The winner must be compared with the default, so that gets a second chance.
        if (first := baseline(study.trials())) and first.outcome in MISHAPS:
            study.overrule(first.number, evaluator.evaluate(first.params))
        trials = study.trials()
        ranking, first = fastest_first(trials), baseline(trials)
        if ranking and (subject.pinned or evaluator.settings.lighthouse):
            unpinned = evaluator.evaluate_unpinned(study.once)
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
    verdict = verdict or Verdict(
        ranking, baseline(trials), evaluator.unconfirmed if ranking else ""
    )
    return ProblemResult(
        subject=subject,
        source=evaluator.source,
        device=evaluator.device,
        study=study.name if study else "",
        space_size=len(space),
        trials=tuple(trials),
        ranking=tuple(verdict.ranking),
        default=verdict.default,
        default_name=evaluator.default_name,
        remark=_remark(evaluator, verdict, unpinned),
        error=stop,
        unpinned=unpinned,
    )


def _remark(evaluator: Evaluator, verdict: Verdict, unpinned: Evaluation | None) -> str:
    lines = [verdict.remark, evaluator.caveat]
    if verdict.ranking and verdict.default and (outcome := verdict.default.outcome) != "ok":
        lines.append(f"The default cannot run ({outcome}), so the best was not compared with it.")
    if unpinned and unpinned.worked:
        figure = f"{unpinned.figure} {unit(evaluator.subject)}, {evaluator.source}"
        lines.insert(0, f"With no pins and no tuning, the default gives {figure}.")
    elif unpinned:
        lines.append(f"The default without the pins gave no speed ({unpinned.outcome}).")
    return "\n".join(filter(None, lines))
