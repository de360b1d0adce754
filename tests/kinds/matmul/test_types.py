"""Matmuls of i8, f32 and tf32, and quantized weights, executed and compared with NumPy."""

import random
import subprocess

import numpy as np
import pytest
from graphs import Builder, matmul
from matmuls import TYPES
from programs import run_kernels
from support import CASES, cli

import xeschedule as xs
from xeschedule.driver.loading import load_payload
from xeschedule.kinds.matmul.contraction import contraction_of
from xeschedule.kinds.matmul.formats import k_unit
from xeschedule.kinds.registry import KINDS
from xeschedule.payloads.graph import computed, constant
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Constant
from xeschedule.program.indices import as_expr
from xeschedule.program.ops import apply, arith, compare, convert

FORMATS = [
    {"dtype": "i8", "out_dtype": "i32"},
    {"dtype": "f32"},
    {"dtype": "f32", "precision": "tf32"},
    {"weights": "i8", "dtype": "bf16", "group_size": 48},
    {"weights": "u4", "group_size": 32},
    {"weights": "u4", "dtype": "bf16"},
    {"dtype": "i8", "out_dtype": "f32"},
]


def arrays_of(problem):
    """On which every sum is exact. True f32 gets more bits than tf32 has."""
    rng, arrays = np.random.default_rng(0), {}
    for name, buffer in load_payload(problem).program.buffers.items():
        if name == "scales":
            values = rng.choice([-1, 0.5, 1.5], buffer.shape)
        elif buffer.dtype == "i8":
            values = rng.integers(-128, 128, buffer.shape)
        else:
            top = 2**13 if (name, buffer.dtype, problem.precision) == ("a", "f32", None) else 3
            values = rng.integers(-top, top + 1, buffer.shape)
        arrays[name] = values.astype({**TYPES, "i8": "i1", "i32": "i4"}[buffer.dtype])
    return arrays


def expected(problem, arrays):
    def logical(name, is_transposed):
        return arrays[name].swapaxes(-1, -2) if is_transposed else arrays[name]

    a, b = logical("a", problem.transpose_a).astype(float), logical("b", problem.transpose_b)
    if problem.weights == "u4":
        pairs = np.stack([b & 15, b >> 4 & 15], -2)
        b = pairs.reshape(*b.shape[:-2], -1, b.shape[-1])[..., : problem.k, :] - 8
    b = b.astype(float)
    if problem.weights:
        scales = logical("scales", problem.transpose_b).astype(float)
        b *= scales.repeat(problem.group_size, -2)[..., : problem.k, :]
    total = a @ b + problem.accumulate * arrays["c"] + arrays.get("bias", 0)
    return np.maximum(total, 0) if problem.activation else total


@pytest.mark.parametrize("seed", range(28))
def test_a_drawn_kernel_is_exact(seed):
    rng = random.Random(seed)
    problem = xs.Matmul(
        rng.choice([1, 2, 3, 17, 40]),
        rng.choice([1, 33, 64, 70]),
        rng.choice([1, 31, 128, 259, 512]),
        transpose_a=rng.random() < 0.25,
        transpose_b=seed // len(FORMATS) % 2 == 1,
        bias=rng.random() < 0.5,
        activation=rng.choice([None, "relu"]),
        accumulate=rng.random() < 0.5,
        batch=rng.choice([None, None, 1, 2]),
        **FORMATS[seed % len(FORMATS)],
    )
    is_f32 = problem.dtype == "f32"
    given = {
        "auto_sg_d0": 16 if is_f32 or problem.transpose_a else rng.choice([8, 16, 32]),
        "auto_sg_d1": rng.choice([16, 32] if is_f32 else [16, 32, 64]),
        "auto_k": k_unit(problem) * rng.choice([1, 2]),
        "auto_split_k": rng.choice([1, 1, 2]),
        "auto_nb_prefetch": rng.choice([0, 1, 2]),
        "auto_keep_descriptors": rng.choice([0, 0, 1]),
    }
    arrays = arrays_of(problem)
    found = run_kernels(load_payload(problem).program, arrays, given)["c"]
    np.testing.assert_array_equal(found, expected(problem, arrays))


def test_tf32_is_used_only_when_asked_for(tmp_path):
    module = xs.build_payload(xs.Matmul(16, 16, 16, dtype="f32", accumulate=False))
    a, b = np.full((16, 16), 1 + 2**-20, "f4"), np.eye(16, dtype="f4")
    for precision, wanted in ((None, 1 + 2**-20), ("tf32", 1)):
        assert (
            xs.compile(module, device="cpu", precision=precision)(arg0=a, arg1=b) == wanted
        ).all()
    (path := tmp_path / "f32.mlir").write_text(str(module))
    assert "f32->f32, tf32" in cli("run", path, "--precision", "tf32").stdout


@pytest.mark.parametrize(("name", "weights", "group"), [("int8", "i8", 128), ("int4", "u4", 64)])
def test_an_export_of_quantized_weights_is_one_kernel(name, weights, group):
    (dispatch,) = load_payload(CASES / "transformers" / f"{name}_linear.mlir").program.dispatches
    problem = contraction_of(dispatch.spec).problem
    assert (problem.weights, problem.group_size) == (weights, group)


