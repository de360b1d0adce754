"""The legal parameter sets that are worth trying, enumerated around the pinned values.

Tilings come first, axis by axis. Loads, prefetch shares and distances then follow from each.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from xeschedule.errors import InputError
from xeschedule.kinds.matmul import formats, rules
from xeschedule.kinds.matmul.knobs import KEYS
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.rules import LOADS, SHARES, Values
from xeschedule.kinds.matmul.table import (
    grid_size,
    k_steps,
    live_registers,
    longest_span,
    operand_prefetch,
    prefetch_cost,
    slm_bytes,
    subgroup_limit,
    subgroups,
    workgroups,
)
from xeschedule.params.space import Columns, Space, first_of_each, select
from xeschedule.targets import BLOCK_COLUMNS, MAX_SLM_BYTES, MAX_SUBGROUPS, REGISTER_BYTES, Target

MAX_POINTS = 100_000
SUBGROUP_TILES = (8, 16, 24, 32, 48, 64, 96, 128)
GRID_EXTENTS = (1, 2, 3, 4, 6, 8, 16, 32)  # and those that fit the problem exactly
K_TILES = (16, 32, 64, 128)
GROUPS = (2, 4, 8)  # of auto_group_m, besides 1
SPLITS = (2, 4, 8, 16)  # of auto_split_k, besides 1
FULL_DEVICE = 1024  # subgroups; K is not split to have more
LEAST_STEPS = 4  # nor into parts that are shorter
MAX_WORKGROUP_TILE = 512
MOST_SUBGROUPS = max(MAX_SUBGROUPS.values())

# Distances of A and B.
PLAIN_DISTANCES = ((0, 0), (1, 1), (2, 2), (3, 3))
MORE_DISTANCES = ((4, 4), (2, 1), (1, 2))
# The most rows and columns of a load, and the most columns and K steps of a prefetch.
Widths = tuple[int, int, int, int]
WIDEST, STEP_BY_STEP, LEAST = (32, 32, 32, 4), (32, 32, 32, 1), (8, 16, 32, 1)
NARROWER = (
    STEP_BY_STEP,
    *((32, 16, 32, 4), (16, 32, 32, 4), (32, 32, 16, 1), (32, 16, 16, 1), (16, 16, 16, 1)),
)
# Only a card can tell whether these help, so they are never a default.
SWITCHES = ({"barrier": 1}, {"keep_descriptors": 1}, {"barrier": 1, "keep_descriptors": 1})

_TILING = ("wg_d0", "sg_d0", "wg_d1", "sg_d1", "k", "grf", "split_k")


def legal_space(problem: Matmul, target: Target, pinned: Mapping[str, int]) -> Space:
    """The tuner's space: `completions`, and narrower messages, more distances and SWITCHES.

    Where those would pass MAX_POINTS, only the tilings with the most reuse get them. The rules
    are the same on every target so far.
    """
    ways = _ways(problem, pinned, True, WIDEST)
    spaces = [_widened(*way, MAX_POINTS // len(ways)) for way in ways]
    return Space(KEYS, np.concatenate([space.table for space in spaces]))


def _widened(problem: Matmul, pins: Values, plain: Space, most: int) -> Space:
    columns = plain.columns
    first = first_of_each(np.stack([columns[name] for name in _TILING]).T)
    tilings = select({name: columns[name] for name in _TILING}, first)
    reuse = 1 / np.sum([1 / tilings[name] for name in ("wg_d0", "wg_d1", "sg_d0", "sg_d1")], axis=0)
    distances = PLAIN_DISTANCES + MORE_DISTANCES
    variants = [(widths, pins) for widths in (WIDEST, *NARROWER)]
    variants += [(WIDEST, switches | pins) for switches in SWITCHES]
    room = max(0, most - len(plain)) // (len(distances) * len(variants))
    rank = np.lexsort((-reuse, live_registers(tilings, problem) > tilings["grf"]))
    tilings = select(tilings, rank[: max(room, 1)])
    tables = []
    for widths, values in variants:
        points = _with_distances(_with_messages(tilings, problem, values, widths), pins, distances)
        # At distance 0 the prefetches do not matter, so one choice of them is enough.
        is_plain = widths[2:] == WIDEST[2:] and values == pins
        matters = (points["nb_prefetch"] + points["nb_prefetch_b"] > 0) | is_plain
        keep = matters & (_excess(points, problem) <= 1) & _within_loop(points, problem, pins)
        tables.append(Space.from_columns(KEYS, select(points, keep)).table)
    return plain + Space(KEYS, np.concatenate(tables))


def grouped(space: Space, problem: Matmul) -> Space:
    """The same points with each of GROUPS that gives their workgroups a new order."""
    columns = space.columns
    rows, across = -(-problem.m // columns["wg_d0"]), -(-problem.n // columns["wg_d1"])
    tables = []
    for group in GROUPS:
        points = columns | {"group_m": np.full(len(space), group)}
        is_new = (rows > group // 2) & (across > 1)
        tables.append(Space.from_columns(KEYS, select(points, is_new)).table)
    return Space(KEYS, np.concatenate(tables))


def completions(
    problem: Matmul, given: Mapping[str, int], *, strict: bool = True, stock: bool = False
) -> Space:
    """Legal sets that keep the given values, each with the widest messages that fit it.

    Never empty: InputError names the values that conflict. Without `strict`, sets that cannot
    fit the registers are let through if there are no others. With `stock`, none relies on a
    rewrite for its speed.
    """
    if stock:
        given = {"auto_split_k": 1, "auto_copy_a": int(rules.needs_copy(problem)), **given}
    ways = _ways(problem, given, strict, STEP_BY_STEP if stock else WIDEST)
    return Space(KEYS, np.concatenate([space.table for _, _, space in ways]))


def _ways(
    problem: Matmul, given: Mapping[str, int], strict: bool, widths: Widths
) -> list[tuple[Matmul, Values, Space]]:
    """The problem, pins and completions of the matmul's own kernel, with a copy of A or without."""

    def way(given: Mapping[str, int]) -> tuple[Matmul, Values, Space]:
        own = rules.after_copy(problem) if given.get("auto_copy_a") else problem
        return own, _pins(given), _complete(own, given, strict, widths)

    if rules.needs_copy(problem):
        return [way({"auto_copy_a": 1, **given})]
    if not problem.transpose_a or "auto_copy_a" in given:
        return [way(given)]
    ways, errors = [], []
    for each in (given, {**given, "auto_copy_a": 1}):
        try:
            ways.append(way(each))
        except InputError as error:  # The given values may suit only one of the two.
            errors.append(error)
    if not ways:
        raise errors[0]
    return ways


