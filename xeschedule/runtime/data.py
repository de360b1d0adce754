"""Random inputs: some on which sums are exact, for checking, and realistic ones for timing."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from xeschedule.payloads.dtypes import NUMPY_TYPES, Array
from xeschedule.payloads.program import Buffer, Program

# Beyond so many elements, an array's rows are overlapping windows on one random sequence, a prime
# number of elements apart. That takes little time or memory, and no tiling can line up with it.
_INDEPENDENT = 2**24
_LONG_STEP, _SHORT_STEP = 251, 3


def exact_inputs(program: Program, seed: int) -> dict[str, Array]:
    """Small integers times a power of two, with sums of about 1, where activations bend."""
    rng, scales = np.random.default_rng(seed), _scales(program)
    # No sum may reach 2^24 units.
    longest = max(layer.problem.k for layer in program.layers)
    top = max(1, min(4, math.isqrt(2**23 // longest)))
    integers = np.resize([sign * size for size in range(1, top + 1) for sign in (1, -1)], 256)
    arrays = {}
    for name, buffer in program.buffers.items():
        if buffer.is_argument and buffer.access != "write":
            if name in scales:
                values = integers * 2.0 ** round(math.log2(scales[name] / integers.std()))
            else:  # With bits enough that a 16-bit result has to be rounded.
                values = rng.choice([-1, 1], 256) * rng.integers(1, 2**11, 256) / 2**10
            arrays[name] = _draw(rng, buffer, values)
    return arrays


def realistic_inputs(program: Program, names: list[str], seed: int) -> dict[str, Array]:
    """Normal numbers. A GPU compresses simpler data, and seems faster than it is."""
    rng, scales = np.random.default_rng(seed), _scales(program)
    return {
        name: _draw(rng, program.buffers[name], rng.normal(0, scales.get(name, 1), 2**16))
        for name in names
    }


def _scales(program: Program) -> dict[str, float]:
    """For each factor of a matmul, the deviation that keeps the product's near 1."""
    scales = {layer.b.buffer: layer.problem.k**-0.5 for layer in program.layers}
    return {layer.a.buffer: 1.0 for layer in program.layers} | scales


def _draw(rng: np.random.Generator, buffer: Buffer, values: Array) -> Array:
    """A read-only array of choices from 2^8 or 2^16 values, in the buffer's own shape."""
    table, shape = values.astype(NUMPY_TYPES[buffer.dtype]), buffer.shape
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if math.prod(shape) > _INDEPENDENT:
        apart = _LONG_STEP if math.prod(shape[:-1]) * _LONG_STEP < _INDEPENDENT else _SHORT_STEP
        steps = [*(step // shape[-1] * apart for step in steps[:-1]), 1]
    length = 1 + sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
    sequence = table[
        rng.integers(len(table), size=length, dtype=np.min_scalar_type(len(table) - 1))
    ]
    bits = sequence.view(f"u{table.itemsize}")  # as_strided does not know bf16
    strides = [step * table.itemsize for step in steps]
    return as_strided(bits, shape, strides, writeable=False).view(table.dtype)
