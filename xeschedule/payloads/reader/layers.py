"""From a traced function to buffers and layers."""

from __future__ import annotations

import heapq
from collections import Counter
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from mlir import ir

from xeschedule.errors import UnsupportedError
from xeschedule.payloads.constants import SCALAR_TYPES
from xeschedule.payloads.linalg import uses_sum
from xeschedule.payloads.problem import Matmul
from xeschedule.payloads.program import Access, Buffer, Layer, Program, View
from xeschedule.payloads.reader.axes import Split, best_split
from xeschedule.payloads.reader.epilogues import EpilogueOf, activation_of, stored_dtype
from xeschedule.payloads.reader.folding import fold
from xeschedule.payloads.reader.graph import Node, Ref
from xeschedule.payloads.reader.layout import is_identity, layout_of
from xeschedule.payloads.reader.refusal import Refusal, blaming
from xeschedule.payloads.reader.storage import stored_nodes
from xeschedule.payloads.reader.trace import Output, Trace


@dataclass(frozen=True)
class _Planned:
    layer: Layer
    sum: Node
    loads: dict[Node, str]  # the arguments and stored values that it reads, and their buffers


def program_from(name: str, trace: Trace) -> Program:
    """Not yet padded."""
    planner = _Planner(trace)
    planned = _ordered([planner.plan(output) for output in planner.outputs])
    layers = tuple(each.layer for each in planned)
    written = {layer.out.buffer for layer in layers}
    read = {name for each in planned for node, name in each.loads.items() if not node.has_sum}

    def access(buffer: Buffer) -> Access:
        if buffer.is_argument and buffer.name in written:
            return "readwrite" if buffer.name in read else "write"
        return buffer.access

    buffers = {key: replace(each, access=access(each)) for key, each in planner.buffers.items()}
    return Program(name, buffers, layers)


