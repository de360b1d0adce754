"""How a launch's workgroups cover the output and the device."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from xeschedule.kinds.matmul.tiling import Tiling
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.targets import MAX_SUBGROUPS, Target


@dataclass(frozen=True)
class Fill:
    """The waves assume that workgroups take equal times, and are dealt evenly to the cores."""

    problem: Matmul
    params: Tiling
    target: Target

    @property
    def grid(self) -> tuple[int, int, int]:
        """Workgroups along the batch, M and N."""
        problem, params = self.problem, self.params
        return problem.batch or 1, -(-problem.m // params.wg_d0), -(-problem.n // params.wg_d1)

    @property
    def workgroups(self) -> int:
        return math.prod(self.grid)

    @property
    def resident(self) -> int:
        """The workgroups that one core holds at a time."""
        return MAX_SUBGROUPS[self.params.grf] // self.params.subgroups

    @property
    def wave(self) -> int:
        """The workgroups that the device holds at a time."""
        return self.resident * self.target.cores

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
        tiled = self.workgroups * params.wg_d0 * params.wg_d1 * steps * params.k
        return self.problem.flops / 2 / tiled

    def turn(self, row: Any, column: Any) -> Any:
        """When a tile of the first matrix is launched: `Kernel.tile_of`, inverted. Takes arrays."""
        _, rows, columns = self.grid
        first = row - row % self.params.group_m
        return (
            first * columns + column * np.minimum(self.params.group_m, rows - first) + row - first
        )
