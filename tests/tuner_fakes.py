"""Objects for the tuner's worker processes that go wrong on demand, and looks at processes."""

import ctypes
import os
import subprocess
import time
from pathlib import Path

from xeschedule.errors import CompileError, WrongResultError


class Mishaps:
    def __init__(self, broken=False):
        if broken:
            raise RuntimeError("no such device")

    def pid(self):
        print("chatter that must not reach the parent's output", flush=True)
        return os.getpid()

    def abort(self):
        os.write(2, b"LLVM ERROR: last words\n")
        os.abort()

    def hang(self, note=None):
        """In native code, holding the interpreter's lock, with a child of its own."""
        child = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL)
        if note:
            Path(note).write_text(f"{os.getpid()} {child.pid}")
        ctypes.PyDLL(None).sleep(600)

    def refuse(self):
        raise CompileError("cannot lower")

    def miscompute(self):
        raise WrongResultError("c[0, 0] is 1")


def wait_for(condition, seconds=90):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.02)
    return found


def _status(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ["Z", "0"]


def alive(pid):
    return _status(pid)[0] != "Z"


def children(pid):
    pids = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
    return [each for each in pids if int(_status(each)[1]) == pid and alive(each)]
