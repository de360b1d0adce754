"""Every arith and math op on every type, executed. One kernel holds all the results of a type."""

import itertools

import numpy as np
import pytest
from programs import run_kernels

from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import FLOATS, ITEM_BYTES, numpy_type
from xeschedule.program.evaluate import evaluate
from xeschedule.program.expr import collect
from xeschedule.program.indices import Axis
from xeschedule.program.loops import COMBINERS, Load, reduce
from xeschedule.program.ops import PREDICATES, apply, arith, compare
from xeschedule.program.program import Program
from xeschedule.program.spec import Dispatch, Operand, View

INTEGERS = ("i1", "i8", "i16", "i32", "i64")
BITS = {dtype: 1 if dtype == "i1" else 8 * size for dtype, size in ITEM_BYTES.items()}
SPECIAL = [
    0.0,
    -0.0,
    1,
    -1,
    0.5,
    -0.5,
    2.5,
    -3.5,
    3,
    0.1,
    1e-3,
    -17.25,
    200,
    np.inf,
    -np.inf,
    np.nan,
]
# Each of these lies just off a tie of a narrower type, so rounding twice gets it wrong.
NEAR_TIES = [1 + 2**-8 + 2**-40, 1 + 2**-11 + 2**-40, -(1 + 3 * 2**-8 - 2**-40), 1e300]
WHOLE = [0, 1, -1, 2, -2, 3, 7, -7, 100, 127, -128, 2**15, 2**31, -(2**63)]
WHOLE += [2**24 + 2**16 + 1, 2**60 + 2**52 + 1, -(2**60 + 2**52 + 1), 2**63 - 1]
EXACT_MATH = "absf ceil floor round roundeven trunc"
MATH = """exp exp2 expm1 log log2 log10 log1p sqrt rsqrt cbrt sin cos tan sinh cosh tanh asin acos
atan asinh acosh atanh erf erfc"""
ULPS = 16  # that OpenCL allows its least accurate function


def operand(name, dtype, *axes):
    return Load(Operand(name, View.dense(dtype, [axis.size for axis in axes])), dtype, axes)


def run(axes, results, arrays, params):
    """The kernel's results, each beside NumPy's."""
    stores = [operand(f"out{at}", each.dtype, *axes) for at, each in enumerate(results)]
    buffers = {
        load.source.buffer: Buffer(load.source.buffer, load.source.view.shape, load.dtype, access)
        for access, loads in (("read", collect(Load, *results)), ("write", stores))
        for load in loads
    }
    program = Program("ops", buffers, (Dispatch.of("generic", axes, stores, results),))
    found = run_kernels(
        program, {name: arrays[name] for name in program.buffers if name in arrays}, params
    )
    for at, result in enumerate(results):
        yield found[f"out{at}"], evaluate(result, axes, lambda source: arrays[source.buffer])


def check(axes, results, arrays, inexact=(), params=None):
    wrong = []
    pairs = run(axes, results, arrays, params or {"auto_lane_d1": 2})
    for result, (found, wanted) in zip(results, pairs, strict=True):
        is_right = found == wanted
        if result.dtype in FLOATS:
            got, exact = found.astype(np.float64), wanted.astype(np.float64)
            is_right &= np.signbit(got) == np.signbit(exact)
            if result in inexact:
                with np.errstate(all="ignore"):
                    ulp = abs(np.spacing(wanted).astype(np.float64))
                    is_right |= abs(got - exact) <= ulp * (ULPS if BITS[result.dtype] > 16 else 1)
            is_right |= np.isnan(got) & np.isnan(exact)
        if not is_right.all():
            at = np.argmin(is_right)
            inputs = [array[at] for array in arrays.values()]
            wrong.append(
                f"{result.label} {result.dtype} of {inputs}: {found[at]}, not {wanted[at]}"
            )
    assert not wrong, "\n".join(wrong)


def pairs_of(values, dtype):
    with np.errstate(all="ignore"):
        values = np.array(values) & 1 if dtype == "i1" else np.array(values)
        x, y = np.array(list(itertools.product(values, repeat=2))).T.astype(numpy_type(dtype))
    axis = Axis("i", len(x))
    return axis, {"x": x, "y": y}, operand("x", dtype, axis), operand("y", dtype, axis)


