"""The options that name a problem, a target and parameters."""

from __future__ import annotations

import argparse
import sys
from dataclasses import Field, replace
from pathlib import Path
from typing import Any

from xeschedule.driver.jobs import Entry, Job, read_job
from xeschedule.driver.loading import load_payload, payload_from_text, with_precision
from xeschedule.errors import InputError
from xeschedule.kinds.registry import KINDS
from xeschedule.params.problems import problems_of, sizes_of, traits_of, type_of
from xeschedule.params.request import Request
from xeschedule.payloads.payload import Payload
from xeschedule.payloads.problem import DEFAULT_OP, Problem
from xeschedule.program.program import Program
from xeschedule.targets import TARGETS

PROBLEMS = problems_of(KINDS)


def _flags() -> dict[str, dict[str, Field[Any]]]:
    """The field that each flag sets, in each problem that takes it."""
    flags: dict[str, dict[str, Field[Any]]] = {}
    for op, problem in PROBLEMS.items():
        for field in traits_of(problem):
            prefix = "--no-" if field.default is True else "--"
            flags.setdefault(prefix + field.name.replace("_", "-"), {})[op] = field
    return flags


FLAGS = _flags()


def add_problem_options(parser: argparse.ArgumentParser) -> None:
    module = parser.add_argument_group("a problem from a file")
    module.add_argument("payload", nargs="?", metavar="PAYLOAD.mlir", help="- is standard input")
    module.add_argument("--function", metavar="NAME", help="the function to compile")

    add = parser.add_argument_group("a problem from flags").add_argument
    add("--op", choices=PROBLEMS, help=f"default: {DEFAULT_OP}")
    sizes = _by_op({op: _sizes_help(problem) for op, problem in PROBLEMS.items()})
    add("--sizes", nargs="+", type=int, metavar="N", help=sizes)
    for flag, fields in FLAGS.items():
        text = _by_op({op: _help(field) for op, field in fields.items()})
        kind = type_of(next(iter(fields.values())))
        if kind is bool:
            add(flag, action="store_const", const=not flag.startswith("--no-"), help=text)
        else:
            add(flag, type=kind, metavar="NAME" if kind is str else "N", help=text)
    add("--relu", action="store_const", const=True, help="short for --activation relu")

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
    flags = ("--op", "--sizes", "--relu", *FLAGS)
    return [flag for flag in flags if _value(args, flag) is not None]


def payload_of(args: argparse.Namespace) -> Payload:
    if args.payload is None:
        if args.function is not None:
            raise InputError("--function names a function of a module; give PAYLOAD.mlir too")
        return load_payload(_problem_of(args))
    if given := [flag for flag in problem_flags_given(args) if flag != "--precision"]:
        raise InputError(f"{args.payload} already says what to compute; leave out {given[0]}")
    if args.payload == "-":
        payload = payload_from_text(sys.stdin.buffer.read(), "<stdin>", args.function)
        return replace(payload, program=with_precision(payload.program, args.precision))
    return load_payload(Path(args.payload), args.function, args.precision)


def job_of(args: argparse.Namespace) -> Job:
    """From --job, or else a job of the one payload."""
    if args.job is None:
        return Job((Entry("", payload_of(args)),))
    others = [args.payload, args.function and "--function", *problem_flags_given(args)]
    if extra := next(filter(None, others), None):
        raise InputError(f"{args.job} already lists the problems; leave out {extra}")
    return read_job(args.job)


def request_of(args: argparse.Namespace) -> Request:
    return Request.from_command_line(args.params, args.set)


def _problem_of(args: argparse.Namespace) -> Problem:
    op = args.op or DEFAULT_OP
    given = {flag: value for flag in FLAGS if (value := _value(args, flag)) is not None}
    if args.relu and given.setdefault("--activation", "relu") != "relu":
        raise InputError(f"--relu contradicts --activation {args.activation}; give one of them")
    for flag in given:
        if op not in FLAGS[flag]:
            raise InputError(f"{flag} is for --op {' or '.join(FLAGS[flag])}, not for {op}")
    problem = PROBLEMS[op]
    sizes, names = args.sizes or problem.default_sizes, sizes_of(problem)
    if len(sizes) != len(names):
        raise InputError(f"{op} takes {len(names)} sizes: --sizes {' '.join(names).upper()}")
    return problem(*sizes, **{FLAGS[flag][op].name: value for flag, value in given.items()})


def _value(args: argparse.Namespace, flag: str) -> Any:
    """None if the flag is absent."""
    return getattr(args, flag.removeprefix("--").replace("-", "_"))


def _sizes_help(problem: type[Problem]) -> str:
    names, default = " ".join(sizes_of(problem)).upper(), " ".join(map(str, problem.default_sizes))
    return f"{names} (default {default})" if default else names


def _help(field: Field[Any]) -> str:
    text = field.metadata.get("help", "")
    if field.default is None or type_of(field) is bool:
        return text
    return f"{text} (default {field.default})".lstrip()


def _by_op(texts: dict[str, str]) -> str:
    """For example `[matmul] M N K; [softmax, rms-norm] ROWS COLUMNS`."""
    ops: dict[str, list[str]] = {}
    for op, text in texts.items():
        ops.setdefault(text, []).append(op)
    parts = (f"[{', '.join(names)}] {text}".rstrip() for text, names in ops.items())
    return "; ".join(parts).replace("%", "%%")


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
