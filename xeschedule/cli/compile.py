"""`xeschedule compile`."""

from __future__ import annotations

import argparse
from pathlib import Path

from xeschedule.cli.options import add_problem_options, padding_notices, payload_of, request_of
from xeschedule.codegen.folder import check_folder
from xeschedule.targets import get_target
from xeschedule.tools import require_tool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", dest="output", type=Path, default="kernel", metavar="DIR", help="default: kernel")
    add("--native", action="store_true", help="also write ocloc's binary for the target")
    add("--opencl-c", action="store_true", help="also write each kernel as readable OpenCL C")
    add_problem_options(parser)


def main(args: argparse.Namespace) -> int:
    from xeschedule.driver.configure import choose_for_program

    check_folder(args.output)
    request, target, program = request_of(args), get_target(args.target), payload_of(args).program
    params = choose_for_program(program, target, request)
    if args.native:
        require_tool("ocloc")

    from xeschedule.codegen.compiler import build_program
    from xeschedule.codegen.files import write_build

    build, sources = build_program(program, params, target), None
    if args.opencl_c:
        from xeschedule.insight.opencl_c import render_build

        sources = render_build(build)
    for path in write_build(build, args.output, args.native, sources):
        print(path)
    padding_notices(program)
    return 0