class _Planner:
    def __init__(self, trace: Trace) -> None:
        self.buffers = {buffer.name: buffer for buffer in trace.buffers}
        self.counts: Counter[str] = Counter()
        self.constants: dict[Ref, str] = {}
        self.outputs = list(trace.outputs)
        self.homes = {
            each.contents.node: each.buffer
            for each in reversed(self.outputs)
            if is_identity(each.contents.layout) and each.contents.node.host
        }
        scratch = []
        for node in stored_nodes([each.contents for each in self.outputs]):
            if node not in self.homes:
                self.homes[node] = self._name("scratch")
                scratch.append(Output(self.homes[node], node.whole))
        self.outputs[:0] = scratch

    def plan(self, output: Output) -> _Planned:
        root = output.contents
        with blaming(root.node.at):
            host = root.host
        if host is None:
            raise Refusal(
                root.node.at,
                f"{output.buffer} does not come element for element from a matmul, so no kernel "
                "can write it; compute it outside the function",
            )
        with blaming(host.node.at):
            return self._plan(output, host)

    def _plan(self, output: Output, host: Ref) -> _Planned:
        root, op = output.contents, host.node.at
        epilogue = EpilogueOf(root, host, self.homes)
        if not uses_sum(tuple(epilogue.steps)):
            raise UnsupportedError(
                f"once constants are folded, {output.buffer} does not depend on this matmul, so "
                "no kernel can write it; remove the matmul, or compute it outside the function"
            )
        k = host.node.operands[0].size // host.size
        each_k = layout_of([*((size, stride * k) for size, stride in host.layout), (k, 1)])
        a, b = (operand.through(each_k) for operand in host.node.operands[:2])
        split = best_split(a, b, root.size, epilogue.inputs)
        batch = "b" if split.sizes["b"] > 1 or _is_batch_of_one(op) else ""
        out = View(output.buffer, batch + "mn")
        if output.buffer not in self.buffers:
            shape = split.shape(out.axes)
            scratch = Buffer(out.buffer, shape, root.dtype, "scratch", holds=root.node.holds)
            self.buffers[out.buffer] = scratch

        def matrix(operand: Ref, plain: str) -> View:
            axes = split.operand_axes(operand, plain)
            if axes and split.sizes["b"] == 1:
                axes = batch + axes
            return self._view(operand, split, axes, batch + plain, "bmnk")

        def addend(operand: Ref) -> View:
            view = self._view(operand, split, split.input_axes(operand), out.axes, "bmn")
            return out if view.buffer == out.buffer and is_identity(operand.layout) else view

        a_view, b_view = matrix(split.a, "mk"), matrix(split.b, "kn")
        inputs = tuple(map(addend, epilogue.inputs))
        seeds = [epilogue.init] if epilogue.init else []
        init = next((self._view(each, split, out.axes, out.axes, "bmn") for each in seeds), None)
        if out.buffer in (a_view.buffer, b_view.buffer) or any(
            view.buffer == out.buffer and view != out for view in inputs
        ):
            raise UnsupportedError(
                f"the result overwrites {out.buffer} while other workgroups still read it; "
                "write it to another memref"
            )

        problem = Matmul(
            *split.shape("mnk"),
            dtype=a.dtype,
            out_dtype=root.dtype,
            bias=any(view.axes == "n" for view in inputs),
            activation=activation_of(steps := tuple(epilogue.steps)),
            accumulate=init is not None or any(view.is_matrix for view in inputs),
            transpose_a=a_view.is_transposed,
            transpose_b=b_view.is_transposed,
            batch=split.sizes["b"] if batch else None,
        )
        loaded = [each.node for each in (a, b, *seeds, *epilogue.inputs)]
        loads = {node: self._home(node) for node in loaded if not node.is_constant}
        return _Planned(Layer(problem, a_view, b_view, out, init, inputs, steps), host.node, loads)

    def _view(self, ref: Ref, split: Split, axes: str | None, fallback: str, loops: str) -> View:
        """Along `axes`; if there are none that fit, a constant is laid out along `fallback`."""
        node = ref.node
        if not node.is_constant:
            name = self._home(node)
            if axes is None:
                raise UnsupportedError(
                    f"{name if node.op == 'argument' else 'an earlier result'} is permuted or "
                    "broadcast in a way that one batch, row and column index cannot express; "
                    "lay it out outside the function and pass it as an argument"
                )
            return View(name, axes)
        source = node.whole
        if axes is None:
            axes = fallback
            source = ref.through(split.layout(loops, axes))
        if source not in self.constants:
            name = self.constants[source] = self._name("const")
            dtype, shape = stored_dtype(node), split.shape(axes)
            data = fold(source).astype(SCALAR_TYPES[dtype], copy=False).reshape(shape)
            self.buffers[name] = Buffer(name, shape, dtype, "read", data=data)
        return View(self.constants[source], axes)

    def _home(self, node: Node) -> str:
        if node.op == "undefined":
            raise Refusal(node.at, "a matmul reads this memory, which nothing has written")
        return f"arg{node.value}" if node.op == "argument" else self.homes[node]

    def _name(self, kind: str) -> str:
        self.counts[kind] += 1
        return f"{kind}{self.counts[kind] - 1}"


def _is_batch_of_one(op: ir.Operation) -> bool:
    return op.name == "linalg.batch_matmul" and op.operands[2].type.shape[0] == 1


def _ordered(planned: list[_Planned]) -> list[_Planned]:
    """As in the function, but that an argument is overwritten only after its last use."""
    writers = {each.layer.out.buffer: index for index, each in enumerate(planned)}
    graph: TopologicalSorter[int] = TopologicalSorter()
    for index, each in enumerate(planned):
        graph.add(index)
        for node, name in each.loads.items():
            if node.has_sum:
                graph.add(index, writers[name])
            elif writers.get(name, index) != index:
                graph.add(writers[name], index)
    try:
        graph.prepare()
    except CycleError as error:
        cycle = [planned[index] for index in error.args[1]]
        culprit = next(each for each in cycle if each.layer.out.buffer.startswith("arg"))
        raise Refusal(
            culprit.sum.at,
            f"the result overwrites {culprit.layer.out.buffer}, whose old contents a later "
            "matmul needs; write it to another memref",
        ) from None
    ready: list[tuple[int, int]] = []
    order = []
    while graph.is_active():
        for index in graph.get_ready():
            heapq.heappush(ready, (planned[index].sum.order, index))
        graph.done(index := heapq.heappop(ready)[1])
        order.append(planned[index])
    return order
