"""What the interpreter holds for an MLIR value, and the scope in which it looks values up."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

import numpy as np
from mlir import ir

from xeschedule.errors import UnsupportedError
from xeschedule.mlir_support import producer
from xeschedule.program.dtypes import Array, numpy_type
from xeschedule.verify.reference import allowances
from xeschedule.verify.reference.bounds import Bounds

TRUE = Bounds.exactly(True)


@dataclass(eq=False)
class Memory:
    contents: Bounds  # flat


@dataclass(frozen=True)
class Memref:
    """`places` has each element's position in the memory. Without it, they are all, in order."""

    memory: Memory
    shape: tuple[int, ...]
    places: Array | None = None

    @staticmethod
    def holding(value: Bounds) -> Memref:
        return Memref(Memory(value.reshape((-1,))), value.shape)

    def read(self) -> Bounds:
        whole = self.memory.contents
        return whole.reshape(self.shape) if self.places is None else whole[self.places]

    def write(self, value: Bounds) -> None:
        whole, places = self.memory.contents, self.places
        self.memory.contents = value.reshape((-1,)) if places is None else put(whole, places, value)

    def view(self, function: Callable[[Array], Array]) -> Memref:
        places = self.places
        if places is None:
            places = np.arange(math.prod(self.shape)).reshape(self.shape)
        return Memref(self.memory, (moved := np.asarray(function(places))).shape, moved)

    def reshape(self, shape: tuple[int, ...]) -> Memref:
        return Memref(
            self.memory, shape, None if self.places is None else self.places.reshape(shape)
        )


@dataclass(frozen=True)
class Tensor:
    """Or a scalar, which within a linalg op has an axis for each loop."""

    value: Bounds
    home: Memref | None = None  # the memref that it stands for

    def read(self) -> Bounds:
        return self.value

    def view(self, function: Callable[[Array], Array]) -> Tensor:
        return Tensor(self.value.map(function), self.home and self.home.view(function))

    def reshape(self, shape: tuple[int, ...]) -> Tensor:
        return Tensor(self.value.reshape(shape), self.home and self.home.reshape(shape))


Value: TypeAlias = Tensor | Memref
Handler: TypeAlias = "Callable[[Scope, ir.Operation], Sequence[Value]]"


class Machine(Protocol):
    """What the meaning of an op needs of the interpreter."""

    tf32: bool

    def execute(self, scope: Scope, op: ir.Operation) -> None: ...
    def block(
        self, scope: Scope, block: ir.Block, args: Sequence[Value], *part: int
    ) -> list[Value]: ...
    def symbol(self, op: ir.Operation, attribute: str) -> ir.Operation: ...
    def constant(self, attribute: ir.Attribute) -> Bounds: ...
    def require(self, holds: Bounds, message: str) -> None: ...


@dataclass
class Scope:
    """One run of a block. An op of it that has not run yet does so when its value is asked for."""

    machine: Machine
    block: ir.Block
    parent: Scope | None = None
    path: tuple[int, ...] = ()  # of the op that is running
    indices: Sequence[Bounds] | None = None  # of the loops, within a linalg op or one like it
    reached: Bounds = TRUE  # where the branches around it are taken
    values: dict[ir.Value, Value] = field(default_factory=dict)

    def __getitem__(self, value: ir.Value) -> Value:
        if value not in self.values:
            op = producer(value)
            if op is None or op.block != self.block:
                assert self.parent is not None
                return self.parent[value]
            self.machine.execute(self, op)
        return self.values[value]

    def read(self, value: ir.Value) -> Bounds:
        return self[value].read()

    def number(self, value: ir.Value) -> int:
        return int(self.read(value).low.item())

    def inner(self, block: ir.Block, arguments: Sequence[Value], **changes: Any) -> Scope:
        values = dict(
            zip(block.arguments, arguments, strict=False)
        )  # linalg.map's lacks its output
        return replace(self, block=block, parent=self, values=values, **changes)

    def require(self, holds: Bounds, message: str) -> None:
        self.machine.require(logic("ori", logic("xori", self.reached, TRUE), holds), message)

    def require_inside(
        self, op: ir.Operation, indices: Sequence[Bounds], ends: Sequence[int]
    ) -> None:
        for index, end in zip(indices, ends, strict=True):
            surely = maybe = np.asarray((index.low >= 0) & (index.high < end))
            if not index.is_exact:
                maybe = np.asarray((index.high >= 0) & (index.low < end))
            self.require(Bounds(surely, maybe), f"{op.name} indexes outside its array")


