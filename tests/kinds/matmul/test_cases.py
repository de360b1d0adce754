"""Tilings that must work, and the faults that other Xe compilers have had."""

import re
import subprocess
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from matmuls import assert_correct, compiled, cpu_session, execute, random_inputs, tiles
from support import cli

from xeschedule import Matmul
from xeschedule.codegen.native import build_native
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.kind import MatmulKind
from xeschedule.runtime.software.builtins import BUILTINS
from xeschedule.targets import TARGETS

# lighthouse's first default, and three rows of its tuned table.
MUST_WORK = [
    ((4096,) * 3, tiles(256, 256, 32, 32, 32, 32, 16, 32, 16, 8, 32, 8, 16, 1, 1, 128)),
    ((4096,) * 3, tiles(256, 256, 64, 32, 32, 32, 32, 32, 32, 16, 16, 16, 16, 1, 1, 256)),
    ((1024,) * 3, tiles(128, 256, 32, 64, 32, 32, 16, 16, 32, 8, 32, 16, 16, 1, 1, 256)),
    ((32768, 32768, 32), tiles(256, 256, 64, 32, 16, 8, 16, 16, 16, 8, 16, 8, 32, 2, 1, 256)),
]


def corner(kernel, group):
    tile = MatmulKind().tile_of(kernel.dispatch.spec, kernel.params, group)
    return 0, tile["m"].start, tile["n"].start


def builtins_of(kernel):
    return {name.decode() for name in re.findall(rb"_Z\d+intel_\w+", kernel.launch.spirv)}


def assert_valid(spirv_val, kernel):
    done = subprocess.run([spirv_val], input=kernel.launch.spirv, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("given", [given for _, given in MUST_WORK])
def test_a_known_tiling_is_exact(given):
    problem = Matmul(256, 512, 96, bias=True, activation="relu")
    assert_correct(problem, compiled(problem, given).launch)


@pytest.mark.parametrize(("sizes", "given"), MUST_WORK)
def test_a_known_tiling_is_valid_and_builds_without_scratch(ocloc, spirv_val, sizes, given):
    kernel = compiled(Matmul(*sizes), given)
    assert_valid(spirv_val, kernel)
    assert builtins_of(kernel) <= BUILTINS.keys()
    for target in ("b580", "b70"):
        stats = build_native(kernel.launch, TARGETS[target]).stats
        assert (stats.registers, stats.scratch_bytes) == (given["auto_grf"], 0)


def test_the_rarer_features_are_valid_spirv_too(spirv_val):
    flags = {"dtype": "bf16", "out_dtype": "bf16", "transpose_a": True, "transpose_b": True}
    problem = Matmul(77, 50, 100, batch=2, bias=True, activation="gelu", **flags)
    assert_valid(spirv_val, compiled(problem, tiles(48, 96, 16, 32, 32, group_m=2)))


@pytest.mark.parametrize(
    ("problem", "given"),
    [
        (Matmul(32, 32, 36), {}),
        (Matmul(32, 32, 32), tiles(k=32)),
        (Matmul(40, 32, 64), tiles(32, 32)),
        (Matmul(1, 32, 64), tiles(k=16, nb_prefetch=1)),
        (Matmul(64, 40, 64, bias=True), {}),
        (Matmul(33, 32, 40, batch=2), {}),
        (Matmul(64, 64, 64, transpose_b=True), tiles(32, 32, k=16)),
        (Matmul(1, 1, 1, bias=True, out_dtype="f16"), {}),
        (Matmul(24, 512, 32), tiles(24, 512, 24, 16, 16)),  # more subgroups in a row than k
    ],
    ids=lambda value: str(value) if isinstance(value, Matmul) else "",
)
def test_what_went_wrong_elsewhere_is_exact(problem, given):
    assert_correct(problem, compiled(problem, given).launch)


@pytest.mark.parametrize(
    ("given", "limit"),
    [
        (tiles(load_a_d0=64, load_a_d1=16), "at most 32 rows"),
        (tiles(256, 256, 32, 32, grf=256), "at most 32"),
        (tiles(128, 128, 128, 128), "needs 1036 registers"),
    ],
)
def test_what_the_hardware_cannot_do_is_refused(tmp_path, given, limit):
    done = cli("compile", "-o", tmp_path / "out", *(f"--set={k}={v}" for k, v in given.items()))
    assert done.returncode == 2
    assert limit in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("given", "transpose"),
    [
        (tiles(64, 64, 32, 32, 32, 32, 32, 32, 32, 8, 16, 8, 16, 1), False),  # 16 shares for 4
        (tiles(64, 64, 32, 32, 32, 32, 32, 32, 32, 16, 32, 8, 64, 2, 3), False),
        (tiles(96, 96, 32, 32, 32, 16, 16, 16, 16, 48, 2, 32, 24, 1), True),
    ],
)
def test_prefetches_cover_each_tile_as_far_ahead_as_asked(given, transpose):
    steps, size = 4, given["auto_wg_d0"]
    problem = Matmul(size, size, 32 * steps, transpose_a=transpose, transpose_b=transpose)
    kernel, session = compiled(problem, given), cpu_session(program_of(problem))
    messages = [each for each in session.trace(session.load(kernel)) if each.kind == "prefetch"]
    for name, k_is_rows in (("a", transpose), ("b", not transpose)):
        operand = kernel.params.operand(name, problem)
        sent = [each for each in messages if each.buffer == name]
        covered = {
            (row, column) if k_is_rows else (column, row)
            for m in sent
            for row, column in product(range(m.y, m.y + m.rows), range(m.x, m.x + m.columns))
        }
        assert covered == set(product(range(32 * (steps + operand.distance)), range(size)))
        assert {(each.rows, each.columns) for each in sent} == {operand.prefetch_message}


