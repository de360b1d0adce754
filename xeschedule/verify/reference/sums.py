"""Bounds on a matrix product that is summed in f32."""

from __future__ import annotations

import numpy as np

from xeschedule.program.dtypes import Array
from xeschedule.runtime.memory import require_host_memory
from xeschedule.verify.reference.bounds import Bounds

_ROUNDOFF = 2.0**-24
_BYTES_PER_FACTOR = 20  # a copy in f32, and the temporaries of _unit
_RUN = 256  # Within so many consecutive terms, the bound holds for any order of addition.


def matmul(a: Bounds, b: Bounds, init: Bounds) -> Bounds:
    """`init + a @ b`: a point if no order of addition can round, and otherwise a proven bound.

    An addition errs by at most the roundoff times the partial sum. The textbook bound takes every
    partial sum to be the sum of all magnitudes, which at large K would hide a dropped step. Ours
    follows the true partial sums along K, as kernels do.
    """
    require_host_memory((a.low.size + b.low.size) * _BYTES_PER_FACTOR, "the reference's values")
    a, b = (each if each.stored is None else Bounds.exactly(each.stored) for each in (a, b))
    (x, dx), (y, dy), (start, error) = map(_middle_and_radius, (a, b, init))
    with np.errstate(all="ignore"):
        if a.is_exact and b.is_exact and init.is_exact and _never_rounds(x, y, start):
            exact = x @ y + start
            # A sum that starts at -0 and comes to zero has a sign that depends on its padding.
            if (minus_zero := (start == 0) & np.signbit(start)).any():
                either = minus_zero & (exact == 0)
                return Bounds(np.where(either, -0.0, exact), np.where(either, 0.0, exact))
            return Bounds.exactly(exact)

        total: Array = np.zeros((), np.float32)
        for k in range(0, x.shape[-1], _RUN):
            left, right = x[..., k : k + _RUN], y[..., k : k + _RUN, :]
            # The magnitudes count twice, for the kernel's errors and for NumPy's.
            partial = 2 * (abs(left) @ abs(right)) + abs(total) + abs(start)
            error = error + (left.shape[-1] + 2) * _ROUNDOFF * partial
            total = total + left @ right
        if not a.is_exact:
            error = error + dx @ (abs(y) + dy)
        if not b.is_exact:
            error = error + abs(x) @ dy
        total = total + start
        low, high = total - error, total + error
        if np.isfinite(error).all():
            return Bounds(low, high)

        # Infinities and NaNs among exact operands decide a sum; an overflow leaves it open.
        decided = ~np.isfinite(x.astype(float) @ y.astype(float) + start) & (
            a.is_exact and b.is_exact and init.is_exact
        )
        open_ = ~np.isfinite(error)
        return Bounds(
            np.where(decided, total, np.where(open_, -np.inf, low)),
            np.where(decided, total, np.where(open_, np.inf, high)),
        )


def _middle_and_radius(value: Bounds) -> tuple[Array, Array]:
    value = value.astype(np.float32)
    if value.is_exact:
        return value.low, np.zeros((), np.float32)
    with np.errstate(all="ignore"):
        return value.middle(), value.high / 2 - value.low / 2


def _never_rounds(x: Array, y: Array, start: Array) -> bool:
    """Whether every partial sum is a multiple of one power of two, and under 2^24 times that.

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
        if reach * _ROUNDOFF > unit or unit < 2.0**-126:
            return False
    return True


def _largest(values: Array) -> float:
    return float(np.maximum(values.max(), -values.min()))


def _unit(values: Array) -> float:
    """The largest power of two that divides all of these finite f32 values."""
    size = np.abs(np.atleast_1d(values))
    bits = size.view(np.uint32)
    lowest_bit = np.where(bits & 0x7FFFFF, size - (bits & (bits - 1)).view(np.float32), size)
    return float(lowest_bit.min(initial=np.inf, where=size > 0))
