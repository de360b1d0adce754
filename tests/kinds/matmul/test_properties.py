"""Any legal tiling of any problem is exact. XESCHEDULE_DRAWS=200 runs the long version."""

import os
import random

import pytest
from kernels import assert_correct, compiled, tiles

from xeschedule import Matmul
from xeschedule.kinds.matmul.rules import violations

DRAWS = int(os.environ.get("XESCHEDULE_DRAWS", "30"))
# Each draw is made to hit one of these corners in turn.
CORNERS = ("one K step", "no prefetch", "one subgroup", "one workgroup", "whole tiles", "anything")


def draw(seed):
    rng, corner = random.Random(seed), CORNERS[seed % len(CORNERS)]
    while True:
        problem, given = _draw(rng, corner)
        if not violations(given, problem):
            return problem, given


def _draw(rng, corner):
    pick = rng.choice

    def divisor(whole, choices):
        return pick([size for size in choices if whole % size == 0] or [whole])

    sg_m, sg_n, k = pick([8, 16, 24, 32, 64]), pick([16, 32, 48, 64]), pick([16, 32, 48, 64])
    rows, columns = (1, 1) if corner == "one subgroup" else (pick([1, 2, 3, 4]), pick([1, 2, 3, 4]))
    wg_m, wg_n = sg_m * rows, sg_n * columns

    def size(tile, most):
        return (
            tile * rng.randint(1, most) if corner == "whole tiles" else rng.randint(1, tile * most)
        )

    groups = 1 if corner == "one workgroup" else 3
    problem = Matmul(
        size(wg_m, groups),
        size(wg_n, groups),
        size(k, 1 if corner == "one K step" else 4),
        dtype=pick(["f16", "bf16"]),
        out_dtype=pick(["f32", "f32", "f16", "bf16"]),
        bias=pick([False, True]),
        activation=pick([None, "relu", "relu", "gelu", "silu"]),
        accumulate=pick([False, True]),
        transpose_a=pick([False, False, True]),
        transpose_b=pick([False, True]),
        batch=pick([None, None, None, 1, 2, 3]),
    )
    loads = divisor(sg_m, (8, 16, 32)), *(divisor(n, (16, 32)) for n in (k, k, sg_n))
    shares = (divisor(n, (1, 2, 6, 8, 16, 24, 32, 48, 64)) for n in (wg_m, k, k, wg_n))
    distances = (0, 0) if corner == "no prefetch" else (pick([0, 1, 2, 8]), pick([0, 1, 3]))
    given = tiles(wg_m, wg_n, sg_m, sg_n, k, *loads, *shares, *distances)
    return problem, given | tiles(group_m=pick([1, 1, 2, 3]))


@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_drawn_kernel_is_exact(seed):
    problem, given = draw(seed)
    assert_correct(problem, compiled(problem, given).launch)