def _complete(problem: Matmul, given: Mapping[str, int], strict: bool, widths: Widths) -> Space:
    rules.check(given, problem, strict=strict)
    pins = _pins(given)
    points, legal = _attempt(problem, pins, widths)
    if not legal.any() and not strict:
        legal = subgroups(points) <= subgroup_limit(points)
        legal &= slm_bytes(points, problem) <= MAX_SLM_BYTES
    if not legal.any():
        raise _conflict(problem, given)
    points = select(points, legal)
    return Space.from_columns(KEYS, _prefer(points, _within_loop(points, problem, pins)))


def _attempt(
    problem: Matmul, pins: Values, widths: Widths = WIDEST
) -> tuple[Columns, NDArray[np.bool_]]:
    """Candidates, and which of them are legal. If none is, no legal set keeps the pins."""
    for usual in (True, False):
        points = _candidates(problem, pins, usual, widths)
        legal = _excess(points, problem) <= 1
        if legal.any():
            break
    return points, legal


def _conflict(problem: Matmul, given: Mapping[str, int]) -> InputError:
    """Name given values that cannot go together, and from which none can be left out."""
    culprits = dict(given)
    for key in given:
        rest = {other: value for other, value in culprits.items() if other != key}
        if not _attempt(problem, _pins(rest))[1].any():
            culprits = rest
    points, _ = _attempt(problem, _pins(culprits))
    nearest = np.lexsort((points["sg_d0"] + points["sg_d1"], _excess(points, problem).round(1)))[0]
    reasons = rules.violations(Space.from_columns(KEYS, points)[int(nearest)], problem)
    values = ", ".join(f"{key}={value}" for key, value in culprits.items())
    way_out = "change it" if len(culprits) == 1 else "change one of them"
    return InputError(
        f"no legal parameters go with {values}; {way_out}. At best, {'; and '.join(reasons)}"
    )


def _pins(given: Mapping[str, int]) -> Values:
    pins = {key.removeprefix("auto_"): value for key, value in given.items()}
    if "nb_prefetch" in pins:
        pins.setdefault("nb_prefetch_b", pins["nb_prefetch"])
    return pins


