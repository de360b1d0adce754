"""Execute softmax and the norms on the CPU, and compare them with NumPy in f64."""

import random
import re

import ml_dtypes
import numpy as np
import pytest
import stock_llvm
from matmuls import TYPES, cpu_session
from programs import run_kernels
from stock import apply_stock, bf16_as_half
from support import cli

import xeschedule as xs
from xeschedule.driver.loading import load_payload

PROBLEMS = (xs.Softmax, xs.LayerNorm, xs.RMSNorm)


def inputs_of(problem, mean=0.0, deviation=1.0):
    rng, buffers = np.random.default_rng(0), load_payload(problem).program.buffers
    arrays = {name: rng.normal(size=each.shape) for name, each in buffers.items() if name != "y"}
    arrays["x"] = mean + deviation * arrays["x"]
    return {name: array.astype(TYPES[problem.dtype]) for name, array in arrays.items()}


def expected(problem, inputs):
    x, weight, bias = (np.asarray(inputs.get(n, 0), float) for n in ("x", "weight", "bias"))
    with np.errstate(all="ignore"):
        if isinstance(problem, xs.Softmax):
            weights = np.exp(x - x.max(1, keepdims=True))
            return weights / weights.sum(1, keepdims=True)
        x = x - x.mean(1, keepdims=True) if isinstance(problem, xs.LayerNorm) else x
        return x / np.sqrt((x * x).mean(1, keepdims=True) + problem.eps) * weight + bias


def assert_close(problem, found, inputs, slack=2e-6):
    info, wanted = ml_dtypes.finfo(found.dtype), expected(problem, inputs)
    floor = float(info.smallest_subnormal) if isinstance(problem, xs.Softmax) else slack
    np.testing.assert_allclose(
        found.astype(float), wanted, rtol=float(info.eps) + 1e-5, atol=max(floor, 1e-37)
    )


def run(problem, inputs, **given):
    params = {f"auto_{name}": value for name, value in given.items()}
    return run_kernels(load_payload(problem).program, inputs, params)["y"]


@pytest.mark.parametrize("seed", range(18))
def test_a_drawn_tiling_is_right(seed):
    pick = random.Random(seed).choice
    lanes = pick([1, 2, 8, 16, 32, 128, 1024])
    problem = PROBLEMS[seed % 3](
        pick([1, 3, 17, 64]),
        pick([1, 2, 7, 33, 64, 257, 1000, 5003]),
        dtype=pick(list(TYPES)),
        out_dtype=pick([None, None, *TYPES]),
    )
    given = {"row_lanes": lanes, "lane_d1": pick([1, 2, 4, 8, 16]), "row_parts": pick([1, 1, 2, 8])}
    inputs = inputs_of(problem)
    found = run(problem, inputs, wg_rows=pick([1, 2, 16]) if lanes <= 16 else 1, **given)
    assert_close(problem, found, inputs)


@pytest.mark.parametrize(
    ("problem", "launches"),
    [(xs.Softmax(1, 2**20), 2), (xs.LayerNorm(2**20, 3), 1), (xs.RMSNorm(3, 16384), 1)],
    ids=str,
)
def test_the_default_takes_one_long_row_or_a_million_short_ones(problem, launches):
    kernel, inputs = xs.compile(problem, device="cpu"), inputs_of(problem)
    assert [each.kind for each in kernel.build.launches] == ["reduction"] * launches
    assert_close(problem, kernel(**inputs), inputs, slack=1e-4)


WAYS = {
    "held": {"row_lanes": 64, "row_parts": 1},
    "streamed": {"row_lanes": 4, "row_parts": 1},
    "split": {"row_lanes": 16, "row_parts": 4},
}


@pytest.mark.parametrize("way", WAYS)
def test_softmax_takes_large_logits_infinities_and_nan(way):
    problem = xs.Softmax(8, 1003, dtype="f32")
    x = (inputs := inputs_of(problem, deviation=3))["x"]
    x[0] += 1e4
    x[1] -= 1e30
    x[2, :900] = x[3] = x[7, 1:] = -np.inf
    x[4, 500], x[5, -1], x[6, 77] = np.inf, np.nan, 3e38
    assert_close(problem, run(problem, inputs, **WAYS[way]), inputs)


@pytest.mark.parametrize("way", WAYS)
def test_the_variance_survives_a_large_mean(way):
    problem = xs.LayerNorm(4, 1003, dtype="f32")
    inputs = inputs_of(problem, mean=1e4)
    inputs["x"][1, 0], inputs["x"][2, 5] = 0, np.nan
    # The mean itself is rounded to 2^-11, and the squares of the elements to 8.
    assert_close(problem, run(problem, inputs, **WAYS[way]), inputs, slack=1e-2)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize(("columns", "most"), [(16384, 1), (16384 * 4, 2)])
