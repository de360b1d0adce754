"""`xeschedule tune`: search the auto_* parameters."""

from __future__ import annotations

import argparse
import json
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from xeschedule.cli.main import INTERRUPTED
from xeschedule.cli.options import (
    add_problem_options,
    inputs_of,
    notice,
    payload_of,
    problem_flags_given,
    request_of,
)
from xeschedule.errors import InputError
from xeschedule.tuner.settings import BACKENDS, DEFAULT_TRIALS, Settings

if TYPE_CHECKING:
    from xeschedule.tuner.jobs import Job
    from xeschedule.tuner.records import TuneResult

DEFAULT_STUDY = "xeschedule-studies.db"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_problem_options(parser)
    add = parser.add_argument_group(
        "the search; --set and --params pin what they give"
    ).add_argument
    add("--job", type=Path, metavar="YAML", help="tune the problems that a file lists")
    add("--backend", choices=BACKENDS, help="default: gpu if there is one, else model")
    add("--replay", type=Path, metavar="CSV", help="search a table of auto_* columns and tflops")
    size = f"the size that each study should reach (default: {DEFAULT_TRIALS}, unless --timeout)"
    add("--trials", type=int, metavar="N", help=size)
    add("--timeout", type=float, metavar="S", help="start no candidate after this many seconds")
    add("--search-group-m", action="store_true", help="also try auto_group_m of 2, 4 and 8")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    place = f"an SQLite file or a postgresql:// URL (default: {DEFAULT_STUDY})"
    add("--study", default=DEFAULT_STUDY, metavar="FILE|URL", help=place)
    add("--workers", type=int, metavar="N", help="compiler processes (default: cores, up to 8)")
    add(
        "--deadline",
        type=float,
        metavar="S",
        help="when a kernel counts as hung (default: 30 and up)",
    )

    add = parser.add_argument_group("results").add_argument
    output = "for --params; keeps the file's other problems. FILE.json is lighthouse's table"
    add("-o", "--output", type=Path, metavar="YAML", help=output)
    add("--report", type=Path, metavar="HTML", help="a self-contained page with plots")
    add("--json", action="store_true", help="print JSON in place of the table")


def main(args: argparse.Namespace) -> int:
    from xeschedule.tuner.api import TuneError, tune_job
    from xeschedule.tuner.export import check_results
    from xeschedule.tuner.progress import ProgressBar

    settings = Settings(
        backend=args.backend,
        replay=args.replay,
        trials=args.trials,
        timeout=args.timeout,
        seed=args.seed,
        study=args.study,
        workers=args.workers,
        deadline=args.deadline,
        search_group_m=args.search_group_m,
    )
    job = _job_of(args)
    inputs = [*inputs_of(args), *(entry.payload.path for entry in job.entries)]
    check_results(args.output, args.report, settings.study, inputs, args.params)
    with _terminate_as_interrupt():
        result = tune_job(job, args.target, request_of(args), settings, ProgressBar(notice))
    unwritten = _deliver(result, args)
    if result.interrupted:
        print("interrupted; the same command goes on from here", file=sys.stderr)
    if unwritten:
        raise InputError("\n".join(filter(None, [result.complaint, *unwritten])))
    if result.interrupted and not any(each.error for each in result.problems):
        return INTERRUPTED
    if result.complaint:
        raise TuneError(result)
    return 0


def _job_of(args: argparse.Namespace) -> Job:
    from xeschedule.tuner.jobs import Entry, Job, read_job

    if args.job is None:
        return Job((Entry("", payload_of(args)),))
    others = [args.payload, args.function and "--function", *problem_flags_given(args)]
    if extra := next(filter(None, others), None):
        raise InputError(f"{args.job} already says what to tune; leave out {extra}")
    return read_job(args.job)


def _deliver(result: TuneResult, args: argparse.Namespace) -> list[str]:
    """Returns why any file could not be written.

    Files go first, since whoever reads standard output may have gone.
    """
    from xeschedule.tuner.export import write_params, write_report
    from xeschedule.tuner.summary import as_json, closing_table

    found = any(each.ranking for each in result.problems)
    unwritten = []
    if args.output and found:
        try:
            for remark in write_params(result, args.output):
                notice(remark)
            notice(f"wrote the {result.source} best to {args.output}")
        except InputError as error:
            unwritten.append(str(error))
    if args.report:
        try:
            write_report(result, args.report)
            notice(f"wrote the report to {args.report}")
        except InputError as error:
            unwritten.append(str(error))
    if args.json:
        print(json.dumps(as_json(result), indent=2))
    elif found:
        print(closing_table(result))
    if found and not args.output and not args.json:
        notice("the same command with -o FILE.yaml saves the best for --params")
    return unwritten


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """A batch system's SIGTERM, like Ctrl-C, writes the best so far."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