def _candidates(problem: Matmul, pins: Values, usual: bool, widths: Widths) -> Columns:
    """Sets in which everything divides as it must. They may still be too large.

    Unless `usual`, they include the least demanding set that the pins allow.
    """
    tilings = _tilings(problem, pins, usual)
    if usual:
        points = _with_messages(tilings, problem, pins, widths)
    else:
        parts = [_with_messages(tilings, problem, pins, w) for w in (widths, LEAST)]
        points = _joined(parts)
    return _with_distances(points, pins, PLAIN_DISTANCES)


def _tilings(problem: Matmul, pins: Values, usual: bool) -> Columns:
    axes = [
        np.array(_axis_tiles(problem, pins, 0, usual)),
        np.array(_axis_tiles(problem, pins, 1, usual)),
        np.array(_k_tiles(problem, pins))[:, None],
        np.array([pins["grf"]] if "grf" in pins else list(MAX_SUBGROUPS))[:, None],
        np.array([[pins.get("split_k", 1)]]),
    ]
    places = np.indices([len(axis) for axis in axes]).reshape(len(axes), -1)
    picked = [column[at] for axis, at in zip(axes, places, strict=True) for column in axis.T]
    tilings = dict(zip(_TILING, picked, strict=True))
    tilings = _prefer(tilings, subgroups(tilings) <= subgroup_limit(tilings))
    if usual:
        sums = 4 * tilings["sg_d0"] * tilings["sg_d1"] / REGISTER_BYTES
        tilings = _prefer(tilings, sums <= 0.625 * tilings["grf"])
        # Intel's compiler reorders loads, so a step somewhat over the registers may not spill.
        tilings = _prefer(tilings, live_registers(tilings, problem) <= 1.25 * tilings["grf"])
    return tilings if "split_k" in pins else _with_splits(tilings, problem)


def _with_splits(tilings: Columns, problem: Matmul) -> Columns:
    """Add the splits of K that give work to engines that would have none."""
    launched = workgroups(tilings, problem) * grid_size(tilings)
    parts = [tilings]
    for split in SPLITS:
        points = select(tilings, launched * split <= FULL_DEVICE)
        points["split_k"] = points["split_k"] * split
        fits = subgroups(points) <= subgroup_limit(points)
        parts.append(select(points, fits & (k_steps(points, problem) >= LEAST_STEPS)))
    return _joined(parts)


