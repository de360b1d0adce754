"""Generic kernels, executed."""

import numpy as np
import pytest
from generic_cases import CASES
from graphs import Builder
from programs import run_kernels

from xeschedule.kinds.generic.kind import GenericKind
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer

KIND = GenericKind()


def program_of(builder, node):
    builder.graph.result(Buffer("result", node.shape, node.dtype), node)
    return partition(builder.graph, [KIND])


def check(case, m, n, params=None):
    builder = Builder()
    node, expected = case(builder.argument, m, n)
    found = run_kernels(program_of(builder, node), builder.arrays, params)["result"]
    np.testing.assert_array_equal(found.astype(np.float64), expected, err_msg=f"{m} {n} {params}")


@pytest.mark.parametrize("case", CASES)
def test_default_parameters_on_ragged_sizes(case):
    check(case, 37, 203)
