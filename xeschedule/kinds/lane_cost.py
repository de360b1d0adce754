"""What the estimates of generic and reduction kernels share. Only `calibrate` fits it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from xeschedule.kinds.fitting import fraction
from xeschedule.kinds.kind import Estimate
from xeschedule.params.space import Floats
from xeschedule.program.ops import Op
from xeschedule.program.spec import KernelSpec
from xeschedule.targets import Coefficients

MATH_OPS = 8  # that a function of the math dialect counts as
LANE_OPS = 24  # to find a lane's tile
STEP_OPS = 6  # to go round a loop
SHUFFLE_OPS = 12  # to combine a subgroup's lanes
LIVE_BYTES = 384  # that a lane holds in registers without spilling
OVERLAP = 0.9  # the share of the lesser terms that hides behind the largest


@dataclass(frozen=True)
class LaneCoefficients(Coefficients):
    group = "lanes"
    latency_cycles: float  # of a load from memory; the loads of one step overlap
    message_cycles: float  # of a core's load and store unit, besides one for each cache line
    instruction_cycles: float  # of a vector engine
    sustained_bandwidth: float = fraction()  # the part of memory's bandwidth that a kernel gets


ASSUMED = LaneCoefficients(500, 2, 1, 0.9)


def instructions_of(ops: Iterable[Op]) -> int:
    return sum(MATH_OPS if op.name.startswith("math.") else 1 for op in ops)


def total_of(terms: dict[str, Floats]) -> Floats:
    work = np.stack([seconds for name, seconds in terms.items() if name != "launch"])
    return terms["launch"] + OVERLAP * work.max(axis=0) + (1 - OVERLAP) * work.sum(axis=0)


def estimate_of(spec: KernelSpec, columns: dict[str, Floats]) -> Estimate:
    """From the terms of one point."""
    terms, seconds = {name: float(x[0]) for name, x in columns.items()}, float(total_of(columns)[0])
    bound = max(terms, key=terms.__getitem__)
    return Estimate(
        seconds, spec.flops / seconds / 1e12, spec.bytes_moved / seconds / 1e9, bound, terms
    )
