"""A matmul under one set of parameters, and how its workgroups cover the output and the device."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace

from xeschedule.kinds.matmul.cost import MatmulEstimate, estimate
from xeschedule.kinds.matmul.formats import is_transposed
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.table import live_registers, operand_prefetch
from xeschedule.kinds.matmul.tiling import OperandTiles, Tiling
from xeschedule.params.space import Space
from xeschedule.targets import Target


@dataclass(frozen=True)
class Case:
    """The waves assume that workgroups take equal times, and are dealt evenly to the cores."""

    problem: Matmul
    params: Tiling
    target: Target
    spill_bytes: int | None = None  # if they have been counted

    @functools.cached_property
    def estimate(self) -> MatmulEstimate:
        return estimate(self.problem, self.params, self.target, self.spill_bytes)

    @property
    def tflops(self) -> float:
        return self.estimate.tflops

    @functools.cached_property
    def registers(self) -> dict[str, int]:
        """Of the accumulator and of one K step. Each is what remains without the size it lacks."""
        lacking = {"C": "auto_k", "A": "auto_sg_d1", "B": "auto_sg_d0"}
        points = Space.of(tuple(self.params), [{**self.params, key: 0} for key in lacking.values()])
        return dict(
            zip(lacking, live_registers(points.columns, self.problem).tolist(), strict=True)
        )

    @property
    def live_registers(self) -> int:
        return sum(self.registers.values())

    def is_transposed(self, name: str) -> bool:
        """When the matmul reads it, which may be after a copy."""
        return is_transposed(self.problem, name) and not (name == "a" and self.params.copy_a)

    def span(self, name: str) -> int:
        """The K steps that are prefetched at once."""
        problem = replace(self.problem, transpose_a=self.is_transposed("a"))
        columns = Space.of(tuple(self.params), [self.params]).columns
        return operand_prefetch(columns, problem, name).span.item()

    def operand(self, name: str) -> OperandTiles:
        return self.params.operand(name, self.problem)

    def prefetches(self, name: str) -> bool:
        return self.params.k_steps(self.problem.k) > 1 and self.operand(name).distance > 0

    @property
    def grid(self) -> tuple[int, int, int]:
        """Workgroups along the batch, M and N."""
        problem, params = self.problem, self.params
        return problem.batch or 1, -(-problem.m // params.wg_d0), -(-problem.n // params.wg_d1)

    @property
    def workgroups(self) -> int:
        return math.prod(self.grid)

    @property
    def wave(self) -> int:
        """The workgroups that the device holds at a time."""
        return self.estimate.resident * self.target.cores

    @property
    def waves(self) -> int:
        return -(-self.workgroups // self.wave)

    @property
    def idle_cores(self) -> int:
        return max(0, self.target.cores - self.workgroups)

    @property
    def balance(self) -> float:
        """The average core's work over the busiest core's."""
        average = self.workgroups / self.target.cores
        return average / math.ceil(average)

    @property
    def useful(self) -> float:
        """The part of the tiles' multiplications that lies inside the problem."""
        params, steps = self.params, self.params.k_steps(self.problem.k)
        tiled = self.workgroups * params.wg_d0 * params.wg_d1 * steps * params.k * params.split_k
        return self.problem.flops / 2 / tiled
