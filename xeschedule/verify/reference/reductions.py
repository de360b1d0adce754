"""Bounds on reductions in any order, over arrays that have an axis for each loop.

`along` gives the length of each axis that is reduced. In the result, those have length 1.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np

from xeschedule.program.dtypes import Array
from xeschedule.verify.reference import allowances, scalars, sums
from xeschedule.verify.reference.bounds import Bounds

Along = Mapping[int, int]


def combine(combiner: str, terms: Bounds, init: Bounds, along: Along) -> Bounds:
    """`combiner` is an op that is associative and commutative, but for its rounding."""
    if combiner == "arith.addf":
        ones = Bounds.exactly(np.ones((1,) * len(terms.shape), terms.dtype))
        return _contract(terms, ones, init, along)
    terms = terms.broadcast_to(tuple(along.get(i, n) for i, n in enumerate(terms.shape)))
    if combiner == "arith.mulf":
        return _product(terms, init, along)
    for axis in along:
        while half := terms.shape[axis] // 2:
            left, right, odd = (
                terms[(slice(None),) * axis + (part,)]
                for part in (slice(half), slice(half, 2 * half), slice(2 * half, None))
            )
            pairs = scalars.apply(combiner, init.dtype, left, right)
            terms = Bounds.joined(lambda *parts, at=axis: np.concatenate(parts, at), pairs, odd)
    result = scalars.apply(combiner, init.dtype, init, terms)
    return result.having(allowances.MAXIMUM) if "max" in combiner and init.is_float else result


def contract(x: Bounds, y: Bounds, init: Bounds, along: Along, tf32: bool = False) -> Bounds:
    """`init` plus the sum of `x * y`. A 16-bit sum is kept in f32, and rounded once."""
    if tf32:
        x, y = allowances.as_tf32(x), allowances.as_tf32(y)
    summed = tuple(along)
    x, y = allowances.as_weights(x, y, summed), allowances.as_weights(y, x, summed)
    total = _contract(x, y, init, along)
    if allowances.QUANTIZED in x.traits | y.traits:
        return total.or_anything(~np.isfinite(total.low))
    return total


def _contract(x: Bounds, y: Bounds, init: Bounds, along: Along) -> Bounds:
    """As one batched matrix product."""
    shape = np.broadcast_shapes(x.shape, y.shape, init.shape)
    sizes, summed = [along.get(axis, size) for axis, size in enumerate(shape)], list(along)
    kept = [axis for axis in range(len(sizes)) if axis not in along]
    rows = [axis for axis in kept if y.shape[axis] == 1]
    columns = [axis for axis in kept if axis not in rows and x.shape[axis] == 1]
    batch = [axis for axis in kept if axis not in rows + columns]

    def stacked(operand: Bounds, first: list[int], second: list[int]) -> Bounds:
        order = batch + first + second
        rest = [axis for axis in range(len(sizes)) if axis not in order]
        whole = operand.broadcast_to(tuple(1 if i in rest else n for i, n in enumerate(sizes)))
        shape = tuple(math.prod(sizes[axis] for axis in group) for group in (batch, first, second))
        return whole.transpose(order + rest).reshape(shape)

    matrices = stacked(x, rows, summed), stacked(y, summed, columns), stacked(init, rows, columns)
    if not init.is_float:
        total = _integer_matmul(*matrices)
    elif init.dtype != np.float64:
        total = sums.matmul(*matrices).astype(init.dtype)
    elif allowances.is_statistic(x, y):
        total = sums.matmul(*matrices).astype(init.dtype).having(allowances.STATISTIC)
    else:
        total = sums.matmul(*matrices, np.float64)
    order = batch + rows + columns + summed
    total = total.reshape(tuple(1 if axis in along else sizes[axis] for axis in order))
    return total.transpose(np.argsort(order).tolist())


def _integer_matmul(a: Bounds, b: Bounds, init: Bounds) -> Bounds:
    """It wraps around. BLAS does the work wherever f64 holds every partial sum."""
    reach = math.prod(max(int(each.low.max()), -int(each.low.min())) for each in (a, b))
    wide: Any = np.float64 if reach * a.shape[-1] < 2**53 else np.int64
    total = (a.low.astype(wide) @ b.low.astype(wide)).astype(np.int64) + init.low
    result = Bounds.exactly(total % 2 == 1 if init.dtype == bool else total.astype(init.dtype))
    rows, columns = (a.low != a.high).any(-1), (b.low != b.high).any(-2)
    return result.or_anything(rows[..., None] | columns[..., None, :] | (init.low != init.high))


def _product(terms: Bounds, init: Bounds, along: Along) -> Bounds:
    """Open wherever some order of the factors would overflow."""
    info, count = ml_dtypes.finfo(init.dtype), math.prod(along.values()) + 1
    terms, start = terms.astype(float), init.astype(float)

    def product(function: Any) -> Array:
        return function(terms).prod(tuple(along), keepdims=True) * function(start)

    def greatest(x: Bounds) -> Array:
        return np.maximum(abs(x.low), abs(x.high))

    with np.errstate(all="ignore"):
        middle = product(Bounds.middle)
        peak = product(lambda x: np.fmax(greatest(x), 1))
        error = product(greatest) * (1 + float(info.eps)) ** count - abs(middle)
        error += count * peak * float(info.smallest_subnormal)
        result = Bounds(middle - error, middle + error)
        return (
            result.or_anything(peak + error > float(info.max) / 2)
            .or_anything(np.isinf(peak))
            .astype(init.dtype)
        )
