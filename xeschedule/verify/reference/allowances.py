"""Where a kernel's arithmetic may differ from the payload's, beyond the order of a sum.

A value's traits say where it comes from, and so which of these apply:

- An online softmax subtracts other numbers than the row's maximum, and corrects for them later.
- Attention rounds its probabilities to the 16-bit type of the values that they weigh.
- Statistics of narrower numbers are computed in f32, also where the payload has f64.
- The exact scale of quantized weights is applied to a group's sum, and so is their zero. A sum that
  is not finite may then be NaN in place of an infinity, or the reverse.
- When asked to, a product of f32 matrices keeps only tf32's bits of each factor.
"""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from xeschedule.program.dtypes import Array, numpy_type
from xeschedule.verify.reference import scalars
from xeschedule.verify.reference.bounds import Bounds

MAXIMUM, SHIFTED, PROBABILITY, STATISTIC = "maximum", "shifted", "probability", "statistic"
QUANTIZED = "quantized"
NARROW = ("bf16", "f16", "f32")  # As traits, the types that a value was widened from.

_SHIFT_ERROR, _MOST_SHIFT_ERROR = 2.0**-21, 2.0**-8
_F32_ROUNDING, _F32_FUNCTION = 2.0**-23, 2.0**-19
_TF32_DROPPED = np.uint32(2**13 - 1)  # bits


def apply(op: str, dtype: np.dtype[Any], *operands: Bounds, predicate: int = 0) -> Bounds:
    """`scalars.apply`, widened by what the operands' traits allow."""
    result = scalars.apply(op, dtype, *operands, predicate=predicate)
    if not result.is_float:
        return result.having()
    traits = set[str]().union(*(each.traits for each in operands))
    if op == "arith.mulf" and dtype != np.float32:  # The weight is rounded, and so computed as is.
        traits.discard(QUANTIZED)
    if op == "arith.extf":
        traits.update(narrow_types(operands[0]))
    elif op in ("arith.sitofp", "arith.uitofp"):
        traits.add(QUANTIZED)
    elif op == "arith.subf" and MAXIMUM in operands[1].traits:
        # The scale and log2(e) may be applied to both sides before they are subtracted.
        sides = sum(_magnitude(each) * _SHIFT_ERROR for each in operands)
        slack = np.minimum(sides, _MOST_SHIFT_ERROR) + _magnitude(result) * _eps(dtype)
        result, traits = _widened(result, slack), traits - {MAXIMUM} | {SHIFTED}
    elif op in ("math.exp", "math.exp2") and SHIFTED in traits:
        traits = traits - {SHIFTED} | {PROBABILITY}
    if STATISTIC in traits and dtype == np.float64:
        error = _F32_FUNCTION if op in scalars.INEXACT else _F32_ROUNDING
        result = _widened(result, _magnitude(result) * error)
    return result.having(*traits)


def narrow_types(value: Bounds) -> list[str]:
    """Those that it has or was computed from, the coarsest first."""
    return [name for name in NARROW if name in value.traits or value.dtype == numpy_type(name)]


def is_statistic(*factors: Bounds) -> bool:
    """Whether a sum in f64 of these may be one in f32."""
    return any(narrow_types(each) or STATISTIC in each.traits for each in factors)


def as_weights(weights: Bounds, values: Bounds, summed: tuple[int, ...]) -> Bounds:
    """A factor as it may enter a sum of products with `values`."""
    rounded_to = next(iter(narrow_types(values)), "f32")
    if PROBABILITY not in weights.traits or PROBABILITY in values.traits or rounded_to == "f32":
        return weights
    # Rounding may come before the division by the row's sum, when the greatest weight is 1.
    info, size = ml_dtypes.finfo(numpy_type(rounded_to)), _magnitude(weights)
    underflow = np.minimum(size, size.max(summed, keepdims=True) * float(info.smallest_subnormal))
    if weights.low.itemsize == 2:  # The payload's own rounding may have given a zero.
        underflow = np.full_like(size, info.smallest_subnormal) / 2
    slack = size * float(info.eps) + underflow
    result = _widened(weights.astype(size.dtype), slack)
    # A kernel may skip a masked key, whatever its value is.
    return Bounds(result.low, np.where(result.high == 0, np.finfo("f4").tiny, result.high))


def as_tf32(factor: Bounds) -> Bounds:
    """Whether it is truncated or rounded."""
    if factor.dtype != np.float32:
        return factor

    def neighbours(end: Array) -> tuple[Array, Array]:
        bits = np.where(np.isnan(end), np.float32(np.nan), end).view(np.uint32)
        inner, outer = bits & ~_TF32_DROPPED, (bits + _TF32_DROPPED) & ~_TF32_DROPPED
        return inner.view(np.float32), outer.view(np.float32)

    return Bounds(np.minimum(*neighbours(factor.low)), np.maximum(*neighbours(factor.high)))


def _eps(dtype: np.dtype[Any]) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


def _magnitude(value: Bounds) -> Array:
    """Zero where it is not finite."""
    value = value.astype(np.promote_types(value.dtype, np.float32))
    size = np.maximum(abs(value.low), abs(value.high))
    return np.where(np.isfinite(size), size, 0)


def _widened(value: Bounds, slack: Array) -> Bounds:
    low, high = value.low.astype(slack.dtype), value.high.astype(slack.dtype)
    with np.errstate(all="ignore"):
        return Bounds(np.asarray(low - slack), np.asarray(high + slack)).astype(value.dtype)
