"""Default parameters: the completion of the given values that the model likes best."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.contraction import contraction_of
from xeschedule.kinds.matmul.cost import MEASURED_TILE, estimate_table, instruction_table
from xeschedule.kinds.matmul.epilogue_cost import EpilogueCost
from xeschedule.kinds.matmul.formats import require_loadable
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.space import completions
from xeschedule.kinds.matmul.table import k_steps, live_registers, subgroups, workgroups
from xeschedule.kinds.matmul.tiling import Tiling
from xeschedule.params.space import Columns, Floats, Ints
from xeschedule.targets import DPAS_K, DPAS_M, DPAS_N, REGISTER_BYTES, Target

SPARE_REGISTERS = 32  # for addresses and message descriptors
# Stock LLVM can apply the schedule only when the tiles divide the problem, and LLVM 22 only when a
# row of subgroups divides k. Each is worth this much speed, and any amount on a small problem.
DIVIDING_BONUS = 1.05
SMALL_SIZE = 512
# Of the tilings that reach this much of the best estimate, those win that fill the device, and of
# those the one with the fewest instructions. The model does not know how many misses a core can
# have outstanding, so it thinks that a few subgroups can draw all of memory's bandwidth.
TIE = 0.98
ENOUGH_CORES, ENOUGH_SUBGROUPS = 0.75, 10  # a part of the cores, and subgroups for each core
MODEL_ERROR = 0.06  # Within this much of the best estimate, the measured tile wins.
_TILES = {"auto_wg_d0", "auto_wg_d1", "auto_sg_d0", "auto_sg_d1"}


def choose(
    problem: Matmul,
    target: Target,
    given: Mapping[str, int],
    *,
    strict: bool = True,
    stock: bool = False,
    epilogue: EpilogueCost | None = None,
) -> Tiling:
    """Complete and legal parameters that keep the given values, or InputError.

    Without `strict`, a tiling that cannot fit the registers is completed too, to be priced.
    With `stock`, tiles that a stock LLVM can lower are worth any amount of speed.
    Without `epilogue`, it is the problem's own.
    """
    require_loadable(problem, target)
    epilogue = epilogue or contraction_of(program_of(problem).dispatches[0].spec).epilogue_cost
    return _choose(problem, epilogue, target, tuple(given.items()), strict, stock)


@functools.lru_cache(maxsize=4096)
def _choose(
    problem: Matmul,
    epilogue: EpilogueCost,
    target: Target,
    given: tuple[tuple[str, int], ...],
    strict: bool,
    stock: bool,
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
        np.maximum(0, _registers(problem, p, epilogue) - p["grf"]),
        # The model was fitted to no kernel with a larger accumulator, or with 128 registers.
        4 * p["sg_d0"] * p["sg_d1"] > REGISTER_BYTES * p["grf"] // 2,
        p["grf"] != 256,
        ragged * (small or stock),
        ((p["split_k"] > 1) | (p["copy_a"] > 0)) * small,
        # Whoever gives both tiles has chosen the workgroup's size, and may launch it that way.
        (p["split_k"] > 1) * (dict(given).keys() >= _TILES),
        p["nb_prefetch"] == 0,
    )
    keep = np.arange(len(space))
    for flaw in flaws:
        values = np.asarray(flaw)[keep]
        keep = keep[values == values.min()]
    finalists = space.rows(keep)
    speed = estimate_table(problem, finalists, target) / DIVIDING_BONUS ** ragged[keep]
    is_tied = speed >= TIE * speed.max()
    is_measured = (p["wg_d0"][keep] == MEASURED_TILE) & (p["wg_d1"][keep] == MEASURED_TILE)
    if (best := speed[is_measured].max(initial=0)) >= (1 - MODEL_ERROR) * speed.max():
        is_tied = is_measured & (speed >= TIE * best)
    tied = finalists.rows(is_tied)
    fill = _fill(problem, tied.columns, target)
    order = np.lexsort((-speed[is_tied], instruction_table(problem, tied, target), -fill))
    return Tiling(tied[int(order[0])])


def _fill(problem: Matmul, p: Columns, target: Target) -> Floats:
    """1 where enough of the device is at work to keep memory busy, and less below that."""
    for_each_core = workgroups(p, problem) / target.cores
    cores = np.minimum(for_each_core / ENOUGH_CORES, 1)
    return cores * np.minimum(for_each_core * subgroups(p) / ENOUGH_SUBGROUPS, 1)


def _registers(problem: Matmul, p: Columns, epilogue: EpilogueCost) -> Ints:
    """The most that a subgroup needs, in the K loop or after it."""
    loop = live_registers(p, problem)
    # With no loop to end a region, the compiler begins the epilogue while operands are live.
    kept = np.where(k_steps(p, problem) > 1, 4 * p["sg_d0"] * p["sg_d1"] // REGISTER_BYTES, loop)
    return SPARE_REGISTERS + np.maximum(loop, kept + epilogue.registers)