def test_a_row_is_read_once_and_a_long_one_twice(problem, columns, most):
    problem = problem(2048, columns)
    text, params = str(xs.lower(problem, stop_at="vectorized")), xs.compile(problem).params
    x = re.search(r"(%\w+) = memref.reinterpret_cast %arg0 ", text)[1]
    loads = text.count(f".load {x}[")
    steps = columns // (params["auto_row_lanes"] * params["auto_lane_d1"])
    assert (loads, text.count("scf.for ")) == ((steps, 0) if most == 1 else (2, 2))


@pytest.mark.parametrize(
    "problem",
    [
        xs.Softmax(8, 96, dtype="f32"),
        xs.Softmax(4, 1024, dtype="bf16"),
        xs.LayerNorm(6, 768),
        xs.RMSNorm(8, 64, out_dtype="f32"),
    ],
    ids=str,
)
def test_stock_llvm_23_takes_the_schedule_through_xegpu(mlir_opt_23, tmp_path, problem):
    text, program = (
        apply_stock(tmp_path, 23, problem.flags(), "xegpu-wg"),
        load_payload(problem).program,
    )
    assert "xegpu.load_nd" in text
    session, inputs = cpu_session(program), inputs_of(problem)
    session.upload(inputs)
    session.launch(session.load(bf16_as_half(stock_llvm.lower(text, list(program.buffers)))))
    assert_close(problem, session.download(["y"])["y"], inputs)


def test_a_module_of_one_row_has_a_schedule_too(mlir_opt_23, tmp_path):
    problem, path = xs.RMSNorm(1, 1024), tmp_path / "row.mlir"
    path.write_text(str(xs.build_payload(problem)))
    text, program = apply_stock(tmp_path, 23, [path], "xegpu-wg"), load_payload(problem).program
    session, inputs = cpu_session(program), inputs_of(problem)
    session.upload(inputs)
    session.launch(session.load(stock_llvm.lower(text, list(program.buffers))))
    assert_close(problem, session.download(["y"])["y"], inputs)


SOFTMAX = """
!M = memref<8x64xf32> !T = tensor<8x64xf32>
func.func @f(%x: !M, %y: !M) {
  %t = bufferization.to_tensor %x restrict : !M to !T
  %e = tensor.empty() : !T
  %s = linalg.softmax dimension(1) ins(%t : !T) outs(%e : !T) -> !T
  bufferization.materialize_in_destination %s in restrict writable %y : (!T, !M) -> ()
  return
}"""


def test_stock_llvm_23_takes_linalg_softmax_to_the_last_stage(mlir_opt_23, tmp_path):
    (path := tmp_path / "softmax.mlir").write_text(SOFTMAX)
    text, final = (apply_stock(tmp_path, 23, [path], stage) for stage in ("xegpu-wg", "final"))
    serialized = stock_llvm.mlir_opt(23, final, "--gpu-module-to-binary=format=isa")
    problem = xs.Softmax(8, 64, dtype="f32")
    session, inputs = cpu_session(load_payload(problem).program), inputs_of(problem)
    session.upload(inputs)
    session.launch(session.load(stock_llvm.launch_of(text, serialized, ["x", "y"])))
    assert_close(problem, session.download(["y"])["y"], inputs)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run --sizes 4", "softmax takes 2 sizes: --sizes ROWS COLUMNS"),
        ("run --sizes 4 4 --eps 1", "--eps is for --op layer-norm or rms-norm"),
        ("run --sizes 4 4 --dtype i8", "unknown dtype"),
        ("run --sizes 4 4 --set auto_row_lanes=48", "(try 32 or 64)"),
        ("run --sizes 4 4 --set auto_row_lanes=32 --set auto_wg_rows=2", "try auto_wg_rows=1"),
        ("emit --sizes 8 64 --schedule", "write it for LLVM 23"),
        ("emit --sizes 8 100 --schedule --llvm 23", "rows of 100 are no multiple of 16"),
    ],
)
def test_an_error_names_the_way_out(words, message):
    done = cli(*words.split(), "--op", "softmax")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_a_norm_is_explained_tuned_and_run_from_its_tuned_file(tmp_path):
    words, path = xs.RMSNorm(40, 576, eps=1e-6).flags(), tmp_path / "tuned.yaml"
    assert "GB/s" in cli("explain", *words).stdout
    options = ("--backend", "model", "--trials", 3, "--workers", 1, "--study", tmp_path / "s.db")
    assert cli("tune", *words, *options, "-o", path).returncode == 0
    assert "result   correct" in cli("run", *words, "--params", path).stdout
