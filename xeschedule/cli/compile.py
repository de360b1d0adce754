"""`xeschedule compile`."""

from __future__ import annotations

import argparse
from pathlib import Path

from xeschedule.cli.options import add_problem_options, job_of, notice, padding_notices, request_of
from xeschedule.codegen.folder import check_folder
from xeschedule.driver.jobs import folder_names
from xeschedule.errors import UnsupportedError
from xeschedule.targets import get_target
from xeschedule.tools import require_tool

EXAMPLES = """\
xeschedule compile model.mlir --params tuned.yaml -o kernels
xeschedule compile --sizes 1 4096 4096 --weights u4 --transpose-b --native"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", dest="output", type=Path, default="kernel", metavar="DIR", help="default: kernel")
    add("--native", action="store_true", help="also write ocloc's binary for the target")
    add("--opencl-c", action="store_true", help="also write each matmul as readable OpenCL C")
    add("--job", type=Path, metavar="YAML", help="compile each problem of a job into DIR/NAME")
    add_problem_options(parser)


def main(args: argparse.Namespace) -> int:
    from xeschedule.driver.configure import choose_for_job

    if args.job is None:
        check_folder(args.output)
    request, job = request_of(args), job_of(args)
    target = get_target(args.target or job.target)
    folders = [args.output / name for name in folder_names(job)] if args.job else [args.output]
    for folder in folders:
        check_folder(folder)
    chosen = choose_for_job(job, target, request)
    kinds = {each.spec.kind for entry in job.entries for each in entry.payload.program.dispatches}
    if args.opencl_c and "matmul" not in kinds:
        raise UnsupportedError("--opencl-c is for matmuls only, and there is none; leave it out")
    if args.native:
        require_tool("ocloc")

    from xeschedule.codegen.compiler import build_program
    from xeschedule.codegen.files import write_build

    for entry, params, folder in zip(job.entries, chosen, folders, strict=True):
        build, sources = build_program(entry.payload.program, params, target), None
        if args.opencl_c:
            from xeschedule.insight.opencl_c import render_build

            sources = render_build(build)
            if others := sorted({e.kind for e in build.launches if e.name not in sources}):
                notice(f"--opencl-c is for matmuls only, so no {' or '.join(others)} kernel has C")
        for path in write_build(build, folder, args.native, sources):
            print(path)
        padding_notices(entry.payload.program)
    return 0
