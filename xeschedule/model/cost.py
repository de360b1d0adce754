"""A kernel's time, from what it asks of the hardware. docs/model.md explains each term."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xeschedule.model.coefficients import FITTED, Coefficients
from xeschedule.params.record import Params
from xeschedule.params.rules import dpas_per_step
from xeschedule.params.table import Columns, Space, live_registers, operand_prefetch, subgroups
from xeschedule.payloads.problem import ITEM_BYTES, Matmul
from xeschedule.targets import (
    BLOCK_COLUMNS,
    DPAS_K,
    DPAS_M,
    DPAS_N,
    ENGINES_PER_CORE,
    MAX_SUBGROUPS,
    REGISTER_BYTES,
    Target,
)

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    seconds: float
    tflops: float
    bound: str  # the largest of `terms`
    terms: Mapping[str, float]  # the seconds that each resource would take if alone
    workgroups: int
    resident: int  # workgroups that one core holds at a time
    waves: float  # workgroups over those that the device holds at a time
    registers: int  # a guess at what one thread wants
    spilled_registers: float


def estimate(
    problem: Matmul, params: Params, target: Target, scratch_bytes: int | None = None
) -> Estimate:
    """`scratch_bytes`, from the compiled kernel, replaces the guess at spills."""
    columns = Space.of([params]).columns
    price = _price(problem, columns, target, FITTED, scratch_bytes)
    terms = {name: float(seconds[0]) for name, seconds in price.terms.items()}
    seconds, workgroups, resident = float(price.seconds[0]), price.workgroups[0], price.resident[0]
    return Estimate(
        seconds=seconds,
        tflops=problem.flops / seconds / 1e12,
        bound=max(terms, key=terms.__getitem__),
        terms=terms,
        workgroups=int(workgroups),
        resident=int(resident),
        waves=float(workgroups / (resident * target.cores)),
        registers=int(live_registers(columns)[0]),
        spilled_registers=float(price.spilled[0]),
    )


def estimate_table(
    problem: Matmul, space: Space, target: Target, coefficients: Coefficients = FITTED
) -> Floats:
    """The TFLOP/s of every point of a space."""
    return problem.flops / _price(problem, space.columns, target, coefficients).seconds / 1e12


@dataclass(frozen=True)
class _Price:
    seconds: Floats
    terms: dict[str, Floats]
    workgroups: Floats
    resident: Floats
    spilled: Floats


def _price(
    problem: Matmul, p: Columns, target: Target, c: Coefficients, scratch_bytes: int | None = None
) -> _Price:
    count = subgroups(p)
    tiles_m, tiles_n = np.ceil(problem.m / p["wg_d0"]), np.ceil(problem.n / p["wg_d1"])
    workgroups = tiles_m * tiles_n * (problem.batch or 1)
    steps = np.ceil(problem.k / p["k"])
    resident = np.where(p["grf"] == 128, MAX_SUBGROUPS[128], MAX_SUBGROUPS[256]) // count
    per_core = np.ceil(workgroups / target.cores)  # on the busiest core
    together = np.minimum(resident, per_core)
    rounds = np.ceil(per_core / resident)
    hertz = target.clock_ghz * 1e9
    width = target.ops_per_core_clock / 2048  # A wider core has wider paths to memory too.

    if scratch_bytes is None:
        spilled = np.maximum(0.0, live_registers(p) + c.reserved_registers - p["grf"])
    else:
        spilled = np.full(len(count), scratch_bytes / REGISTER_BYTES)

    # Cycles of one subgroup's K step.
    dpas_cycles = 2 * DPAS_M * DPAS_N * DPAS_K * ENGINES_PER_CORE / target.ops_per_core_clock
    dpas = dpas_per_step(p["sg_d0"] * 1.0, p["sg_d1"], p["k"]) * dpas_cycles
    a_bytes, b_bytes = 2.0 * p["sg_d0"] * p["k"], 2.0 * p["sg_d1"] * p["k"]
    load_a = BLOCK_COLUMNS**2 if problem.transpose_a else p["load_a_d0"] * p["load_a_d1"]
    load_b = BLOCK_COLUMNS**2 if problem.transpose_b else p["load_b_d0"] * p["load_b_d1"]
    a_messages, a_ahead = operand_prefetch(p, "a", problem.transpose_a)
    b_messages, b_ahead = operand_prefetch(p, "b", problem.transpose_b)
    messages = a_bytes / 2 / load_a + b_bytes / 2 / load_b + a_messages + b_messages
    a_rate = c.packed_bytes if problem.transpose_a else c.plain_bytes
    l1 = a_bytes / a_rate + b_bytes / c.packed_bytes + 2 * (a_ahead + b_ahead) / c.plain_bytes
    l1 = (l1 + messages * c.message_cycles) / width
    spill = spilled * c.spill_cycles

    # Cycles of one workgroup's K step.
    a_tile, b_tile = 2.0 * p["wg_d0"] * p["k"], 2.0 * p["wg_d1"] * p["k"]
    l2 = (a_tile + b_tile) / c.l2_bytes / width
    distance = np.minimum(p["nb_prefetch"], p["nb_prefetch_b"])
    wait = c.latency_cycles / (1 + distance)

    engine_turns = np.ceil(per_core * count / ENGINES_PER_CORE)
    loop = {
        "dpas": engine_turns * dpas,
        "loads": per_core * count * l1,
        "l2": per_core * l2,
        "latency": rounds * (wait + dpas),
        "spills": per_core * count * spill,
    }
    terms = {name: cycles * steps / hertz for name, cycles in loop.items()}
    bandwidth = target.bandwidth_gbs * 1e9
    batch = problem.batch or 1
    terms["memory"] = np.full(
        len(count), 2.0 * batch * problem.k * (problem.m + problem.n) / bandwidth
    )
    output = (
        batch * problem.m * problem.n * ITEM_BYTES[problem.out_dtype] * (1 + problem.accumulate)
    )
    overlapped = sum(each**c.overlap for each in terms.values()) ** (1 / c.overlap)
    terms["output"] = np.full(len(count), output / bandwidth)
    terms["launch"] = np.full(len(count), 3e-6)
    seconds = overlapped + terms["output"] + terms["launch"] + 0 * together
    return _Price(seconds, terms, workgroups, resident, spilled)
