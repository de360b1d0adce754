"""The `auto_*` parameters of a reduction kernel: which are legal, and which are worth trying."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xeschedule.errors import InputError
from xeschedule.kinds.reduction.parts import can_split
from xeschedule.kinds.reduction.rows import rows_of
from xeschedule.params.knobs import Knob, not_a_power, powers_of_two
from xeschedule.params.record import Params
from xeschedule.params.space import Columns, Space
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.indices import Axis, limits
from xeschedule.program.shapes import static
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.lane_tiling import LaneTiling
from xeschedule.targets import LANE_MESSAGE_BYTES, LANES

MOST_LANES = 1024  # in a workgroup
MOST_HELD = 32  # elements of a row that one lane keeps in registers
LONGEST_HELD = 16384  # a default reads a row of up to this length only once
KNOBS = (
    Knob("auto_wg_rows", "the rows of a workgroup", high=MOST_LANES, weight=0.25),
    Knob("auto_row_lanes", "the lanes that share a row", high=MOST_LANES),
    Knob("auto_lane_d1", "a lane's tile, along a row of the result", high=16),
    Knob("auto_row_parts", "the workgroups that share a row, which adds a kernel", high=1024),
)
KEYS = tuple(knob.name for knob in KNOBS)


def held_elements(length: Any, lanes: Any, width: Any) -> Any:
    """Of a row, in each of its lanes. Takes arrays too."""
    return -(-length // (lanes * width)) * width


def violations(spec: KernelSpec, given: Mapping[str, int]) -> list[str]:
    found = [line for knob in KNOBS if (line := not_a_power(knob, given))]
    rows, lanes = given.get("auto_wg_rows", 1), given.get("auto_row_lanes", 1)
    if lanes > LANES and rows > 1:
        found.append(
            f"auto_row_lanes={lanes} gives a workgroup one row, since its subgroups meet at a "
            f"barrier (try auto_wg_rows=1, or auto_row_lanes={LANES})"
        )
    elif rows * lanes > MOST_LANES:
        found.append(
            f"auto_wg_rows={rows} with auto_row_lanes={lanes} is {rows * lanes} lanes; a workgroup "
            f"holds at most {MOST_LANES} (try auto_wg_rows={MOST_LANES // lanes})"
        )
    if given.get("auto_row_parts", 1) > 1 and not can_split(spec):
        found.append(
            f"auto_row_parts={given['auto_row_parts']} needs reductions that can share one pass "
            "over a row, and these cannot (try 1)"
        )
    return found


def legal_space(spec: KernelSpec, pinned: Mapping[str, int]) -> Space:
    if broken := violations(spec, pinned):
        raise InputError("\n".join(broken))
    rows = rows_of(spec)
    count, length = static(rows.count), max(static(rows.length), 1)
    widest = LANE_MESSAGE_BYTES // min(ITEM_BYTES[view.dtype] for view in spec.views)
    parts = length // (LANES * widest) if can_split(spec) and count < MOST_LANES else 1
    choices = {
        "auto_wg_rows": powers_of_two(1, min(2 * count - 1, 256)),
        "auto_row_lanes": powers_of_two(1, min(2 * length - 1, MOST_LANES)),
        "auto_lane_d1": powers_of_two(1, min(length, widest)),
        "auto_row_parts": powers_of_two(1, min(parts, 256)),
    }
    points = itertools.product(*([pinned[key]] if key in pinned else choices[key] for key in KEYS))
    legal = [
        dict(zip(KEYS, point, strict=True))
        for point in points
        if point[0] == 1 or (point[1] <= LANES and point[0] * point[1] <= MOST_LANES)
    ]
    return Space.of(KEYS, legal)


def suits_stock_llvm(spec: KernelSpec, p: Columns) -> NDArray[np.bool_]:
    """The standalone schedule gives each row a subgroup, and takes only whole tiles."""
    rows = rows_of(spec)
    count, length = static(rows.count), static(rows.length)
    step = LANES * (p["lane_d1"] if length > MOST_HELD * LANES else 1)
    divides = (count % p["wg_rows"] == 0) & (length % step == 0)
    return divides & (p["row_lanes"] == LANES) & (p["row_parts"] == 1)


def tiling_of(spec: KernelSpec, params: Params) -> LaneTiling:
    """A workgroup has a few rows, and of a row that is split it writes one part."""
    rows = rows_of(spec)
    axes = (*rows.axes, Axis("piece", params.row_parts if rows.column else 1))
    counts = [1] * len(axes)
    if rows.axes:
        counts[-2] = max(1, min(params.wg_rows, limits(rows.axes[-1].size)[1]))
    return LaneTiling((), axes, (1,) * len(axes), tuple(counts), params.row_lanes)
