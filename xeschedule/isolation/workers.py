"""Calls into worker processes, with deadlines. A worker that crashes or hangs is replaced."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from xeschedule.errors import CompileError, InputError, WrongResultError, XeScheduleError

START_SECONDS = 600.0  # Starting may take reading a large module, and making its data.
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OPENBLAS", "OMP", "MKL")}

Mishap = Literal["build-error", "crash", "timeout", "wrong-result"]


class Failure(RuntimeError):
    """The fault of what a call was given, as opposed to ours or the machine's."""

    def __init__(self, outcome: Mishap, detail: str) -> None:
        super().__init__(detail)
        self.outcome = outcome


class Terminated(XeScheduleError):
    """Somebody told a worker to end, which says nothing of the call that it had."""


class Worker:
    """Keeps `kind(*arguments)` in a process that starts with the first call.

    One thread at a time may call. Any thread may close it, which ends a call under way.
    Without `threads`, NumPy starts none in it, so that it may fork.
    """

    def __init__(self, kind: type, *arguments: object, threads: bool = True) -> None:
        self._recipe = (kind, arguments)
        self._variables = {} if threads else ONE_THREAD
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._guard = threading.Lock()  # of the two above
        self._calling = threading.Lock()

    def call(self, method: str, *arguments: object, deadline: float) -> Any:
        with self._calling:
            if self._process is None:
                self._start()
            return self._ask((method, arguments), method, deadline)

    def close(self) -> None:
        with self._guard:
            self._closed = True
            self._kill()
        with self._calling:
            self._stop()

    def _start(self) -> None:
        from multiprocessing import Pipe  # which is slow to import

        with self._guard:
            if self._closed:
                raise XeScheduleError("the worker is closed")
            self._connection, theirs = Pipe()
            self._log = tempfile.TemporaryFile()  # noqa: SIM115 (_stop closes it)
            with theirs:
                self._process = subprocess.Popen(
                    [*_interpreter(), "-m", "xeschedule.isolation.worker", str(theirs.fileno())],
                    stdin=subprocess.PIPE,  # Nothing is written: see worker.die_with_parent.
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C is for the parent to handle.
                    env=_environment() | self._variables,
                )
        try:
            self._ask(self._recipe, "start", START_SECONDS)
        except Failure as failure:
            self._stop()
            raise XeScheduleError(f"a worker could not start: {failure}") from None

    def _ask(self, request: object, step: str, deadline: float) -> Any:
        process = self._process
        try:
            self._connection.send(request)
            if not self._connection.poll(min(deadline, 1e6)):
                self._stop()
                raise Failure("timeout", f"the {step} step did not end within {deadline:g} s")
            error, answer = self._connection.recv()
        except (EOFError, OSError):
            how = self._stop()
            if process and process.returncode in (-signal.SIGTERM, -signal.SIGINT):
                raise Terminated(f"a worker was ended from outside{how}") from None
            raise Failure("crash", f"the worker died in the {step} step{how}") from None
        except BaseException:  # such as Ctrl-C. The next call must not get this one's answer.
            self._stop()
            raise
        if error is None:
            return answer
        if issubclass(error, CompileError):
            raise Failure("build-error", answer)
        self._stop()  # A device that has reported an error is not to be trusted again.
        if issubclass(error, InputError):
            raise error(answer)  # the problem's fault, such as being too large for the device
        raise Failure("wrong-result" if issubclass(error, WrongResultError) else "crash", answer)

    def _kill(self) -> None:
        if self._process is not None:  # Not yet waited for, so the id is still its own.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _stop(self) -> str:
        """End the process. Returns how it died, and its last words."""
        with self._guard:
            self._kill()
            process, self._process = self._process, None
        if process is None:
            return ""
        with contextlib.suppress(subprocess.TimeoutExpired):  # stuck inside a driver
            process.communicate(timeout=10)
        with self._connection, self._log as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 400))
            words = " ".join(log.read().decode(errors="replace").split())
        status = process.returncode or 0
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f" ({how}): {words}" if words else f" ({how})"


class Pool:
    """Lends each worker to one thread at a time."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self.workers = workers
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()  # The last used is warm.
        for worker in reversed(workers):
            self._idle.put(worker)

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Worker]:
        worker = self._idle.get()
        try:
            yield worker
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self.workers:
            worker.close()


def cores() -> int:
    return len(os.sched_getaffinity(0))


def _interpreter() -> list[str]:
    """This Python, behind the dynamic loader that started it if one did, as a driver may need."""
    if not Path("/proc/self/exe").resolve().name.startswith("ld-"):
        return [sys.executable]
    words = os.fsdecode(Path("/proc/self/cmdline").read_bytes()).split("\0")[:-1]
    return [*words[: -len(sys.orig_argv)], sys.executable]


def _environment() -> dict[str, str]:
    """A worker imports from where we do, and not from the current folder unless we do."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONSAFEPATH": "1"}
