"""Widen the buffers whose rows or batch slices block messages cannot address."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xeschedule.errors import UnsupportedError
from xeschedule.payloads.epilogue import Chain
from xeschedule.payloads.problem import ITEM_BYTES
from xeschedule.payloads.program import Buffer, Layer, Program, View
from xeschedule.targets import BASE_ALIGNMENT, MIN_WIDTH, PITCH_ALIGNMENT

_GREATER = 2  # cmpf's "ogt"


@dataclass(frozen=True)
class _Use:
    layer: Layer
    view: View
    item_bytes: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(self.layer.size, self.view.axes))

    @property
    def pitch_step(self) -> int:
        """In bytes. Each matrix of a batch must start on an aligned address too."""
        if "b" in self.view.axes and self.layer.size("b") > 1:
            return max(PITCH_ALIGNMENT, BASE_ALIGNMENT // math.gcd(self.shape[-2], BASE_ALIGNMENT))
        return PITCH_ALIGNMENT

    @property
    def width(self) -> int:
        """The fewest columns that hold a row and keep the rules."""
        row = max(self.shape[-1] * self.item_bytes, MIN_WIDTH)
        return (row + -row % self.pitch_step) // self.item_bytes

    @property
    def is_addressable(self) -> bool:
        return not self.view.is_matrix or self.width == self.shape[-1]


def pad_buffers(program: Program) -> Program:
    uses: dict[str, list[_Use]] = defaultdict(list)
    for layer in program.layers:
        for view in layer.views:
            item_bytes = ITEM_BYTES[program.buffers[view.buffer].dtype]
            uses[view.buffer].append(_Use(layer, view, item_bytes))
    buffers = dict(program.buffers)
    _check_fixed([use for name in buffers if buffers[name].fixed for use in uses[name]])
    for name, each in uses.items():
        if not all(use.is_addressable for use in each):
            buffers[name] = _padded(buffers[name], each)

    # A kernel fills its output's padding with junk, which must not join a later sum.
    summed = {name for name, each in uses.items() if any(u.view.axes[-1:] == "k" for u in each)}
    layers = tuple(
        _zeroing_padding(layer, buffers)
        if layer.out.buffer in summed and buffers[layer.out.buffer].padded_shape
        else layer
        for layer in program.layers
    )
    return Program(program.name, buffers, layers)


def _padded(buffer: Buffer, uses: Sequence[_Use]) -> Buffer:
    matrices = [use for use in uses if use.view.is_matrix]
    shape, width = matrices[0].shape, max(use.width for use in matrices)
    for use in uses:
        if use.shape[-1:] != shape[-1:]:
            bad = next(each for each in matrices if not each.is_addressable)
            raise UnsupportedError(
                f"{buffer.name} is used both as {_text(shape)} and as {_text(use.shape)}, so its "
                f"rows cannot be padded, but {_broken_rule(bad)}; "
                f"make that dimension {bad.width} in place of {bad.shape[-1]}"
            )
    if buffer.shape[-1:] != shape[-1:]:
        buffer = replace(
            buffer,
            shape=shape,
            declared_shape=buffer.shape if buffer.is_argument else None,
            data=None if buffer.data is None else buffer.data.reshape(shape),
        )
    return replace(buffer, padded_shape=(*buffer.shape[:-1], width))


def _check_fixed(uses: Sequence[_Use]) -> None:
    """One complaint for each dimension, with a size that suits every memref that has it."""
    misfits: dict[tuple[str, int], list[_Use]] = defaultdict(list)
    for use in uses:
        if not use.is_addressable:
            misfits[use.view.axes[-1], use.shape[-1]].append(use)
    complaints = []
    for (axis, size), each in misfits.items():
        worst = max(each, key=lambda use: use.width)
        complaints.append(
            f"{worst.view.buffer} is a memref, which cannot be padded, and {_broken_rule(worst)}; "
            f"the nearest larger {axis.upper()} that works is {worst.width}, not {size} "
            "(or use tensors, which are padded for you)"
        )
    if complaints:
        raise UnsupportedError("\n".join(complaints))


def _broken_rule(use: _Use) -> str:
    row = use.shape[-1] * use.item_bytes
    if row < MIN_WIDTH or row % PITCH_ALIGNMENT:
        return (
            f"its rows are {row} bytes where block messages need a width of at least {MIN_WIDTH} "
            f"bytes and a pitch that is a multiple of {PITCH_ALIGNMENT}"
        )
    return (
        f"the matrices of its batch are {row * use.shape[-2]} bytes apart where block messages "
        f"need each base aligned to a multiple of {BASE_ALIGNMENT}"
    )


def _zeroing_padding(layer: Layer, buffers: dict[str, Buffer]) -> Layer:
    """Adds to `buffers` a vector of N ones, which reads as zero beyond its end."""
    import numpy as np

    n, dtype = layer.problem.n, layer.problem.out_dtype
    ones = Buffer(f"ones{n}", (n,), "f32", "read", data=np.ones(n, np.float32))
    buffers[ones.name] = ones
    chain = Chain(layer.epilogue)
    mask = chain.add("input", value=len(layer.inputs))
    inside = chain.add("arith.cmpf", mask, chain.constant(0.0), dtype="i1", value=_GREATER)
    last = len(layer.epilogue) - 1
    chain.add("arith.select", inside, last, chain.constant(0.0, dtype), dtype=dtype)
    inputs = (*layer.inputs, View(ones.name, "n"))
    return replace(layer, inputs=inputs, epilogue=tuple(chain.steps))


def _text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "a scalar"
