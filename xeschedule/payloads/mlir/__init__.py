"""From a user's module to a graph.

The `tracer` runs the function on symbolic `values`. What each op means is in `structured`
(linalg), `arrays` (tensor, memref and bufferization), `scalars` (arith and math) and `control`.
"""

from __future__ import annotations

from dataclasses import replace

from mlir import ir

from xeschedule.errors import InputError, UnsupportedError
from xeschedule.mlir_support import body_of, in_context, symbol_name
from xeschedule.payloads.graph import Graph
from xeschedule.payloads.mlir import arrays, control, scalars, structured
from xeschedule.payloads.mlir.functions import choose_function
from xeschedule.payloads.mlir.refusal import Refusal, blaming
from xeschedule.payloads.mlir.source import Source
from xeschedule.payloads.mlir.tracer import Tracer
from xeschedule.payloads.mlir.types import buffer_of
from xeschedule.payloads.mlir.values import Memref, Undefined, contents, value_of
from xeschedule.payloads.mlir.views import overlaps
from xeschedule.program.expr import post_order
from xeschedule.program.shapes import static_shape

_HANDLERS = arrays.HANDLERS | control.HANDLERS | scalars.HANDLERS | structured.HANDLERS


def read_graph(source: Source, function: str | None = None) -> Graph:
    """Of the named function, or else of the module's entry. Errors give the op and its line."""
    with in_context(source.module.context):
        chosen = choose_function(source, function)
        graph = Graph(symbol_name(chosen))
        try:
            with blaming(chosen):
                _trace(Tracer(source, graph, _HANDLERS), chosen)
        except Refusal as refusal:
            place = f"{source.where(refusal.op)}: {refusal.op.name}"
            lines = (f"{place}: {line}" for line in str(refusal.error).splitlines())
            raise type(refusal.error)("\n".join(lines)) from None
    return graph


def _trace(tracer: Tracer, function: ir.Operation) -> None:
    graph, types = tracer.graph, [each.type for each in body_of(function).arguments]
    entry = [graph.argument(buffer_of(f"arg{at}", type_)) for at, type_ in enumerate(types)]
    arguments = list(map(value_of, entry, types))
    results = tracer.block(body_of(function), arguments)

    for before, after in zip(entry, arguments, strict=True):
        if isinstance(after, Memref) and contents(after) != before:
            buffer = graph.buffers[before.name]
            if buffer.strides and overlaps(
                static_shape(buffer.shape), static_shape(buffer.strides)
            ):
                raise UnsupportedError(
                    f"{buffer.name} is written, but its strides may give two elements one address; "
                    "give each dimension a stride beyond all that the smaller strides reach"
                )
            graph.result(buffer, contents(after))
    types = ir.TypeAttr(function.attributes["function_type"]).value.results
    for at, (type_, result) in enumerate(zip(types, results, strict=True)):
        buffer = buffer_of(f"result{at}", type_, is_result=True)
        graph.result(replace(buffer, access="write"), contents(result))
    if not graph.outputs:
        raise InputError(
            f"@{graph.name} returns nothing and writes to no memref, so there is nothing to compile"
        )
    tracer.checks.add_to(graph)
    for node in post_order(graph.outputs.values(), lambda each: each.sources):
        if isinstance(node, Undefined):
            raise Refusal(node.op, InputError(node.complaint))
