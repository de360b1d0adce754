"""Run native code that cannot be trusted with this process."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import tempfile
import warnings
from collections.abc import Callable

DONE = b"."  # ends a whole result; the exit status is lost to a program that ignores SIGCHLD


def in_child_process(work: Callable[[], bytes]) -> bytes:
    """The result of `work`, run in a fork. Raises RuntimeError if that fails or crashes.

    The child has none of this process's threads, so `work` must not use an MLIR context that does.
    """
    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as errors:
        if not (child := _fork()):
            try:
                faulthandler.disable()
                os.dup2(errors.fileno(), 2)
                result.write(work() + DONE)
                result.flush()
            except Exception as error:
                result.truncate(0)
                os.write(2, str(error).encode(errors="replace"))
            finally:
                os._exit(0)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, 0)
        result.seek(0)
        if (output := result.read()).endswith(DONE):
            return output.removesuffix(DONE)
        errors.seek(0)
        raise RuntimeError(errors.read().decode(errors="replace") or "native code crashed")


def _fork() -> int:
    """The child collects no garbage: a dying MLIR context would wait for its lost threads."""
    collecting, child = gc.isenabled(), -1
    gc.disable()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about forking beside threads
            child = os.fork()
    finally:
        if child and collecting:
            gc.enable()
    return child
