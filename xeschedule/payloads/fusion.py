"""Which nodes go through memory, unless a kind of kernel knows better.

Every other node is computed inside the kernel that uses it. No choice here can make a result wrong.
A kernel gets at most one reduction, with the elementwise work before and after it.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator

from xeschedule.payloads.graph import MOST_SOURCES, Computed, Data, Input, Node
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.expr import Expr, collect, post_order, substitute_all, walk
from xeschedule.program.indices import Axis, product
from xeschedule.program.loops import Load
from xeschedule.program.ops import Op
from xeschedule.program.shapes import shape_of, typical

MOST_OPS = 256  # that are fused into one kernel
MOST_COPIES = 4  # of a node in one kernel, at different indices
MOST_FOLDED = 2**29  # points of an elementwise node that is computed at compile time
MOST_FOLDED_TERMS = 2**22  # and of one that reduces
FREE_CALLS = 2**16  # of a math function, which take less time than launching a kernel does
FREE_BYTES = 2**12  # by which a folded constant may exceed the constants that it is made of

Use = tuple[Node, tuple[Expr, ...]]  # a kernel's root, and indices in terms of that kernel's axes


class Fusion:
    def __init__(self, roots: Collection[Node]) -> None:
        every = post_order(roots, lambda node: node.sources)
        self.nodes = sorted(every, key=lambda node: (node.depth, node.serial))
        self.users: dict[Node, list[Computed]] = defaultdict(list)
        self._constant_bytes: dict[Node, int | None] = {}
        for node in self._computed():
            for source in node.sources:
                self.users[source].append(node)
        self.roots, self.stored = set(roots), set(roots)
        claimed: set[Node] = set()
        for node in reversed(self._computed()):
            if node.reduces and not self.is_folded(node):
                *inside, last = self._epilogue(node, claimed)
                claimed.update(inside, [last])
                self.stored.add(last)
        self._store_shared(claimed)
        self._store_crowded()

    def is_folded(self, node: Node) -> bool:
        """Whether it is worked out at compile time. A constant is never made much larger."""
        for each in post_order([node], lambda n: () if n in self._constant_bytes else n.sources):
            if each not in self._constant_bytes:
                self._constant_bytes[each] = self._bytes_behind(each)
        behind = self._constant_bytes[node]
        return behind is not None and _bytes(node) <= behind + FREE_BYTES

    def _computed(self) -> list[Computed]:
        return [node for node in self.nodes if isinstance(node, Computed)]

    def _bytes_behind(self, node: Node) -> int | None:
        """Of the constants that a node is made of; None unless it is quick to work out."""
        if not isinstance(node, Computed):
            return _bytes(node) if isinstance(node, Data) else None
        below = [self._constant_bytes[source] for source in node.sources]
        work = product(shape_of({*node.axes, *collect(Axis, node.body)}))
        if None in below or not isinstance(work, int) or not node.body.free <= set(node.axes):
            return None
        limit = MOST_FOLDED_TERMS if node.reduces else MOST_FOLDED
        return sum(filter(None, below)) if work <= limit else None

    def _epilogue(self, reduction: Computed, claimed: Collection[Node]) -> list[Node]:
        """A reduction and its elementwise consumers, up to one that all later work goes through.

        That one is the last such, unless it is wider than an earlier one and only feeds a
        reduction, which widens for free.
        """
        read_at: dict[Node, tuple[Expr, ...]] = {reduction: reduction.axes}
        length, narrowest = 1, ITEM_BYTES[reduction.dtype]
        waiting = sorted((user.depth, user.serial, user) for user in self.users[reduction])
        queued = {user for _, _, user in waiting}
        node: Node = reduction
        while waiting and node not in self.roots and len(read_at) < MOST_OPS // 4:
            node = consumer = heapq.heappop(waiting)[2]
            reads = {
                _moved(read_at[load.source], load)
                for load in collect(Load, consumer.body)
                if load.source in read_at
            }
            if consumer.reduces or node in claimed or node.size != reduction.size or len(reads) > 1:
                break
            read_at[node] = reads.pop()
            width, users = ITEM_BYTES[node.dtype], self.users[node]
            feeds_reduction = node not in self.roots and all(user.reduces for user in users)
            if not waiting and (width <= narrowest or not feeds_reduction):
                length, narrowest = len(read_at), min(width, narrowest)
            for user in set(users) - queued:
                queued.add(user)
                heapq.heappush(waiting, (user.depth, user.serial, user))
        return list(read_at)[:length]

    def _store_shared(self, epilogues: Collection[Node]) -> None:
        """Store what would else be computed too often, from the results towards the inputs."""
        uses: dict[Node, set[Use]] = defaultdict(set)
        ops: dict[Node, int] = defaultdict(int)  # of each kernel so far
        for node in reversed(self._computed()):
            cost, found = sum(isinstance(e, Op) for e in walk([node.body])), uses.pop(node, set())
            if node not in self.stored and node not in epilogues and not self.is_folded(node):
                roots = {root for root, _ in found}
                crowded = any(ops[root] + cost * len(found) > MOST_OPS for root in roots)
                repeats = any(_is_dear_to_repeat(node, *use) for use in found)
                if len(roots) > 1 or len(found) > MOST_COPIES or crowded or repeats:
                    self.stored.add(node)
            if self.is_folded(node) and node not in self.roots:
                continue
            for root, indices in [(node, node.axes)] if node in self.stored else found:
                ops[root] += cost
                for load in _loads_at(node, indices):
                    uses[load.source].add((root, load.operands))

    def _store_crowded(self) -> None:
        """Store the operands with the most sources, until a kernel has few enough arguments."""
        behind: dict[Node, set[Node]] = {}

        def sources(node: Node) -> set[Node]:
            return behind[node] if node in behind and node not in self.stored else {node}

        for node in filter(lambda node: not self.is_folded(node), self._computed()):
            for operand in sorted(node.sources, key=lambda each: -len(sources(each))):
                if len(sources(operand)) == 1:
                    break
                if len(set().union(*map(sources, node.sources))) > MOST_SOURCES:
                    self.stored.add(operand)
            behind[node] = set().union(*map(sources, node.sources))


def _bytes(node: Node) -> int:
    return typical(node.size) * ITEM_BYTES[node.dtype]


def _moved(indices: tuple[Expr, ...], load: Load) -> tuple[Expr, ...]:
    """Indices in terms of a node's axes, in terms of whoever loads it."""
    pairs = zip(load.source.axes, load.operands, strict=True)
    return tuple(substitute_all(indices, {axis: x for axis, x in pairs if axis.size != 1}))


def _loads_at(node: Computed, indices: tuple[Expr, ...]) -> Iterator[Load]:
    loads = [each for each in collect(Load, node.body) if not isinstance(each.source, Input | Data)]
    changes = {axis: x for axis, x in zip(node.axes, indices, strict=True) if axis.size != 1}
    return iter(substitute_all(loads, changes))  # type: ignore[arg-type]


def _is_dear_to_repeat(node: Computed, root: Node, indices: tuple[Expr, ...]) -> bool:
    """An operand of a contraction is, and so is a math function that is broadcast far."""
    bound = {each for index in indices for each in index.free if isinstance(each, Axis)}
    bound -= set(root.axes)
    times = typical(root.size * product(shape_of(bound)))
    if times <= 2 * typical(node.size):
        return False
    calls = any(each.name.startswith("math.") for each in collect(Op, node.body))
    return bool(bound) or (calls and node.size != 1 and times > FREE_CALLS)
