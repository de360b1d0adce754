"""`xeschedule explain`."""

from __future__ import annotations

import argparse
import json
from dataclasses import replace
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

EXAMPLES = """\
xeschedule explain --sizes 4096 4096 4096 --set auto_k=64
xeschedule explain model.mlir --kernel 3"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print JSON in place of the text")
    add("--plot", type=Path, metavar="FILE", help="also draw a matmul's tiles, as .svg or .png")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--kernel", type=int, metavar="N", help="only this kernel of a module, counted from 1")
    add("--matmul", type=int, metavar="N", help="likewise, but counting only the matmuls")
    add_problem_options(parser)


def main(args: argparse.Namespace) -> int:
    if args.plot:
        if args.plot.suffix.lower() not in PLOT_SUFFIXES:
            suffixes = " or ".join(PLOT_SUFFIXES)
            raise InputError(f"--plot writes {suffixes}; {args.plot} ends in neither")
        check_outputs({"--plot": args.plot}, inputs_of(args))

    from xeschedule.driver.configure import choose_for_program

    request, target, payload = request_of(args), get_target(args.target), payload_of(args)
    program = payload.program
    kinds = {number: each.spec.kind for number, each in enumerate(program.dispatches, 1)}
    matmuls = [number for number, kind in kinds.items() if kind == "matmul"]
    only = _picked("kernel", args.kernel, list(kinds)) or _picked("matmul", args.matmul, matmuls)
    if args.plot and not (only in matmuls if only else matmuls):
        found = f"kernel {only} is {kinds[only]}" if only else "there is none"
        raise InputError(f"--plot draws matmuls only, and {found}; leave it out")
    params = choose_for_program(program, target, request)

    from xeschedule.insight.explanation import as_json, explain, slowest
    from xeschedule.insight.overview import kernel_table, usages_of
    from xeschedule.insight.screen import render_screen

    usages = usages_of(program, params, target)
    if only:
        usages = [replace(each, numbers=(only,)) for each in usages if only in each.numbers]
    explanations = explain(program, params, target, request, usages)
    if args.plot:
        from xeschedule.insight.matmul.picture import render_picture

        drawn = slowest([each for each in explanations if each.details])
        assert drawn.details
        picture = render_picture(drawn.details, drawn.title, args.plot.suffix.lower()[1:])
        write_file(args.plot, picture)
        if len(kinds) > 1 and not only:
            which = f"matmul {matmuls.index(drawn.usage.numbers[0]) + 1} of {len(matmuls)}"
            notice(f"{args.plot} shows {which}, the slowest by the estimate; --matmul N picks one")
    padding_notices(program)
    if args.json:
        places = {number: place for place, number in enumerate(matmuls, 1)}
        print(json.dumps(as_json(explanations, places), indent=2))
        return 0
    screens = list(map(render_screen, explanations))
    if payload.problem is None and not only:
        screens.insert(0, kernel_table(program.name, [e.usage for e in explanations], target))
    print("\n".join(screens), end="")
    return 0


def _picked(option: str, place: int | None, numbers: list[int]) -> int | None:
    """The number of the kernel that an option names by its place among these."""
    if place is not None and not 1 <= place <= len(numbers):
        choices = {0: "none", 1: "only 1"}.get(len(numbers), f"1 to {len(numbers)}")
        raise InputError(f"--{option} {place} is not in the payload, which has {choices}")
    return place and numbers[place - 1]
