"""PyTorch's types, scalars and tensors, in terms of the graph's nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch

from xeschedule.errors import UnsupportedError
from xeschedule.payloads.graph import Graph, Node, computed
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.indices import Index, IndexExpr, as_expr
from xeschedule.program.ops import apply, compare, convert, number
from xeschedule.program.shapes import Shape

# MLIR's integers have no sign, so a uint8 is an i8 that only `cast` tells from an int8.
TYPES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.bool: "i1",
    torch.uint8: "i8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
}
UNSIGNED = (torch.bool, torch.uint8)


@dataclass(frozen=True)
class Tensor:
    node: Node
    dtype: torch.dtype

    @property
    def shape(self) -> Shape:
        return self.node.shape

    def at(self, indices: Sequence[Index], dtype: torch.dtype | None = None) -> Expr:
        """An element, with the tensor broadcast to any leading indices that it lacks."""
        element = self.node[indices[len(indices) - len(self.shape) :]]
        return cast(element, self.dtype, dtype or self.dtype)


Operand: TypeAlias = "Tensor | float | Index"


@dataclass(frozen=True)
class Call:
    """What an op's lowering is told besides its arguments. With several results, of the first."""

    shape: Shape
    dtype: torch.dtype
    graph: Graph  # for run-time checks

    @property
    def wide(self) -> torch.dtype:
        return computed_in(self.dtype)

    def result(self, element: Callable[..., Expr], dtype: torch.dtype | None = None) -> Node:
        """From a function of the indices, whose values are of `dtype` or else the result's."""
        return computed(self.shape, lambda *at: cast(element(*at), dtype or self.dtype, self.dtype))


def type_of(dtype: torch.dtype) -> str:
    if dtype not in TYPES:
        raise UnsupportedError(f"kernels have no type {dtype}")
    return TYPES[dtype]


def computed_in(dtype: torch.dtype) -> torch.dtype:
    """The type of arithmetic on `dtype`. It is signed, so that no op needs an unsigned form."""
    if dtype in UNSIGNED:
        return torch.int32
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def cast(x: Expr, source: torch.dtype, target: torch.dtype) -> Expr:
    old, new = type_of(source), type_of(target)
    if old == new:
        return x
    if target == torch.bool:
        return compare("une" if source.is_floating_point else "ne", x, Constant(0, old))
    if source.is_floating_point:
        if target.is_floating_point:
            return convert(x, new)
        whole = torch.int64 if target == torch.int64 else torch.int32
        return cast(apply("arith.fptosi", TYPES[whole], x), whole, target)
    if target.is_floating_point:
        name = "arith.uitofp" if source in UNSIGNED else "arith.sitofp"
        if source.itemsize == 1:  # Every float holds these exactly.
            return apply(name, new, x)
        return convert(apply(name, TYPES[computed_in(target)], x), new)
    if ITEM_BYTES[new] < ITEM_BYTES[old]:
        return apply("arith.trunci", new, x)
    return apply("arith.extui" if source in UNSIGNED else "arith.extsi", new, x)


def scalar(value: float | Index, dtype: torch.dtype) -> Expr:
    if isinstance(value, float):
        is_float = dtype.is_floating_point
        return number(value, TYPES[dtype]) if is_float else scalar(_whole(value, dtype), dtype)
    if isinstance(value, int) and dtype.is_floating_point:
        return number(value, TYPES[dtype])
    if not isinstance(value, int | IndexExpr) or (isinstance(value, int) and value >= 2**63):
        raise UnsupportedError(f"kernels cannot hold the number {value}")
    return cast(apply("arith.index_cast", "i64", as_expr(value)), torch.int64, dtype)


def element(x: Operand, indices: Sequence[Index], dtype: torch.dtype) -> Expr:
    return x.at(indices, dtype) if isinstance(x, Tensor) else scalar(x, dtype)


def common_type(*operands: Operand) -> torch.dtype:
    """That to which PyTorch promotes two operands."""

    def stand_in(x: Operand) -> torch.Tensor | float:
        if isinstance(x, Tensor):
            return torch.empty([1] * len(x.shape), dtype=x.dtype, device="meta")
        return 0 if isinstance(x, IndexExpr) else x

    return torch.result_type(*map(stand_in, operands))  # type: ignore[arg-type]


def replaced(indices: Sequence[Index], dimension: int, *new: Index) -> list[Index]:
    """With any number of others in place of one. A tensor of no dimensions has none to replace."""
    if not indices:
        return []
    dimension %= len(indices)
    return [*indices[:dimension], *new, *indices[dimension + 1 :]]


def _whole(value: float, dtype: torch.dtype) -> int:
    if dtype == torch.bool:
        return value != 0
    if not abs(value) < 2**63:
        raise UnsupportedError(f"{dtype} cannot hold {value}")
    return int(value)
