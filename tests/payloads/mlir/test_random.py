"""Random functions give what upstream's own lowering to loops gives."""

import numpy as np
import pytest
from programs import run_kernels, simulate
from random_linalg import Function
from reader_support import read
from upstream import BUFFERIZE, run_on_host, spelled_out, transformed

from xeschedule.program.dtypes import FLOATS, numpy_type


def assert_agrees(run, function, text):
    """The JIT lacks bf16's library calls, so it takes f16, which holds these numbers as well."""
    inputs = [x.astype(np.float16) if x.dtype.name == "bfloat16" else x for x in function.inputs]
    like = [np.zeros(x.shape, numpy_type(x.dtype.removeprefix("b"))) for x in function.results]
    expected = run_on_host(function.text.replace("bf16", "f16"), inputs, like)[len(inputs) :]
    results = run(read(text), {f"arg{at}": x for at, x in enumerate(function.inputs)})
    assert not results.get("status")
    for at, (result, wanted) in enumerate(zip(function.results, expected, strict=True)):
        got = results[f"result{at}"]
        if result.dtype in FLOATS:
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), 1e-5, err_msg=text)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=text)


@pytest.mark.parametrize("seed", range(40))
def test_on_tensors(seed):
    function = Function(seed)
    assert_agrees(simulate, function, function.text)


@pytest.mark.parametrize("seed", range(1000, 1012))
def test_once_upstream_has_bufferized_it(seed):
    function = Function(seed)
    assert_agrees(simulate, function, transformed(spelled_out(function.text), BUFFERIZE))


@pytest.mark.parametrize("seed", range(2000, 2005))
def test_through_kernels(seed):
    function = Function(seed)
    assert_agrees(run_kernels, function, function.text)
