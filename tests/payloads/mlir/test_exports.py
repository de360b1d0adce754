"""What torch-mlir writes, against what PyTorch computed; and the payloads that we ship."""

import json

import numpy as np
import pytest
from programs import run_kernels, simulate
from reader_support import assert_matches_recording, integers, matmuls, read
from support import CASES, ROOT, cli
from upstream import run_on_host

from xeschedule.driver.loading import load_payload
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.mlir_support import find

PYTORCH = sorted((CASES / "pytorch").glob("*.mlir"))
EXPORTS = [path.with_suffix(".mlir") for path in sorted((CASES / "exports").glob("*.npz"))]
# Between them these use every kind of view, a padded scratch buffer, and the rarer scalar ops.
ON_THE_DEVICE = ["film", "gelu_tanh_bf16", "hidden_and_final", "scores", "shared_a", "vectors"]


def stem(path):
    return path.stem


@pytest.mark.parametrize("path", PYTORCH + EXPORTS, ids=stem)
def test_one_kernel_for_each_matmul_gives_what_pytorch_did(path):
    payload = load_payload(path)
    ops = find(payload.module, "linalg.matmul", "linalg.batch_matmul")
    assert len(payload.program.dispatches) == (1 if path.stem == "matvec" else len(ops))
    assert_matches_recording(simulate, payload.program, path)


@pytest.mark.parametrize(
    "path", PYTORCH + [path for path in EXPORTS if path.stem in ON_THE_DEVICE], ids=stem
)
def test_the_kernels_give_what_pytorch_did(path):
    assert_matches_recording(run_kernels, load_payload(path).program, path)


def linear(m, n, k, dtype="f16", **more):
    return Matmul(m, n, k, dtype=dtype, out_dtype=dtype, accumulate=False, transpose_b=True, **more)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("pytorch/linear_gelu", linear(77, 128, 64, bias=True, activation="gelu")),
        ("pytorch/mlp_bf16", linear(64, 128, 64, "bf16", bias=True, activation="relu")),
        ("exports/gelu_tanh_bf16", linear(5, 12, 20, "bf16", bias=True, activation="gelu")),
        ("exports/swiglu_bf16", linear(15, 12, 20, "bf16", activation="silu")),
        ("exports/leaky_relu", linear(5, 12, 20, bias=True)),
        ("exports/linear_4d", linear(30, 12, 20, activation="relu")),
        ("exports/matvec", linear(1, 15, 20)),
        ("exports/shared_b", Matmul(15, 12, 20, out_dtype="f16", accumulate=False)),
        ("exports/grouped_heads", Matmul(15, 7, 8, out_dtype="f16", accumulate=False, batch=2)),
    ],
)
def test_the_problem_summarizes_the_first_kernel(name, problem):
    assert matmuls(load_payload(CASES / f"{name}.mlir").program)[0].problem == problem


@pytest.mark.parametrize("name", ["softmax", "convolution", "head_mask"])
def test_an_export_without_a_recording_gives_what_upstream_does(name):
    text = (CASES / "exports" / f"unrecorded_{name}.mlir").read_text().replace("@main", "@f")
    program = read(text)
    arrays = {name: x.astype(np.float16) for name, x in integers(program).items()}
    result = simulate(program, arrays)["result0"]
    expected = run_on_host(text, arrays.values(), [np.zeros_like(result)])[-1]
    np.testing.assert_allclose(result, expected, atol=2e-3)


@pytest.mark.parametrize("path", sorted((ROOT / "payloads").glob("*.mlir")), ids=stem)
def test_every_ready_payload_runs(path):
    done = cli("run", path, "--device", "cpu", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["correct"] is True
