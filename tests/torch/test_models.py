"""Whole models run with no fallback, as close to f32 as eager mode is in the same 16-bit type."""

import copy
import subprocess
import sys

import pytest
import small_models
import torch
from support import ROOT

from xeschedule.torch import record, stats, to_device

OPTIONS = {"fallback": False, "device": "cpu"}


def compiled(model):
    to_device(model, "cpu")
    model.forward = torch.compile(model.forward, backend="xeschedule", options=OPTIONS)
    return model


@pytest.mark.parametrize("family", small_models.FAMILIES, ids=lambda family: family.__name__)
@torch.no_grad()
def test_the_error_is_no_greater_than_eager_modes(family):
    dtype = torch.float16 if family in (small_models.bert, small_models.whisper) else torch.bfloat16
    model, inputs = family()
    model = model.to(dtype).eval()

    def output(model, dtype):
        given = {name: x.to(dtype) if x.is_floating_point() else x for name, x in inputs.items()}
        return model(**given)[0].float()

    exact = output(copy.deepcopy(model).float(), torch.float32)
    eager, ours = output(model, dtype), output(compiled(model), dtype)
    assert (ours - exact).norm() <= 1.5 * (eager - exact).norm()


@torch.no_grad()
def test_decoding_uploads_no_weight_or_cache_and_builds_few_kernels():
    model, inputs = small_models.llama(layers=3)
    model = model.half().eval()
    settings = {"do_sample": False, "min_new_tokens": 20, "max_new_tokens": 20}
    want, snapshots = model.generate(**inputs, **settings), []

    def snapshot(_, scores):
        snapshots.append(stats())
        return scores

    with record() as recording:
        got = compiled(model).generate(**inputs, **settings, logits_processor=[snapshot])
    assert got.tolist() == want.tolist()
    assert len(recording.graphs) == 3  # The prompt, one token at a fixed length, and all others.
    *_, earlier, last = snapshots
    assert last.kernels_built == snapshots[2].kernels_built
    assert last.bytes_to_device - earlier.bytes_to_device <= 16  # A token and its position.
    assert last.launches - earlier.launches <= 3 * 15  # for three blocks, and all around them


def test_a_second_process_builds_no_kernel():
    script = """if True:
        import sys, xeschedule
        assert "torch" not in sys.modules
        import torch
        options = {"device": "cpu"}
        f = torch.compile(lambda x: x.sin() * 0.123, backend="xeschedule", options=options)
        x = torch.arange(7.0)
        torch.testing.assert_close(f(x), x.sin() * 0.123)
        print(xeschedule.torch.stats().kernels_built)
    """
    command = [sys.executable, "-c", script]
    assert [int(subprocess.check_output(command, cwd=ROOT)) for _ in range(2)] == [1, 0]
