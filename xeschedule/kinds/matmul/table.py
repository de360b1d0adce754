"""What follows from a matmul's parameters, for many sets of them at once."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xeschedule.kinds.matmul.formats import bits, is_transposed, line, piece_length
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.rules import SHARES, dpas_per_step, partial_sum_bytes
from xeschedule.params.space import Columns, Ints
from xeschedule.targets import (
    DPAS_N,
    MAX_BLOCK_ROWS,
    MAX_SLM_BYTES,
    MAX_SUBGROUPS,
    REGISTER_BYTES,
)

MOST_UNROLLED = 256  # DPAS in one pass; a longer body would only crowd the instruction cache
UNROLLINGS = (4, 2, 3)  # K steps in one pass, besides one, in order of preference
SPANS = (4, 2)  # K steps that can be prefetched at once, besides one
MOST_PREFETCHED = 40 * 1024  # bytes of A or B that a workgroup prefetches at once: 1/6 of L1


def grid_size(columns: Columns) -> Ints:
    """The subgroups that work on one part of K."""
    return (columns["wg_d0"] // columns["sg_d0"]) * (columns["wg_d1"] // columns["sg_d1"])


def subgroups(columns: Columns) -> Ints:
    return grid_size(columns) * columns["split_k"]


def workgroups(columns: Columns, problem: Matmul) -> Ints:
    tiles = -(-problem.m // columns["wg_d0"]) * -(-problem.n // columns["wg_d1"])
    return (problem.batch or 1) * tiles


def subgroup_limit(columns: Columns) -> Ints:
    """The subgroups that a core holds, and so the most that a workgroup can have."""
    return np.where(columns["grf"] == 128, MAX_SUBGROUPS[128], MAX_SUBGROUPS[256])


def live_registers(columns: Columns, problem: Matmul) -> Ints:
    """The accumulator and all of one K step's operands: what a subgroup would like to hold."""
    rows, width, k = columns["sg_d0"], columns["sg_d1"], columns["k"]
    operands = (bits(problem, "a") * rows + bits(problem, "b") * width) * k // 8
    if problem.weights:  # A column of pieces is unpacked, and a group has sums of its own.
        operands += 2 * DPAS_N * np.minimum(width, 1) * k + 8 * DPAS_N * rows * np.minimum(k, 1)
    return (4 * rows * width + operands) // REGISTER_BYTES


def k_steps(columns: Columns, problem: Matmul) -> Ints:
    """That one subgroup takes."""
    return -(-problem.k // (columns["k"] * columns["split_k"]))


def stages_a(columns: Columns, problem: Matmul) -> NDArray[np.bool_]:
    """Whether a transposed A is turned in SLM, once for all the subgroups of a row.

    Otherwise each of them turns it in registers.
    """
    is_shared = (columns["wg_d1"] > columns["sg_d1"]) & (columns["split_k"] == 1)
    fits = staged_bytes(columns["wg_d0"], columns["k"]) <= MAX_SLM_BYTES // 2
    return problem.transpose_a & is_shared & fits & (k_steps(columns, problem) > 1)


def staged_bytes(wg_d0: Any, k: Any) -> Any:
    """Two K steps of A: one is read while the next is written."""
    return 2 * 2 * wg_d0 * k


def slm_bytes(columns: Columns, problem: Matmul) -> Ints:
    sums = partial_sum_bytes(columns["wg_d0"], columns["wg_d1"], columns["split_k"])
    return sums + stages_a(columns, problem) * staged_bytes(columns["wg_d0"], columns["k"])


def unrolled_steps(columns: Columns, problem: Matmul) -> Ints:
    """The K steps in one pass of the loop: up to four, which saves nearly all that unrolling can.

    With a number that leaves a remainder, Intel's compiler would unroll the whole loop.
    """
    steps = k_steps(columns, problem)
    dpas = dpas_per_step(columns["sg_d0"], columns["sg_d1"], columns["k"])
    most = MOST_UNROLLED // piece_length(problem)
    fitting = [(steps % n == 0) & (steps > n) & (n * dpas <= most) for n in UNROLLINGS]
    return np.select(fitting, UNROLLINGS, 1)


def longest_span(columns: Columns, problem: Matmul, operand: str) -> Ints:
    """The most K steps of "a" or "b" that may be prefetched at once."""
    steps = unrolled_steps(columns, problem)
    size = columns["wg_d0" if operand == "a" else "wg_d1"] * columns["k"] * columns["split_k"]
    size = size * bits(problem, operand) // 8
    return np.select([(steps % n == 0) & (n * size <= MOST_PREFETCHED) for n in SPANS], SPANS, 1)


class Prefetches(NamedTuple):
    """What one subgroup prefetches of A or B, once in `span` K steps."""

    messages: Ints
    elements: Ints
    span: Ints


def prefetch_cost(
    tile: tuple[Ints, Ints], share: tuple[Ints, Ints], count: Ints, line: int, longest: Any = 1
) -> Prefetches:
    """For `count` subgroups. Those that one step's tile leaves over take the following steps.

    This is `OperandTiles.prefetch_messages` over arrays. Pairs are rows and columns in memory.
    """
    shares = (tile[0] // share[0]) * (tile[1] // share[1])
    most = max(MAX_SUBGROUPS.values())
    distinct, places = np.unique(shares, return_inverse=True)
    sizes = np.arange(1, most + 1)
    # For each number of shares and of subgroups, the most subgroups that split them evenly.
    table = np.maximum.accumulate(np.where(distinct[:, None] % sizes, 1, sizes), axis=1)
    takers = table[places, np.minimum(count, most) - 1]
    elements = tile[0] * tile[1] // takers
    message = np.gcd(share[0], MAX_BLOCK_ROWS) * np.gcd(share[1], line)
    room = np.minimum(count // takers, longest)
    span = np.select([room >= n for n in SPANS], SPANS, 1)
    return Prefetches(elements // message, elements, span)


def operand_prefetch(columns: Columns, problem: Matmul, operand: str) -> Prefetches:
    """`prefetch_cost` of "a" or "b", which is nothing at distance 0."""
    axes = (1, 0) if is_transposed(problem, operand) else (0, 1)
    names = [f"prefetch_{operand}_d{axis}" for axis in axes]
    rows, width = (columns[SHARES[name]] for name in names)
    share = columns[names[0]], columns[names[1]]
    longest = longest_span(columns, problem, operand)
    cost = prefetch_cost((rows, width), share, grid_size(columns), line(problem, operand), longest)
    used = columns["nb_prefetch" if operand == "a" else "nb_prefetch_b"] > 0
    return Prefetches(cost.messages * used, cost.elements * used, np.where(used, cost.span, 1))