def _axis_tiles(problem: Matmul, pins: Values, axis: int, usual: bool) -> list[tuple[int, int]]:
    """Pairs of workgroup and subgroup tiles along M (axis 0) or N (axis 1)."""
    size, operand = (problem.m, "a") if axis == 0 else (problem.n, "b")
    wg, sg = pins.get(f"wg_d{axis}"), pins.get(f"sg_d{axis}")
    unit = rules.tile_units(problem)[f"sg_d{axis}"]
    unit = sg or math.lcm(unit, pins.get(f"load_{operand}_d{axis}", 1))
    least = math.lcm(unit, pins.get(f"prefetch_{operand}_d{axis}", 1))

    def splits(tile: int) -> list[tuple[int, int]]:
        if sg:
            return [(tile, sg)]
        counts = range(1, MOST_SUBGROUPS + 1)
        return [(tile, tile // count) for count in counts if tile % (count * unit) == 0]

    if wg:
        return splits(wg)
    pairs = [] if usual else splits(least)
    parts = [sg] if sg else [each for each in SUBGROUP_TILES if each % unit == 0]
    covering = next((each for each in parts if each >= size), parts[-1])
    for part, count in itertools.product(parts, range(1, MOST_SUBGROUPS + 1)):
        tile = part * count
        exact = size % tile == 0 or count == math.ceil(size / part)
        if tile % least or not (exact or count in GRID_EXTENTS):
            continue
        if not usual or (part <= covering and tile - part < size and tile <= MAX_WORKGROUP_TILE):
            pairs.append((tile, part))
    return list(dict.fromkeys(pairs or splits(least)))


def _k_tiles(problem: Matmul, pins: Values) -> list[int]:
    if "k" in pins:
        return [pins["k"]]
    parts = ("load_a_d1", "load_b_d0", "prefetch_a_d1", "prefetch_b_d0")
    least = math.lcm(formats.k_unit(problem), *(pins.get(name, 1) for name in parts))
    exact = [k for k in (48, 96) if problem.k % k == 0 and problem.k % (k // 3 * 2)]
    usual = [
        k
        for k in (*K_TILES, 2 * K_TILES[-1] if problem.weights else least, *exact)
        if k % least == 0 and k < 2 * problem.k
    ]
    return sorted({least, *usual})


def _with_messages(tilings: Columns, problem: Matmul, pins: Values, widths: Widths) -> Columns:
    """Add the largest loads within `widths`, and the shares that take the fewest messages."""
    points = dict(tilings)
    ones = np.ones_like(tilings["k"])
    points["group_m"] = ones * pins.get("group_m", 1)
    points |= {name: ones * pins.get(name, 0) for name in ("barrier", "keep_descriptors", "copy_a")}
    for name, (sizes, whole) in LOADS.items():
        _, operand, axis = name.split("_")
        is_fixed = formats.is_converted(problem, operand) and name != "load_a_d0"
        if name in pins or is_fixed or formats.is_transposed(problem, operand):
            points[name] = ones * pins.get(name, BLOCK_COLUMNS)
        else:
            points[name] = np.gcd(tilings[whole], max(sizes[0], widths[int(axis[1])]))
    count = grid_size(tilings)[:, None]
    for operand in "ab":
        longest = np.minimum(longest_span(tilings, problem, operand), widths[3])[:, None]
        axes = (1, 0) if formats.is_transposed(problem, operand) else (0, 1)
        names = [f"prefetch_{operand}_d{axis}" for axis in axes]
        tile = tilings[SHARES[names[0]]][:, None], tilings[SHARES[names[1]]][:, None]
        # One message each: several shares for a subgroup do all that a larger share could.
        heights = [pins[names[0]]] if names[0] in pins else [32, 16, 8, 4, 2, 1]
        line = formats.line(problem, operand)
        widest = max(line * widths[2] // WIDEST[2], BLOCK_COLUMNS)
        breadths = [pins[names[1]]] if names[1] in pins else [widest, BLOCK_COLUMNS]
        breadth, height = np.array(list(itertools.product(breadths, heights))).T
        share = np.gcd(tile[0], height), np.gcd(tile[1], breadth)
        messages, elements, span = prefetch_cost(tile, share, count, line, longest)
        # Half a cache line costs as much as a whole one.
        lines = elements * line / np.gcd(share[1], line)
        best = ((messages + lines / (8 * lines.max(initial=1))) / span).argmin(axis=1)
        for name, extents in zip(names, share, strict=True):
            points[name] = extents[np.arange(len(best)), best]
    return points


def _with_distances(points: Columns, pins: Values, pairs: tuple[tuple[int, int], ...]) -> Columns:
    pinned = {(pins.get("nb_prefetch", a), pins.get("nb_prefetch_b", b)): None for a, b in pairs}
    a, b = np.tile(np.array(list(pinned)).T, len(points["k"]))
    repeated = {name: np.repeat(column, len(pinned)) for name, column in points.items()}
    return repeated | {"nb_prefetch": a, "nb_prefetch_b": b}


def _within_loop(points: Columns, problem: Matmul, pins: Values) -> NDArray[np.bool_]:
    """Whether the free distances stay short of the end of K."""
    keep = np.ones(len(points["k"]), dtype=bool)
    for name in {"nb_prefetch", "nb_prefetch_b"} - pins.keys():
        keep &= points[name] < k_steps(points, problem)
    return keep


def _excess(p: Columns, problem: Matmul) -> NDArray[np.float64]:
    """The largest ratio of a demand to its limit in the rules. A legal set has at most 1."""
    loads = p["load_a_d0"] * p["load_a_d1"], p["load_b_d0"] * p["load_b_d1"]
    ratios = [
        subgroups(p) / subgroup_limit(p),
        rules.least_registers(p["sg_d0"], p["sg_d1"], *loads, problem) / p["grf"],
        rules.dpas_per_step(p["sg_d0"] * 1.0, p["sg_d1"], p["k"]) / rules.most_dpas(problem),
        rules.partial_sum_bytes(p["wg_d0"], p["wg_d1"], p["split_k"]) / MAX_SLM_BYTES,
    ]
    for operand in "ab":
        ratios.append(operand_prefetch(p, problem, operand).messages / rules.MAX_PREFETCH_MESSAGES)
    return np.maximum.reduce(ratios)


def _joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _prefer(columns: Columns, keep: NDArray[np.bool_]) -> Columns:
    return select(columns, keep) if keep.any() else columns
