"""Stand-ins for worker processes: a bench small enough for the CPU to time, and bad compilers."""

import os
import time

from xeschedule.insight.layouts import kernels
from xeschedule.insight.layouts.bench import Bench


class SmallBench(Bench):
    SIDE = 128

    def __init__(self, conversion, device):
        kernels.SIDE = self.SIDE
        super().__init__(conversion, device)


def abort(*_):
    os.abort()


def hang(*_):
    time.sleep(60)
