"""What every front end builds: a graph of arrays, each defined by an expression for one element.

    doubled = computed(x.shape, lambda i, j: arith("addf", x[i, j], x[i, j]))
    transposed = computed(x.shape[::-1], lambda i, j: doubled[j, i])

Indexing a node that only moves or widens elements gives a load of the node behind it, so
transposes, slices, broadcasts and reshapes leave nothing but index arithmetic.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import Array
from xeschedule.program.expr import Constant, Expr, collect, digest_of, substitute, walk
from xeschedule.program.indices import Axis, Index, Size, as_expr, product
from xeschedule.program.loops import Load, reduce, reductions_in
from xeschedule.program.ops import Op, arith, compare, unwidened
from xeschedule.program.shapes import Shape, axes_of, clamp, delinearize, linearize, shape_of

STATUS = "status"
MOST_SOURCES = 16  # that are fused into one kernel, whose arguments may take only 2 kB
_MOST_RECOMPUTED = 16  # ops, in a function of indices that each of its users computes for itself
_PASSED = Constant(2**31 - 1, "i32")
_serials = itertools.count()


class Node:
    """Equal nodes hold equal elements. `depth` is the length of the longest path from a leaf."""

    depth = 0
    sources: tuple[Node, ...] = ()  # the nodes that it loads from

    def __init__(self, shape: Iterable[Size], dtype: str, identity: object) -> None:
        self.shape: Shape = tuple(shape)
        self.dtype, self.serial = dtype, next(_serials)
        self.digest = digest_of(type(self).__name__, self.shape, dtype, identity)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @functools.cached_property
    def axes(self) -> tuple[Axis, ...]:
        return axes_of(self.shape, "i")

    def __getitem__(self, indices: Index | Sequence[Index]) -> Expr:
        """An element. An index that may be out of range is clamped."""
        given = indices if isinstance(indices, Sequence) else [indices]
        return self._element([clamp(x, size) for x, size in zip(given, self.shape, strict=True)])

    def _element(self, indices: Sequence[Index]) -> Expr:
        return self.load(indices)

    def load(self, indices: Sequence[Index]) -> Load:
        """From this very node, even if it is a view. The indices must be in range."""
        pairs = zip(indices, self.shape, strict=True)
        return Load(self, self.dtype, (0 if size == 1 else index for index, size in pairs))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.digest}>"


class Input(Node):
    """What an argument holds on entry."""

    def __init__(self, buffer: Buffer) -> None:
        super().__init__(buffer.shape, buffer.dtype, buffer.name)
        self.name = buffer.name


class Data(Node):
    def __init__(self, array: Array, dtype: str) -> None:
        super().__init__(array.shape, dtype, next(_serials))
        self.array = array


class Computed(Node):
    """`body` is the element at `axes`, and may hold reductions along axes of its own."""

    def __init__(self, axes: Sequence[Axis], body: Expr) -> None:
        sources = dict.fromkeys(load.source for load in collect(Load, body))
        self.depth = 1 + max((source.depth for source in sources), default=0)
        # Axes are named by the depth, so that those of a node and of any below it never clash.
        bound = list(dict.fromkeys(a for each in reductions_in(body) for a in each.axes))
        own = [*axes_of(shape_of(axes), "i"), *axes_of(shape_of(bound), f"r{self.depth}_")]
        pairs = zip([*axes, *bound], own, strict=True)
        self.body = substitute(body, {x: as_expr(0) if x.size == 1 else y for x, y in pairs})
        self.sources = tuple(dict.fromkeys(load.source for load in collect(Load, self.body)))
        self.reduces = bool(bound) and bool(reductions_in(self.body))
        super().__init__(shape_of(axes), body.dtype, self.body)

    @functools.cached_property
    def is_view(self) -> bool:
        """Whether it costs nothing to compute where it is used."""
        if self.sources:
            load = unwidened(self.body)
            return isinstance(load, Load) and len(collect(Load, load)) == 1
        ops = sum(isinstance(each, Op) for each in walk([self.body]))
        return ops <= _MOST_RECOMPUTED and not self.reduces

    def _element(self, indices: Sequence[Index]) -> Expr:
        return self.at(indices) if self.is_view else self.load(indices)

    def at(self, indices: Sequence[Index], body: Expr | None = None) -> Expr:
        """The body, or an equal one that is given, for one element."""
        pairs = zip(self.axes, indices, strict=True)
        changes = {axis: as_expr(x) for axis, x in pairs if x != axis and axis.size != 1}
        return substitute(body or self.body, changes) if changes else body or self.body


def computed(shape: Iterable[Size], element: Callable[..., Expr]) -> Computed:
    axes = axes_of(shape, "i")
    return Computed(axes, element(*axes))


def constant(array: Array, dtype: str) -> Node:
    if array.size == 1 or not any(array.strides):  # a splat
        return computed(array.shape, lambda *_: Constant(array.flat[0], dtype))
    return Data(array, dtype)


def reshape(node: Node, shape: Sequence[Size]) -> Node:
    """Only the dimensions that differ take part in the index arithmetic."""
    axes, indices = axes_of(shape, "i"), list[Index]()
    start = 0
    for end in range(1, len(axes) + 1):
        done, size = len(indices), product(shape[start:end])
        stops = range(len(node.shape), done - 1, -1)
        stop = next((at for at in stops if product(node.shape[done:at]) == size), None)
        if stop is not None:
            flat = linearize(axes[start:end], shape[start:end])
            indices += delinearize(flat, node.shape[done:stop])
            start = end
    return Computed(axes, node[indices + [0] * (len(node.shape) - len(indices))])


def concatenate(pieces: Sequence[Node], dimension: int) -> Node:
    if len(pieces) == 1:
        return pieces[0]
    if len(set(pieces)) > MOST_SOURCES:
        runs = (pieces[at : at + MOST_SOURCES] for at in range(0, len(pieces), MOST_SOURCES))
        return concatenate([concatenate(run, dimension) for run in runs], dimension)
    starts = list(itertools.accumulate((each.shape[dimension] for each in pieces), initial=0))
    axes = axes_of((*pieces[0].shape[:dimension], starts[-1], *pieces[0].shape[dimension + 1 :]))

    def element(first: int, last: int) -> Expr:
        if first < last:
            middle = (first + last + 1) // 2
            before = compare("slt", axes[dimension], as_expr(starts[middle]))
            return arith("select", before, element(first, middle - 1), element(middle, last))
        # Wrapping around, unlike clamping, leaves neighbours next to each other.
        index, size = axes[dimension] - starts[first], pieces[first].shape[dimension]
        index = index % size if isinstance(size, int) else index
        return pieces[first][(*axes[:dimension], index, *axes[dimension + 1 :])]

    return Computed(axes, element(0, len(pieces) - 1))


@dataclass
class Graph:
    """`outputs` says what each buffer that is written holds in the end."""

    name: str
    buffers: dict[str, Buffer] = field(default_factory=dict)
    outputs: dict[str, Node] = field(default_factory=dict)
    origins: dict[Node, object] = field(default_factory=dict)  # become Buffer.origin
    _failures: dict[Shape, Expr] = field(default_factory=dict)
    _messages: list[str] = field(default_factory=list)

    def argument(self, buffer: Buffer) -> Input:
        """The partition works out each buffer's access."""
        self.buffers[buffer.name] = buffer
        return Input(buffer)

    def result(self, buffer: Buffer, node: Node) -> None:
        self.buffers[buffer.name], self.outputs[buffer.name] = buffer, node

    def require(self, condition: Expr, message: str) -> None:
        """A run-time check: a call fails unless `condition` holds at every point of its axes."""
        if condition == Constant(True, "i1"):
            return
        if message not in self._messages:
            self._messages.append(message)
        code = Constant(self._messages.index(message) + 1, "i32")
        axes = sorted((each for each in condition.free if isinstance(each, Axis)), key=str)
        shape = shape_of(axes)
        failure = Computed(axes, arith("select", condition, _PASSED, code)).at(axes_of(shape, "k"))
        self._failures[shape] = arith("minsi", self._failures.get(shape, failure), failure)
        self.result(
            Buffer(STATUS, (1,), "i32", "status", messages=tuple(self._messages)), self._status()
        )

    def _status(self) -> Node:
        """The first message whose check fails. Checks of one shape share a kernel."""
        firsts = [
            Computed((), reduce("arith.minsi", axes_of(shape, "k"), failure, _PASSED))[()]
            for shape, failure in self._failures.items()
        ]
        first = functools.reduce(functools.partial(arith, "minsi"), firsts)
        passed = compare("eq", first, _PASSED)
        return computed((1,), lambda _: arith("select", passed, Constant(0, "i32"), first))
