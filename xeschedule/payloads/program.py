"""A payload as the compiler sees it: buffers, and a layer for each matmul."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from xeschedule.payloads.epilogue import SUM, Epilogue
from xeschedule.payloads.problem import ITEM_BYTES, Matmul

if TYPE_CHECKING:
    from numpy.typing import NDArray

Access = Literal["read", "write", "readwrite", "scratch"]
MAX_NAME = 100


@dataclass(frozen=True)
class Buffer:
    """A dense row-major array in device memory."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    access: Access
    # What to allocate when block messages cannot address `shape`. The data goes in the leading
    # corner, and zeros in the rest. Only the last dimension ever grows.
    padded_shape: tuple[int, ...] | None = None
    # The caller's shape when that is not `shape`: the same elements, reshaped so as to be padded.
    declared_shape: tuple[int, ...] | None = None
    # The caller owns this memory as a memref, so it cannot be padded.
    fixed: bool = False
    # A constant's elements, in `shape`.
    data: NDArray | None = field(default=None, compare=False, repr=False)  # type: ignore[type-arg]
    # For scratch: the position, in the function's body, of the op whose result it holds. The
    # elements are the same and in the same order; the shape may differ.
    holds: int | None = None

    @property
    def allocated_shape(self) -> tuple[int, ...]:
        return self.padded_shape or self.shape

    @property
    def allocated_bytes(self) -> int:
        return math.prod(self.allocated_shape) * ITEM_BYTES[self.dtype]

    @property
    def is_argument(self) -> bool:
        """Whether the caller provides or receives it."""
        return self.data is None and self.access != "scratch"


@dataclass(frozen=True)
class View:
    """A whole buffer, indexed by some of a layer's axes b, m, n and k, outermost first.

    "mk" is a plain A, "bnk" a batch of transposed B, "n" a bias and "" a scalar.
    """

    buffer: str
    axes: str

    @property
    def is_matrix(self) -> bool:
        return len(self.axes.removeprefix("b")) == 2

    @property
    def is_transposed(self) -> bool:
        return self.axes.removeprefix("b") in ("km", "nk", "nm")


@dataclass(frozen=True)
class Layer:
    """One kernel: `out = epilogue(init + a · b, *inputs)`.

    `problem` gives the sizes, and is what parameters are chosen for and filed under. Its bias
    and activation only summarize `epilogue`.
    """

    problem: Matmul
    a: View  # [b]mk or [b]km; without b, every matmul of the batch shares it
    b: View  # [b]kn or [b]nk, likewise
    out: View  # [b]mn
    init: View | None = None  # [b]mn of f32; None starts the sum at zero
    inputs: tuple[View, ...] = ()  # any subsequence of bmn
    epilogue: Epilogue = (SUM,)

    @property
    def views(self) -> tuple[View, ...]:
        """Everything that the kernel touches, with `out` last."""
        return (self.a, self.b, *self.inputs, *([self.init] if self.init else []), self.out)

    def without_unit_batch(self) -> Layer:
        """A batch of one as a plain matmul, on the same buffers."""
        if self.problem.batch != 1:
            return self

        def plain(view: View) -> View:
            return View(view.buffer, view.axes.removeprefix("b"))

        views = plain(self.a), plain(self.b), plain(self.out), self.init and plain(self.init)
        inputs = tuple(map(plain, self.inputs))
        return Layer(replace(self.problem, batch=None), *views, inputs, self.epilogue)

    def size(self, axis: str) -> int:
        return (self.problem.batch or 1) if axis == "b" else getattr(self.problem, axis)


@dataclass(frozen=True)
class Program:
    """Layers that run in order. Buffers are listed as arguments, results, then the rest."""

    name: str
    buffers: Mapping[str, Buffer]
    layers: tuple[Layer, ...]

    def shape_of(self, layer: Layer, view: View) -> tuple[int, ...]:
        """The allocated shape of a view's buffer, along the view's axes."""
        shape = tuple(layer.size(axis) for axis in view.axes)
        padded = self.buffers[view.buffer].padded_shape
        return (*shape[:-1], padded[-1]) if padded else shape

    def layer_name(self, index: int) -> str:
        """The name of a layer's function, fit for C and for files. Its kernel's adds `_kernel`."""
        name = re.sub(r"\W|^(?=\d)", "_", self.name[:MAX_NAME], flags=re.ASCII)
        return name if len(self.layers) == 1 else f"{name}_{index}"
