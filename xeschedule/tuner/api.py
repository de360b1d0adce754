"""Tuning from Python: a problem, a module, or the programs of a model."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xeschedule.driver.jobs import Entry, Job
from xeschedule.driver.loading import load_payload
from xeschedule.errors import XeScheduleError
from xeschedule.outputs import check_outputs
from xeschedule.payloads.payload import Payload
from xeschedule.payloads.problem import Problem
from xeschedule.program.indices import Symbol
from xeschedule.program.program import Program
from xeschedule.targets import Target
from xeschedule.tuner.campaign import tune_job
from xeschedule.tuner.reports.page import write_report
from xeschedule.tuner.reports.progress import Progress, ProgressBar
from xeschedule.tuner.results import TuneResult, check_saving, is_table
from xeschedule.tuner.settings import Given, Settings

if TYPE_CHECKING:
    from mlir import ir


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
    source: Problem | str | Path | ir.Module,
    *,
    function: str | None = None,
    target: str | Target | None = None,
    params: Given | None = None,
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
    start_from: Given | Sequence[Given] = (),
    lighthouse: bool = False,
    precision: str | None = None,
) -> TuneResult:
    """Search the parameters that `params` does not pin. The arguments are the command's options.

    `study=None` keeps the study in memory. `lighthouse` searches only what its table can hold.
    Raises XeScheduleError if no candidate works. An error in mid-search has the best so far in its
    `result`.
    """
    settings = Settings.among(locals())
    job = Job((Entry("", load_payload(source, function, precision)),))
    return _checked(tune_job(job, settings, ProgressBar() if progress else Progress()))


def tune_programs(
    runs: Iterable[tuple[Program, Mapping[Symbol, int], int]],
    output: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    *,
    progress: bool = False,
    **options: Any,
) -> TuneResult:
    """Tune each distinct kernel of several programs once, and add the winners to one file.

    A run is a program, the values that its symbols had, and the number of such calls. A kernel is
    tuned once for each range of sizes that it met. The options are those of `tune`. The files are
    written even if an error or Ctrl-C ends the search.
    """
    settings = Settings(**{"lighthouse": is_table(output), **options})
    paths = {"output": Path(output) if output else None, "report": Path(report) if report else None}
    check_outputs(paths, [], make_folders=True)
    if output:
        check_saving(Path(output))
    entries = (Entry("", Payload(each), values=values, calls=calls) for each, values, calls in runs)
    result = tune_job(Job(tuple(entries)), settings, ProgressBar() if progress else Progress())
    if output and result.main.ranking:
        result.save(output)
    if report:
        write_report(result, Path(report))
    return _checked(result)


def _checked(result: TuneResult) -> TuneResult:
    if result.interrupted:
        raise Interrupted(result)
    if result.complaint:
        raise TuneError(result)
    return result
