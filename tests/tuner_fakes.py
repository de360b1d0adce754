"""Objects for the tuner's worker processes that go wrong on demand, and looks at processes."""

import ctypes
import itertools
import json
import math
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from xeschedule.driver.jobs import Entry, Job
from xeschedule.driver.loading import load_payload
from xeschedule.errors import CompileError, InputError, WrongResultError
from xeschedule.params.request import Request
from xeschedule.targets import TARGETS
from xeschedule.tuner.backends.tasks import Compiler
from xeschedule.tuner.subjects import subjects_of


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


# What follows stands in for a compiler and for devices. auto_nb_prefetch picks the behaviour.


@dataclass(frozen=True)
class FakeDevice:
    index: int
    log: Path
    kind: str = "fake"
    driver_version: str = "1"
    broken: bool = False
    signals: tuple = ()  # that end its worker, one in each of the first launches

    def __str__(self):
        return "a fake device"


class FakeCompiler:
    def compile(self, program, params, target):
        if params.nb_prefetch == 1:
            raise CompileError("cannot lower")
        return params


class FakeRunner:
    """Depth 0 is fastest. Depth 6 has the binary of 7, and 8 is fast only when timed alone."""

    def __init__(self, device):
        self.device = device

    def prepare(self, program):
        if program.buffers["a"].shape[0] > 4096:
            raise InputError("too large for the device")

    def load(self, kernels):
        with self.device.log.with_suffix(f".{self.device.index}").open("a") as used:
            print(len(kernels), file=used)
        self.depths = [each.nb_prefetch for each in kernels]
        return [(64 * (each == 2), f"binary {7 if each == 6 else each}") for each in self.depths]

    def check(self, kernel):
        if kernel.nb_prefetch == 3 or self.device.broken:
            raise WrongResultError("c[0, 0] is 1")
        return "all"

    def launch(self):
        with self.device.log.with_name("launches").open("a") as launches:
            count = launches.tell()
            launches.write(".")
        if count < len(self.device.signals):
            signal.raise_signal(self.device.signals[count])
        if self.depths == [4]:
            os.abort()
        if self.depths == [5]:
            ctypes.PyDLL(None).sleep(600)

    def time(self):
        with self.device.log.open("a") as log:
            print(json.dumps([self.device.index, self.depths]), file=log)
        alone = len(self.depths) == 1
        return [1e-7 if each == 8 and alone else 1e-6 * (1 + each) for each in self.depths]


class Saboteur(Compiler):
    """Real kernels, of which those with a prefetch distance of 1 skip their last workgroups."""

    def compile(self, program, params, target):
        build = super().compile(program, params, target)
        if params.nb_prefetch != 1:
            return build
        (kernel,) = build.kernels
        launch = replace(kernel.launch, global_size=kernel.launch.local_size)
        return replace(build, kernels=(replace(kernel, launch=launch, launches=(launch,)),))


def subject_of(problem, pins=None, target="b580"):
    job = Job((Entry("", load_payload(problem)),))
    return subjects_of(job, TARGETS[target], Request.of(pins))[0]


def write_table(path, speed=None):
    """A replay table of 144 tilings, with its peak at 64x128x32 unless `speed` says otherwise."""

    def peaked(wg_d0, wg_d1, k, sg_d0, depth):
        far = [math.log2(x) for x in (wg_d0 / 64, wg_d1 / 128, k / 32, sg_d0 / 16, depth / 2)]
        return round(100 / (1 + 0.2 * sum(each**2 for each in far)), 3)

    axes = (32, 64, 128), (32, 64, 128, 256), (16, 32), (16, 32), (1, 2, 3)
    lines = ["auto_wg_d0,auto_wg_d1,auto_k,auto_sg_d0,auto_nb_prefetch,tflops"]
    for row in itertools.product(*axes):
        lines.append(",".join(map(str, [*row, (speed or peaked)(*row)])))
    path.write_text("\n".join(lines) + "\n")
    return path


def start(*words, **options):
    command = [sys.executable, "-m", "xeschedule", "tune", *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes, **options)


def states(database):
    """Of the trials in an SQLite file, in order."""
    try:
        with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
            return [
                row[0] for row in connection.execute("SELECT state FROM trials ORDER BY number")
            ]
    except sqlite3.OperationalError:
        return []
