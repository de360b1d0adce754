"""`xeschedule calibrate`."""

from __future__ import annotations

import argparse
from pathlib import Path

EXAMPLES = """\
xeschedule bench -o b580.json
xeschedule calibrate b580.json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.json", help="what bench wrote on a GPU")


def main(args: argparse.Namespace) -> int:
    from xeschedule.bench.calibration import calibrate, read_times, save

    target, accuracies = calibrate(*read_times(args.file))
    print(f"Median error of the estimates for {target.product}, on held-out times:")
    for each in accuracies:
        after = "too few times to fit" if each.after is None else f"{each.after:.1%} after"
        kept = "" if each.is_better else "; left as it was"
        print(f"  {each.group:<10}{each.samples:3} times: {each.before:.1%} before, {after}{kept}")
    if any(each.is_better for each in accuracies):
        print(f"Wrote {save(target)}, which later defaults use. Delete it to go back.")
    else:
        print("No fit predicts better, so nothing was written.")
    return 0
