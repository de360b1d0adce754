"""Cut an FX graph into segments that run as kernels, and the ops that PyTorch runs between them.

A view is never a segment's result. Each segment that reads one derives it from its base, and so
does PyTorch, so that outputs alias each other and have their strides just as in eager mode.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import NoneType
from typing import Any

import sympy
import torch
from torch import fx

from xeschedule.errors import UnsupportedError
from xeschedule.payloads.graph import Graph
from xeschedule.payloads.torch.reader import Reader, aten, is_empty, traced
from xeschedule.payloads.torch.sizes import Values, symbols_for, value_of
from xeschedule.program.expr import post_order
from xeschedule.program.indices import Symbol

NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
Runner = Callable[..., Sequence[torch.Tensor]]  # takes the symbols' values, then the inputs


@dataclass(eq=False)
class Segment:
    module: fx.GraphModule
    nodes: list[fx.Node] = field(default_factory=list)
    inputs: list[fx.Node] = field(default_factory=list)
    outputs: list[fx.Node] = field(default_factory=list)

    def read(self, symbols: Mapping[sympy.Symbol, Symbol]) -> tuple[Graph, list[list[int]]]:
        """With the buffers arg0… and result0…, and the order of each result's dimensions."""
        reader = Reader("model", symbols)
        for node in self.inputs:
            reader.argument(node)
        for node in self.nodes:
            if node.op == "get_attr":
                reader.constant(node, operator.attrgetter(str(node.target))(self.module))
            else:
                reader.read(node)
        orders = [reader.result(node, f"result{n}") for n, node in enumerate(self.outputs)]
        return reader.graph, orders


def split(
    module: fx.GraphModule, runner: Callable[[Segment], Runner]
) -> tuple[fx.GraphModule, dict[str, str]]:
    """A module that calls the segments' runners, and why each op that is left has no kernel."""
    splitter = _Splitter(module, runner)
    for node in module.graph.nodes:
        splitter.visit(node)
    return fx.GraphModule(module, splitter.host), splitter.reasons


