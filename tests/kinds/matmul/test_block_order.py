"""Long epilogues: what they cost, that each block gets its own inputs, and that none spills."""

import numpy as np
import pytest
from matmuls import B580, tiles, with_epilogue
from programs import run_kernels

from xeschedule import Matmul
from xeschedule.codegen.compiler import build_program
from xeschedule.codegen.native import build_native
from xeschedule.driver.configure import choose_for_program
from xeschedule.kinds.matmul.contraction import contraction_of
from xeschedule.params.request import Request
from xeschedule.program.expr import Constant
from xeschedule.program.ops import apply, arith, convert

LARGE = Matmul(4096, 4096, 4096)


def function(name, x):
    return apply(f"math.{name}", "f32", x)


def mish(x):
    return arith("mulf", x, function("tanh", function("log1p", function("exp", x))))


def fan(x, width):
    """All of its `width` terms are live at once."""
    terms = [arith("addf", x, Constant(n + 1, "f32")) for n in range(width)]
    for term in [*terms, *terms]:
        x = arith("mulf", x, term)
    return x


def cost(epilogue):
    return contraction_of(with_epilogue(LARGE, epilogue, []).dispatches[0].spec).epilogue_cost


def test_the_cost_follows_from_the_ops():
    assert (cost(lambda x: x).instructions, cost(lambda x: x).registers) == (0, 0)
    assert cost(mish).is_long and not cost(lambda x: function("erf", x)).is_long
    assert cost(lambda x: fan(x, 9)).registers == cost(lambda x: fan(x, 4)).registers + 5 * 8


@pytest.mark.parametrize(
    ("problem", "given"),
    [
        (Matmul(45, 100, 70, batch=2), tiles(48, 96, 24, 48, 16, split_k=2)),
        (Matmul(20, 40, 16), tiles(32, 32, 16, 32, 16)),
        (Matmul(2, 70, 40), tiles(8, 64, 8, 32, 16)),
    ],
    ids=["split", "one step", "two rows"],
)
def test_a_loop_over_blocks_gives_each_its_own_inputs(problem, given):
    def epilogue(total, matrix, row, column):
        scaled = arith("mulf", function("tanh", arith("addf", total, matrix)), column)
        return arith("addf", scaled, convert(row, "f32"))

    program = with_epilogue(problem, epilogue, [("bmn", "f32"), ("n", "f16"), ("m", "f32")], "bmn")
    random = np.random.default_rng(0)
    x = {name: random.integers(-2, 3, each.shape) / 4 for name, each in program.buffers.items()}
    del x["out"]
    want = np.tanh(x["init"] + x["a"] @ x["b"] + x["x0"]) * x["x2"][:, None] + x["x1"]
    np.testing.assert_allclose(run_kernels(program, x, given)["out"], want, atol=1e-6)


@pytest.mark.parametrize("epilogue", [mish, lambda x: fan(x, 16)], ids=["mish", "fan"])
def test_the_default_does_not_spill(epilogue, ocloc):
    program = with_epilogue(LARGE, epilogue, [])
    build = build_program(program, choose_for_program(program, B580, Request.of({})), B580)
    assert build_native(build.launches[0], B580).stats.scratch_bytes == 0
