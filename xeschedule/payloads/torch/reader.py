"""Turn the nodes of an FX graph into those of ours."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import sympy
import torch
from torch import fx

from xeschedule.errors import UnsupportedError
from xeschedule.payloads.graph import Graph, constant

# Importing them fills the table.
from xeschedule.payloads.torch import contractions, elementwise, movement, reductions  # noqa: F401
from xeschedule.payloads.torch.sizes import index_of
from xeschedule.payloads.torch.table import lowering_of
from xeschedule.payloads.torch.tensors import Call, Tensor, type_of
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import numpy_type
from xeschedule.program.indices import Symbol
from xeschedule.program.shapes import Shape, row_major, typical

aten = torch.ops.aten


def traced(node: fx.Node) -> Any:
    """The fake tensor, the symbolic number or the tuple of them that a node gives."""
    return node.meta.get("val")


def is_empty(value: object) -> bool:
    """For a symbolic size this adds a guard, so PyTorch compiles again if the answer changes."""
    from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

    if not isinstance(value, torch.Tensor) or has_free_unbacked_symbols(value):
        return False
    return any(size == 0 for size in value.shape)


class Reader:
    def __init__(self, name: str, symbols: Mapping[sympy.Symbol, Symbol]) -> None:
        self.graph, self.symbols = Graph(name), symbols
        self.values: dict[fx.Node, Any] = {}
        self._arguments: dict[fx.Node, Buffer] = {}

    def argument(self, node: fx.Node) -> Buffer:
        """Only the graph's own arguments are sure to have the strides that were traced."""
        value = traced(node)
        shape = self._shape(value)
        is_dense = node.op != "placeholder" or self._is_contiguous(value)
        buffer = self._arguments[node] = Buffer(
            f"arg{len(self._arguments)}",
            shape,
            type_of(value.dtype),
            fixed=True,
            strides=None if is_dense else self._strides(value),
        )
        self.values[node] = Tensor(self.graph.argument(buffer), value.dtype)
        return buffer

    def constant(self, node: fx.Node, value: torch.Tensor) -> None:
        dtype, raw = type_of(value.dtype), value.detach().reshape(-1).clone().view(torch.uint8)
        array = raw.numpy().view(numpy_type(dtype)).reshape(value.shape)
        self.values[node] = Tensor(constant(array, dtype), value.dtype)

    def result(self, node: fx.Node, name: str) -> list[int]:
        """It is dense, with PyTorch's order of dimensions. Returns that, from the outermost."""
        strides, value = self._strides(traced(node)), self.values[node].node
        order = sorted(range(len(strides)), key=lambda dimension: -typical(strides[dimension]))
        if order != sorted(order):
            value = movement.permuted(value, order)
        self.graph.result(Buffer(name, value.shape, value.dtype, fixed=True), value)
        return order

    def read(self, node: fx.Node) -> None:
        """An op whose operands have been read. UnsupportedError says why no kernel can run it."""
        if node.target is operator.getitem:
            self.values[node] = self.values[node.all_input_nodes[0]][node.args[1]]
            return
        lowering = lowering_of(
            aten.copy.default if node.target is aten.copy_.default else node.target
        )
        if lowering is None:
            raise UnsupportedError("no kernel computes it")
        operands = {each: self._operand(each) for each in node.all_input_nodes}
        if None in operands.values() and node.target is not aten.cat.default:
            raise UnsupportedError("an operand is empty")
        is_strided = node.target is aten.as_strided.default
        if is_strided and not self._is_contiguous(traced(node.all_input_nodes[0])):
            raise UnsupportedError("its operand is not contiguous")
        value = traced(node)
        results = value if isinstance(value, list | tuple) else [value]
        # An assertion has no result.
        first = traced(node.all_input_nodes[0]) if value is None else results[0]
        call = Call(self._shape(first), first.dtype, self.graph)
        args, kwargs = fx.map_arg((node.args, node.kwargs), operands.get)
        made = lowering(call, *args, **kwargs)
        if results is not value:
            self.values[node] = made and Tensor(made, value.dtype)
        else:
            pairs = zip(made, results, strict=True)
            self.values[node] = [ours and Tensor(ours, theirs.dtype) for ours, theirs in pairs]
            wanted = [user for user in node.users if user.users and not is_empty(traced(user))]
            if not all(made[user.args[1]] for user in wanted):
                raise UnsupportedError("no kernel computes its second result")
        if node.target is aten.copy_.default:
            self.graph.result(self._arguments[node.all_input_nodes[0]], made)

    def _operand(self, node: fx.Node) -> Any:
        value = traced(node)
        if isinstance(value, int | torch.SymInt):
            return index_of(value, self.symbols)
        if not isinstance(value, torch.Tensor):
            raise UnsupportedError("an operand is a number that changes from call to call")
        return None if is_empty(value) else self.values[node]

    def _shape(self, value: object) -> Shape:
        if not isinstance(value, torch.Tensor):
            raise UnsupportedError("its result is not a tensor")
        if not value.is_cpu or value.layout != torch.strided or value.is_nested:
            raise UnsupportedError("kernels take only dense tensors whose device is the CPU")
        type_of(value.dtype)
        return tuple(index_of(size, self.symbols) for size in value.shape)

    def _strides(self, value: torch.Tensor) -> Shape:
        return tuple(index_of(stride, self.symbols) for stride in value.stride())

    def _is_contiguous(self, value: torch.Tensor) -> bool:
        """Unlike PyTorch's own test, this adds no guard."""
        shape = self._shape(value)
        steps = zip(shape, self._strides(value), row_major(shape), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in steps)
