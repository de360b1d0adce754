"""Arrays of intervals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from xeschedule.program.dtypes import NUMPY_TYPES, Array


@dataclass(frozen=True)
class Bounds:
    """NaN at both ends stands for NaN, and -inf to inf for anything at all, NaN included."""

    low: Array
    high: Array
    # What a device buffer holds for this value. A later matmul multiplies that, not the bounds.
    stored: Array | None = None

    @staticmethod
    def exactly(values: Any) -> Bounds:
        array = np.asarray(values)
        return Bounds(array, array)

    @staticmethod
    def anything(shape: tuple[int, ...]) -> Bounds:
        return Bounds(*(np.broadcast_to(np.float32(end), shape) for end in (-np.inf, np.inf)))

    @property
    def is_exact(self) -> bool:
        return self.low is self.high

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    def map(self, function: Callable[[Array], Array]) -> Bounds:
        """For a function that rearranges elements, or never reverses their order."""
        if self.is_exact:
            return Bounds.exactly(function(self.low))
        stored = None if self.stored is None else function(self.stored)
        return Bounds(np.asarray(function(self.low)), np.asarray(function(self.high)), stored)

    def __getitem__(self, index: Any) -> Bounds:
        return self.map(lambda end: end[index])

    def reshape(self, shape: tuple[int, ...]) -> Bounds:
        return self.map(lambda end: end.reshape(shape))

    def broadcast_to(self, shape: tuple[int, ...]) -> Bounds:
        return self.map(lambda end: np.broadcast_to(end, shape))

    def astype(self, dtype: Any) -> Bounds:
        """Rounds to nearest even."""
        with np.errstate(all="ignore"):
            return self.map(lambda end: _converted(end, dtype))

    def unbounded(self) -> Array:
        return (self.low == -np.inf) & (self.high == np.inf)

    def middle(self) -> Array:
        """A value within the bounds, of their type."""
        if self.is_exact:
            return self.low
        with np.errstate(all="ignore"):
            middle = self.low.astype(np.float32) / 2 + self.high.astype(np.float32) / 2
            return np.where(self.low == self.high, self.low, middle.astype(self.low.dtype))

    def admits(self, values: Array) -> Array:
        """An exact zero has to have the right sign."""
        with np.errstate(invalid="ignore"):
            inside = (self.low <= values) & (values <= self.high)
            if self.is_exact:
                inside &= np.signbit(values) == np.signbit(self.low)
            if inside.all():
                return inside
            return inside | (np.isnan(values) & (np.isnan(self.low) | self.unbounded()))


def _converted(x: Array, dtype: Any) -> Array:
    if dtype != NUMPY_TYPES["bf16"] or np.can_cast(x.dtype, np.float32):
        return x.astype(dtype, copy=False)
    # NumPy goes by way of f32. Rounding to odd there keeps the second rounding right.
    wide = x.astype(np.longdouble)
    near = wide.astype(np.float32)
    other = np.nextafter(near, np.where(wide > near, np.inf, -np.inf).astype(np.float32))
    return np.where((near == wide) | (near.view(np.uint32) % 2 == 1), near, other).astype(dtype)
