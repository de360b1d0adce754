"""What torch-mlir writes, against what PyTorch computed; and the payloads that we ship."""

import json

import pytest
from reader_support import assert_matches_recording, run_kernels, simulate
from support import CASES, ROOT, cli

from xeschedule.errors import UnsupportedError
from xeschedule.mlir_support import find
from xeschedule.driver.loading import load_payload
from xeschedule.kinds.matmul.problem import Matmul

PYTORCH = sorted((CASES / "pytorch").glob("*.mlir"))
EXPORTS = [path.with_suffix(".mlir") for path in sorted((CASES / "exports").glob("*.npz"))]
# Between them these use every kind of view, a padded scratch buffer, and the rarer scalar ops.
ON_THE_DEVICE = ["film", "gelu_tanh_bf16", "hidden_and_final", "scores", "shared_a", "vectors"]


def stem(path):
    return path.stem


@pytest.mark.parametrize("path", PYTORCH + EXPORTS, ids=stem)
def test_one_layer_for_each_matmul_gives_what_pytorch_did(path):
    payload = load_payload(path)
    matmuls = find(payload.module, "linalg.matmul", "linalg.batch_matmul")
    assert len(payload.program.layers) == (1 if path.stem == "matvec" else len(matmuls))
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
def test_the_problem_summarizes_the_first_layer(name, problem):
    assert load_payload(CASES / f"{name}.mlir").program.layers[0].problem == problem


@pytest.mark.parametrize(
    ("name", "op", "cause"),
    [
        ("softmax", "linalg.generic", "softmax"),
        ("convolution", "linalg.conv_2d_nchw_fchw", "convolution"),
        ("head_mask", "linalg.batch_matmul", "arg2 is permuted or broadcast"),
    ],
)
def test_a_refusal_names_the_op_on_its_line(name, op, cause):
    path = CASES / "exports" / f"refused_{name}.mlir"
    with pytest.raises(UnsupportedError, match=cause) as refusal:
        load_payload(path)
    line, named, _ = str(refusal.value).removeprefix(f"{path}:").split(": ", 2)
    assert named == op
    assert op in path.read_text().splitlines()[int(line) - 1]


@pytest.mark.parametrize("path", sorted((ROOT / "payloads").glob("*.mlir")), ids=stem)
def test_every_ready_payload_runs(path):
    done = cli("run", path, "--device", "cpu", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["correct"] is True
