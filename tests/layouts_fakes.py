"""A bench for a worker process, whose matrix is small enough for the CPU to time."""

from xeschedule.insight.layouts import kernels
from xeschedule.insight.layouts.bench import Bench


class SmallBench(Bench):
    SIDE = 128

    def __init__(self, conversion, device):
        kernels.SIDE = self.SIDE
        super().__init__(conversion, device)
