"""A worker process. It makes one object, then calls the methods that its parent names."""

from __future__ import annotations

import fcntl
import os
import resource
import select
import signal
import sys
from multiprocessing.connection import Connection
from typing import Any

from xeschedule.errors import XeScheduleError


def die_with_parent() -> None:
    """Have the kernel kill this process group when the parent's end of our stdin closes.

    That needs no help from a process that hangs in native code. Unlike PR_SET_PDEATHSIG, it also
    reaches the compilers that we start, and does not care which thread started us.
    """
    fcntl.fcntl(0, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(0, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([0], [], [], 0)[0]:  # It has closed already.
        sys.exit(1)


def serve(connection: Connection[Any, Any]) -> None:
    """Each request is (what, arguments): first a class, and from then on a method's name."""
    served = None
    while True:
        try:
            what, arguments = connection.recv()
            if served is None:
                served, answer = what(*arguments), None
            else:
                answer = getattr(served, what)(*arguments)
        except EOFError:
            return
        except XeScheduleError as error:
            connection.send((type(error), str(error)))
        except Exception as error:
            connection.send((Exception, f"{type(error).__name__}: {error}"))
        else:
            connection.send((None, answer))


if __name__ == "__main__":
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that the parent can tell it from a crash
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A search may meet hundreds of crashes.
    serve(Connection(int(sys.argv[1])))
