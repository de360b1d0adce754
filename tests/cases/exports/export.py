"""Write the files in this folder. Needs torch 2.13 and torch-mlir 20261001; the tests do not."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch_mlir import fx

X, X3, W, BIAS = (5, 20), (3, 5, 20), (12, 20), (12,)
Q, K = (2, 3, 5, 8), (2, 3, 7, 8)


class Function(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.function = forward

    def forward(self, *arguments):
        return self.function(*arguments)


def after_linear(activation):
    return lambda x, w, bias: activation(F.linear(x, w, bias)), X, W, BIAS


def residual_block(x, first, up, down):
    y = F.linear(x, first)
    return y + F.linear(F.gelu(F.linear(y, up)), down)


def hidden_and_final(x, first, second):
    hidden = F.linear(x, first).relu()
    return hidden, F.linear(hidden, second)


def swiglu(x, gate, up, down):
    return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)


MODELS = {
    "linear_1d": (F.linear, (20,), W, BIAS),
    "linear_4d": (lambda x, w: F.linear(x, w).relu(), (2, *X3), W),
    "gelu_tanh_bf16": after_linear(lambda y: F.gelu(y, approximate="tanh")),
    "clamp_bf16": after_linear(lambda y: y.clamp(-0.3, 0.7)),
    "leaky_relu": after_linear(F.leaky_relu),
    "mish": after_linear(F.mish),
    "threshold": after_linear(lambda y: y * (y > 0.1) + 1 / (y * y + 1)),
    "tril": after_linear(torch.tril),
    "transposed_result": after_linear(torch.t),
    "split_heads": after_linear(lambda y: y.view(5, 3, 4).transpose(0, 1)),
    "addmm": (lambda c, a, b: torch.addmm(c, a, b, alpha=0.5, beta=2), (5, 12), X, (20, 12)),
    "scores": (lambda q, k, mask: q @ k.transpose(-1, -2) / 8**0.5 + mask, Q, K, (5, 7)),
    "grouped_heads": (torch.matmul, Q, (2, 1, 8, 7)),
    "shared_a": (torch.matmul, X, (3, 20, 12)),
    "shared_b": (torch.matmul, X3, (20, 12)),
    "matvec": (torch.matmul, X3, (20,)),
    "einsum": (lambda a, b: torch.einsum("bik,bjk->bij", a, b), X3, (3, 7, 20)),
    "vectors": (lambda x, w, r, c, s: F.linear(x, w) * r + c.exp() - s, X, W, (5, 1), (1, 12), ()),
    "film": (lambda x, w, p, q: F.linear(x, w) * (1 + p) + q, X3, W, (3, 1, 12), (3, 5, 1)),
    "residual_block": (residual_block, X3, W, (18, 12), (12, 18)),
    "hidden_and_final": (hidden_and_final, X, W, (10, 12)),
    "swiglu_bf16": (swiglu, X3, W, W, (10, 12)),
    "token_mixer": (lambda x, w, v: F.linear(F.linear(x, w).mT, v), X3, W, (9, 5)),
    "batch_norm": (
        lambda: nn.Sequential(
            nn.Flatten(), nn.Linear(20, 12), nn.BatchNorm1d(12), nn.PReLU(12), nn.Linear(12, 1)
        ),
        (5, 4, 5),
    ),
    "unrecorded_softmax": after_linear(lambda y: y.softmax(-1)),
    "unrecorded_convolution": (lambda: nn.Conv2d(3, 4, 3), (1, 3, 8, 8)),
    "unrecorded_head_mask": (lambda q, k, mask: q @ k.mT + mask, Q, K, (2, 1, 5, 7)),
}

for name, (make, *shapes) in MODELS.items():
    torch.manual_seed(0)
    dtype = torch.bfloat16 if name.endswith("bf16") else torch.float16
    model = (make() if len(shapes) == 1 else Function(make)).to(dtype).eval()
    arguments = [(torch.randn(shape) / 2).to(dtype) for shape in shapes]
    path = Path(__file__).with_name(f"{name}.mlir")
    path.write_text(str(fx.export_and_import(model, *arguments, output_type="linalg-on-tensors")))
    if not name.startswith("unrecorded"):
        with torch.no_grad():
            results = model(*arguments)
        groups = {"arg": arguments, "result": results if isinstance(results, tuple) else [results]}
        arrays = {f"{k}{i}": x.float().numpy() for k in groups for i, x in enumerate(groups[k])}
        np.savez_compressed(path.with_suffix(".npz"), **arrays)
