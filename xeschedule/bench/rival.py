"""The same problems in PyTorch's own kernels, to be timed beside ours."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xeschedule.kinds.attention.problem import Attention
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.reduction.problem import LayerNorm, RMSNorm, Softmax
from xeschedule.payloads.problem import Problem
from xeschedule.verify.timing import queued_seconds


def sees_gpu() -> bool:
    try:
        import torch
    except ImportError:
        return False
    return torch.xpu.is_available()


def rival_seconds(problem: Problem, flushed_bytes: int, device: str = "xpu") -> float | None:
    """As `queued_seconds` times ours. None where PyTorch has no one op for the problem."""
    import torch

    if (op := op_of(problem, device)) is None:
        return None
    junk = torch.randn(flushed_bytes // 4, device=device)
    return queued_seconds(op, junk.sum, getattr(torch, device).synchronize)


def op_of(problem: Problem, device: str) -> Callable[[], Any] | None:
    import torch
    from torch.nn import functional

    p: Any = problem
    dtype = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}.get(p.dtype)
    if dtype is None or getattr(p, "out_dtype", None) not in (None, p.dtype):
        return None

    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, dtype=dtype, device=device)

    if isinstance(p, Matmul):
        if p.accumulate or p.bias or p.activation or p.weights or p.precision:
            return None
        batch = [p.batch] if p.batch else []
        a = random(*batch, p.k, p.m).mT if p.transpose_a else random(*batch, p.m, p.k)
        b = random(*batch, p.n, p.k).mT if p.transpose_b else random(*batch, p.k, p.n)
        return lambda: a @ b
    if isinstance(p, Attention):
        if p.causal and p.queries not in (1, p.keys):  # PyTorch aligns its mask with the first key.
            return None
        q = random(p.batch, p.heads, p.queries, p.head_dim)
        k, v = (random(p.batch, p.kv_heads or p.heads, p.keys, p.head_dim) for _ in "kv")
        options: dict[str, Any] = {"is_causal": p.causal and p.queries > 1, "scale": p.scale}
        return lambda: functional.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)
    x, weight, bias = random(p.rows, p.columns), random(p.columns), random(p.columns)
    return {
        Softmax: lambda: x.softmax(-1),
        LayerNorm: lambda: functional.layer_norm(x, [p.columns], weight, bias, p.eps),
        RMSNorm: lambda: functional.rms_norm(x, [p.columns], weight, p.eps),
    }[type(p)]
