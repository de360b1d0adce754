"""The estimated time of a generic kernel."""

from __future__ import annotations

import math

import numpy as np

from xeschedule.kinds.generic.accesses import Access, Pattern, pattern_of
from xeschedule.kinds.lane_cost import (
    ASSUMED,
    LANE_OPS,
    LIVE_BYTES,
    SHUFFLE_OPS,
    STEP_OPS,
    instructions_of,
)
from xeschedule.params.space import Floats, Space
from xeschedule.program.expr import collect
from xeschedule.program.indices import Axis
from xeschedule.program.ops import Op
from xeschedule.program.spec import KernelSpec, points
from xeschedule.targets import (
    ENGINES_PER_CORE,
    LANE_MESSAGE_BYTES,
    LANES,
    LINE_BYTES,
    THREADS_PER_ENGINE,
    Target,
)


def terms_of(spec: KernelSpec, space: Space, target: Target) -> dict[str, Floats]:
    """The seconds that each resource would take if alone, for each point."""
    pattern, c = pattern_of(spec), target.coefficients(ASSUMED)
    knobs = {name: column.astype(np.float64) for name, column in space.columns.items()}
    height, width = (pattern.sizes.get(axis, 1) for axis in (pattern.rows, pattern.columns))
    rows, columns = np.minimum(knobs["lane_d0"], height), np.minimum(knobs["lane_d1"], width)
    ones = np.ones(len(space))
    step = np.minimum(knobs["lane_k"], max(pattern.inner_size, 1))
    lanes, parts = (knobs[k] if pattern.is_reorderable else ones for k in ("k_lanes", "k_parts"))
    elements = math.prod(pattern.sizes.values())
    tiles = elements / max(height * width, 1) * np.ceil(height / rows) * np.ceil(width / columns)
    subgroups = np.ceil(tiles * lanes * parts / LANES)
    outer = max(pattern.terms, 1) / max(pattern.inner_size, 1)
    steps = np.maximum(outer * np.ceil(pattern.inner_size / (step * lanes)) / parts, 1)

    tile = {pattern.rows: rows, pattern.columns: columns, pattern.inner: step}
    cycles, live = np.zeros(len(space)), 4 * rows * columns * bool(pattern.terms)
    for access in pattern.accesses:
        count, each, held = _messages(access, pattern, tile, lanes)
        cycles += count * (c.message_cycles + each) * (steps if access.terms > 1 else 1)
        live = live + held * (access is not pattern.accesses[0])
    ops = LANE_OPS + SHUFFLE_OPS * (lanes > 1) + STEP_OPS * steps * bool(pattern.terms)
    ops = ops + rows * columns * (_ops(spec, False) + steps * step * _ops(spec, True))
    ops *= np.maximum(live / LIVE_BYTES, 1) ** 2

    # A workgroup runs on one core, so a few large ones leave cores idle.
    groups = np.ceil(subgroups * LANES / knobs["wg_lanes"])
    cores = np.minimum(groups, target.cores)
    engines = np.minimum(subgroups, cores * ENGINES_PER_CORE)
    waves = np.maximum(subgroups / (cores * ENGINES_PER_CORE * THREADS_PER_ENGINE[128]), 1)
    second = (parts > 1) * np.ceil(parts / (lanes * step))
    partials = (parts > 1) * parts * elements * 8
    clock = target.clock_ghz * 1e9
    return {
        "memory": (spec.bytes_moved + partials)
        / (target.bandwidth_gbs * 1e9 * c.sustained_bandwidth),
        "messages": subgroups * cycles / cores / clock,
        "arithmetic": subgroups * ops * c.instruction_cycles / engines / clock,
        "latency": (waves * steps + second) * c.latency_cycles / clock,
        "launch": target.launch_seconds * (1 + (parts > 1)) + groups / cores / clock,
    }


def _messages(
    access: Access, pattern: Pattern, tile: dict[str, Floats], lanes: Floats
) -> tuple[Floats, Floats, Floats]:
    """For one step of a subgroup: the messages, the cache lines of each, and a lane's bytes."""
    ones = np.ones(len(lanes))
    count, run = ones, ones
    for axis, size in tile.items():
        count = count * (size if access.along(axis) else 1)
        run = np.maximum(run, size) if access.along(axis) == 1 else run
    moved = np.minimum(run, LANE_MESSAGE_BYTES // access.item)

    def lines(axis: str, neighbours: Floats) -> Floats:
        apart = access.along(axis) * tile[axis] * access.item
        return np.clip(neighbours * apart / LINE_BYTES, 1, neighbours)

    across = LANES * ones
    if pattern.is_transposing:
        across = np.clip(LINE_BYTES / tile[pattern.columns] / pattern.accesses[0].item, 1, LANES)
    across = np.minimum(
        across, np.ceil(pattern.sizes.get(pattern.columns, 1) / tile[pattern.columns])
    )
    across = np.maximum(across, 1)
    apart = lines(pattern.columns, across) * lines(pattern.rows, LANES / across)
    touched = np.where(lanes > 1, lines(pattern.inner, lanes), apart)
    return count / moved, touched, count * access.item


def _ops(spec: KernelSpec, is_reduced: bool) -> int:
    """Those that run for each term of a reduction, or else once for each element."""
    own = set(spec.axes)
    chosen = (
        op
        for op in collect(Op, *spec.results)
        if is_reduced == (points(*(x for x in op.free - own if isinstance(x, Axis))) > 1)
    )
    return instructions_of(chosen)