class _Splitter:
    """The host's graph gets a node only when something on the host needs its value."""

    def __init__(self, module: fx.GraphModule, runner: Callable[[Segment], Runner]) -> None:
        self.module, self.runner, self.host = module, runner, fx.Graph()
        arguments = module.graph.find_nodes(op="placeholder")
        self.on_host = {node: self.host.placeholder(node.name) for node in arguments}
        sources = _sources_of_symbols(map(traced, arguments))

        def values(*given: Any) -> Values:
            return {symbol: read(given[place]) for symbol, (place, read) in sources.items()}

        self.values = self.host.call_function(values, tuple(self.on_host.values()))
        hints = values(*map(traced, arguments))
        self.symbols = symbols_for({symbol: size.node.hint for symbol, size in hints.items()})  # type: ignore[attr-defined]
        self.open = Segment(module)
        self.homes: dict[fx.Node, Segment] = {}
        self.calls: dict[Segment, fx.Node] = {}
        self.derived: set[fx.Node] = set()  # views and constants
        self.reasons: dict[str, str] = {}
        self.reads_storage = any("as_strided" in str(node.target) for node in module.graph.nodes)

    def visit(self, node: fx.Node) -> None:
        value, operands = traced(node), node.all_input_nodes
        if node.op == "output":
            self.close()
            self.host.output(fx.map_arg(node.args[0], self.fetch))
        elif node.op == "placeholder" or self._is_known(value) or is_empty(value):
            return
        elif node.op == "get_attr" or (
            node.target is operator.getitem and operands[0] in self.derived
        ):
            self.derived.add(node)
        elif node.target is operator.getitem:
            if home := self.homes.get(operands[0]):
                self.homes[node] = home
                home.nodes.append(node)
        elif node.target is not aten._assert_tensor_metadata.default:
            self._place(node)

    def _place(self, node: fx.Node) -> None:
        has_effects = getattr(getattr(node.target, "_schema", None), "is_mutable", False)
        reason = self._why_not(node)
        # With ops on the host, a segment may be reading an alias of what it would overwrite.
        if reason is None and not (has_effects and self.reasons):
            if node.target.is_view:  # type: ignore[union-attr]
                self.derived.add(node)
            else:
                self.homes[node] = self.open
                self.open.nodes.append(node)
            return
        if has_effects:
            self.close()
        self.on_host[node] = self.host.node_copy(node, self.fetch)
        on_numbers = (
            isinstance(traced(x), (*NUMBERS, NoneType)) for x in [node, *node.all_input_nodes]
        )
        if reason and not all(on_numbers):
            self.reasons.setdefault(str(node.target), reason)

    def _why_not(self, node: fx.Node) -> str | None:
        value, reader = traced(node), Reader("trial", self.symbols)
        try:
            for operand in node.all_input_nodes:
                if isinstance(traced(operand), torch.Tensor) and not is_empty(traced(operand)):
                    reader.argument(operand)
            reader.read(node)
        except UnsupportedError as error:
            return str(error)
        if self.reads_storage and not node.target.is_view and _has_gaps(value):  # type: ignore[union-attr]
            return "as_strided may read the storage around its result"
        return None

    def _is_known(self, value: object) -> bool:
        """Whether it is a number that follows from the sizes of the arguments."""
        if not isinstance(value, NUMBERS):
            return False
        return isinstance(value, int | float) or value.node.expr.free_symbols <= self.symbols.keys()

    def close(self) -> None:
        """Call the open segment at this point."""
        segment, self.open = self.open, Segment(self.module)
        if not segment.nodes:
            return

        def is_inside(node: fx.Node) -> bool:
            return node in self.derived or self.homes.get(node) is segment

        def operands(node: fx.Node) -> list[fx.Node]:
            every = node.all_input_nodes if is_inside(node) else []
            return [x for x in every if not self._is_known(traced(x)) and not is_empty(traced(x))]

        reached = list(post_order(segment.nodes, operands))
        segment.nodes = list(filter(is_inside, reached))
        segment.inputs = [node for node in reached if not is_inside(node)]
        arguments = (self.values, *map(self.fetch, segment.inputs))
        self.calls[segment] = self.host.call_function(_named(self.runner(segment)), arguments)

    def fetch(self, node: fx.Node) -> fx.Node:
        """The node of the host's graph that has this one's value."""
        if node not in self.on_host:
            self.on_host[node] = self._fetched(node)
        return self.on_host[node]

    def _fetched(self, node: fx.Node) -> fx.Node:
        value = traced(node)
        if isinstance(value, int | torch.SymInt) and self._is_known(value):
            return self.host.call_function(
                _named(functools.partial(value_of, value)), (self.values,)
            )
        if is_empty(value):
            return self.host.call_function(_named(functools.partial(_empty, value)), (self.values,))
        if (segment := self.homes.get(node)) is None:
            return self.host.node_copy(node, self.fetch)
        if segment is self.open:
            self.close()
        if node.target is aten.copy_.default:
            return self.fetch(node.all_input_nodes[0])
        segment.outputs.append(node)
        return self.host.call_function(
            operator.getitem, (self.calls[segment], len(segment.outputs) - 1)
        )


def _sources_of_symbols(
    arguments: Iterable[Any],
) -> dict[sympy.Symbol, tuple[int, Callable[..., int]]]:
    """For each symbol, the position of an argument and how to get the value from that."""
    sources: dict[sympy.Symbol, tuple[int, Callable[..., int]]] = {}
    for place, value in enumerate(arguments):
        readers: list[Callable[..., Any]] = [lambda size: size]
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            pairs = ((name, n) for name in ("size", "stride") for n in range(value.dim()))
            readers = [operator.methodcaller(*pair) for pair in pairs]
        for read in readers:
            size = read(value)
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol and size.node.has_hint():
                sources.setdefault(size.node.expr, (place, read))
    return sources


def _has_gaps(value: object) -> bool:
    if not isinstance(value, torch.Tensor):
        return False
    return bool(value.untyped_storage().nbytes() != value.numel() * value.element_size())


def _empty(like: torch.Tensor, values: Values) -> torch.Tensor:
    shape, strides = ([value_of(x, values) for x in each] for each in (like.shape, like.stride()))
    return torch.empty_strided(shape, strides, dtype=like.dtype, device=like.device)


def _named(function: Callable[..., Any]) -> Callable[..., Any]:
    """FX writes Python source, in which whatever it calls needs a name."""

    def call(*args: Any) -> Any:
        return function(*args)

    return call
