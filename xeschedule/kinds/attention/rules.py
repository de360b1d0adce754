"""The `auto_*` parameters of attention, their legal values, and the registers that they need."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from xeschedule.kinds.attention.shape import Shape
from xeschedule.params.knobs import Knob
from xeschedule.params.record import PREFIX
from xeschedule.params.space import Space
from xeschedule.targets import LANES, MAX_SUBGROUPS

MAX_DISTANCE = 8
KNOBS = (
    Knob("auto_wg_queries", "the queries of a workgroup"),
    Knob("auto_sg_queries", "the queries of a subgroup"),
    Knob("auto_key_step", "one step of the key loop"),
    Knob("auto_split_keys", "the keys are cut into this many parts; 1 is off", weight=0.5),
    Knob("auto_nb_prefetch", "steps by which K and V are prefetched", 0, MAX_DISTANCE, weight=0.5),
    Knob("auto_grf", "the registers of a subgroup: 128 or 256"),
)
KEYS = tuple(knob.name for knob in KNOBS)
CHOICES = {
    "auto_wg_queries": (8, 16, 32, 64, 128, 256, 512),
    "auto_sg_queries": (8, 16, 32),
    "auto_key_step": (16, 32, 64, 128),
    "auto_grf": (128, 256),
}
MAX_PARTS = 256
# Where any value is legal, these are tried.
USUAL = {"auto_split_keys": tuple(2**n for n in range(9)), "auto_nb_prefetch": (1, 2, 0)}

OPERAND_REGISTERS = 24  # the least that a DPAS and the softmax need beside the accumulators
SPARE_REGISTERS = 64  # for operands, addresses and descriptors: with fewer, ocloc has spilled


def violations(shape: Shape, given: Mapping[str, int], *, strict: bool = True) -> list[str]:
    """Without `strict`, the registers are no limit."""
    lines = [
        f"{key}={given[key]} is not allowed (try {_either(choices)})"
        for key, choices in CHOICES.items()
        if key in given and given[key] not in choices
    ]
    for key, low, high in (
        ("auto_split_keys", 1, MAX_PARTS),
        ("auto_nb_prefetch", 0, MAX_DISTANCE),
    ):
        if not low <= given.get(key, low) <= high:
            lines.append(f"{key}={given[key]} is not from {low} to {high}")
    if lines or len(completions(shape, given, strict=strict)):
        return lines

    wg, sg = given.get("auto_wg_queries"), given.get("auto_sg_queries")
    grf = given.get("auto_grf", 256)
    if wg and sg and sg > wg:
        return [f"auto_sg_queries={sg} is more than auto_wg_queries={wg} (try {wg})"]
    fewest = (wg or 0) // MAX_SUBGROUPS[grf]
    if sg and sg < fewest:
        return [
            f"auto_wg_queries={wg} and auto_sg_queries={sg} make {(wg or 0) // sg} subgroups, "
            f"and a workgroup holds {MAX_SUBGROUPS[grf]} of {grf} registers (try auto_wg_queries="
            f"{sg * MAX_SUBGROUPS[grf]})"
        ]
    least = {"sg_queries": sg or max(fewest, 8), "key_step": given.get("auto_key_step", 16)}
    need = live_registers(shape, least) + OPERAND_REGISTERS
    return [
        f"{least['sg_queries']} queries a subgroup and {least['key_step']} keys a step need {need} "
        f"registers at head size {shape.columns}, and there are {grf} (try "
        f"{'auto_grf=256 or ' if grf < 256 else ''}smaller tiles)"
    ]


def completions(shape: Shape, given: Mapping[str, int], *, strict: bool = True) -> Space:
    """Every usual set of legal parameters that has the given values."""
    options = [(given[key],) if key in given else (CHOICES | USUAL)[key] for key in KEYS]
    space = Space(KEYS, np.array(list(itertools.product(*options)), dtype=np.int64))
    p = space.columns
    subgroups = p["wg_queries"] // p["sg_queries"]
    legal = (subgroups >= 1) & (subgroups <= most_subgroups(p))
    if strict:
        legal &= live_registers(shape, p) + OPERAND_REGISTERS <= p["grf"]
    return space.rows(legal)


def worthwhile(shape: Shape, space: Space, given: Mapping[str, int]) -> Space:
    """Without tiles far larger than the problem, and parts that would be empty."""
    for key, is_fit in (
        ("auto_wg_queries", lambda p: p["wg_queries"] < 2 * max(shape.rows, 8)),
        ("auto_key_step", lambda p: p["key_step"] < 2 * max(shape.keys, 16)),
        ("auto_split_keys", lambda p: (p["split_keys"] - 1) * 2 * p["key_step"] < shape.keys),
    ):
        if key not in given and (fit := is_fit(space.columns)).any():
            space = space.rows(fit)
    return space


def most_subgroups(p: Mapping[str, Any]) -> Any:
    """That one core holds."""
    return np.where(p["grf"] == 256, MAX_SUBGROUPS[256], MAX_SUBGROUPS[128])


def live_registers(shape: Shape, p: Mapping[str, Any]) -> Any:
    """For the output and one step's scores, both in f32."""
    return p["sg_queries"] * (shape.columns + p["key_step"]) // LANES


def wanted_registers(shape: Shape, p: Mapping[str, Any]) -> Any:
    """All that a subgroup needs so as not to spill, by what ocloc has made of samples."""
    scores = p["sg_queries"] * p["key_step"] // LANES
    # Intel's compiler starts many of a mask's loads at once, each with a 64-bit address.
    masks = scores * np.minimum(shape.score_loads, 2) + np.where(shape.score_ops, LANES, 0)
    rounded = np.maximum(0, scores - 64) // 2  # Beyond 64, the spare ones do not hold the weights.
    statistics = np.where(p["split_keys"] > 1, p["sg_queries"], 0)  # more columns of the output
    # Weights are rounded to f16 late, which leaves no room for a second loop's values.
    has_edge = (shape.first_visible < shape.keys) | (shape.keys % p["key_step"] > 0)
    spare = SPARE_REGISTERS + LANES * (has_edge & (shape.dtype == "f16"))
    spare = spare + LANES * (shape.depth > 128)  # for the loads of a wide Q
    return live_registers(shape, p) + masks + statistics + rounded + spare


def keeps_queries(shape: Shape, p: Mapping[str, Any]) -> Any:
    """Whether Q stays in registers. If not, each step reads it again, from L1."""
    return wanted_registers(shape, p) + p["sg_queries"] * shape.depth // (2 * LANES) <= p["grf"]


def short(params: Mapping[str, int]) -> dict[str, int]:
    """Keyed as a space's columns are."""
    return {key.removeprefix(PREFIX): value for key, value in params.items()}


def _either(choices: tuple[int, ...]) -> str:
    return f"{', '.join(map(str, choices[:-1]))} or {choices[-1]}"
