"""What `bench` times in PyTorch is the problem that it times in our kernels."""

import pytest
import torch

import xeschedule as xs
from xeschedule.bench.cases import HEADS, LINEAR
from xeschedule.bench.rival import op_of, rival_seconds


@pytest.mark.parametrize(
    ("problem", "shape"),
    [
        (xs.Matmul(3, 5, 7, transpose_a=True, batch=2, **LINEAR), (2, 3, 5)),
        (xs.Attention(1, 9, 32, **HEADS), (1, 32, 1, 32)),
        *((each(3, 5, dtype="bf16"), (3, 5)) for each in (xs.Softmax, xs.LayerNorm, xs.RMSNorm)),
    ],
    ids=str,
)
def test_it_gives_the_result_of_our_shape_and_type(problem, shape):
    result = op_of(problem, "cpu")()
    assert (result.shape, result.dtype) == (shape, torch.bfloat16)
    assert rival_seconds(problem, 2**12, "cpu") < 0.1


def test_what_pytorch_has_no_op_for_is_not_timed():
    assert rival_seconds(xs.Matmul(8, 8, 8), 2**12, "cpu") is None
