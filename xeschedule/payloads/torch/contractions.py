"""Matmuls, convolutions, pooling and attention. The kinds find their own in these expressions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from xeschedule.errors import UnsupportedError
from xeschedule.payloads.attention import attention
from xeschedule.payloads.graph import Node
from xeschedule.payloads.torch.elementwise import add, multiply
from xeschedule.payloads.torch.movement import padded
from xeschedule.payloads.torch.reductions import combined
from xeschedule.payloads.torch.table import lowers
from xeschedule.payloads.torch.tensors import Call, Tensor, scalar
from xeschedule.program.expr import Expr
from xeschedule.program.indices import Axis, Index, Size, as_expr, least, most, product
from xeschedule.program.ops import arith, compare


def _dot(call: Call, axes: Sequence[Axis], x: Expr, y: Expr) -> Expr:
    return combined("sum", axes, multiply(x, y), call.wide)


def _scaled(call: Call, x: Expr, factor: float) -> Expr:
    return x if factor == 1 else multiply(x, scalar(factor, call.wide))


@lowers("addmm.default", "baddbmm.default")
def _addmm(
    call: Call, bias: Tensor | None, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1
) -> Node:
    k = Axis("k", a.shape[-1])

    def element(*at: Index) -> Expr:
        x, y = a.at([*at[:-1], k], call.wide), b.at([*at[:-2], k, at[-1]], call.wide)
        total = _scaled(call, _dot(call, [k], x, y), alpha)
        return add(total, _scaled(call, bias.at(at, call.wide), beta)) if bias and beta else total

    return call.result(element, call.wide)


@lowers("mm.default", "bmm.default", "_int_mm.default")
def _mm(call: Call, a: Tensor, b: Tensor) -> Node:
    return _addmm(call, None, a, b)


class Window:
    """What slides over the last dimensions of a convolution's or a pool's input."""

    def __init__(self, sizes: Sequence[Size], *given: Sequence[int] | int) -> None:
        self.axes = [Axis(f"w{n}", size) for n, size in enumerate(sizes)]
        self.stride, self.padding, self.dilation = (_each(x, len(sizes)) for x in given)

    def indices(self, at: Sequence[Index]) -> list[Index]:
        """Into the padded input, for the result's element `at`."""
        steps = zip(at[-len(self.axes) :], self.stride, self.axes, self.dilation, strict=True)
        return [i * stride + w * dilation for i, stride, w, dilation in steps]

    def pad(self, call: Call, x: Tensor, value: float) -> Tensor:
        rank = len(self.axes)
        steps = zip(call.shape[-rank:], self.stride, self.axes, self.dilation, strict=True)
        reach = [(n - 1) * stride + (w.size - 1) * dilation + 1 for n, stride, w, dilation in steps]
        shape = [*x.shape[:-rank], *map(most, reach, x.shape[-rank:])]
        return Tensor(padded(x.node, shape, self.padding, scalar(value, x.dtype)), x.dtype)


def _each(given: Sequence[int] | int, rank: int) -> list[int]:
    values = [given] if isinstance(given, int) else list(given)
    return values * rank if len(values) == 1 else values


@lowers("convolution.default")
def _convolution(
    call: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Node:
    if transposed:
        raise UnsupportedError("it is transposed")
    window, channel = (
        Window(weight.shape[2:], stride, padding, dilation),
        Axis("c", weight.shape[1]),
    )
    image = window.pad(call, x, 0)

    def element(n: Index, out: Index, *at: Index) -> Expr:
        first = out // (weight.shape[0] // groups) * channel.size
        pixel = image.at([n, first + channel, *window.indices(at)], call.wide)
        axes = [channel, *window.axes]
        total = _dot(call, axes, pixel, weight.at([out, *axes], call.wide))
        return add(total, bias.at([out], call.wide)) if bias else total

    return call.result(element, call.wide)


def _pooled(name: str, call: Call, image: Tensor, window: Window, at: Sequence[Index]) -> Expr:
    pixel = image.at([*at[:-2], *window.indices(at)], call.wide)
    return combined(name, window.axes, pixel, call.wide)


@lowers("max_pool2d_with_indices.default")
def _max_pool(
    call: Call,
    x: Tensor,
    size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] | int = 0,
    dilation: Sequence[int] | int = 1,
    ceil_mode: bool = False,
) -> list[Node | None]:
    """It has no indices, which only the gradient needs."""
    window = Window(_each(size, 2), stride or size, padding, dilation)
    lowest = -math.inf if x.dtype.is_floating_point else torch.iinfo(x.dtype).min
    image = window.pad(call, x, lowest)
    return [call.result(lambda *at: _pooled("max", call, image, window, at), call.wide), None]


@lowers("avg_pool2d.default")
def _average_pool(
    call: Call,
    x: Tensor,
    size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] | int = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Node:
    window = Window(_each(size, 2), stride or size, padding, 1)
    image = window.pad(call, x, 0)

    def count(i: Index, length: Size, w: Axis, stride: int, padding: int) -> Index:
        start, margin = i * stride - padding, padding if count_include_pad else 0
        return least(start + w.size, length + margin) - most(start, -margin)

    def element(*at: Index) -> Expr:
        counts = map(count, at[-2:], x.shape[-2:], window.axes, window.stride, window.padding)
        divisor = scalar(divisor_override or product(counts), call.wide)
        name = "divf" if call.wide.is_floating_point else "divsi"
        return arith(name, _pooled("sum", call, image, window, at), divisor)

    return call.result(element, call.wide)


@lowers("_scaled_dot_product_flash_attention_for_cpu.default")
def _attention(
    call: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> list[Node | None]:
    """It has no log-sum-exp, which only the gradient needs."""
    if dropout_p:
        raise UnsupportedError("it has dropout")
    if scale is None and not isinstance(q.shape[-1], int):
        raise UnsupportedError("its head size may change; mark it with torch._dynamo.mark_static")
    lengths = as_expr(k.shape[-2]), as_expr(v.shape[-2])
    call.graph.require(compare("eq", *lengths), "attention needs as many values as keys")
    mask, diagonal = attn_mask.node if attn_mask else None, 0 if is_causal else None
    return [attention(q.node, k.node, v.node, scale=scale, mask=mask, diagonal=diagonal), None]
