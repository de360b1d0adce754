"""The PyTorch examples of the README and the docs."""

import copy

import torch
from support import blocks

import xeschedule.torch


def test_the_readmes_model_runs_in_our_kernels():
    before, names = xeschedule.torch.stats(), {}
    exec(blocks("README.md", "python")[1].replace("y = model(", "y = model(x := "), names)
    after, eager = xeschedule.torch.stats(), copy.copy(names["model"])
    assert after.launches > before.launches and after.fallbacks == before.fallbacks
    del eager.forward
    with torch.no_grad():
        torch.testing.assert_close(names["y"], eager(names["x"]), atol=0.06, rtol=0.02)


def test_the_guides_model_is_shown_dumped_and_tuned(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(*blocks("docs/pytorch.md", "python"), {})
    assert "layer-norm" in capsys.readouterr().out
    assert (tmp_path / "model.yaml").exists() and list(tmp_path.glob("stages/*/*/*-xevm.mlir"))
