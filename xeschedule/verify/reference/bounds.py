"""Arrays of intervals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xeschedule.program.dtypes import Array, numpy_type


@dataclass(frozen=True)
class Bounds:
    """NaN at both ends stands for NaN, and -inf to inf for anything at all, NaN included."""

    low: Array
    high: Array
    traits: frozenset[str] = frozenset()  # where the value comes from: see `allowances`

    @staticmethod
    def exactly(values: Any) -> Bounds:
        array = np.asarray(values)
        return Bounds(array, array)

    @staticmethod
    def anything(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Bounds:
        ends: tuple[float, float] = (0, 1) if dtype.kind == "b" else (-np.inf, np.inf)
        if dtype.kind in "iu":
            ends = np.iinfo(dtype).min, np.iinfo(dtype).max
        low, high = (np.broadcast_to(np.array(end, dtype), shape) for end in ends)
        return Bounds(low, high)

    @staticmethod
    def joined(function: Callable[..., Any], *parts: Bounds) -> Bounds:
        """For a function that picks and arranges the elements of several arrays."""
        low = high = np.asarray(function(*(part.low for part in parts)))
        if not all(part.is_exact for part in parts):
            high = np.asarray(function(*(part.high for part in parts)))
        return Bounds(low, high, frozenset().union(*(part.traits for part in parts)))

    @property
    def is_exact(self) -> bool:
        return self.low is self.high

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.low.dtype

    @property
    def is_float(self) -> bool:
        return self.dtype.kind not in "biu"

    def having(self, *traits: str) -> Bounds:
        return Bounds(self.low, self.high, frozenset(traits))

    def or_anything(self, doubtful: Array) -> Bounds:
        if not doubtful.any():
            return self
        return Bounds.joined(
            lambda x, y: np.where(doubtful, y, x), self, Bounds.anything((), self.dtype)
        )

    def gather(self, indices: Sequence[Bounds]) -> Bounds:
        """An index out of range stands for the nearest one, as it does in a kernel."""
        pairs = zip(indices, self.shape, strict=True)
        found = self[tuple(np.clip(index.low, 0, size - 1) for index, size in pairs)]
        for index in indices:
            if not index.is_exact:
                found = found.or_anything(index.low != index.high)
        return found

    def map(self, function: Callable[[Array], Array]) -> Bounds:
        """For a function that rearranges elements, or never reverses their order."""
        return Bounds.joined(function, self)

    def transpose(self, order: Sequence[int]) -> Bounds:
        return self.map(lambda end: end.transpose(order))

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
        if self.is_exact or not self.is_float:
            return self.low
        wide = np.promote_types(self.dtype, np.float32)
        with np.errstate(all="ignore"):
            middle = self.low.astype(wide) / 2 + self.high.astype(wide) / 2
            return np.where(self.low == self.high, self.low, middle.astype(self.low.dtype))

    def admits(self, values: Array) -> Array:
        """An exact zero has to have the right sign."""
        with np.errstate(invalid="ignore"):
            inside = (self.low <= values) & (values <= self.high)
            if self.is_exact and self.is_float:
                inside &= np.signbit(values) == np.signbit(self.low)
            if inside.all():
                return inside
            return inside | (np.isnan(values) & (np.isnan(self.low) | self.unbounded()))


def _converted(x: Array, dtype: Any) -> Array:
    if x.dtype == dtype or dtype != numpy_type("bf16") or np.can_cast(x.dtype, np.float32):
        return x.astype(dtype, copy=False)
    # NumPy goes by way of f32. Rounding to odd there keeps the second rounding right.
    wide = x.astype(np.longdouble)
    near = wide.astype(np.float32)
    other = np.nextafter(near, np.where(wide > near, np.inf, -np.inf).astype(np.float32))
    return np.where((near == wide) | (near.view(np.uint32) % 2 == 1), near, other).astype(dtype)
