"""Random inputs: some on which sums are exact, for checking, and realistic ones for timing."""

from __future__ import annotations

import math
from collections.abc import Iterable

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided

from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import FLOATS, Array, numpy_type
from xeschedule.program.loops import reductions_in
from xeschedule.program.program import Program
from xeschedule.program.shapes import static_shape
from xeschedule.verify.uses import Use, longest_sum, uses_of

# What the check tries in turn, until a program's assertions hold.
STYLES = ("any", "positive", "small", "ones", "zeros")

# Beyond so many elements, an array's rows are overlapping windows on one random sequence, a prime
# number of elements apart. That takes little time or memory, and no tiling can line up with it.
_INDEPENDENT = 2**24
_LONG_STEP, _SHORT_STEP = 251, 3
_SPECIALS = (0, np.inf, -np.inf, np.nan)
_CORNER = 8  # rows and columns, which even the smallest first workgroup covers


def exact_inputs(
    program: Program, seed: int, special: bool = False, style: str = "any"
) -> dict[str, Array]:
    """Integers times a power of two, with sums of about 1, where activations bend.

    The sums take as many bits as f32 can hold in any order, so that a kernel which rounds them
    shows. That seldom leaves room for all the bits of both factors, so A's come first. In the
    `special` data B's do, and arrays also hold NaN, infinities and a row of zeros.
    """
    rng, uses = np.random.default_rng([seed, special]), uses_of(program)
    inputs = {name: each for name, each in program.arguments.items() if each.access != "write"}
    floats = [each for each in inputs.values() if each.dtype in FLOATS]
    starts = _places_of_specials(program, floats) if special else {}
    longest, arrays = longest_sum(program), {}
    for name, buffer in inputs.items():
        use = uses[name]
        if buffer.dtype in FLOATS:
            values = _exact_floats(rng, buffer.dtype, use, longest, special)
        else:
            values = _integers(rng, buffer.dtype, use, special)
        arrays[name] = _draw(rng, buffer, _in_style(values, style), starts.get(name))
    return arrays


def realistic_inputs(program: Program, names: Iterable[str], seed: int) -> dict[str, Array]:
    """Normal numbers. A GPU compresses simpler data, and seems faster than it is."""
    rng, uses, arrays = np.random.default_rng(seed), uses_of(program), {}
    for name in names:
        buffer, use = program.buffers[name], uses[name]
        if buffer.dtype in FLOATS:
            values = rng.normal(0, use.scale, 2**16)
            arrays[name] = _draw(rng, buffer, abs(values) if use.positive else values)
        else:
            arrays[name] = _draw(rng, buffer, _integers(rng, buffer.dtype, use))
    return arrays


def _exact_floats(
    rng: np.random.Generator, dtype: str, use: Use, longest: int, swapped: bool
) -> Array:
    full = 2 ** (ml_dtypes.finfo(numpy_type(dtype)).nmant + 1)
    signs = rng.permutation(np.resize([-1, 1], 256))
    if dtype == "f64":  # All of its bits, so that a kernel which computes in f32 shows.
        values = rng.normal(0, use.scale, 256)
    elif use.first or use.second:
        room = max(1, 2**23 // max(longest, 1))  # for a product. No sum may reach 2^24 units.
        first, second = (use.second, use.first) if swapped else (use.first, use.second)
        top = min(full, (math.isqrt(room) if first else max(1, room // full)) if second else room)
        values = signs * rng.integers(top // 8, top, 256) + signs  # None is subnormal.
        values = values * 2.0 ** round(math.log2(use.scale / values.std()))
    else:  # An addend, whose last bit must not be too fine for the sum.
        top = min(full, 2 ** int(np.clip(22 - math.log2(longest) / 2, 11, 15))) if longest else full
        values = signs * rng.integers(1, top, 256) * 2 / top
    return abs(values) if use.positive else values


def _integers(rng: np.random.Generator, dtype: str, use: Use, special: bool = False) -> Array:
    if dtype == "i1" or (use.masks and not use.below):
        return np.resize([1, 1, 1, 0], 256)
    limits = np.iinfo(numpy_type(dtype))
    if use.below:
        end = min(use.below, limits.max + 1)
        values = np.append(rng.integers(0, end, 2**16 - 2**12), np.resize([0, end - 1], 2**12))
    elif dtype == "i8":
        values = np.arange(-128, 128)
    else:
        # Small numbers, often equal or zero. The special data has some of every size too.
        values = np.append(rng.integers(-100, 101, 192), np.resize([0, 1, 0, -1], 64))
        if special:
            values[:64] = rng.integers(limits.min, limits.max, 64) >> rng.integers(0, 16, 64)
            values[:8] = np.resize([limits.min, limits.max], 8)
    if use.positive:
        values = np.where(values > 0, values, 1 if use.below else 1 + values % 7)
    return values


def _in_style(values: Array, style: str) -> Array:
    if style == "positive":
        return np.where(values < 0, -(values + (values.dtype.kind == "i")), values) + (values == 0)
    if style == "small":
        return values % 2 if values.dtype.kind == "i" else abs(values) / 8
    return values if style == "any" else np.full_like(values, style == "ones")


def _places_of_specials(program: Program, inputs: list[Buffer]) -> dict[str, int]:
    """Special values spoil whole rows, so they go to the arrays that can best spare some."""
    sides = {x.name: min(_CORNER, *(static_shape(x.shape[-2:]) or (1,))) for x in inputs}
    marked = [name for name in sides if sides[name] == max(sides.values())]
    # In a chain, a NaN among the weights or the keys would leave nothing else to compare.
    steps = sum(max(1, len(reductions_in(*each.spec.results))) for each in program.dispatches)
    marked = marked[:1] if steps > 1 else marked
    return {name: index * len(_SPECIALS) % _CORNER for index, name in enumerate(marked)}


def _draw(
    rng: np.random.Generator, buffer: Buffer, values: Array, specials_at: int | None = None
) -> Array:
    """A read-only array of choices from 2^8 or 2^16 values, in the buffer's own shape."""
    table, shape = values.astype(numpy_type(buffer.dtype)), static_shape(buffer.shape)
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
