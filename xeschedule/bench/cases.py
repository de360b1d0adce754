"""The fixed matrix: every kind, type, layout and knob, and the hardware's edges."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from xeschedule.driver.loading import load_payload, payload_from_text
from xeschedule.kinds.attention.problem import Attention
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.reduction.problem import LayerNorm, RMSNorm, Softmax
from xeschedule.payloads.payload import Payload
from xeschedule.payloads.problem import Problem

# As PyTorch computes them: the result has the type of the inputs, and overwrites C.
PLAIN: dict[str, Any] = {"out_dtype": "f16", "accumulate": False}
LINEAR: dict[str, Any] = {
    "dtype": "bf16",
    "out_dtype": "bf16",
    "accumulate": False,
    "transpose_b": True,
}
HEADS: dict[str, Any] = {"heads": 32, "kv_heads": 8, "dtype": "bf16", "causal": True}
SQUARE = Matmul(4096, 4096, 4096, **PLAIN)

_GENERIC = """
func.func @f(%x: tensor<{0}>) -> tensor<{1}> {{
  %empty = tensor.empty() : tensor<{1}>
  %zero = arith.constant 0 : i32
  %y = {2}
  return %y : tensor<{1}>
}}"""
_OPERANDS = "ins(%x : tensor<{0}>) outs(%empty : tensor<{1}>)"


@dataclass(frozen=True)
class Case:
    """`subject` is a problem, or the text of a module with one kernel."""

    group: str
    subject: Problem | str
    given: Mapping[str, int] = field(default_factory=dict)
    is_quick: bool = False

    def payload(self) -> Payload:
        if isinstance(self.subject, str):
            return payload_from_text(self.subject.encode(), "<bench>")
        return load_payload(self.subject)


def matrix(quick: bool) -> list[Case]:
    cases = [*_matmuls(), *_knobs(), *_edges(), *_rows(), *_attention(), *_generic()]
    return [case for case in cases if case.is_quick or not quick]


def _keys(**values: int) -> dict[str, int]:
    return {f"auto_{name}": value for name, value in values.items()}


def _matmuls() -> Iterator[Case]:
    for size in (1024, 2048, 4096, 8192):
        yield Case("sizes", Matmul(size, size, size, **PLAIN), is_quick=size in (1024, 4096))
    for rows in (1, 2, 4, 8, 64, 512, 4096):
        yield Case("sizes", Matmul(rows, 14336, 4096, **LINEAR), is_quick=rows in (1, 512))
    for sizes in ((8192, 4096, 1536), (1, 1024, 4096), (128, 4096, 6144), (77, 3072, 768)):
        yield Case("sizes", Matmul(*sizes, **LINEAR))
    yield Case("layouts", Matmul(4096, 128, 4096, batch=8, **PLAIN))
    for a, b in ((False, True), (True, False), (True, True)):
        problem = Matmul(4096, 4096, 4096, transpose_a=a, transpose_b=b, **PLAIN)
        yield Case("layouts", problem, is_quick=not b)
    for name in ("relu", "gelu", "silu"):
        problem = Matmul(2048, 2048, 2048, bias=True, activation=name)
        yield Case("epilogues", problem, is_quick=name == "gelu")
    types: list[dict[str, Any]] = [
        {"dtype": "bf16"},
        {"dtype": "i8", "out_dtype": "i32"},
        {"dtype": "f32"},
        {"dtype": "f32", "precision": "tf32"},
        {"weights": "i8"},
        {"weights": "u4"},
        {"weights": "u4", "dtype": "bf16", "group_size": 32},
    ]
    for each in types:
        yield Case("types", Matmul(2048, 2048, 2048, accumulate=False, **each), is_quick=True)
        yield Case("types", Matmul(1, 4096, 4096, accumulate=False, transpose_b=True, **each))


def _knobs() -> Iterator[Case]:
    usual = _keys(wg_d0=256, wg_d1=256, sg_d0=32, sg_d1=64, k=32, nb_prefetch=1)
    for change in (
        _keys(nb_prefetch=0),
        _keys(nb_prefetch=3, nb_prefetch_b=2),
        _keys(k=16),
        _keys(group_m=4),
        _keys(barrier=1),
        _keys(keep_descriptors=1),
        _keys(load_a_d0=8, load_a_d1=16, load_b_d0=16, load_b_d1=16),
        _keys(prefetch_a_d0=8, prefetch_a_d1=16, prefetch_b_d0=8, prefetch_b_d1=16),
        _keys(wg_d0=128, sg_d1=32),
        _keys(wg_d0=128, wg_d1=128, sg_d1=32, grf=128),
        _keys(wg_d0=64, wg_d1=128, sg_d1=32),
        _keys(wg_d0=64, wg_d1=512),
        _keys(wg_d0=64, wg_d1=64, sg_d0=16, sg_d1=16),
    ):
        is_quick = not change.keys().isdisjoint(_keys(barrier=1, keep_descriptors=1, grf=128))
        yield Case("knobs", SQUARE, usual | change, is_quick)
    for parts in (1, 4):
        yield Case("knobs", Matmul(8, 1024, 8192, **LINEAR), _keys(split_k=parts), parts > 1)
    for copies in (0, 1):
        problem = Matmul(2048, 2048, 2048, transpose_a=True, **PLAIN)
        yield Case("knobs", problem, _keys(copy_a=copies), not copies)


def _edges() -> Iterator[Case]:
    """An odd K, rows narrower than a 2-D block load takes, one element, and the widest pitch."""
    yield Case("edges", Matmul(77, 130, 333), is_quick=True)
    yield Case("edges", Matmul(77, 130, 333, transpose_a=True, transpose_b=True, bias=True))
    yield Case("edges", Matmul(33, 70, 131, dtype="i8", out_dtype="i32", transpose_b=True))
    yield Case("edges", Matmul(3, 70, 131, weights="u4", transpose_b=True))
    yield Case("edges", Matmul(4096, 3, 5, **PLAIN), is_quick=True)
    yield Case("edges", Matmul(1, 1, 1))
    yield Case("edges", Matmul(2, 2**23, 2, **PLAIN), is_quick=True)


def _rows() -> Iterator[Case]:
    yield Case("rows", Softmax(4096, 4096), is_quick=True)
    yield Case("rows", Softmax(2**18, 33, dtype="f32"))
    yield Case("rows", Softmax(1, 2**20, dtype="f32"), is_quick=True)
    yield Case("rows", Softmax(256, 2**16), _keys(row_parts=1))
    yield Case("rows", LayerNorm(8192, 768, dtype="bf16"), is_quick=True)
    yield Case("rows", LayerNorm(8192, 256), _keys(wg_rows=8, row_lanes=8, lane_d1=2))
    yield Case("rows", RMSNorm(2048, 16384, dtype="bf16"))
    yield Case("rows", RMSNorm(1, 4096, dtype="bf16"), is_quick=True)


def _attention() -> Iterator[Case]:
    for size in (64, 80, 128, 256):
        yield Case("attention", Attention(2048, 2048, size, **HEADS), is_quick=size == 128)
    for keys in (1000, 32768):
        yield Case("attention", Attention(1, keys, 128, **HEADS), is_quick=keys > 1000)
    yield Case("attention", Attention(577, 577, 64, batch=8, heads=12))
    for given in (
        _keys(wg_queries=64, sg_queries=8, key_step=64, nb_prefetch=0),
        _keys(wg_queries=128, sg_queries=8, key_step=32, split_keys=2, grf=128),
    ):
        yield Case("attention", Attention(1024, 4096, 64, heads=8), given)


def _generic() -> Iterator[Case]:
    def module(x: str, y: str, op: str) -> str:
        return _GENERIC.format(x, y, op.format(x, y, operands=_OPERANDS.format(x, y)))

    for dtype in ("f16", "bf16", "f32", "f64"):
        shape = f"4096x4099x{dtype}"
        exponential = module(shape, shape, "linalg.exp {operands} -> tensor<{1}>")
        yield Case("generic", exponential, is_quick=dtype == "f16")
    for dtype in ("i1", "i8", "f16", "i64"):
        x, y = f"4096x2048x{dtype}", f"2048x4096x{dtype}"
        turned = module(x, y, "linalg.transpose {operands} permutation = [1, 0]")
        yield Case("generic", turned, is_quick=dtype == "f16")
    columns = module(
        "65536x256xi32",
        "256xi32",
        "linalg.fill ins(%zero : i32) outs(%empty : tensor<{1}>) -> tensor<{1}>\n"
        "  %sums = linalg.reduce {{ arith.addi }} ins(%x : tensor<{0}>) outs(%y : tensor<{1}>)"
        " dimensions = [0]",
    ).replace("return %y", "return %sums")
    yield Case("generic", columns, is_quick=True)
    yield Case("generic", columns, _keys(lane_d0=1, lane_d1=1, lane_k=4, k_lanes=16, wg_lanes=64))
