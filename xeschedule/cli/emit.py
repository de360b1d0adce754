"""`xeschedule emit`."""

from __future__ import annotations

import argparse
import importlib.util
import sys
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
from xeschedule.schedule.stages import LLVM_VERSIONS, STAGES, position
from xeschedule.targets import get_target

EXAMPLES = """\
xeschedule emit --sizes 512 512 512 --bias --relu --stop-at vectorized
xeschedule emit model.mlir --stop-at xegpu-wg -o lowered.mlir
xeschedule emit --op softmax --sizes 1024 512 --schedule --llvm 23"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "stages:\n" + "\n".join(f"  {s.name:15}{s.summary}" for s in STAGES)
    add = parser.add_argument
    add("--stop-at", default=STAGES[-1].name, metavar="STAGE", help="default: %(default)s")
    add("--schedule", action="store_true", help="print the transform schedule, for stock mlir-opt")
    add("--llvm", type=int, choices=LLVM_VERSIONS, default=22, help="of the schedule (default: 22)")
    add("--normalize", action="store_true", help="start from the function in the schedule's form")
    add("--native", action="store_true", help="at final, embed ocloc's binary in place of SPIR-V")
    add("-o", dest="output", type=Path, metavar="FILE", help="default: standard output")
    add_problem_options(parser)


def main(args: argparse.Namespace) -> int:
    from xeschedule.driver.configure import choose_for_program

    stage = position(args.stop_at)
    is_final = stage == len(STAGES) - 1
    if args.llvm != 22 and not args.schedule and stage > 0:
        raise InputError(
            f"--llvm {args.llvm} is for --schedule, since the payload is lowered here by LLVM 22; "
            f"apply that schedule with mlir-opt {args.llvm}"
        )
    if args.native and (args.schedule or not is_final):
        raise InputError("--native is for the payload at the final stage; leave it out")
    if to_file := args.output and str(args.output) != "-":
        check_outputs({"-o": args.output}, inputs_of(args))
    request, target, payload = request_of(args), get_target(args.target), payload_of(args)
    params = choose_for_program(payload.program, target, request, stock=args.schedule)

    if stage < position("xevm"):
        _defer_import("mlir.dialects.llvm")

    from xeschedule.driver.lower import lower_payload
    from xeschedule.driver.standalone import normalized, standalone_text

    if args.normalize:
        payload = normalized(payload)
    if args.schedule:
        text, notes = standalone_text(payload, params, target, args.llvm, args.stop_at)
        for note in notes:
            notice(note)
    else:
        lowered = lower_payload(payload, params, target, args.stop_at)
        if is_final:
            from xeschedule.codegen.binary import embed_binaries  # which loads LLVM's back end

            embed_binaries(lowered, target, args.native)
        if stage > 0:
            padding_notices(payload.program)
        text = str(lowered.module)
    if to_file:
        write_file(args.output, text.encode())
    else:
        sys.stdout.write(text)
    return 0


def _defer_import(name: str) -> None:
    """Until the module is used. A plan imports the steps of every stage, reached or not."""
    if name not in sys.modules and (spec := importlib.util.find_spec(name)) and spec.loader:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        parent, _, child = name.rpartition(".")
        setattr(sys.modules[parent], child, module)