@pytest.mark.parametrize("fields", FORMATS, ids=str)
def test_our_own_module_is_read_back_as_the_same_problem(fields):
    problem = xs.Matmul(24, 64, 384, transpose_b=True, **fields)
    payload = load_payload(xs.build_payload(problem), precision=problem.precision)
    (dispatch,) = payload.program.dispatches
    assert contraction_of(dispatch.spec).problem == problem


@pytest.mark.parametrize(("dtype", "rows", "k"), [("f16", 1, 96), ("bf16", 20, 160)])
def test_constant_weights_stay_packed_and_keep_their_zero_points_and_roundings(dtype, rows, k):
    """The high nibble comes first here, and the zero points are packed along N."""
    rng, builder = np.random.default_rng(0), Builder()
    packed, zeros = (rng.integers(-128, 128, s).astype("i1") for s in ((70, k // 2), (k // 32, 35)))
    scales = rng.normal(size=(k // 32, 70)).astype(TYPES[dtype])
    nodes = constant(packed, "i8"), constant(zeros, "i8"), constant(scales, dtype)

    def nibble(byte, place):
        high, low = arith("shrui", byte, Constant(4, "i8")), arith("andi", byte, Constant(15, "i8"))
        return arith("select", compare("eq", as_expr(place % 2), as_expr(0)), high, low)

    def weight(k, n):
        integer = arith(
            "subi", nibble(nodes[0][n, k // 2], k), nibble(nodes[1][k // 32, n // 2], n)
        )
        return arith("mulf", apply("arith.sitofp", dtype, integer), nodes[2][k // 32, n])

    x, a = builder.argument(rows, k, dtype=dtype)
    result = matmul(x, computed((k, 70), weight), "f32")
    builder.graph.result(Buffer("y", result.shape, "f32"), result)
    program = partition(builder.graph, KINDS)
    assert [each.spec.kind for each in program.dispatches] == ["matmul"]
    assert {each.dtype for each in program.buffers.values() if each.shape == packed.shape} == {"i8"}

    def unpacked(array):
        return np.stack([array >> 4 & 15, array & 15], -1).reshape(len(array), -1).astype("f4")

    b = (unpacked(packed).T - unpacked(zeros).repeat(32, 0)) * scales.astype("f4").repeat(32, 0)
    found = run_kernels(program, {"arg0": a})["y"]
    np.testing.assert_allclose(
        found, a @ b.astype(TYPES[dtype]).astype(float), rtol=1e-5, atol=1e-4
    )


def test_an_integer_sum_is_scaled_in_its_epilogue():
    builder = Builder()
    (x, a), (w, b) = builder.argument(9, 100, dtype="i8"), builder.argument(100, 70, dtype="i8")
    scale, s = builder.argument(70, dtype="f32")
    total = matmul(x, w, "i32")
    scaled = computed(
        total.shape,
        lambda i, j: convert(
            arith("mulf", apply("arith.sitofp", "f32", total[i, j]), scale[j]), "f16"
        ),
    )
    builder.check([scaled], [a @ b * s], "matmul", run_kernels)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--out-dtype i32", "i32 is for dtype i8"),
        ("--dtype i8 --out-dtype i32 --activation gelu", "no meaning in i32"),
        ("--precision tf32", "is for dtype f32"),
        ("--weights u4 --group-size 24", "not a multiple of 16"),
        ("--group-size 32", "give weights too"),
        ("--weights u4 --dtype f32", "an A of f16 or bf16"),
        ("--weights u4 --set auto_k=32", "auto_k=32 is not a multiple of 64"),
        ("--dtype i8 --transpose-a --set auto_copy_a=0", "needs auto_copy_a=1"),
        ("--sizes 8 32 97 --weights i8 --target pvc", "pad K with zeros, or store B as NxK"),
        ("--dtype f32 --schedule", "a matmul of f32 beyond bufferized"),
        ("--weights i8 --schedule --stop-at tiled", "quantized weights"),
    ],
)
def test_an_error_names_the_way_out(words, message):
    done = cli("emit", "--sizes", 64, 64, 128, *words.split())
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("fields", FORMATS[:5], ids=str)
def test_every_command_takes_it(ocloc, spirv_val, tmp_path, fields):
    words = xs.Matmul(32, 64, 256, **fields).flags()
    explained = cli("explain", *words, "--plot", tmp_path / "tiles.svg")
    assert "no spills" in explained.stdout, explained.stderr
    done = cli("compile", *words, "--native", "-o", tmp_path / "kernel")
    assert done.returncode == 0, done.stderr
    subprocess.run([spirv_val, tmp_path / "kernel" / "payload_kernel.spv"], check=True)
    assert "result   correct" in cli("run", *words).stdout


@pytest.mark.parametrize("fields", [{}, {"out_dtype": "bf16"}, *FORMATS[:2]], ids=str)
def test_one_row_has_no_vector_of_one_element(spirv_val, fields):
    spirv = xs.compile(xs.Matmul(1, 64, 256, **fields), {"auto_split_k": 2}).spirv
    subprocess.run([spirv_val, "-"], input=spirv, check=True)
