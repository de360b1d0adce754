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
from xeschedule.cli.options import add_problem_options, inputs_of, job_of, notice, request_of
from xeschedule.errors import InputError
from xeschedule.outputs import check_outputs
from xeschedule.params.request import Request
from xeschedule.tuner.settings import BACKENDS, DEFAULT_TRIALS, Settings

if TYPE_CHECKING:
    from xeschedule.tuner.results import TuneResult

DEFAULT_STUDY = "xeschedule-studies.db"

EXAMPLES = """\
xeschedule tune --sizes 4096 4096 4096 --trials 50 -o tuned.yaml
xeschedule tune model.mlir -o tuned.yaml --report report.html"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_problem_options(parser)
    add = parser.add_argument_group(
        "the search; --set and --params pin what they give"
    ).add_argument
    add("--job", type=Path, metavar="YAML", help="tune the problems that a file lists")
    add("--backend", choices=BACKENDS, help="default: gpu if there is one, else model")
    add("--replay", type=Path, metavar="CSV", help="search a table of auto_* columns and tflops")
    size = (
        f"the size that each study should reach (default: {DEFAULT_TRIALS}, fewer for a kernel "
        "with a small share of the time, and no limit with --timeout)"
    )
    add("--trials", type=int, metavar="N", help=size)
    add("--timeout", type=float, metavar="S", help="start no candidate after this many seconds")
    start = "parameters to try after the default, without pinning them; repeats"
    add("--start-from", action="append", default=[], metavar="FILE|KEY=VALUE,...", help=start)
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
    output += ", and limits the search to what lighthouse can lower"
    add("-o", "--output", type=Path, metavar="YAML", help=output)
    add("--report", type=Path, metavar="HTML", help="a self-contained page with plots")
    add("--json", action="store_true", help="print JSON in place of the table")


def main(args: argparse.Namespace) -> int:
    from xeschedule.tuner.api import TuneError
    from xeschedule.tuner.campaign import tune_job
    from xeschedule.tuner.reports.progress import ProgressBar
    from xeschedule.tuner.results import is_table

    starts, request = list(map(_start_of, args.start_from)), request_of(args)
    own = {"params": request, "start_from": starts, "lighthouse": is_table(args.output)}
    settings, job = Settings.among(vars(args) | own), job_of(args)
    inputs = [*inputs_of(args), *(entry.payload.path for entry in job.entries)]
    _check_results(args, inputs, [each.path for each in (request, *starts)])
    with _terminate_as_interrupt():
        result = tune_job(job, settings, ProgressBar(notice))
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


def _start_of(text: str) -> Request:
    if "=" in text and not Path(text).exists():
        return Request.from_command_line(None, text.split(","), "--start-from")
    return Request.of(text)


def _check_results(
    args: argparse.Namespace, inputs: list[Path | None], params: list[Path | None]
) -> None:
    """-o may be one of the `params` files, since a tuned file keeps its other entries."""
    from xeschedule.tuner.results import check_saving
    from xeschedule.tuner.studies.storage import parse_place

    url = parse_place(args.study)
    study = Path(str(url.database)) if url.drivername == "sqlite" else None
    others = [path for path in inputs if path is not args.params]
    outputs = {"--study": study, "-o": args.output, "--report": args.report}
    check_outputs(outputs, others, make_folders=True)
    check_outputs(outputs | {"-o": None}, params)
    if args.output:
        check_saving(args.output)


def _deliver(result: TuneResult, args: argparse.Namespace) -> list[str]:
    """Returns why any file could not be written.

    Files go first, since whoever reads standard output may have gone.
    """
    from xeschedule.tuner.reports.page import write_report
    from xeschedule.tuner.reports.summary import as_json, closing_table

    found = any(each.ranking for each in result.problems)
    unwritten = []
    if args.output and found:
        try:
            for remark in result.write(args.output):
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
