"""`xeschedule explain`."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from xeschedule.cli.options import (
    add_problem_options,
    inputs_of,
    notice,
    padding_notices,
    payload_of,
    request_of,
)
from xeschedule.errors import InputError
from xeschedule.outputs import check_outputs, write_file
from xeschedule.targets import get_target

PLOT_SUFFIXES = (".svg", ".png")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print JSON in place of the text")
    add("--plot", type=Path, metavar="FILE", help="also draw who owns what, as .svg or .png")
    add("--matmul", type=int, metavar="N", help="only this matmul of a module, counted from 1")
    add_problem_options(parser)


def main(args: argparse.Namespace) -> int:
    if args.plot:
        if args.plot.suffix.lower() not in PLOT_SUFFIXES:
            suffixes = " or ".join(PLOT_SUFFIXES)
            raise InputError(f"--plot writes {suffixes}; {args.plot} ends in neither")
        check_outputs({"--plot": args.plot}, inputs_of(args))

    from xeschedule.driver.configure import choose_for_program

    request, target, program = request_of(args), get_target(args.target), payload_of(args).program
    total = len(program.layers)
    if args.matmul is not None and not 1 <= args.matmul <= total:
        choices = f"1 to {total}" if total > 1 else "only 1"
        raise InputError(f"--matmul {args.matmul} is not in the payload, which has {choices}")
    params = choose_for_program(program, target, request)

    from xeschedule.insight.explanation import as_json, explain_layer, slowest
    from xeschedule.insight.screen import render_screen

    chosen = [args.matmul - 1] if args.matmul else range(total)
    explanations = [explain_layer(program, i, params[i], target, request) for i in chosen]
    if args.plot:
        from xeschedule.insight.picture import render_picture

        drawn = slowest(explanations)
        write_file(args.plot, render_picture(drawn, args.plot.suffix.lower()[1:]))
        if len(explanations) > 1:
            which = f"matmul {drawn.matmul[0]} of {total}, the slowest by the estimate"
            notice(f"{args.plot} shows {which}; --matmul N draws another")
    padding_notices(program)
    if args.json:
        print(json.dumps(as_json(explanations), indent=2))
    else:
        print("\n".join(map(render_screen, explanations)), end="")
    return 0
