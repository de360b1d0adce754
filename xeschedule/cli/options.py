"""The options that name a problem, a target and parameters."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from xeschedule.errors import InputError
from xeschedule.params.request import Request
from xeschedule.driver.loading import load_payload, payload_from_text
from xeschedule.payloads.payload import Payload
from xeschedule.kinds.matmul.problem import ACTIVATIONS, INPUT_TYPES, OUTPUT_TYPES, Matmul
from xeschedule.program.program import Program
from xeschedule.targets import TARGETS

DEFAULT_SIZES = (4096, 4096, 4096)
# The fields of Matmul that have a flag of their own. An absent flag leaves None.
FIELDS = ("dtype", "out_dtype", "bias", "activation", "transpose_a", "transpose_b", "batch")


def add_problem_options(parser: argparse.ArgumentParser) -> None:
    module = parser.add_argument_group("a problem from a file")
    module.add_argument("payload", nargs="?", metavar="PAYLOAD.mlir", help="- is standard input")
    module.add_argument("--function", metavar="NAME", help="the function to compile")

    flags = parser.add_argument_group("a problem from flags: C[M,N] += A[M,K] * B[K,N]")
    sizes = "default: {} {} {}".format(*DEFAULT_SIZES)
    flags.add_argument("--sizes", nargs=3, type=int, metavar=("M", "N", "K"), help=sizes)
    flags.add_argument("--dtype", choices=INPUT_TYPES, help="of A and B (default: f16)")
    flags.add_argument("--out-dtype", choices=OUTPUT_TYPES, help="of C and bias (default: f32)")
    flags.add_argument("--batch", type=int, metavar="B", help="a leading dimension on A, B and C")
    flags.add_argument("--activation", choices=ACTIVATIONS, help="applied last")
    for flag, text in (
        ("--relu", "short for --activation relu"),
        ("--bias", "add a vector of length N"),
        ("--no-accumulate", "C = ... in place of C += ..."),
        ("--transpose-a", "A is stored KxM"),
        ("--transpose-b", "B is stored NxK"),
    ):
        flags.add_argument(flag, action="store_const", const=True, help=text)

    tiling = parser.add_argument_group("target and parameters")
    tiling.add_argument("--target", choices=TARGETS, help="default: the GPU found, else b580")
    tiling.add_argument("--params", type=Path, metavar="FILE", help="a YAML or JSON file")
    tiling.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one parameter; repeats, and wins over the file. The model chooses the rest",
    )


def problem_flags_given(args: argparse.Namespace) -> list[str]:
    names = ("sizes", "relu", "no_accumulate", *FIELDS)
    return ["--" + name.replace("_", "-") for name in names if getattr(args, name) is not None]


def payload_of(args: argparse.Namespace) -> Payload:
    if args.payload is None:
        if args.function is not None:
            raise InputError("--function names a function of a module; give PAYLOAD.mlir too")
        return load_payload(_problem_of(args))
    if given := problem_flags_given(args):
        raise InputError(f"{args.payload} already says what to compute; leave out {given[0]}")
    if args.payload == "-":
        return payload_from_text(sys.stdin.buffer.read(), "<stdin>", args.function)
    return load_payload(Path(args.payload), args.function)


def request_of(args: argparse.Namespace) -> Request:
    return Request.from_command_line(args.params, args.set)


def _problem_of(args: argparse.Namespace) -> Matmul:
    given = {name: value for name in FIELDS if (value := getattr(args, name)) is not None}
    if args.relu and given.setdefault("activation", "relu") != "relu":
        raise InputError(f"--relu contradicts --activation {args.activation}; give one of them")
    return Matmul(*(args.sizes or DEFAULT_SIZES), accumulate=not args.no_accumulate, **given)


def inputs_of(args: argparse.Namespace) -> list[Path | None]:
    """The files that a command's options tell it to read, whichever of them it has."""
    payload = "/dev/stdin" if args.payload == "-" else args.payload
    others = [vars(args).get(name) for name in ("params", "inputs", "job", "replay")]
    return [Path(payload) if payload else None, *others]


def notice(message: str) -> None:
    print(f"note: {message}", file=sys.stderr)


def padding_notices(program: Program) -> None:
    for buffer in program.buffers.values():
        if buffer.padded_shape and buffer.is_argument:
            shape, padded = ("x".join(map(str, s)) for s in (buffer.shape, buffer.padded_shape))
            notice(f"{buffer.name} ({shape}) must be allocated as {padded}, padded with zeros")
