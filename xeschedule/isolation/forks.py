"""One call in a fork, so that it neither sees the state of an earlier call nor leaves any.

A fork of a process with threads may find a lock that is never released. Such a process has a
worker without threads fork for it.
"""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import functools
import gc
import math
import os
import pickle
import resource
import signal
import tempfile
import time
from collections.abc import Callable
from typing import IO, Any, NoReturn, TypeVar

from xeschedule.isolation.workers import Failure, Mishap, Pool, Worker, cores

T = TypeVar("T")


def isolated(function: Callable[..., T], *arguments: object, deadline: float = math.inf) -> T:
    """Raises Failure, with what the call wrote to standard error, unless the call returns.

    All three must pickle. Importing the function's module is done once, and must start no thread.
    """
    request = (function, arguments, deadline)
    if len(os.listdir("/proc/self/task")) == 1:  # noqa: PTH208
        mishap, answer = Forker().fork(*request)
    else:
        with _forkers(os.getpid()).borrow() as worker:
            try:
                mishap, answer = worker.call("fork", *request, deadline=math.inf)
            except Failure:  # The worker runs none of the call, so it was killed from outside.
                mishap, answer = worker.call("fork", *request, deadline=math.inf)
    if mishap:
        raise Failure(mishap, answer)
    return answer


@functools.cache
def _forkers(owner: int) -> Pool:
    """By process, since a fork of the user's inherits them. Each starts when it is first needed."""
    pool = Pool([Worker(Forker, threads=False) for _ in range(cores())])
    atexit.register(lambda: pool.close() if os.getpid() == owner else None)
    return pool


class Forker:
    def fork(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], deadline: float
    ) -> tuple[Mishap | None, Any]:
        start = time.monotonic()
        with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as errors:
            if not (child := os.fork()):
                _run(functools.partial(function, *arguments), deadline, result, errors)
            with contextlib.suppress(ChildProcessError):  # in a program that ignores SIGCHLD
                os.waitpid(child, 0)
            result.seek(0)
            with contextlib.suppress(EOFError, pickle.UnpicklingError):
                return None, pickle.load(result)
            if time.monotonic() - start >= deadline:
                return "timeout", f"did not finish in {deadline:g} s"
            errors.seek(0)
            return "crash", errors.read().decode(errors="replace") or "native code crashed"


def _run(
    work: Callable[[], object], deadline: float, result: IO[bytes], errors: IO[bytes]
) -> NoReturn:
    try:
        gc.disable()  # The parent's garbage has finalizers, which are for the parent to run.
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.dup2(errors.fileno(), 2)
        if deadline < math.inf:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, deadline)
        pickle.dump(work(), result)
        result.flush()
    except Exception as error:
        os.write(2, str(error).encode(errors="replace"))
    finally:
        os._exit(0)
