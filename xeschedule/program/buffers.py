"""Arrays in device memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.expr import Expr, substitute_all
from xeschedule.program.indices import Index, Size, Symbol, as_expr, as_index, dot, product
from xeschedule.program.shapes import Shape, linearize, static, static_shape
from xeschedule.program.spec import View

if TYPE_CHECKING:
    from xeschedule.program.dtypes import Array

# "scratch" is launch.json's word for an intermediate buffer, which one kernel hands to another.
Access = Literal["read", "write", "readwrite", "scratch", "status"]


@dataclass(frozen=True)
class Buffer:
    """Row-major, unless it has `strides`. It starts at a multiple of 64 bytes."""

    name: str
    shape: Shape
    dtype: str
    access: Access = "read"
    # What to allocate when 2-D block loads cannot address `shape`. Only the last dimension ever
    # grows. The padding starts as zero, and every kernel leaves it so.
    padded_shape: Shape | None = None
    # The caller's shape when that is not `shape`: the same elements, reshaped so as to be padded.
    declared_shape: Shape | None = None
    fixed: bool = False  # The caller owns the layout, so it cannot be padded.
    strides: Shape | None = None  # of a fixed buffer, in elements
    offset: Size = 0
    data: Array | None = field(default=None, compare=False, repr=False)  # of a constant, in `shape`
    # For an intermediate buffer: what the front end calls the value whose elements it holds.
    origin: object = None
    # For the status buffer: an i32 that is 0, or n when the check with message n - 1 has failed.
    messages: tuple[str, ...] = ()

    @property
    def is_argument(self) -> bool:
        """Whether the caller provides or receives it."""
        return self.data is None and self.access not in ("scratch", "status")

    @property
    def caller_shape(self) -> Shape:
        return self.shape if self.declared_shape is None else self.declared_shape

    @property
    def allocated_shape(self) -> Shape:
        """That of a strided buffer is flat."""
        if self.strides is None:
            return self.padded_shape or self.shape
        return (View(self.dtype, self.shape, self.strides, self.offset).extent,)

    @property
    def size(self) -> Size:
        """In bytes, as allocated."""
        return product(self.allocated_shape) * ITEM_BYTES[self.dtype]

    @property
    def allocated_bytes(self) -> int:
        return static(self.size)

    def address(self, indices: Sequence[Index], shape: Shape) -> Index:
        """Of an element, when the buffer's elements are read as an array of `shape`."""
        if self.strides is not None:
            assert shape == self.shape, "a strided buffer is read in its own shape"
            return self.offset + dot(indices, self.strides)
        flat = linearize(indices, shape)
        if self.padded_shape is None:
            return flat
        row = self.shape[-1]
        return dot((flat // row, flat % row), (self.padded_shape[-1], 1))

    def padded(self, row: int, pitch: int) -> Buffer:
        """With each run of `row` elements `pitch` from the next."""
        buffer = self
        if self.shape[-1:] != (row,):
            shape = (product(self.shape) // row, row)
            data = None if self.data is None else self.data.reshape(static_shape(shape))
            declared = self.caller_shape if self.is_argument else None
            buffer = replace(self, shape=shape, declared_shape=declared, data=data)
        return replace(buffer, padded_shape=(*buffer.shape[:-1], pitch))

    def bind(self, values: Mapping[Symbol, int]) -> Buffer:
        return self.with_sizes({symbol: as_expr(value) for symbol, value in values.items()})

    def with_sizes(self, replacements: Mapping[Symbol, Expr]) -> Buffer:
        def changed(sizes: Shape) -> Shape:
            return tuple(map(as_index, substitute_all(list(map(as_expr, sizes)), replacements)))

        names = ("shape", "padded_shape", "declared_shape", "strides")
        shapes = {name: changed(shape) for name in names if (shape := getattr(self, name))}
        return replace(self, offset=changed((self.offset,))[0], **shapes)  # type: ignore[arg-type]

    def allocated_data(self) -> Array:
        """A constant's elements as they lie in device memory: dense, and with their padding."""
        import numpy as np

        data = np.asarray(self.data, order="C").reshape(static_shape(self.shape))
        if not self.padded_shape:
            return data
        padded = np.zeros(static_shape(self.padded_shape), data.dtype)
        padded[..., : self.shape[-1]] = data
        return padded
