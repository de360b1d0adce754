"""The reference admits whatever a correct kernel may give, and little else."""

import math

import numpy as np
import pytest
from forms import FORMS, TYPES
from hypothesis import given, settings
from hypothesis import strategies as st
from reader_support import integers
from runtime_support import expected_of
from support import CASES

from xeschedule import build_payload
from xeschedule.driver.loading import load_payload, payload_from_text
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.epilogue import SCALAR_OPS
from xeschedule.kinds.matmul.problem import ACTIVATIONS, FLOAT_TYPES, HALF_TYPES, Matmul
from xeschedule.program.dtypes import numpy_type
from xeschedule.program.folding import compute
from xeschedule.program.ops import PREDICATES
from xeschedule.runtime.arrays import match_inputs
from xeschedule.verify.data import exact_inputs
from xeschedule.verify.reference import scalars, structured, sums
from xeschedule.verify.reference.bounds import Bounds
from xeschedule.verify.reference.module import interpret

ZERO = Bounds.exactly(np.float32(0))
PROBLEMS = st.builds(
    Matmul,
    *[st.sampled_from([32, 64, 96])] * 3,
    dtype=st.sampled_from(HALF_TYPES),
    out_dtype=st.sampled_from(FLOAT_TYPES),
    bias=st.booleans(),
    activation=st.sampled_from([None, *ACTIVATIONS]),
    accumulate=st.booleans(),
    transpose_a=st.booleans(),
    transpose_b=st.booleans(),
    batch=st.sampled_from([None, 1, 3]),
)


@settings(max_examples=40)
@given(PROBLEMS)
def test_a_problem_is_as_defined_and_exact_on_the_default_data(problem):
    inputs = exact_inputs(program_of(problem), 0)
    wide = {name: array.astype(float) for name, array in inputs.items()}
    a, b = ("...km" if problem.transpose_a else "...mk"), ("nk" if problem.transpose_b else "kn")
    x = (
        np.einsum(f"{a},...{b}->...mn", wide["a"], wide["b"])
        + wide.get("c", 0)
        + wide.get("bias", 0)
    )
    x = {
        None: x,
        "relu": np.maximum(x, 0),
        "silu": x / (1 + np.exp(-x)),
        "gelu": x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    }[problem.activation].astype(numpy_type(problem.out_dtype))

    bounds = expected_of(problem, inputs).reshape(x.shape)
    assert bounds.admits(x).all()
    assert bounds.is_exact == (problem.activation in (None, "relu"))
    assert not bounds.admits(x * 1.03 + 0.03 * np.sign(x) + 0.001).any()


@pytest.mark.parametrize("k", [1, 4096, 2**21])
def test_default_sums_are_exact_and_about_one_at_any_length(k):
    problem = Matmul(4, 4, k, bias=True)
    bounds = expected_of(problem, exact_inputs(program_of(problem), 0))
    assert bounds.is_exact
    assert 0.5 < bounds.low.std() < 4


def test_default_data_is_seeded_and_a_large_array_has_no_equal_rows():
    program = program_of(Matmul(8192, 32, 4096, batch=2))
    first, again, other = (exact_inputs(program, seed)["a"][..., :64] for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).mean() > 0.8
    assert len({row.tobytes() for row in first.reshape(-1, 64)}) == 2 * 8192


@pytest.mark.parametrize("k", [16, 1000, 16384])
@pytest.mark.parametrize("data", ["normal", "positive", "constant"])
def test_rounding_passes_and_a_dropped_step_does_not(k, data):
    rng = np.random.default_rng(k)
    draw = {"normal": rng.standard_normal, "positive": rng.random}.get(
        data, lambda s: np.full(s, 0.1)
    )
    a, b = draw((8, k)).astype("f2"), draw((k, 8)).astype("f2")
    bounds = sums.matmul(Bounds.exactly(a), Bounds.exactly(b), ZERO)
    terms = a.astype("f4").T[:, :, None] * b.astype("f4")[:, None, :]

    truncated = np.zeros((8, 8))
    for pair in terms.astype(float).reshape(-1, 2, 8, 8).sum(1):  # as matrix engines may round
        truncated = ((truncated + pair).view("u8") >> 29 << 29).view(float)
    for total in (terms.cumsum(0)[-1], terms.reshape(-1, 8, 8, 8).sum(1).cumsum(0)[-1], truncated):
        assert bounds.admits(total).all()
    assert not bounds.admits(terms[16:].astype(float).sum(0)).mean() > 0.5