@pytest.mark.parametrize("dtype", FLOATS)
def test_ops_on_floats(dtype):
    axis, arrays, x, y = pairs_of(SPECIAL + NEAR_TIES, dtype)
    arrays["n"] = (np.arange(axis.size) % 7 - 3).astype(np.int32)
    arrays["small"] = (np.arange(axis.size) / 3.7).astype(numpy_type(dtype))
    n, small = operand("n", "i32", axis), operand("small", dtype, axis)
    inexact = [
        *(apply(f"math.{name}", dtype, x) for name in MATH.split()),
        *(apply(f"math.{name}", dtype, x, y) for name in ("powf", "atan2")),
        *(arith(name, x, y) for name in ("divf", "maxnumf", "minnumf")),  # either zero will do
        apply("math.fpowi", dtype, x, n),
        apply("math.fma", dtype, x, y, small),
    ]
    exact = [
        *(arith(name, x, y) for name in ("addf", "subf", "mulf", "remf", "maximumf", "minimumf")),
        *(apply(f"math.{name}", dtype, x) for name in EXACT_MATH.split()),
        *(apply(f"math.{name}", "i1", x) for name in ("isnan", "isinf", "isfinite")),
        *(compare(predicate, x, y) for predicate in PREDICATES["arith.cmpf"]),
        *(apply(f"arith.fpto{s}i", to, small) for s in "su" for to in INTEGERS[1:]),
        *(apply("arith.extf", to, x) for to in FLOATS if BITS[to] > BITS[dtype]),
        *(apply("arith.truncf", to, x) for to in FLOATS if BITS[to] < BITS[dtype]),
        arith("negf", x),
        arith("select", compare("olt", x, y), x, small),
        apply("math.copysign", dtype, x, y),
        apply("arith.bitcast", f"i{BITS[dtype]}", x),
    ]
    check([axis], exact, arrays)
    check([axis], inexact, arrays, inexact)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_ops_on_integers(dtype):
    axis, arrays, x, y = pairs_of(WHOLE, dtype)
    arrays["shift"] = (np.arange(axis.size) % BITS[dtype]).astype(numpy_type(dtype))
    # Division is undefined by zero, and of the lowest number by -1.
    arrays["divisor"] = np.where(np.isin(arrays["y"], (0, -1)), 5, arrays["y"])
    arrays["divisor"] = arrays["divisor"].astype(numpy_type(dtype))
    shift, divisor = operand("shift", dtype, axis), operand("divisor", dtype, axis)
    divisions = ["divui", "remui", "ceildivui"]
    if dtype != "i1":
        divisions += ["divsi", "remsi", "floordivsi", "ceildivsi"]
    wider = [to for to in INTEGERS if BITS[to] > BITS[dtype]]
    results = [
        *(apply(name, dtype, x, y) for name in sorted(COMBINERS) if name.endswith("i")),
        *(arith(name, x, divisor) for name in divisions),
        *(arith(name, x, shift) for name in ("shli", "shrsi", "shrui")),
        *(apply(f"math.{name}", dtype, x) for name in ("absi", "ctlz", "cttz", "ctpop")),
        *(compare(predicate, x, y) for predicate in PREDICATES["arith.cmpi"]),
        *(apply(f"arith.{s}itofp", to, x) for s in "su" for to in FLOATS),
        *(apply(f"arith.ext{s}i", to, x) for s in "su" for to in wider),
        *(apply("arith.trunci", to, x) for to in INTEGERS if BITS[to] < BITS[dtype]),
        *(apply(f"arith.index_cast{s}", "index", x) for s in ("", "ui")),
        *(apply("arith.bitcast", to, shift) for to in FLOATS if BITS[to] == BITS[dtype]),
        arith("subi", x, y),
        apply("math.ipowi", dtype, divisor, y),
    ]
    check([axis], results, arrays)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
def test_every_combiner_across_lanes(dtype):
    """Some rows are shorter than a subgroup's share, so that neutral terms take part."""
    rows, k, random = Axis("i", 6), Axis("k", 13), np.random.default_rng(0)
    x = random.choice([-2, -1, 1, 1, 2] if dtype != "i1" else [0, 1], (6, 13)).astype(float)
    x[0], x[1], x[2] = 1, -1, -0.0
    x[3, 5] = np.nan if dtype in FLOATS else 0
    term, init = operand("x", dtype, rows, k), operand("init", dtype, rows)
    names = sorted(name for name in COMBINERS if name.endswith("f") == (dtype in FLOATS))
    arrays = {"x": x.astype(numpy_type(dtype)), "init": x[:, 0].astype(numpy_type(dtype))}
    results = [reduce(name, [k], term, init) for name in names]
    check([rows], results, arrays, params={"auto_k_lanes": 16, "auto_lane_k": 2})
