"""Every scalar op, and every shape of operand, that an epilogue can have."""

import numpy as np
import pytest
import scipy.special
from matmuls import TYPES, tiles, with_epilogue
from programs import run_kernels

from xeschedule import Matmul
from xeschedule.kinds.matmul.epilogue import SCALAR_OPS
from xeschedule.program.expr import Constant
from xeschedule.program.ops import apply, arith, compare, convert

UNARY = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10")},
    **{name: getattr(np, name) for name in ("log1p", "sqrt", "cbrt", "floor", "ceil", "trunc")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "tanh")},
    "acosh": np.arccosh,
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
    "absf": np.abs,
    "negf": np.negative,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "roundeven": np.rint,
}
BINARY = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "maximumf": np.maximum,
    "minimumf": np.minimum,
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
    "powf": np.power,
    "atan2": np.arctan2,
    "copysign": np.copysign,
}
FULL_NAMES = {name.split(".")[1]: name for name in SCALAR_OPS}


def run(problem, epilogue, inputs, given=None):
    """`inputs` is a list of (axes, dtype, array). A and B make the sum the first of them."""
    (axes, _, init), *others = inputs
    program = with_epilogue(problem, epilogue, [each[:2] for each in others], axes)
    assert len(program.dispatches) == 1
    arrays = {"init": init} | {f"x{index}": each[2] for index, each in enumerate(others)}
    return run_kernels(program, arrays, given or tiles(8, 16))["out"].astype(np.float64)


def f32(value):
    return Constant(value, "f32")


def test_the_tables_here_cover_every_op():
    tested_below = {"extf", "truncf", "cmpf", "select", "andi", "ori", "xori", "fma"}
    assert UNARY.keys() | BINARY.keys() | tested_below == FULL_NAMES.keys()


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_each_op_matches_numpy(dtype):
    """One kernel for them all: row i keeps the result of op i."""
    names = [*UNARY, *BINARY, "fma"]
    shape = (len(names), 32)
    x = np.broadcast_to(np.linspace(-1.25, 2.625, 32), shape).astype(np.float32)
    y = np.broadcast_to(np.resize([0.75, -2, 3, np.nan, 1.5], 32), shape).astype(TYPES[dtype])

    def epilogue(total, second, row):
        value = first = convert(total, dtype)
        for index, name in enumerate(names):
            operands = [first, second, first][: 1 if name in UNARY else 2 if name in BINARY else 3]
            result = apply(FULL_NAMES[name], dtype, *operands)
            value = arith("select", compare("ogt", row, f32(index - 0.5)), result, value)
        return value

    rows = np.arange(len(names), dtype=np.float32)
    inputs = [("mn", "f32", x), ("mn", dtype, y), ("m", "f32", rows)]
    got = run(Matmul(*shape, 32), epilogue, inputs)

    x, y = x[0].astype(np.float64), y[0].astype(np.float64)
    functions = UNARY | BINARY | {"fma": lambda x, y: x * y + x}
    tolerance = {"f32": 2e-6, "f16": 2**-10, "bf16": 2**-7}[dtype]
    for name, results in zip(names, got, strict=True):
        with np.errstate(all="ignore"):
            want = functions[name](x) if name in UNARY else functions[name](x, y)
        np.testing.assert_allclose(results, want, rtol=tolerance, atol=1e-7, err_msg=name)


def test_erf_is_within_a_few_units_in_the_last_place():
    special = [0, 1, -1, 4, 1e-30, -1e30, np.inf, -np.inf, np.nan]
    x = np.append(np.linspace(-6, 6, 64 * 256 - len(special)), special).astype(np.float32)
    inputs = [("mn", "f32", x.reshape(64, 256))]
    got = run(Matmul(64, 256, 32), lambda x: apply("math.erf", "f32", x), inputs).astype(np.float32)
    want = scipy.special.erf(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_array_max_ulp(got.ravel()[:-1], want[:-1], 3)
    assert np.isnan(got[-1, -1])


def test_comparisons_join():
    x = np.broadcast_to(np.arange(32, dtype=np.float32), (8, 32))

    def epilogue(x):
        between = arith("andi", compare("ogt", x, f32(4)), compare("olt", x, f32(9)))
        chosen = arith("ori", between, compare("ogt", x, f32(27)))
        return arith("select", arith("xori", chosen, Constant(1, "i1")), f32(-1), x)

    got = run(Matmul(8, 32, 32), epilogue, [("mn", "f32", x)])
    np.testing.assert_array_equal(got, np.where((x > 4) & (x < 9) | (x > 27), x, -1))


@pytest.mark.parametrize(
    ("sizes", "dtype", "given"),
    [
        ((64, 64, 32), "f32", tiles(32, 32, 16, 16, 32)),  # a square tile hides a missed transpose
        ((44, 72, 64), "bf16", tiles(16, 96, 8, 32, 32, group_m=2)),
        ((1, 32, 32), "f16", tiles(8, 32, 8, 16, 16)),
    ],
)
def test_operands_along_any_axes(sizes, dtype, given):
    rng, size = np.random.default_rng(0), dict(zip("mnkb", (*sizes, 2), strict=True))
    inputs, want = [], 0
    for index, axes in enumerate(["bmn", "", "b", "m", "n", "bm", "bn", "mn", "bmn"]):
        kind = dtype if index else "f32"
        array = rng.integers(-9, 10, [size[axis] for axis in axes]).astype(TYPES[kind])
        inputs.append((axes, kind, np.asarray(array)))
        want = 2 * want + array.astype(float).reshape([size[a] if a in axes else 1 for a in "bmn"])

    def epilogue(value, *elements):
        for element in elements:
            value = arith("addf", arith("addf", value, value), convert(element, "f32"))
        return value

    np.testing.assert_array_equal(run(Matmul(*sizes, batch=2), epilogue, inputs, given), want)


@pytest.mark.parametrize("sizes", [(16, 32, 32), (13, 40, 40)])
def test_a_sum_starts_from_one_buffer_and_is_stored_to_another(sizes):
    x = np.arange(sizes[0] * sizes[1], dtype=np.float32).reshape(sizes[:2])
    np.testing.assert_array_equal(run(Matmul(*sizes), lambda x: x, [("mn", "f32", x)]), x)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_each_step_of_a_16_bit_chain_is_rounded(dtype):
    x = np.linspace(1, 9, 256, dtype=np.float32).reshape(8, 32)
    narrow, big = TYPES[dtype], Constant(256, dtype)

    def epilogue(x):
        value = apply("math.floor", dtype, apply("math.exp", dtype, convert(x, dtype)))
        return convert(arith("subf", arith("addf", value, big), big), "f32")

    grown = np.floor(np.exp(x.astype(narrow).astype(np.float64)).astype(narrow))
    want = (grown + narrow(256)) - narrow(256)
    np.testing.assert_array_equal(
        run(Matmul(8, 32, 32), epilogue, [("mn", "f32", x)]), want.astype(float)
    )