def test_infinities_and_nans_decide_their_own_sums_only():
    a, b = np.full((3, 4), 0.1, "f2"), np.full((4, 2), 0.3, "f2")
    a[0, 0], a[1, 0] = np.nan, np.inf
    bounds = sums.matmul(Bounds.exactly(a), Bounds.exactly(b), ZERO)
    assert bounds.admits((a.astype("f4")[:, :, None] * b).sum(1)).all()
    for wrong in (1, -np.inf):
        assert not bounds.admits(np.full((3, 2), wrong)).any()
    assert not bounds.admits(np.full((3, 2), np.nan))[1:].any()


ARITY = {"math.fma": 3} | dict.fromkeys(["math.powf", "math.atan2", "math.copysign"], 2)
FLOAT_OPS = sorted(SCALAR_OPS - {f"arith.{op}" for op in ("select", "andi", "ori", "xori", "extf")})


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
@pytest.mark.parametrize("op", FLOAT_OPS)
def test_an_op_on_intervals_holds_the_op_on_their_points(op, dtype):
    rng = np.random.default_rng(0)
    count = ARITY.get(op, 2 if op.startswith("arith") and op[6:] not in ("negf", "truncf") else 1)
    points, bounds = [], []
    for _ in range(count):
        x = rng.normal(0, 2, 4000)
        x[:2000] = rng.choice([0, 0.5, 1, -1, 2, -3, 100, np.pi / 2, np.inf, -np.inf, np.nan], 2000)
        below, above = rng.choice([0, 0, 1e-3, 0.3], (2, x.size))
        points.append(x.astype(numpy_type(dtype)))
        bounds.append(Bounds(x - below, x + above).astype(numpy_type(dtype)))
    result = "i1" if op == "arith.cmpf" else dtype
    for predicate in range(16) if op == "arith.cmpf" else [None]:
        true = compute(op, result, points, None if predicate is None else PREDICATES[op][predicate])
        wide = scalars.apply(op, true.dtype, *bounds, predicate=predicate)
        assert wide.admits(true).all()
        tight = scalars.apply(op, true.dtype, *map(Bounds.exactly, points), predicate=predicate)
        assert tight.admits(true).all()
        with np.errstate(all="ignore"):
            wrong = ~true if result == "i1" else true.astype(float) * 1.1 + np.copysign(0.01, true)
        assert not tight.admits(wrong)[np.isfinite(true)].any()


@pytest.mark.parametrize("name", FORMS)
def test_the_interpreter_knows_every_form_that_the_reader_takes(name):
    text, _, reference = FORMS[name]
    payload = payload_from_text((TYPES + text).encode(), "m.mlir")
    arrays = integers(payload.program)
    values = interpret(payload, match_inputs(payload.program, arrays, pytest.fail)).values
    for buffer, expected in reference(*arrays.values()).items():
        np.testing.assert_allclose(values[buffer].middle().ravel(), np.ravel(expected), 1e-6)


@settings(max_examples=25)
@given(PROBLEMS)
def test_the_interpreter_and_the_definition_agree(problem):
    program = program_of(problem)
    payload, inputs = load_payload(build_payload(problem)), exact_inputs(program, 0)
    arguments = {
        f"arg{i}": inputs[name] for i, name in enumerate(program.buffers) if name in inputs
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(structured, "_PIECE", 1000)
        [value] = interpret(payload, arguments).values.values()
    expected = expected_of(problem, inputs)
    assert expected.admits(value.middle().reshape(expected.shape)).all()
    assert value.is_exact == expected.is_exact


@pytest.mark.parametrize("path", sorted(CASES.glob("pytorch/*.mlir")), ids=lambda path: path.stem)
def test_the_interpreter_gives_what_pytorch_recorded(path):
    payload, recorded = load_payload(path), dict(np.load(path.with_suffix(".npz")))
    value = interpret(payload, match_inputs(payload.program, recorded, pytest.fail)).values[
        "result0"
    ]
    want = recorded["result0"]
    step = 2**-6 if "bf16" in path.stem else 2**-9
    got = value.middle().astype("f4").reshape(want.shape)
    np.testing.assert_allclose(got, want, rtol=step, atol=2 * step * abs(want).mean())
