"""`xeschedule layouts`."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from xeschedule.cli.options import notice
from xeschedule.errors import WrongResultError
from xeschedule.targets import TARGETS, get_target
from xeschedule.tools import find_tool

EXAMPLES = "xeschedule layouts examples/conversions.yaml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    entries = "a YAML or JSON list; each entry has a type (64x32xf16), a source and a target layout"
    add("file", type=Path, metavar="FILE", help=entries)
    add("--json", action="store_true", help="print the result as JSON")
    add("--target", choices=TARGETS, help="default: the GPU found, else b580")
    add("--device", choices=("gpu", "cpu"), help="default: a GPU if there is one")


def main(args: argparse.Namespace) -> int:
    from xeschedule.insight.layouts.files import read_conversions

    conversions, target = read_conversions(args.file), get_target(args.target)

    from xeschedule.insight.layouts import report
    from xeschedule.insight.layouts.findings import try_conversion
    from xeschedule.runtime.devices import select_device

    device = select_device(args.device, target)
    if args.target is None:
        target = device.target or target
    if not find_tool("ocloc"):
        notice("instructions are not counted without ocloc; `xeschedule doctor` says how to get it")
    findings = []
    try:
        for conversion in conversions:
            findings.append(try_conversion(conversion, target, device))
            if not args.json:
                print(report.as_text(findings[-1]), end="\n\n", flush=True)
    finally:  # A device that hangs does not take the earlier results with it.
        if findings and args.json:
            print(json.dumps(report.as_json(findings, target, device), indent=2))
        elif findings:
            print(report.summary(findings, target, device))
    if wrong := [str(n) for n, finding in enumerate(findings, 1) if finding.outcome == "wrong"]:
        raise WrongResultError(f"the data did not come through conversion {', '.join(wrong)}")
    return 0
