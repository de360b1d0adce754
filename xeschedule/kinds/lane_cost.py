"""What the estimates of generic and reduction kernels share. Nothing here is fitted to a device."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from xeschedule.kinds.kind import Estimate
from xeschedule.params.space import Floats
from xeschedule.program.ops import Op
from xeschedule.program.spec import KernelSpec

LATENCY_CYCLES = 500  # of a load from memory; the loads of one step overlap
MESSAGE_CYCLES = 2  # of a core's load and store unit, besides one for each cache line
MATH_OPS = 8  # that a function of the math dialect counts as
LANE_OPS = 24  # to find a lane's tile
STEP_OPS = 6  # to go round a loop
SHUFFLE_OPS = 12  # to combine a subgroup's lanes
LIVE_BYTES = 384  # that a lane holds in registers without spilling
OVERLAP = 0.9  # the share of the lesser terms that hides behind the largest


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
