"""The estimated time of a reduction kernel."""

from __future__ import annotations

import numpy as np

from xeschedule.kinds.lane_cost import (
    ASSUMED,
    LANE_OPS,
    SHUFFLE_OPS,
    instructions_of,
)
from xeschedule.kinds.reduction.online import passes
from xeschedule.kinds.reduction.rows import rows_of
from xeschedule.kinds.reduction.rules import MOST_HELD, held_elements
from xeschedule.params.space import Floats, Space
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.expr import collect
from xeschedule.program.loops import Load
from xeschedule.program.ops import Op
from xeschedule.program.shapes import static
from xeschedule.program.spec import KernelSpec, points
from xeschedule.targets import (
    ENGINES_PER_CORE,
    LANE_MESSAGE_BYTES,
    LANES,
    LINE_BYTES,
    MAX_SUBGROUPS,
    Target,
)

BARRIER_CYCLES = 200  # for the subgroups of a row to exchange a value through SLM
MERGE_OPS = 20  # to merge a step's state into a lane's, in a row that is not held


def terms_of(spec: KernelSpec, space: Space, target: Target) -> dict[str, Floats]:
    """The seconds that each resource would take if alone, for each point."""
    rows, p = rows_of(spec), {name: 1.0 * column for name, column in space.columns.items()}
    c = target.coefficients(ASSUMED)
    count, length, totals = static(rows.count), max(static(rows.length), 1), len(rows.totals)
    lanes, width, parts = p["row_lanes"], p["lane_d1"], p["row_parts"]
    elements = held_elements(np.ceil(length / parts), lanes, width)
    steps, is_held = elements / width, (elements <= MOST_HELD) & (parts == 1)
    sweeps = np.where(is_held, 1, len(passes(rows.totals)) + bool(rows.column))
    together = np.minimum(p["wg_rows"], static(rows.axes[-1].size) if rows.axes else 1)
    groups = np.ceil(count / np.maximum(together, 1)) * parts
    subgroups = groups * np.ceil(together * lanes / LANES)

    reads = [load for load in collect(Load, *spec.results) if points(*load.free) >= length]
    arrays = {load.source: ITEM_BYTES[load.dtype] for load in reads}
    written = [ITEM_BYTES[store.dtype] for store in spec.stores if rows.column in store.free]

    def cycles(item: int) -> Floats:
        """Of one step. A subgroup touches a run of cache lines in each of its rows."""
        messages = np.ceil(width * item / LANE_MESSAGE_BYTES)
        side_by_side = np.minimum(lanes, LANES)
        lines = LANES / side_by_side * np.ceil(side_by_side * width * item / LINE_BYTES)
        lines = np.minimum(lines, np.ceil(LANES / side_by_side * length * item / LINE_BYTES))
        return messages * (c.message_cycles + lines)

    messages = sweeps * sum(map(cycles, arrays.values())) + sum(map(cycles, written))
    ops = instructions_of(op for op in collect(Op, *spec.results) if points(*op.free) > count)
    exchanges = totals * (np.log2(np.minimum(lanes, LANES)) / 4 + (lanes > LANES))
    ops = elements * (ops + totals) + ~is_held * steps * MERGE_OPS + exchanges * SHUFFLE_OPS

    # A row that is read again comes from L2, if all the rows in flight fit there.
    cores = np.clip(groups, 1, target.cores)
    waves = np.maximum(subgroups / (cores * MAX_SUBGROUPS[128]), 1)
    input_bytes = count * length * max(arrays.values(), default=0)
    lost = input_bytes / np.where(parts > 1, 1, waves) > target.l2_mb * 2**20 / 2
    waits = np.where(is_held, 1, sweeps * steps) * c.latency_cycles
    waits += totals * (lanes > LANES) * BARRIER_CYCLES
    moved = spec.bytes_moved + lost * (sweeps - 1) * input_bytes
    clock, engines = target.clock_ghz * 1e9, np.clip(subgroups, 1, cores * ENGINES_PER_CORE)
    return {
        "memory": moved / (target.bandwidth_gbs * 1e9 * c.sustained_bandwidth),
        "messages": subgroups * steps * messages / cores / clock,
        "arithmetic": subgroups * (LANE_OPS + ops) * c.instruction_cycles / engines / clock,
        "latency": waves * waits / clock,
        "launch": target.launch_seconds * (1 + (parts > 1)) + groups / cores / clock,
    }
