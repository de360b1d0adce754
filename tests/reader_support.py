"""Read small modules, and compare what their programs give with recorded results."""

import numpy as np

from xeschedule.driver.loading import payload_from_text
from xeschedule.kinds.matmul.contraction import contraction_of


def read(text, function=None):
    return payload_from_text(text.encode(), "m.mlir", function).program


def matmuls(program):
    """The contraction of each kernel of the matmul kind."""
    return [contraction_of(each.spec) for each in program.dispatches if each.spec.kind == "matmul"]


def integers(program, seed=0):
    """Small whole numbers for every argument that is read, so that sums are exact."""
    random = np.random.default_rng(seed)
    return {
        name: random.integers(-2, 3, each.caller_shape).astype(np.float64)
        for name, each in program.buffers.items()
        if each.is_argument and each.access != "write"
    }


def assert_matches_recording(run, program, path):
    """PyTorch rounds an activation once where its export rounds each step, hence the slack."""
    recorded = dict(np.load(path.with_suffix(".npz")))
    results = run(program, {name: x for name, x in recorded.items() if name.startswith("arg")})
    assert sorted(results) == [name for name in sorted(recorded) if name.startswith("result")]
    ulp = 2**-7 if any(each.dtype == "bf16" for each in program.buffers.values()) else 2**-10
    for name, result in results.items():
        scale = np.abs(recorded[name]).mean()
        np.testing.assert_allclose(
            result.astype(float), recorded[name], rtol=3 * ulp, atol=4 * ulp * scale
        )
