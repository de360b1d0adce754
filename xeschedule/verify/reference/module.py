"""An interpreter of the user's own function, op by op. It shares no meaning with the reader."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mlir import ir

from xeschedule.mlir_support import body_of, children, find, in_context, producer, symbol_name
from xeschedule.payloads.payload import Payload
from xeschedule.program.dtypes import Array
from xeschedule.verify.reference import arrays, control, structured
from xeschedule.verify.reference.bounds import Bounds
from xeschedule.verify.reference.values import (
    Memref,
    Scope,
    Value,
    dtype_of,
    new_value,
    shape_of,
    unsupported,
    written,
)

_HANDLERS = arrays.HANDLERS | control.HANDLERS | structured.HANDLERS
_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape", "tensor.cast")


@dataclass
class Outcome:
    values: dict[str, Bounds] = field(default_factory=dict)  # by buffer
    failed: str | None = None  # the first assertion or check of an index that surely fails
    may_fail: bool = False


def interpret(
    payload: Payload,
    inputs: Mapping[str, Array],
    observed: Mapping[str, Array] | None = None,
    tf32: bool = False,
) -> Outcome:
    """Bounds on the results, the memref arguments that get written, and intermediate buffers.

    Bounds would grow with each matmul until they said nothing. So where a buffer holds a value,
    what follows is computed from what a device was `observed` to store there. Without any
    observations, that is the middle of the bounds.
    """
    assert payload.module is not None
    with in_context(payload.module.context):
        return _Interpreter(payload, observed, tf32).run(inputs)


class _Interpreter:
    def __init__(self, payload: Payload, observed: Mapping[str, Array] | None, tf32: bool) -> None:
        self.payload, self.observed, self.tf32, self.outcome = payload, observed, tf32, Outcome()
        assert payload.module is not None
        functions = (f for f in find(payload.module, "func.func") if len(f.regions[0].blocks))
        self.body = body_of(next(f for f in functions if symbol_name(f) == payload.program.name))
        self.stored = self._stored_values()

    def run(self, inputs: Mapping[str, Array]) -> Outcome:
        arguments = {}
        for at, argument in enumerate(self.body.arguments):
            value, shape = (
                Bounds.anything(shape_of(argument), dtype_of(argument)),
                shape_of(argument),
            )
            if (name := f"arg{at}") in inputs:
                value = Bounds.exactly(inputs[name]).reshape(shape).astype(value.dtype)
            arguments[name] = new_value(argument.type, value)
        memrefs = {name: each for name, each in arguments.items() if isinstance(each, Memref)}
        entry = {name: each.memory.contents for name, each in memrefs.items()}
        results = self.block(Scope(self, self.body), self.body, list(arguments.values()))
        final = {n: x for n, x in memrefs.items() if x.memory.contents is not entry[n]}
        for name, each in (*final.items(), *((f"result{n}", x) for n, x in enumerate(results))):
            self.outcome.values.setdefault(name, each.read())
        return self.outcome

    def block(
        self, scope: Scope, block: ir.Block, args: Sequence[Value], *part: int
    ) -> list[Value]:
        inner, (*ops, last) = scope.inner(block, args), [op.operation for op in block]
        uses = ((x, op) for op in (*ops, last) for each in find(op) for x in each.operands)
        last_use = dict(uses) if block == self.body else {}
        done: dict[ir.Operation, list[ir.Value]] = {}
        for value, op in last_use.items():
            done.setdefault(op, []).append(value)
        for position, op in enumerate(ops):
            inner.path = (*scope.path, *part, position)
            self.execute(inner, op)
            if inner.indices is None:
                self._anchor(inner, op)
            for value in done.get(op, ()):
                inner.values.pop(value, None)
        if last.name == "scf.forall.in_parallel":
            return control.in_parallel(inner, last)
        return [inner[each] for each in last.operands]

    def execute(self, scope: Scope, op: ir.Operation) -> None:
        handler = _HANDLERS.get(op.name) or _HANDLERS.get(op.name.partition(".")[0])
        if handler is None:
            raise unsupported(op)
        if len(op.results) == 1 and 0 in (shape := shape_of(op.result)):
            results: Sequence[Value] = [
                new_value(op.result.type, Bounds.anything(shape, dtype_of(op.result)))
            ]
        else:
            results = handler(scope, op)
        scope.values.update(zip(op.results, results, strict=True))

    def symbol(self, op: ir.Operation, attribute: str) -> ir.Operation:
        name = ir.FlatSymbolRefAttr(op.attributes[attribute]).value
        while op.name not in ("builtin.module", "gpu.module"):
            op = op.parent
        return ir.SymbolTable(op)[name].operation

    def constant(self, attribute: ir.Attribute) -> Bounds:
        return Bounds.exactly(self.payload.read_constant(attribute))

    def require(self, holds: Bounds, message: str) -> None:
        self.outcome.may_fail |= not holds.low.all()
        if not holds.high.all():
            self.outcome.failed = self.outcome.failed or message

    def _anchor(self, scope: Scope, op: ir.Operation) -> None:
        """Note the bounds of the op's values that buffers hold, and go on from the device's."""
        for n, name in self.stored.get(scope.path, ()):
            value = (op.results if op.results else op.operands)[n]
            bounds = scope.read(value)
            self.outcome.values[name] = bounds
            point = bounds.middle() if self.observed is None else self.observed[name]
            exact = Bounds.exactly(point).reshape(bounds.shape).having(*bounds.traits)
            for result in written(scope[value], exact):
                scope.values[value] = result

    def _stored_values(self) -> dict[tuple[int, ...], list[tuple[int, str]]]:
        stored: dict[tuple[int, ...], list[tuple[int, str]]] = {}
        *ops, last = children(self.body.owner)
        origins = {name: each.origin for name, each in self.payload.program.buffers.items()}
        for index, value in enumerate(last.operands):
            while (op := producer(value)) and op.name in _RESHAPES:
                value = op.operands[0]
            if op and isinstance(value.type, ir.RankedTensorType):
                origins[f"result{index}"] = (ops.index(op),), ir.OpResult(value).result_number
        for name, origin in origins.items():
            if isinstance(origin, tuple) and (self.observed is None or name in self.observed):
                stored.setdefault(origin[0], []).append((origin[1], name))
        return stored
