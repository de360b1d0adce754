"""Execute kernels on the CPU and compare them with NumPy, with none of the product's checker."""

import math

import ml_dtypes
import numpy as np
from support import missing

from xeschedule.errors import MissingToolError
from xeschedule.codegen.compiler import build_program
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.knobs import KEYS
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.runtime.devices import select_device
from xeschedule.runtime.session import Session
from xeschedule.targets import TARGETS

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}
B580 = TARGETS["b580"]


def tiles(*values, **named):
    """Parameters in the order of their keys, then by their names without `auto_`."""
    return dict(zip(KEYS, values, strict=False)) | {f"auto_{k}": v for k, v in named.items()}


def cpu_session(program):
    try:
        return Session(select_device("cpu"), program)
    except MissingToolError as error:
        return missing(str(error))


def compiled(problem, given=None, target=B580):
    params = choose(problem, target, given or {})
    return build_program(program_of(problem), [params], target).kernels[0]


def random_inputs(problem, seed=0):
    """Small multiples of 1/4, so that every sum is exact in any order."""
    rng = np.random.default_rng(seed)
    return {
        name: (rng.integers(-4, 5, buffer.shape) / 4).astype(TYPES[buffer.dtype])
        for name, buffer in program_of(problem).buffers.items()
    }


def expected(problem, inputs):
    wide = {name: array.astype(np.float64) for name, array in inputs.items()}
    a = wide["a"].swapaxes(-1, -2) if problem.transpose_a else wide["a"]
    b = wide["b"].swapaxes(-1, -2) if problem.transpose_b else wide["b"]
    x = a @ b + problem.accumulate * wide["c"] + wide.get("bias", 0)
    if problem.activation == "relu":
        x = np.maximum(x, 0)
    elif problem.activation == "silu":
        x = x / (1 + np.exp(-x))
    elif problem.activation == "gelu":
        x = x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))
    return x.astype(np.float32).astype(TYPES[problem.out_dtype])


def execute(problem, launch, inputs):
    session = cpu_session(program_of(problem))
    session.upload(inputs)
    session.launch(session.load(launch))
    return session.download(["c"])["c"]


def assert_matches(problem, result, inputs):
    """Exactly, unless the activation is transcendental: then to one rounding of the output."""
    want = expected(problem, inputs)
    assert result.dtype == want.dtype
    got, want = result.astype(np.float32), want.astype(np.float32)
    if problem.activation in ("gelu", "silu"):
        step = max(float(ml_dtypes.finfo(result.dtype).eps), 1e-5)
        np.testing.assert_allclose(got, want, rtol=step, atol=2e-6)
    else:
        np.testing.assert_array_equal(got, want)


def assert_correct(problem, launch):
    inputs = random_inputs(problem)
    assert_matches(problem, execute(problem, launch, inputs), inputs)