@pytest.mark.parametrize(
    ("loads", "wanted"),
    [
        ((32, 32, 32, 32), {"read_16b_32r16x2c", "read_transform_16b_32r16x2c"}),
        ((8, 32, 16, 16), {"read_16b_8r16x2c", "read_transform_16b_16r16x1c"}),
        # Here B's loads and prefetches have the same shape.
        ((32, 16, 16, 32), {"read_16b_32r16x1c", "read_transform_16b_16r16x2c"}),
    ],
)
def test_loads_are_the_messages_that_were_asked_for(loads, wanted):
    given = tiles(128, 256, 32, 64, 32, *loads, 8, 32, 16, 16, 1)
    names = builtins_of(compiled(Matmul(256, 256, 256, accumulate=False), given))
    assert {m[0] for name in names if (m := re.search(r"read_\w+?x\dc", name))} == wanted


def test_bias_and_relu_leave_the_k_loop_as_it_is(ocloc):
    plain, fused = (
        build_native(compiled(Matmul(4096, 4096, 4096, **fields)).launch, TARGETS["b580"]).stats
        for fields in ({}, {"bias": True, "activation": "relu"})
    )
    assert plain.looped
    assert fused.messages_per_dpas == plain.messages_per_dpas <= 5 / 32
    assert fused.scratch_bytes == 0


@pytest.mark.parametrize("out_dtype", ["f16", "bf16"])
def test_a_narrow_result_is_rounded_to_nearest_even_and_keeps_nan(out_dtype):
    problem = Matmul(8, 32, 32, out_dtype=out_dtype, activation="relu", accumulate=False)
    inputs = {name: np.zeros_like(array) for name, array in random_inputs(problem).items()}
    exact = 2048 if out_dtype == "f16" else 256  # from here on, only even numbers are left
    inputs["a"][:, :2] = 1
    inputs["b"][0], inputs["b"][1, :5] = exact, [0, 1, 2, 3, np.nan]
    result = execute(problem, compiled(problem).launch, inputs).astype(np.float32)
    np.testing.assert_array_equal(result[0, :5] - exact, [0, 0, 2, 4, np.nan])


def test_grouped_workgroups_write_where_the_host_expects():
    problem = Matmul(40, 48, 32)
    kernel = compiled(problem, tiles(8, 16, 8, 16, 32, group_m=3))
    session = cpu_session(program_of(problem))
    writes = [each for each in session.trace(session.load(kernel)) if each.kind == "write"]
    assert all((0, each.y, each.x) == corner(kernel, each.group) for each in writes)
    walk = [corner(kernel, (x, y, 0))[1:] for y in range(5) for x in range(3)]
    assert walk[:4] == [(0, 0), (8, 0), (16, 0), (0, 16)]
    assert sorted(walk) == list(product(range(0, 40, 8), range(0, 48, 16)))


@pytest.mark.parametrize("problem", [Matmul(2**24, 16, 32), Matmul(1, 1, 1, batch=2**16)], ids=str)
def test_the_largest_grids_compile(problem):
    kernel = compiled(problem, tiles(8, 16))
    assert kernel.launch.groups == (1, -(-problem.m // 8), problem.batch or 1)


@pytest.mark.parametrize(
    "problem",
    [
        Matmul(4096, 4096, 4096, bias=True, activation="gelu"),
        Matmul(1, 4096, 4096, dtype="bf16", transpose_b=True),
        Matmul(8, 14336, 4096, dtype="bf16", transpose_b=True),
        Matmul(77, 3072, 768, bias=True, activation="gelu"),
        Matmul(1024, 50257, 768),
        Matmul(4096, 128, 4096, batch=32),
    ],
    ids=str,
)
def test_a_real_models_shape_has_no_scratch_and_passes_the_check(ocloc, problem):
    """Scratch is read from the binary itself, so that a fault of the reader cannot hide it."""
    binary = build_native(compiled(problem).launch, TARGETS["b580"]).binary
    assert not re.search(b"spill_size|private_size", binary)
    cpu_session(program_of(Matmul(8, 16, 32)))
    done = cli("run", *problem.flags(), "--target", "b580", "--device", "cpu")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("k", [256, 1056])
def test_a_short_k_loop_is_not_unrolled_into_spills(ocloc, k):
    stats = build_native(
        compiled(Matmul(512, 512, k), tiles(128, 256, 64, 32, 32)).launch, TARGETS["b580"]
    ).stats
    assert (stats.looped, stats.scratch_bytes) == (True, 0)


def test_the_same_input_gives_the_same_bytes_however_often():
    """LLVM's SPIR-V back end carries state from one kernel to the next."""
    problems = [Matmul(8, 16, 64), Matmul(8, 48, 96, bias=True)] * 8
    assert len({compiled(each, tiles(8, 16, 8, 16, 16)).launch.spirv for each in problems}) == 2


def test_the_comparison_can_fail():
    problem = Matmul(32, 32, 32)
    with pytest.raises(AssertionError, match="Mismatched"):
        assert_correct(problem, compiled(replace(problem, transpose_b=True)).launch)
