"""Execute kernels on the CPU and compare them with NumPy, with none of the product's checker."""

import math
import random

import ml_dtypes
import numpy as np
from support import missing

from xeschedule import Matmul
from xeschedule.codegen.compiler import build_program
from xeschedule.errors import MissingToolError
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.kind import MatmulKind
from xeschedule.kinds.matmul.knobs import KEYS
from xeschedule.kinds.matmul.rules import violations
from xeschedule.payloads.graph import Computed, Graph
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Constant
from xeschedule.program.indices import Axis
from xeschedule.program.loops import reduce
from xeschedule.program.ops import arith, convert
from xeschedule.program.shapes import shape_of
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


def with_epilogue(problem, epilogue, inputs, init=None):
    """A program of `epilogue(sum, *elements)`. Each input is its axes among bmn, and its type."""
    graph, sizes = Graph("payload"), {"b": problem.batch, "m": problem.m, "n": problem.n}
    axes = {name: Axis(name, size) for name, size in (sizes | {"k": problem.k}).items() if size}

    def element(name, along, dtype):
        indices = [axes[axis] for axis in along if axis in axes]
        return graph.argument(Buffer(name, shape_of(indices), dtype))[indices]

    a, b = (convert(element(*each, "f16"), "f32") for each in (("a", "bmk"), ("b", "kn")))
    start = element("init", init, "f32") if init else Constant(0, "f32")
    elements = [element(f"x{index}", *each) for index, each in enumerate(inputs)]
    outer = [axes[axis] for axis in "bmn" if axis in axes]
    total = Computed(outer, reduce("arith.addf", [axes["k"]], arith("mulf", a, b), start))
    result = Computed(outer, epilogue(total[outer], *elements))
    graph.result(Buffer("out", result.shape, result.dtype), result)
    return partition(graph, [MatmulKind()])