def logic(name: str, x: Bounds, y: Bounds) -> Bounds:
    return allowances.apply(f"arith.{name}", np.dtype(bool), x, y)


def select(condition: Bounds, x: Bounds, y: Bounds) -> Bounds:
    return allowances.apply("arith.select", x.dtype, condition, x, y)


def put(whole: Bounds, index: Any, part: Bounds) -> Bounds:
    def patched(old: Array, new: Array) -> Array:
        copy = np.array(old)
        copy[index] = new
        return copy

    return Bounds.joined(patched, whole, part)


def written(destination: Value, value: Bounds) -> list[Value]:
    """The results of an op that puts `value` in its destination: none if that is a memref."""
    if isinstance(destination, Tensor):
        return [Tensor(value, destination.home)]
    destination.write(value)
    return []


def new_value(type_: ir.Type, value: Bounds) -> Value:
    return Memref.holding(value) if isinstance(type_, ir.MemRefType) else Tensor(value)


def shape_of(value: ir.Value) -> tuple[int, ...]:
    return tuple(getattr(value.type, "shape", ()))


def dtype_of(value: ir.Value) -> np.dtype[Any]:
    return numpy_type(str(getattr(value.type, "element_type", value.type)))


def apply_map(attribute: ir.Attribute, arguments: Sequence[Any]) -> list[Any]:
    """The results of an affine map, on numbers or arrays of them."""
    map_ = ir.AffineMapAttr(attribute).value
    functions: dict[type, Callable[[Any, Any], Any]] = {
        ir.AffineAddExpr: np.add,
        ir.AffineMulExpr: np.multiply,
        ir.AffineModExpr: np.mod,
        ir.AffineFloorDivExpr: np.floor_divide,
        ir.AffineCeilDivExpr: lambda x, y: -(-x // y),
    }

    def value(expr: Any) -> Any:
        expr = expr.maybe_downcast()
        if isinstance(expr, ir.AffineConstantExpr):
            return expr.value
        if isinstance(expr, ir.AffineDimExpr | ir.AffineSymbolExpr):
            return arguments[expr.position + isinstance(expr, ir.AffineSymbolExpr) * map_.n_dims]
        return functions[type(expr)](value(expr.lhs), value(expr.rhs))

    return [value(each) for each in map_.results]


def mapped(attribute: ir.Attribute, arguments: Sequence[Bounds]) -> list[Bounds]:
    results = [Bounds.exactly(x) for x in apply_map(attribute, [each.low for each in arguments])]
    for each in arguments:
        results = [result.or_anything(each.low != each.high) for result in results]
    return results


def mixed(scope: Scope, op: ir.Operation, first: int, *names: str) -> list[list[Any]]:
    """Lists of numbers from attributes. The operands from `first` on fill their gaps."""
    rest, gap = iter(list(op.operands)[first:]), ir.ShapedType.get_dynamic_size()
    return [
        [scope.read(next(rest)) if n == gap else Bounds.exactly(n) for n in op.attributes[name]]
        for name in names
    ]


def numbers(values: Sequence[Bounds]) -> list[int]:
    return [int(each.low.item()) for each in values]


def unsupported(op: ir.Operation, what: str = "") -> UnsupportedError:
    return UnsupportedError(f"the reference cannot evaluate {what}{op.name} at {op.location}")
