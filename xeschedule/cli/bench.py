"""`xeschedule bench`."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from xeschedule.errors import InputError, WrongResultError
from xeschedule.outputs import check_outputs, write_file
from xeschedule.targets import get_target

EXAMPLES = """\
xeschedule bench --quick -o b580.json
xeschedule bench --device cpu -o checked.json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = "the results; a page to read goes beside it, as .html (default: %(default)s)"
    add("-o", dest="output", type=Path, default="bench.json", metavar="FILE.json", help=text)
    add("--quick", action="store_true", help="a third of the cases, in a few minutes")
    add("--device", choices=("gpu", "cpu"), help="default: a GPU if there is one")


def main(args: argparse.Namespace) -> int:
    if args.output.suffix.lower() != ".json":
        raise InputError(f"-o takes a name that ends in .json, not {args.output}")
    page = args.output.with_suffix(".html")
    check_outputs({"-o": args.output, "the page beside -o": page}, [])

    from xeschedule.bench.cases import matrix
    from xeschedule.bench.page import render_page, summary, title_of
    from xeschedule.bench.running import Record, run_cases
    from xeschedule.insight.wording import duration
    from xeschedule.runtime.devices import select_device

    def show(case: Record) -> None:
        time = f": {duration(case['seconds'])} (measured)" if case.get("seconds") else ""
        print(f"{case['outcome']:<13}{title_of(case)}{time}", flush=True)

    device, cases = select_device(args.device), matrix(args.quick)
    print(f"{len(cases)} cases on {device}" + ("" if device.kind == "gpu" else ", with no timing"))
    result = run_cases(cases, device, get_target(device.target), show)
    write_file(args.output, (json.dumps(result, indent=2) + "\n").encode())
    write_file(page, render_page(result))
    print(f"{summary(result)}. Wrote {args.output} and {page}")
    if not result["complete"]:
        raise KeyboardInterrupt
    if any(case["outcome"] not in ("ok", "skipped") for case in result["cases"]):
        raise WrongResultError(f"some cases failed; {page} says how")
    return 0
