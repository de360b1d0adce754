"""What the tracer knows of each of a function's values, and how it names one."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from mlir import ir

from xeschedule.errors import InputError
from xeschedule.payloads.graph import Computed, Node, computed
from xeschedule.payloads.mlir.views import Slice, Step, Strided
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.loops import Load

UNWRITTEN = "its elements are used, but nothing has written them; set them with linalg.fill first"
_numbers = itertools.count()


class Address(NamedTuple):
    """One value in one run of a function: an intermediate buffer's `origin`.

    `path` starts with the position of an op in the function's block. For an op within that one it
    goes on: after a call, with the position in the callee; after a loop, with the number of the
    iteration and then the position; after any other op, with the region and then the position.

    `n` is the number of a result. If the op has none, it is that of the memref operand that the op
    has just written. The buffer holds the value's elements in row-major order.
    """

    path: tuple[int, ...]
    n: int


class Undefined(Node):
    """What `op` has allocated. It is an error if an output comes to depend on it."""

    def __init__(
        self, shape: tuple[int, ...], dtype: str, op: ir.Operation, complaint: str = UNWRITTEN
    ) -> None:
        super().__init__(shape, dtype, next(_numbers))
        self.op, self.complaint = op, complaint


@dataclass(eq=False)
class Memory:
    """One allocation. Through `parts`, a view gives back the very node that was written to it."""

    contents: Node
    is_strided: bool = False
    parts: dict[tuple[Node, Step], Node] = field(default_factory=dict)


@dataclass(frozen=True)
class Memref:
    memory: Memory
    steps: tuple[Step, ...] = ()
    writable: bool = True

    def read(self) -> Node:
        return self._layers()[-1]

    def write(self, node: Node) -> None:
        if not self.writable:
            raise InputError("this writes to a constant or to read-only memory; use a copy")
        for whole, step in zip(self._layers()[-2::-1], self.steps[::-1], strict=True):
            part, node = node, patched(whole, step, node)
            if not undefined_behind(part):
                self.memory.parts[node, step] = part
        self.memory.contents = node

    def view(self, step: Step) -> Memref:
        return replace(self, steps=(*self.steps, step))

    def _layers(self) -> list[Node]:
        """What the allocation holds, and then what each step shows of that."""
        nodes, parts = [self.memory.contents], self.memory.parts
        for step in self.steps:
            if (nodes[-1], step) not in parts:
                parts[nodes[-1], step] = step.read(nodes[-1])
            nodes.append(parts[nodes[-1], step])
        return nodes


@dataclass(frozen=True)
class Tensor:
    """`home` is the memref that it stands for, if its destinations lead back to one."""

    node: Node
    home: Memref | None = None

    def view(self, step: Step) -> Tensor:
        return Tensor(step.read(self.node), self.home and self.home.view(step))


Value: TypeAlias = Expr | Tensor | Memref


def value_of(node: Node, type_: ir.Type) -> Value:
    """A new value of this type that holds a node's elements."""
    if isinstance(type_, ir.MemRefType):
        identity = ir.MemRefType.get(type_.shape, type_.element_type).layout
        return Memref(Memory(node, is_strided=type_.layout != identity))
    return Tensor(node) if isinstance(type_, ir.ShapedType) else node[()]


def contents(value: Value) -> Node:
    """A scalar's have no dimensions."""
    if isinstance(value, Expr):
        return Computed((), value)
    return value.node if isinstance(value, Tensor) else value.read()


def scalar(value: Value) -> Expr:
    """For an operand that MLIR's verifier knows to be one."""
    assert isinstance(value, Expr)
    return value


def viewed(value: Value, *steps: Step) -> Value:
    assert not isinstance(value, Expr)
    for step in steps:
        value = value.view(step)
    return value


def written(destination: Value, node: Node) -> list[Value]:
    """The results of an op that puts `node` in its destination: none if that is a memref."""
    assert not isinstance(destination, Expr)
    if isinstance(destination, Tensor):
        return [Tensor(node, destination.home)]
    destination.write(node)
    return []


def patched(whole: Node, step: Step, part: Node) -> Node:
    """With `part` where `step` looks. Around it, what nothing has written is zero."""
    if isinstance(step, Slice | Strided):
        if step.overlaps:
            raise InputError("this writes through strides that overlap; use a dense memref")
        if undefined_behind(part):
            return whole
        whole = or_zeros(whole)
    return step.write(whole, part)


def undefined_behind(node: Node) -> Undefined | None:
    """The allocation, if `node` is nothing but a view of one that nothing has written."""
    if isinstance(node, Computed) and isinstance(node.body, Load):
        node = node.body.source
    return node if isinstance(node, Undefined) else None


def or_zeros(node: Node) -> Node:
    if undefined_behind(node):
        return computed(node.shape, lambda *_: Constant(0, node.dtype))
    return node
