"""What a kind of kernel works with when it matches: the graph's nodes, and their memory."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from xeschedule.payloads.fusion import Fusion
from xeschedule.payloads.graph import Computed, Data, Graph, Input, Node, computed
from xeschedule.payloads.nest import Nest
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import Array
from xeschedule.program.expr import Expr, collect, post_order, rewrite, substitute
from xeschedule.program.indices import Axis, Index, Size, as_expr, product
from xeschedule.program.loops import Load
from xeschedule.program.shapes import affine, linearize, shape_of, typical
from xeschedule.program.spec import Attributes, Dispatch, Operand, View


@dataclass(frozen=True)
class Match:
    dispatch: Dispatch
    reads: tuple[Node, ...]
    writes: tuple[Node, ...]


@dataclass
class Decisions:
    """What an earlier attempt at a partition has found. A change calls for another attempt."""

    pitches: dict[Node, tuple[int, int]] = field(default_factory=dict)  # a row, and its pitch
    detached: set[str] = field(default_factory=set)  # outputs that a copy fills in the end


class Planner:
    """A kind may load any node, stored or not, and compute any that is stored.

    Whatever a match loads gets a kernel of its own, and whatever none loads gets none.
    """

    def __init__(self, graph: Graph, decisions: Decisions) -> None:
        self.graph, self.decisions = graph, decisions
        self.homes: dict[Node, str] = {}  # the nodes that are computed into outputs
        self.buffers: dict[Node, Buffer] = {}
        self.remarks: dict[Node, str] = {}  # why a kind has passed over a root: see Dispatch.note
        kept = [self._house(name, node) for name, node in graph.outputs.items()]
        self._fusion = Fusion([*self.homes, *kept])
        self._bodies: dict[Node, Expr] = {}
        self._addresses: dict[Load, Index] = {}
        self._claimed: set[Node] = set()
        self._numbers = itertools.count()

    def is_stored(self, node: Node) -> bool:
        """Whether it goes through memory unless a kind says otherwise."""
        return node in self._fusion.stored or not self.needs_kernel(node)

    def users(self, node: Node) -> Sequence[Computed]:
        return self._fusion.users.get(node, ())

    def is_output(self, node: Node) -> bool:
        return node in self._fusion.roots

    def is_overwritten(self, node: Node) -> bool:
        """Whether it is what an argument holds before the program writes to it."""
        return isinstance(node, Input) and node.name in self.graph.outputs

    def body(self, root: Computed) -> Expr:
        """The element at `root.axes`, from loads of stored nodes."""
        if root not in self._bodies:
            self._bodies[root] = inline(root.body, lambda node: not self.is_stored(node))
        return self._bodies[root]

    def nest(self, root: Computed, body: Expr | None = None, *others: tuple[Load, Expr]) -> Nest:
        """`others` are further results in terms of the root's axes, each after its store."""
        stores = (root.load(root.axes), *(store for store, _ in others))
        results = (body or self.body(root), *(result for _, result in others))
        return Nest(tuple(a for a in root.axes if a.size != 1), stores, results, self.address)

    def can_write_together(self, nest: Nest) -> bool:
        """Whether one kernel can have all of a nest's stores, with no kernel between them."""
        written = [store.source for store in nest.stores]
        read = (load.source for load in collect(Load, *nest.results))
        depth = max((node.depth for node in read if not self._fusion.is_folded(node)), default=0)
        return not self._claimed.intersection(written) and all(n.depth > depth for n in written)

    def copy(self, axes: Sequence[Axis], element: Expr) -> Load:
        """A load from a new, dense array of `element` along `axes`.

        If that only rearranges a node that nothing else reads, the node's own kernel fills it.
        """
        if isinstance(element, Load) and isinstance(source := element.source, Computed):
            users = len(self.users(source))  # None uses a node that an earlier copy made.
            is_whole = product(shape_of(axes)) == source.size
            if (users == 0 or (users == 1 and is_whole)) and not self.is_output(source):
                element = source.at(element.indices)
        node = Computed(axes, element)
        self._fusion.stored.add(node)
        return node.load(axes)

    def redefine(self, root: Computed, body: Expr) -> None:
        """Give the next kind an equal body, which leaves part of the work to another kernel."""
        self._bodies[root] = body

    def detach(self, root: Node) -> bool:
        """Have an output computed elsewhere and copied. False if `root` is no output."""
        if root in self.homes:
            self.decisions.detached.add(self.homes[root])
        return root in self.homes

    def buffer(self, node: Node) -> Buffer:
        if node not in self.buffers:
            buffer = self._unpadded(node)
            pitch = self.decisions.pitches.get(node)
            self.buffers[node] = buffer.padded(*pitch) if pitch else buffer
        return self.buffers[node]

    def pad(self, node: Node, row: int, pitch: int) -> bool:
        """Try to have each run of `row` elements start at least `pitch` from the next."""
        old_row, old_pitch = self.decisions.pitches.get(node, (row, row))
        is_static = all(isinstance(size, int) for size in node.shape[-1:])
        if self.buffer(node).fixed or not is_static or row != old_row or node.size % row != 0:
            return False
        if pitch > old_pitch:
            self.decisions.pitches[node] = row, pitch
            self.buffers[node] = self.buffers[node].padded(row, pitch)
            self._addresses.clear()
        return pitch > old_pitch

    def address(self, load: Load) -> Index:
        """Where in its buffer an element lies, in elements."""
        if load not in self._addresses:
            self._addresses[load] = self.buffer(load.source).address(
                load.indices, load.source.shape
            )
        return self._addresses[load]

    def operand(self, load: Load, view: View, indices: Sequence[Index], role: str = "") -> Load:
        """The same element, through a view of its buffer that the kind has worked out."""
        return Load(Operand(self.buffer(load.source).name, view, role), load.dtype, indices)

    def match(
        self,
        kind: str,
        nest: Nest,
        operands: Mapping[Load, Load] | None = None,
        attributes: Attributes | None = None,
    ) -> Match:
        """A load or store that `operands` does not replace gets a view along its own axes.

        Their order is by stride. Where an address is not affine, the view is the flat buffer.
        """
        given = operands or {}

        def place(expr: Expr) -> Expr:
            if not isinstance(expr, Load):
                return expr
            return given[expr] if expr in given else self._plain_operand(expr)

        stores, results = rewrite(nest.stores, place), rewrite(nest.results, place)
        dispatch = Dispatch.of(kind, nest.axes, stores, results, attributes)
        reads = dict.fromkeys(load.source for load in collect(Load, *nest.results))
        writes = tuple(store.source for store in nest.stores)
        self._claimed.update(writes)
        return Match(replace(dispatch, note=self.remarks.get(writes[0], "")), tuple(reads), writes)

    def needs_kernel(self, node: Node) -> bool:
        if not isinstance(node, Computed):
            return False
        return node in self.homes or not self._fusion.is_folded(node)

    def _plain_operand(self, load: Load) -> Load:
        address = self.address(load)
        axes = sorted((each for each in as_expr(address).free if isinstance(each, Axis)), key=str)
        if found := affine(address, axes):
            order = sorted(zip(axes, found[0], strict=True), key=lambda pair: -typical(pair[1]))
            axes, strides = [axis for axis, _ in order], tuple(stride for _, stride in order)
            return self.operand(load, View(load.dtype, shape_of(axes), strides, found[1]), axes)
        extent: Size = product(self.buffer(load.source).allocated_shape)
        return self.operand(load, View.dense(load.dtype, [extent]), [address])

    def _house(self, name: str, node: Node) -> Node:
        """Choose the node that is computed into an output. Returns one that must be stored."""
        buffer, is_free = self.graph.buffers[name], name not in self.decisions.detached
        if is_free and buffer.strides is None and _is_reshape(node):
            node = node.sources[0] if node.sources[0] not in self.homes else node
        if not isinstance(node, Computed):
            node = _copy_of(node)
        kept = node
        while node in self.homes or (node == kept and not is_free):
            node = _copy_of(node)
        self.homes[node] = name
        return kept

    def _unpadded(self, node: Node) -> Buffer:
        if isinstance(node, Input) or node in self.homes:
            return self.graph.buffers[node.name if isinstance(node, Input) else self.homes[node]]
        name = f"#{next(self._numbers)}"  # until the order of the kernels is known
        if self.needs_kernel(node):
            origin = self.graph.origins.get(node)
            return Buffer(name, node.shape, node.dtype, "scratch", origin=origin)
        return Buffer(name, node.shape, node.dtype, data=constant_value(node))


