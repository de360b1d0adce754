"""Widen the buffers whose rows or batch slices block messages cannot address."""

from __future__ import annotations

import math
from dataclasses import replace

from xeschedule.payloads.problem import ITEM_BYTES
from xeschedule.payloads.program import Layer, Program, View
from xeschedule.targets import BASE_ALIGNMENT, MIN_WIDTH, PITCH_ALIGNMENT


def pad_buffers(program: Program) -> Program:
    buffers = dict(program.buffers)
    for layer in program.layers:
        for view in layer.views:
            buffer = buffers[view.buffer]
            if view.is_matrix and (width := _width(layer, view, buffer.dtype)) > buffer.shape[-1]:
                buffers[view.buffer] = replace(buffer, padded_shape=(*buffer.shape[:-1], width))
    return replace(program, buffers=buffers)


def _width(layer: Layer, view: View, dtype: str) -> int:
    rows, columns = map(layer.size, view.axes[-2:])
    step = PITCH_ALIGNMENT
    if "b" in view.axes and layer.size("b") > 1:
        step = max(step, BASE_ALIGNMENT // math.gcd(rows, BASE_ALIGNMENT))
    return math.ceil(max(columns * ITEM_BYTES[dtype], MIN_WIDTH) / step) * step // ITEM_BYTES[dtype]
