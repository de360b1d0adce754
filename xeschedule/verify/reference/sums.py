"""Bounds on a matrix product that is summed in f32 or f64."""

from __future__ import annotations

from typing import Any

import numpy as np

from xeschedule.program.dtypes import Array
from xeschedule.runtime.memory import require_host_memory
from xeschedule.verify.reference.bounds import Bounds

_COPIES = 5  # of a factor: one in the sum's type, and the temporaries of _unit
_RUN = 256  # Within so many consecutive terms, the bound holds for any order of addition.


def matmul(a: Bounds, b: Bounds, init: Bounds, dtype: Any = np.float32) -> Bounds:
    """`init + a @ b`: a point if no order of addition can round, and otherwise a proven bound.

    An addition errs by at most the roundoff times the partial sum. The textbook bound takes every
    partial sum to be the sum of all magnitudes, which at large K would hide a dropped step. Ours
    follows the true partial sums along K, as kernels do.
    """
    size = (a.low.size + b.low.size) * np.dtype(dtype).itemsize
    require_host_memory(size * _COPIES, "the reference's values")
    roundoff = float(np.finfo(dtype).epsneg)
    a, b, init = (each.astype(dtype) for each in (a, b, init))
    (x, dx), (y, dy), (start, error) = map(_middle_and_radius, (a, b, init))
    with np.errstate(all="ignore"):
        if not (dx.any() or dy.any() or error.any()) and _never_rounds(x, y, start, roundoff):
            exact = x @ y + start
            # A sum that starts at -0 and comes to zero has a sign that depends on its padding.
            if (minus_zero := (start == 0) & np.signbit(start)).any():
                either = minus_zero & (exact == 0)
                return Bounds(np.where(either, -0.0, exact), np.where(either, 0.0, exact))
            return Bounds.exactly(exact)

        total: Array = np.zeros((), dtype)
        for k in range(0, x.shape[-1], _RUN):
            left, right = x[..., k : k + _RUN], y[..., k : k + _RUN, :]
            # The magnitudes count twice, for the kernel's errors and for NumPy's.
            partial = 2 * (abs(left) @ abs(right)) + abs(total) + abs(start)
            error = error + (left.shape[-1] + 2) * roundoff * partial
            total = total + left @ right
        if not a.is_exact:
            error = error + dx @ (abs(y) + dy)
        if not b.is_exact:
            error = error + abs(x) @ dy
        total = total + start
        result = Bounds(total - error, total + error)
        if np.isfinite(error).all():
            return result
        # Infinities and NaNs that are certain decide a sum; an overflow leaves it open.
        value = _certain(a) @ _certain(b) + _certain(init)
        is_open = _may_be_infinite(a, b) | _may_be_infinite(_swapped(b), _swapped(a)).mT
        has_nan = np.isnan(a.low).any(-1, keepdims=True) | np.isnan(b.low).any(-2, keepdims=True)
        decided = has_nan | ~np.isfinite(value) & ~is_open & ~init.unbounded()
        return Bounds.joined(
            lambda known, other: np.where(decided, known, other),
            Bounds.exactly(value.astype(dtype)),
            result.or_anything(~np.isfinite(error)),
        )


def _swapped(value: Bounds) -> Bounds:
    return value.map(lambda end: end.mT)


def _certain(value: Bounds) -> Array:
    """The sign of each element, or the element itself where it is surely not finite."""
    sign = np.sign(np.where(value.high > 0, value.high, value.low))
    return np.where(
        np.isnan(value.low) | (value.low == value.high) & np.isinf(value.low), value.low, sign
    )


def _may_be_infinite(a: Bounds, b: Bounds) -> Array:
    """Where an element of `a` leaves open whether a product is infinite, or with which sign."""
    doubtful = a.low < a.high
    is_wide = (doubtful & (np.isinf(a.low) | np.isinf(a.high))).any(-1, keepdims=True)
    spans_zero = doubtful & (a.low <= 0) & (a.high >= 0)
    return is_wide | (spans_zero.astype(np.float32) @ np.isinf(b.low).astype(np.float32) > 0)


def _middle_and_radius(value: Bounds) -> tuple[Array, Array]:
    if value.is_exact:
        return value.low, np.zeros((), value.dtype)
    with np.errstate(all="ignore"):
        return value.middle(), np.where(value.low < value.high, value.high / 2 - value.low / 2, 0)


def _never_rounds(x: Array, y: Array, start: Array, roundoff: float) -> bool:
    """Whether every partial sum is a multiple of one power of two, and the type holds them all.

    Infinities and NaNs do not count, since they decide a sum in any order.
    """
    x, y, start = (
        each if np.isfinite(each).all() else np.nan_to_num(each, posinf=0, neginf=0)
        for each in (x, y, start)
    )
    reach = x.shape[-1] * _largest(x) * _largest(y) + _largest(start)
    if not reach < 2.0**127:
        return False
    # Real data fails on its first rows, which spares going through the rest.
    for rows in (slice(1), slice(None)):
        unit = min(_unit(x[..., rows, :]) * _unit(y[..., rows, :]), _unit(start))
        if reach * roundoff > unit or unit < 2.0**-126:
            return False
    return True


def _largest(values: Array) -> float:
    return float(np.maximum(values.max(), -values.min()))


def _unit(values: Array) -> float:
    """The largest power of two that divides all of these finite values."""
    size = np.abs(np.atleast_1d(values))
    bits, fraction = size.view(f"u{size.itemsize}"), 2 ** np.finfo(size.dtype).nmant - 1
    lowest_bit = np.where(bits & fraction, size - (bits & (bits - 1)).view(size.dtype), size)
    return float(lowest_bit.min(initial=np.inf, where=size > 0))
