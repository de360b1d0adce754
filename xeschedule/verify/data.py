"""Random inputs: some on which sums are exact, for checking, and realistic ones for timing."""

from __future__ import annotations

import math

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided

from xeschedule.program.dtypes import NUMPY_TYPES, Array
from xeschedule.program.buffers import Buffer
from xeschedule.program.program import Program

# Beyond so many elements, an array's rows are overlapping windows on one random sequence, a prime
# number of elements apart. That takes little time or memory, and no tiling can line up with it.
_INDEPENDENT = 2**24
_LONG_STEP, _SHORT_STEP = 251, 3
_SPECIALS = (0, np.inf, -np.inf, np.nan)
_CORNER = 8  # rows and columns, which even the smallest first workgroup covers


def exact_inputs(program: Program, seed: int, special: bool = False) -> dict[str, Array]:
    """Integers times a power of two, with sums of about 1, where activations bend.

    The sums take as many bits as f32 can hold in any order, so that a kernel which rounds them
    shows. That seldom leaves room for all the bits of both factors, so A's come first. In the
    `special` data B's do, and arrays also hold NaN, infinities and a row of zeros.
    """
    rng, scales = np.random.default_rng([seed, special]), _scales(program)
    longest = max(layer.problem.k for layer in program.layers)
    room = max(1, 2**23 // longest)  # for a product. No sum may reach 2^24 units.
    first, second = ({getattr(x, role).buffer for x in program.layers} for role in "ab")
    if special:
        first, second = second, first
    inputs = {n: x for n, x in program.buffers.items() if x.is_argument and x.access != "write"}
    # Special values spoil whole rows, so they go to the arrays that can best spare some. In a
    # chain, a NaN among the weights would leave nothing else to compare.
    sides = {name: min(_CORNER, *(each.shape[-2:] or (1,))) for name, each in inputs.items()}
    marked = [name for name in sides if special and sides[name] == max(sides.values())]
    if len(program.layers) > 1:
        marked = marked[:1]
    starts = {name: index * len(_SPECIALS) % _CORNER for index, name in enumerate(marked)}
    arrays = {}
    for name, buffer in inputs.items():
        full = 2 ** (ml_dtypes.finfo(NUMPY_TYPES[buffer.dtype]).nmant + 1)
        signs = rng.permutation(np.resize([-1, 1], 256))
        if name in scales:
            if name not in second:
                top = min(full, room)
            else:
                top = min(full, math.isqrt(room) if name in first else max(1, room // full))
            values = signs * rng.integers(top // 8, top, 256) + signs  # None is subnormal.
            values = values * 2.0 ** round(math.log2(scales[name] / values.std()))
        else:  # An addend, whose last bit must not be too fine for the sum.
            top = min(full, 2 ** int(np.clip(22 - math.log2(longest) / 2, 11, 15)))
            values = signs * rng.integers(1, top, 256) * 2 / top
        arrays[name] = _draw(rng, buffer, values, starts.get(name))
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


def _draw(
    rng: np.random.Generator, buffer: Buffer, values: Array, specials_at: int | None = None
) -> Array:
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
    array = as_strided(bits, shape, strides).view(table.dtype)
    if specials_at is not None:
        _add_specials(array, specials_at)
    array.flags.writeable = False
    return array


def _add_specials(array: Array, start: int) -> None:
    """Along the first matrix's diagonal, so that each spoils one row or column of a product."""
    matrix = np.atleast_1d(array)[(0,) * (array.ndim - 2)]
    side = min(matrix.shape)
    if matrix.ndim == 2:
        matrix[start % side, :] = matrix[:, start % side] = 0
    for index, value in enumerate(_SPECIALS, start):
        matrix[(index % side,) * matrix.ndim] = value
