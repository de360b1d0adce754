"""What follows from a matmul's parameters, for many sets of them at once."""

from __future__ import annotations

import numpy as np

from xeschedule.kinds.matmul.rules import SHARES
from xeschedule.params.space import Columns, Ints
from xeschedule.targets import (
    BLOCK_COLUMNS,
    MAX_BLOCK_ROWS,
    MAX_BLOCKS,
    MAX_SUBGROUPS,
    REGISTER_BYTES,
)


def subgroups(columns: Columns) -> Ints:
    return (columns["wg_d0"] // columns["sg_d0"]) * (columns["wg_d1"] // columns["sg_d1"])


def subgroup_limit(columns: Columns) -> Ints:
    """The subgroups that a core holds, and so the most that a workgroup can have."""
    return np.where(columns["grf"] == 128, MAX_SUBGROUPS[128], MAX_SUBGROUPS[256])


def live_registers(columns: Columns) -> Ints:
    """The accumulator and all of one K step's operands: what a thread would like to hold."""
    rows, width, k = columns["sg_d0"], columns["sg_d1"], columns["k"]
    return (4 * rows * width + 2 * (rows + width) * k) // REGISTER_BYTES


def prefetch_cost(
    tile: tuple[Ints, Ints], share: tuple[Ints, Ints], count: Ints
) -> tuple[Ints, Ints]:
    """The messages that each of `count` subgroups sends in a K step, and the elements in them.

    This is `OperandTiles.prefetch_messages` over arrays. Pairs are rows and columns in memory.
    """
    shares = (tile[0] // share[0]) * (tile[1] // share[1])
    most = max(MAX_SUBGROUPS.values())
    distinct, places = np.unique(shares, return_inverse=True)
    sizes = np.arange(1, most + 1)
    # For each number of shares and of subgroups, the most subgroups that split them evenly.
    takers = np.maximum.accumulate(np.where(distinct[:, None] % sizes, 1, sizes), axis=1)
    elements = tile[0] * tile[1] // takers[places, np.minimum(count, most) - 1]
    message = np.gcd(share[0], MAX_BLOCK_ROWS) * np.gcd(share[1], MAX_BLOCKS * BLOCK_COLUMNS)
    return elements // message, elements


def operand_prefetch(columns: Columns, operand: str, transposed: bool) -> tuple[Ints, Ints]:
    """`prefetch_cost` of "a" or "b", which is nothing at distance 0."""
    names = [f"prefetch_{operand}_d{axis}" for axis in ((1, 0) if transposed else (0, 1))]
    rows, width = (columns[SHARES[name]] for name in names)
    share = columns[names[0]], columns[names[1]]
    messages, elements = prefetch_cost((rows, width), share, subgroups(columns))
    used = columns["nb_prefetch" if operand == "a" else "nb_prefetch_b"] > 0
    return messages * used, elements * used
