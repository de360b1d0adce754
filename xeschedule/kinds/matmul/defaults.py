"""Default parameters: the completion of the given values that the model likes best."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

from xeschedule.kinds.matmul.cost import estimate_table, instruction_table
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.space import completions
from xeschedule.kinds.matmul.table import live_registers
from xeschedule.kinds.matmul.tiling import Tiling
from xeschedule.params.space import Columns, Ints
from xeschedule.targets import DPAS_K, DPAS_M, DPAS_N, REGISTER_BYTES, Target

SPARE_REGISTERS = 32  # for addresses, message descriptors and the epilogue
# Stock LLVM can apply the schedule only when the tiles divide the problem, and LLVM 22 only when a
# row of subgroups divides k. Each is worth this much speed, and any amount on a small problem.
DIVIDING_BONUS = 1.05
SMALL_SIZE = 512
TIE = 0.98  # of the best estimate; from there on, the fewest instructions win
_GRID = {"auto_wg_d0", "auto_wg_d1", "auto_sg_d0", "auto_sg_d1"}


def choose(
    problem: Matmul,
    target: Target,
    given: Mapping[str, int],
    *,
    strict: bool = True,
    stock: bool = False,
) -> Tiling:
    """Complete and legal parameters that keep the given values, or InputError.

    Without `strict`, a tiling that cannot fit the registers is completed too, to be priced.
    With `stock`, tiles that a stock LLVM can lower are worth any amount of speed.
    """
    return _choose(problem, target, tuple(given.items()), strict, stock)


@functools.lru_cache(maxsize=4096)
def _choose(
    problem: Matmul, target: Target, given: tuple[tuple[str, int], ...], strict: bool, stock: bool
) -> Tiling:
    space = completions(problem, dict(given), strict=strict, stock=stock)
    p = space.columns
    aligned = not (problem.m % DPAS_M or problem.n % DPAS_N or problem.k % DPAS_K)
    sizes = {"wg_d0": problem.m, "wg_d1": problem.n, "k": problem.k}
    remainders = [size % p[name] for name, size in sizes.items()]
    remainders.append(p["k"] % (p["wg_d1"] // p["sg_d1"]))
    ragged = np.count_nonzero(remainders, axis=0) * aligned
    small = problem.m * problem.n * problem.k <= SMALL_SIZE**3
    small &= max(sizes.values()) <= 2 * SMALL_SIZE
    # Each of these outranks the next, and all outrank the estimate. Smaller is better.
    flaws = (
        np.maximum(0, live_registers(p) + _spare_registers(problem, p) - p["grf"]),
        # The model was fitted to no kernel with a larger accumulator, or with 128 registers.
        4 * p["sg_d0"] * p["sg_d1"] > REGISTER_BYTES * p["grf"] // 2,
        p["grf"] != 256,
        ragged * (small or stock),
        ((p["split_k"] > 1) | (p["copy_a"] > 0)) * small,
        # Whoever gives both tiles has chosen the workgroup's size, and may launch it that way.
        (p["split_k"] > 1) * (dict(given).keys() >= _GRID),
        p["nb_prefetch"] == 0,
    )
    keep = np.arange(len(space))
    for flaw in flaws:
        values = np.asarray(flaw)[keep]
        keep = keep[values == values.min()]
    finalists = space.rows(keep)
    speed = estimate_table(problem, finalists, target) / DIVIDING_BONUS ** ragged[keep]
    tied = np.flatnonzero(speed >= TIE * speed.max())
    instructions = instruction_table(problem, finalists.rows(tied), target)
    return Tiling(finalists[int(tied[np.lexsort((-speed[tied], instructions))[0]])])


def _spare_registers(problem: Matmul, p: Columns) -> Ints:
    """More than usual, in the cases where ocloc has spilled with less."""
    is_gelu = problem.activation == "gelu"
    # A 16-bit C is added after the loop, and competes with the temporaries of GELU or a transpose.
    late_c = problem.accumulate and problem.out_dtype != "f32" and (is_gelu or problem.transpose_a)
    # With no loop to end a region, the compiler interleaves the epilogues of many blocks.
    no_loop = (problem.k <= p["k"]) & is_gelu
    return SPARE_REGISTERS * np.where(no_loop, 4, 2 if late_c else 1)
