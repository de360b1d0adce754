"""A matmul's parameters, and what follows from them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xeschedule.kinds.matmul import formats
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.params.record import Params
from xeschedule.program.indices import Index, least
from xeschedule.targets import BLOCK_COLUMNS, DPAS_K, DPAS_M, MAX_BLOCK_ROWS

Pair = tuple[int, int]


class Tiling(Params):
    @property
    def grid(self) -> Pair:
        """Subgroups along M and N."""
        return self.wg_d0 // self.sg_d0, self.wg_d1 // self.sg_d1

    @property
    def subgroups(self) -> int:
        """In a workgroup, which has one grid of them for each part of K."""
        return math.prod(self.grid) * self.split_k

    def k_steps(self, k: int) -> int:
        """That one subgroup takes."""
        return -(-k // (self.k * self.split_k))

    def tile_at(self, y: Index, x: Index, rows: Index, columns: Index) -> tuple[Index, Index]:
        """The row and column, in tiles, that the workgroup at `x` and `y` of a grid computes.

        Workgroups walk bands of `group_m` rows column by column. The last band may be shorter.
        """
        first = y // self.group_m * self.group_m
        height, turn = least(self.group_m, rows - first), y % self.group_m * columns + x
        return first + turn % height, turn // height

    def turn_of(self, row: Index, column: Index, rows: Index, columns: Index) -> Index:
        """`tile_at` inverted: `y * columns + x` of the workgroup that computes a tile."""
        first = row // self.group_m * self.group_m
        return first * columns + column * least(self.group_m, rows - first) + row - first

    def operand(self, name: str, problem: Matmul) -> OperandTiles:
        """The tiles of "a" or "b", as they lie in memory."""
        if name == "a":
            pairs = [(self.wg_d0, self.k), (self.sg_d0, self.k), (self.load_a_d0, self.load_a_d1)]
            pairs.append((self.prefetch_a_d0, self.prefetch_a_d1))
        else:
            pairs = [(self.k, self.wg_d1), (self.k, self.sg_d1), (self.load_b_d0, self.load_b_d1)]
            pairs.append((self.prefetch_b_d0, self.prefetch_b_d1))
        transposed = formats.is_transposed(problem, name) and not (name == "a" and self.copy_a)
        tile, sg_tile, load, share = [(y, x) if transposed else (x, y) for x, y in pairs]
        if transposed:  # The one transposing message that yields a DPAS operand.
            load = (BLOCK_COLUMNS, BLOCK_COLUMNS)
        elif formats.is_converted(problem, name):  # Its stand-in is loaded piece by piece.
            load = (DPAS_M if name == "a" else DPAS_K, BLOCK_COLUMNS)
        distance = self.nb_prefetch if name == "a" else self.nb_prefetch_b
        return OperandTiles(
            tile, sg_tile, load, share, distance, math.prod(self.grid), formats.line(problem, name)
        )


@dataclass(frozen=True)
class OperandTiles:
    """How one K step of A or B is loaded and prefetched. Pairs are rows and columns in memory."""

    tile: Pair  # the workgroup's
    sg_tile: Pair  # one subgroup's
    load: Pair  # one load message
    share: Pair  # one share of the prefetch
    distance: int  # K steps of prefetch; 0 is none
    subgroups: int  # that work on one part of K
    line: int  # the columns of the widest prefetch

    @property
    def load_messages(self) -> int:
        return math.prod(self.sg_tile) // math.prod(self.load)

    @property
    def share_grid(self) -> Pair:
        return self.tile[0] // self.share[0], self.tile[1] // self.share[1]

    @property
    def prefetch_layout(self) -> Pair:
        """The subgroups that prefetch: as many as divide the shares, so that none is left out."""
        rows, columns = self.share_grid
        layouts = [
            (r, c)
            for r in range(1, min(rows, self.subgroups) + 1)
            for c in range(1, min(columns, self.subgroups // r) + 1)
            if rows % r == 0 and columns % c == 0
        ]
        return max(layouts, key=lambda layout: (math.prod(layout), layout[0]))

    @property
    def prefetch_message(self) -> Pair:
        """The largest legal message that divides a share."""
        rows, columns = self.share
        return math.gcd(rows, MAX_BLOCK_ROWS), math.gcd(columns, self.line)

    @property
    def prefetch_messages(self) -> int:
        """How many each subgroup sends in one K step."""
        if not self.distance:
            return 0
        each = math.prod(self.prefetch_layout) * math.prod(self.prefetch_message)
        return math.prod(self.tile) // each
