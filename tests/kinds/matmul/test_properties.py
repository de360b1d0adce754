"""Any legal tiling of any problem is exact. XESCHEDULE_DRAWS=200 runs the long version."""

import os

import pytest
from matmuls import assert_correct, compiled, draw

DRAWS = int(os.environ.get("XESCHEDULE_DRAWS", "30"))


@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_drawn_kernel_is_exact(seed):
    problem, given = draw(seed)
    assert_correct(problem, compiled(problem, given).launch)
