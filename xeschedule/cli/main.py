"""The `xeschedule` command. A subcommand is a module: `EXAMPLES`, `add_arguments` and `main`."""

from __future__ import annotations

import argparse
import atexit
import errno
import gc
import importlib
import io
import os
import re
import sys
import tempfile
import textwrap
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, NoReturn, TextIO

from xeschedule.errors import InputError, XeScheduleError
from xeschedule.outputs import naming
from xeschedule.version import __version__

COMMANDS = {
    "emit": "print the payload after a stage, or the schedule up to it",
    "compile": "write SPIR-V and launch.json to a folder",
    "run": "run the kernel and check it; time it on a GPU",
    "tune": "search the auto_* parameters",
    "explain": "say what each kernel does and what limits it",
    "layouts": "check and cost conversions between the layouts of a matmul's tiles",
    "bench": "check every feature on the device, and time it on a GPU",
    "calibrate": "fit the estimates to the times that bench measured",
    "cache": "show or empty the cache of compiled kernels",
    "doctor": "list the tools and devices found, and how to get the missing ones",
}
EXAMPLES = """\
xeschedule emit --sizes 512 512 512 --stop-at vectorized
xeschedule run model.mlir
xeschedule tune model.mlir -o tuned.yaml"""
INTERRUPTED = 130
# A study's URL that is typed in the wrong place comes back in the complaint.
PASSWORD = re.compile(r"(?<=:/)([^\s:@]*:)\S*(?=@)|(password=)[^\s&]*", re.IGNORECASE)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


class StandardOutput:
    """Stands in for sys.stdout, so that a full disk behind it is reported as for any file."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._guarded():
            return self._stream.write(text)

    def flush(self) -> None:
        with self._guarded():
            self._stream.flush()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with naming("standard output"):
            try:
                yield
            except OSError:  # What is left in the buffer would fail again at exit.
                os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
                raise


def build_parser(words: Sequence[str]) -> Parser:
    """Only the command in `words` gets its options, so that no other is imported."""
    parser = Parser(
        prog="xeschedule",
        description="Schedule, compile, check and tune linalg for Intel GPUs with MLIR.",
        epilog=f"examples:\n{textwrap.indent(EXAMPLES, '  ')}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"xeschedule {__version__}")
    verbose = "show the traceback of an error"
    parser.add_argument("--verbose", action="store_true", help=verbose)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    chosen = next((word for word in words if word in COMMANDS), None)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"xeschedule.cli.{name}")
            module.add_arguments(command)
            examples = "examples:\n" + textwrap.indent(module.EXAMPLES, "  ")
            command.epilog = "\n\n".join(filter(None, [command.epilog, examples]))
            command.formatter_class = argparse.RawDescriptionHelpFormatter
            command.add_argument("--verbose", action="store_true", help=verbose)
            command.set_defaults(main=module.main)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # The process is ours. Imports make most of its objects, and no garbage.
        gc.set_threshold(500_000)
        atexit.register(gc.freeze)
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = build_parser(words).parse_args(words)
        with redirect_stdout(StandardOutput(sys.stdout)):
            status = args.main(args)
            sys.stdout.flush()
        return status
    except SystemExit as done:  # --help and --version
        return int(done.code or 0)
    except BrokenPipeError:  # The reader has seen enough. Spare it the complaint at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if "--verbose" in words:
            print(_masked(traceback.format_exc()), end="", file=sys.stderr)
        message, status = _describe(error)
        for line in _masked(message).splitlines():
            print(line if line.startswith(" ") else f"error: {line}", file=sys.stderr)
        return status


def _masked(text: str) -> str:
    return PASSWORD.sub(r"\1\2***", text)


def _describe(error: Exception) -> tuple[str, int]:
    if isinstance(error, XeScheduleError):
        return str(error), error.exit_status
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}", InputError.exit_status
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        place = f"a temporary file in {tempfile.gettempdir()}"
        return f"cannot write {place}: {error.strerror}", InputError.exit_status
    if isinstance(error, MemoryError):
        return "out of memory; try a smaller problem", 1
    return f"internal {type(error).__name__}: {error} (--verbose shows where)", 1
