"""Run a function symbolically, to learn what it returns and what it leaves in memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from mlir import ir

from xeschedule.errors import UnsupportedError
from xeschedule.mlir_support import find
from xeschedule.payloads.graph import Graph
from xeschedule.payloads.mlir import advice
from xeschedule.payloads.mlir.checks import Checks
from xeschedule.payloads.mlir.functions import Symbols
from xeschedule.payloads.mlir.refusal import blaming, name_of
from xeschedule.payloads.mlir.source import Source
from xeschedule.payloads.mlir.types import dtype_of, fault_of, shape_of_type
from xeschedule.payloads.mlir.values import (
    Address,
    Memory,
    Memref,
    Tensor,
    Undefined,
    Value,
    contents,
    scalar,
)
from xeschedule.program.expr import Expr

Handler: TypeAlias = "Callable[[Tracer, ir.Operation, list[Value]], Sequence[Value]]"

MAX_NESTING = 100  # of calls and regions
_TERMINATORS = {"func.return", "scf.condition", "scf.reduce", "scf.reduce.return"}
_TERMINATORS |= {f"{dialect}.yield" for dialect in ("linalg", "tensor", "scf", "affine")}
# What may stand in a region that computes one element, besides ops that give only scalars.
_IN_ELEMENTS = {"cf.assert", "scf.if", "func.call", "arith.constant", "memref.get_global"}
_IN_ELEMENTS |= {"scf.for", "affine.for"}


class Tracer:
    """`handlers` has one for each op's name, or else for its dialect."""

    def __init__(self, source: Source, graph: Graph, handlers: Mapping[str, Handler]) -> None:
        self.source, self.graph, self.handlers = source, graph, handlers
        self.checks, self.symbols = Checks(), Symbols()
        self.values: dict[ir.Value, Value] = {}
        self.globals: dict[ir.Operation, Memref] = {}
        self.indices: Sequence[Expr] | None = None  # of the element whose region is running
        self.path: list[int] = []  # of the op that is running: see Address
        self.iterations = 0  # so far
        self.added_ops = -len(find(source.module))  # those that have run, less those that it spells
        self._depth = 0
        self._sound_types: set[ir.Type] = set()

    def block(self, block: ir.Block, arguments: Sequence[Value], *part: int) -> list[Value]:
        """What a block yields. `part` is its number as an iteration or a region."""
        if self._depth == MAX_NESTING:
            raise UnsupportedError(
                f"calls and regions nest over {MAX_NESTING} deep, as in a recursive function; "
                "write it as a loop with constant bounds"
            )
        # The body of linalg.map may leave out its output.
        self.values.update(zip(block.arguments, arguments, strict=False))
        outer, self._depth = self.path, self._depth + 1
        yielded: list[Value] = []
        for position, view in enumerate(block):
            op, self.path = view.operation, [*outer, *part, position]
            operands = [self.values[operand] for operand in op.operands]
            if op.name in _TERMINATORS:
                yielded = operands
                break
            with blaming(op):
                results = self._run(op, operands)
            self.values.update(zip(op.results, results, strict=True))
            for n, result in enumerate(results):
                if isinstance(result, Tensor):
                    self.name(result, n)
        self.path, self._depth = outer, self._depth - 1
        return yielded

    def element(
        self, block: ir.Block, arguments: Sequence[Expr], indices: Sequence[Expr]
    ) -> list[Expr]:
        """What the region of a linalg op, or of one like it, yields at `indices`."""
        self.indices = indices
        results = self.block(block, arguments, 0)
        self.indices = None
        return list(map(scalar, results))

    def name(self, value: Value, n: int) -> None:
        """Record that the running op has made this value: see Address."""
        if self.indices is None:
            self.graph.origins.setdefault(contents(value), Address(tuple(self.path), n))

    def constant(self, operand: ir.Value, role: str) -> int:
        """An integer that the shape of the program depends on."""
        known = self.checks.constant(scalar(self.values[operand]))
        if known is None:
            raise UnsupportedError(
                f"{role} {name_of(operand)} is not known until run time, and kernels have no "
                "data-dependent control flow; make it a constant, or choose with arith.select"
            )
        return known

    def _run(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        self.added_ops += 1
        name, types = op.name, [result.type for result in op.results]
        handler = self.handlers.get(name) or self.handlers.get(name.partition(".")[0])
        if handler is None:
            raise UnsupportedError(advice.for_op(op))
        for result, type_ in zip(op.results, types, strict=True):
            if type_ not in self._sound_types and (fault := fault_of(type_)):
                raise UnsupportedError(f"{name_of(result)} is {type_}, {fault}")
            self._sound_types.add(type_)
        gives_scalars = types and not any(isinstance(type_, ir.ShapedType) for type_ in types)
        if self.indices is not None and not gives_scalars and name not in _IN_ELEMENTS:
            raise UnsupportedError(
                "a region that computes one element may only read arrays; move this op out of it, "
                "and make what it writes one of the outs"
            )
        if len(types) == 1 and 0 in (shape := shape_of_type(types[0])):
            nothing = Undefined(shape, dtype_of(types[0]), op)
            return [
                Memref(Memory(nothing)) if isinstance(types[0], ir.MemRefType) else Tensor(nothing)
            ]
        return handler(self, op, operands)


def by_name(table: Mapping[Handler, str]) -> dict[str, Handler]:
    """From each handler's ops, with spaces between them."""
    return {name: handler for handler, names in table.items() for name in names.split()}
