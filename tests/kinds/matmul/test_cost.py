"""The cost model against the hardware's limits and published timings, and its defaults."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matmuls import compiled
from support import need_tool

from xeschedule.codegen.native import build_native
from xeschedule.driver.configure import choose_for_program
from xeschedule.errors import InputError
from xeschedule.kinds.fitting import fit
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.coefficients import FITTED
from xeschedule.kinds.matmul.cost import estimate, estimate_table
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.space import completions
from xeschedule.params.request import Request
from xeschedule.targets import TARGETS

B580, B60, B70 = (TARGETS[name] for name in ("b580", "b60", "b70"))
LARGE = Matmul(4096, 4096, 4096)
TILES = {"auto_wg_d0": 256, "auto_wg_d1": 256, "auto_sg_d0": 32, "auto_sg_d1": 64, "auto_k": 32}
sizes = st.integers(1, 64) | st.integers(1, 2**16)
targets = st.sampled_from(list(TARGETS.values()))


def price(problem, target, **values):
    return estimate(problem, choose(problem, target, values, strict=False), target)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.builds(Matmul, sizes, sizes, sizes, batch=st.none() | st.integers(1, 64)), targets)
def test_nothing_beats_the_roofline(problem, target):
    space = completions(problem, {})
    tflops = estimate_table(problem, space, target)
    least_bytes = 2 * problem.k * (problem.m + problem.n) + 8 * problem.m * problem.n
    roof = problem.flops / (least_bytes * (problem.batch or 1)) * target.bandwidth_gbs / 1e3
    assert tflops.min() > 0
    assert tflops.max() < min(roof, target.peak_tflops)
    assert estimate(problem, space[-1], target).tflops == pytest.approx(tflops[-1])


@pytest.mark.parametrize(("distance", "published"), [(0, 65), (1, 89.4), (3, 89.9)])
def test_prefetch_distance_on_b580(distance, published):
    result = price(LARGE, B580, **TILES, auto_nb_prefetch=distance)
    assert result.tflops == pytest.approx(published, rel=0.06)
    assert result.bound == "dpas"


@pytest.mark.parametrize(("m", "micros"), [(1, 78), (64, 78), (128, 85), (256, 118), (512, 235)])
def test_few_rows_on_b60(m, micros):
    result = price(Matmul(m, 4096, 4096, out_dtype="f16", accumulate=False), B60)
    assert result.seconds * 1e6 == pytest.approx(micros, rel=0.12)
    assert (result.bound == "memory") == (m <= 128)


def test_a_compiled_kernel_outranks_the_guess_at_spills():
    params = choose(LARGE, B70, TILES | {"auto_k": 64})
    guessed, clean, spilling = (estimate(LARGE, params, B70, size) for size in (None, 0, 2048))
    assert guessed.bound == "spills"
    assert guessed.tflops < spilling.tflops < clean.tflops
    assert (clean.spilled_registers, spilling.spilled_registers) == (0, 32)


def test_what_cannot_be_built_is_still_priced():
    huge = {"auto_wg_d0": 128, "auto_wg_d1": 128, "auto_sg_d0": 128, "auto_sg_d1": 128}
    with pytest.raises(InputError, match="1036 registers"):
        choose(LARGE, B70, huge)
    assert price(LARGE, B70, **huge).bound == "spills"


def test_ragged_edges_and_idle_cores_cost_time():
    full, ragged = (price(Matmul(m, 1280, 4096), B580, **TILES) for m in (1024, 1025))
    assert (full.waves, ragged.waves) == (1, 1.25)
    assert ragged.seconds > 1.5 * full.seconds


def test_grouping_saves_memory_traffic():
    plain, grouped = (price(LARGE, B580, **TILES, auto_group_m=rows) for rows in (1, 4))
    assert grouped.terms["memory"] < plain.terms["memory"]


def test_the_fit_recovers_coefficients_from_their_own_timings():
    problem = Matmul(8192, 4096, 1536, accumulate=False)
    points = completions(problem, {"auto_grf": 256})[::53]
    truth = dataclasses.replace(FITTED, packed_bytes=70, l2_bytes=90)

    def speeds(coefficients):
        return estimate_table(problem, points, B70.calibrated(coefficients))

    fitted = fit(FITTED, lambda trial: np.log(speeds(truth) / speeds(trial)))
    assert (fitted.packed_bytes, fitted.l2_bytes) == pytest.approx((70, 90), rel=0.1)


def test_small_tiles_are_priced_above_the_measured_one_which_is_the_default():
    default = choose(LARGE, B580, {})
    assert (default.wg_d0, default.wg_d1) == (256, 256)
    tiles = ((256, 256, 32, 64), (128, 256, 32, 32), (128, 128, 32, 32), (64, 128, 32, 32))
    problem = dataclasses.replace(LARGE, out_dtype="f16", accumulate=False)
    best, *rest = (
        price(problem, B580, **dict(zip(TILES, (*x, 32), strict=True))).seconds for x in tiles
    )
    assert 1.4 * best < rest[0] < rest[1] < rest[2]


def test_the_default_at_4096_sends_few_messages():
    params = choose(LARGE, B580, {})
    messages = sum(
        t.load_messages + t.prefetch_messages for t in (params.operand(x, LARGE) for x in "ab")
    )
    assert messages / (params.sg_d0 * params.sg_d1 * params.k / 2048) <= 0.16


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 64), st.integers(1, 32), st.integers(1, 32), targets)
def test_defaults_divide_small_problems_and_prefetch(m, n, k, target):
    params = choose(Matmul(8 * m, 16 * n, 16 * k), target, {})
    assert (8 * m % params.wg_d0, 16 * n % params.wg_d1, 16 * k % params.k) == (0, 0, 0)
    assert (params.nb_prefetch > 0) == (k > 1)


def test_an_odd_tile_leaves_the_other_axes_dividing():
    params = choose(LARGE, B580, {"auto_wg_d0": 96})
    assert (params.wg_d0, 4096 % params.wg_d1, 4096 % params.k) == (96, 0, 0)


def test_an_error_names_its_kernel():
    program = program_of(LARGE)
    turned = program_of(Matmul(64, 64, 64, transpose_a=True))
    chain = dataclasses.replace(program, dispatches=program.dispatches + turned.dispatches)
    assert [each.k for each in choose_for_program(chain, B580, Request.of({"auto_k": 48}))] == [
        48
    ] * 2
    with pytest.raises(InputError, match=r"^kernel 2 \(matmul 64x64x64 .*auto_sg_d0=8"):
        choose_for_program(chain, B580, Request.of({"auto_sg_d0": 8, "auto_copy_a": 0}))


HEAVY = {"bias": True, "activation": "gelu", "out_dtype": "bf16"}


@pytest.mark.parametrize(
    ("problem", "target"),
    [
        (Matmul(4096, 4096, 4096, **HEAVY), "b580"),
        (Matmul(4096, 4096, 4096, **HEAVY, transpose_b=True), "pvc"),
        (Matmul(5040, 6720, 4800, **HEAVY, transpose_a=True), "b70"),
        (Matmul(11404, 80, 160, bias=True, activation="gelu"), "b580"),
        (Matmul(288, 3080, 256, dtype="bf16", bias=True), "b570"),
        (Matmul(77, 3072, 768, **HEAVY), "lnl"),
        (Matmul(1024, 2048, 16, **HEAVY, accumulate=False), "b70"),
        (Matmul(2048, 4096, 4096, out_dtype="f16", bias=True, transpose_a=True, batch=4), "pvc"),
        (Matmul(1, 4096, 4096, dtype="bf16", transpose_b=True), "b60"),
        (Matmul(8, 14336, 4096, dtype="bf16", transpose_b=True), "b50"),
        (Matmul(1024, 50257, 768, bias=True, activation="silu", out_dtype="f16"), "b570"),
    ],
    ids=str,
)
def test_defaults_do_not_spill(problem, target):
    need_tool("ocloc")
    target = TARGETS[target]
    kernel = compiled(problem, target=target)
    assert build_native(kernel.launch, target).stats.scratch_bytes == 0
