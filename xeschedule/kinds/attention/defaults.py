"""The parameters that an attention gets when nobody has tuned it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from xeschedule.errors import InputError
from xeschedule.kinds.attention import rules
from xeschedule.kinds.attention.cost import Model
from xeschedule.kinds.attention.shape import Shape
from xeschedule.params.record import Params
from xeschedule.targets import Target

# What a default must gain by splitting the keys. A second launch also costs the host time, which
# the estimate leaves out, and which is what limits decoding with a short cache.
SPLIT_GAIN_SECONDS = 10e-6


def choose(
    shape: Shape,
    target: Target,
    given: Mapping[str, int],
    strict: bool = True,
) -> Params:
    if broken := rules.violations(shape, given, strict=strict):
        raise InputError("\n".join(broken))
    space = rules.worthwhile(shape, rules.completions(shape, given, strict=strict), given)
    # Each of these outranks the next, and all outrank the estimate. Smaller is better.
    for flaw in (
        lambda p: np.maximum(0, rules.wanted_registers(shape, p) - p["grf"]),
        # No timing that the model was fitted to has 128 registers, or more than 256 queries.
        lambda p: p["grf"] != 256,
        lambda p: p["wg_queries"] > 256,
        lambda p: p["nb_prefetch"] != 1,
    ):
        values = flaw(space.columns)
        space = space.rows(values == values.min())
    seconds = Model(shape, space, target).seconds()
    return space[int((seconds + SPLIT_GAIN_SECONDS * (space.columns["split_keys"] > 1)).argmin())]