def inline(expr: Expr, wanted: Callable[[Computed], bool]) -> Expr:
    """With the body of each wanted node in place of its loads, as deep as that goes."""

    def opened(root: Expr) -> list[Load]:
        loads = (each for each in collect(Load, root) if isinstance(each.source, Computed))
        return [load for load in loads if wanted(load.source)]

    @functools.cache
    def element(load: Load) -> Expr:
        return load.source.at(load.indices)

    whole: dict[Load, Expr] = {}
    for load in post_order(opened(expr), lambda each: opened(element(each))):
        whole[load] = substitute(element(load), {x: whole[x] for x in opened(element(load))})
    return substitute(expr, {load: whole[load] for load in opened(expr)})


def constant_value(node: Node) -> Array:
    """The elements of a node that depends on no argument."""
    if isinstance(node, Data):
        return node.array
    from xeschedule.program.evaluate import evaluate

    arrays: dict[Node, Array] = {}
    for each in post_order([node], lambda n: n.sources):
        is_computed = isinstance(each, Computed)
        arrays[each] = evaluate(each.body, each.axes, arrays.get) if is_computed else each.array  # type: ignore
    return arrays[node]


def _copy_of(node: Node) -> Computed:
    return computed(node.shape, lambda *indices: node.load(indices))


def _is_reshape(node: Node) -> bool:
    """Of another computed node, whose kernel can then write the output."""
    if not (isinstance(node, Computed) and isinstance(load := node.body, Load)):
        return False
    source, own = load.source, node.load(node.axes)
    is_same = linearize(load.indices, source.shape) == linearize(own.indices, node.shape)
    return isinstance(source, Computed) and source.size == node.size and is_same
