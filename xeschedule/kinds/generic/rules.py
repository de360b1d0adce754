"""Which parameters are legal for a generic kernel, and which are worth trying."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from xeschedule.kinds.generic.accesses import pattern_of
from xeschedule.kinds.generic.knobs import KEYS, KNOBS
from xeschedule.kinds.generic.parts import divisible_axis
from xeschedule.params.knobs import not_a_power, powers_of_two
from xeschedule.params.space import Space
from xeschedule.program.expr import walk
from xeschedule.program.shapes import typical
from xeschedule.program.spec import KernelSpec
from xeschedule.targets import LANE_MESSAGE_BYTES, LANES

TILE = ("auto_lane_d0", "auto_lane_d1", "auto_lane_k")
MOST_UNROLLED = 256  # elements and terms, in one step of a lane
MOST_OPS = 4096  # in that step, beyond which compiling takes long for no gain
LEAST_TERMS = 8  # of a lane, in each part of a reduction


def violations(given: Mapping[str, int]) -> list[str]:
    """They hold for every kernel, so one file serves a whole model: a knob that a kernel has no
    use for, such as auto_k_lanes where nothing is reduced, has no effect on it."""
    found = [line for knob in KNOBS if (line := not_a_power(knob, given))]
    if given.get("auto_k_lanes") in (2, 4, 8):
        found.append(f"auto_k_lanes={given['auto_k_lanes']} must be 1 or {LANES}")
    rows, columns, terms = (given.get(key, 1) for key in TILE)
    if given.get("auto_k_lanes", 1) > 1 and rows * columns > 1:
        found.append(
            f"auto_k_lanes={given['auto_k_lanes']} gives a subgroup one element of the result "
            "(try auto_lane_d0=1 and auto_lane_d1=1, or auto_k_lanes=1)"
        )
    if rows * columns * terms > MOST_UNROLLED:
        found.append(
            f"{' * '.join(TILE)} is {rows * columns * terms}, and a lane's step holds at most "
            f"{MOST_UNROLLED} (try halving the largest)"
        )
    return found


def legal_space(spec: KernelSpec, pinned: Mapping[str, int], wg_lanes: tuple[int, ...]) -> Space:
    pattern, axis = pattern_of(spec), divisible_axis(spec)
    widest = LANE_MESSAGE_BYTES // min(access.item for access in pattern.accesses)
    has_rows = pattern.is_transposing or pattern.terms > 0
    choices = {
        "auto_lane_d0": powers_of_two(
            1, min(pattern.sizes.get(pattern.rows, 1), 16 if has_rows else 2)
        ),
        "auto_lane_d1": powers_of_two(
            1, min(pattern.sizes.get(pattern.columns, 1), max(widest, 8))
        ),
        "auto_lane_k": powers_of_two(1, min(pattern.inner_size, max(widest, 4))),
        "auto_k_lanes": (1, LANES) if pattern.is_reorderable else (1,),
        "auto_k_parts": powers_of_two(
            1, min(typical(axis.size) // LEAST_TERMS, 4096) if axis else 1
        ),
        "auto_wg_lanes": wg_lanes,
    }
    most = max(widest, MOST_OPS // sum(1 for _ in walk(spec.results)))
    points = []
    for values in itertools.product(*([pinned[k]] if k in pinned else choices[k] for k in KEYS)):
        point = dict(zip(KEYS, values, strict=True))
        unrolled = 1
        for key in TILE:
            unrolled *= 1 if key in pinned else point[key]
        if unrolled <= most and _is_legal(point):
            points.append(point)
    return Space.of(KEYS, points)


def _is_legal(point: Mapping[str, int]) -> bool:
    rows, columns, terms = (point[key] for key in TILE)
    is_shared = point["auto_k_lanes"] > 1
    return rows * columns * terms <= MOST_UNROLLED and not (is_shared and rows * columns > 1)
