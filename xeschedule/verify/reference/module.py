"""An interpreter of the user's own function, op by op."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from mlir import ir

from xeschedule.mlir_support import body_of, children, in_context, producer, symbol_name
from xeschedule.payloads.mlir.constants import read_constant
from xeschedule.program.dtypes import Array
from xeschedule.payloads.payload import Payload
from xeschedule.verify.reference.bounds import Bounds
from xeschedule.verify.reference.structured import (
    evaluate_scalar,
    evaluate_structured,
    unsupported,
)

# These keep the elements of their first operand, in order. A slice has to take them all.
_RESHAPES = {
    *(f"tensor.{name}" for name in ("collapse_shape", "expand_shape", "reshape", "cast")),
    *(f"memref.{name}" for name in ("collapse_shape", "expand_shape", "reshape", "cast")),
    *("tensor.extract_slice", "memref.subview", "memref.assume_alignment"),
}
_COPIES = {"bufferization.to_buffer", "bufferization.clone"}
_ALLOCATIONS = {"tensor.empty", "memref.alloc", "memref.alloca", "bufferization.alloc_tensor"}
_NO_EFFECT = {"memref.dealloc", "bufferization.dealloc_tensor", "cf.assert"}


def interpret(
    payload: Payload, inputs: Mapping[str, Array], observed: Mapping[str, Array] | None = None
) -> dict[str, Bounds]:
    """Bounds on the results, the memref arguments that get written, and the scratch buffers.

    An argument that is not among the `inputs` holds NaN, as it does on the device. So if the
    compiler wrongly takes it for a mere output, the results differ.

    Bounds would grow with each matmul until they said nothing. So where a factor lies in a result
    or in scratch, the product is of what a device was `observed` to store there, or else of the
    middle of the bounds, which the checker then uploads.
    """
    assert payload.module is not None
    with in_context(payload.module.context):
        return _Interpreter(payload, inputs).run(observed or {})


@dataclass
class _Cell:
    """The contents of a tensor, or of the memory that several memrefs may view."""

    value: Bounds
    memory: _Cell | None = None  # for a tensor, the memref that it is a view of


class _Interpreter:
    def __init__(self, payload: Payload, inputs: Mapping[str, Array]) -> None:
        self.payload = payload
        self.symbols = _symbols(payload.module, payload.program.name)
        self.body = body_of(self.symbols[payload.program.name])
        self.inputs, self.cells = inputs, dict[ir.Value, _Cell]()

    def run(self, observed: Mapping[str, Array]) -> dict[str, Bounds]:
        entry = {}
        for index, argument in enumerate(self.body.arguments):
            name, unset = f"arg{index}", np.broadcast_to(np.float32(np.nan), _shape(argument))
            entry[name] = Bounds.exactly(self.inputs.get(name, unset))
        arguments = {name: _Cell(value) for name, value in entry.items()}
        stored, found = self._stored_values(), {}

        def after(op: ir.Operation) -> None:
            for name in stored.get(op, ()):
                cell = self.cells[(list(op.results) or list(op.operands))[-1]]
                found[name] = value = cell.value
                point = observed[name].reshape(value.shape) if name in observed else value.middle()
                cell.value = replace(value, stored=point)

        results = self._call(self.body, list(arguments.values()), after)
        found |= {
            name: cell.value for name, cell in arguments.items() if cell.value is not entry[name]
        }
        return found | {f"result{index}": cell.value for index, cell in enumerate(results)}

    def _call(
        self,
        body: ir.Block,
        arguments: list[_Cell],
        after: Callable[[ir.Operation], None] = lambda op: None,
    ) -> list[_Cell]:
        self.cells.update(zip(body.arguments, arguments, strict=True))
        *ops, last = (op.operation for op in body.operations)
        last_use = {value: op for op in (*ops, last) for value in op.operands}
        for op in ops:
            self._execute(op)
            after(op)
            for value in op.operands:  # A linalg body may capture a scalar, but never a tensor.
                if last_use[value] == op and _shape(value):
                    self.cells.pop(value, None)
        return [self._cell(value) for value in last.operands]

    def _stored_values(self) -> dict[ir.Operation, list[str]]:
        """The ops whose values go to device buffers."""
        *ops, last = (op.operation for op in self.body.operations)
        stored: dict[ir.Operation, list[str]] = {}
        for name, buffer in self.payload.program.buffers.items():
            if buffer.holds is not None and not buffer.is_argument:
                stored.setdefault(ops[buffer.holds], []).append(name)
        for index, value in enumerate(last.operands):
            while (op := producer(value)) and op.name in _RESHAPES:
                value = op.operands[0]
            if op and len(op.results) == 1 and isinstance(value.type, ir.RankedTensorType):
                stored.setdefault(op, []).append(f"result{index}")
        return stored

    def read(self, value: ir.Value) -> Bounds:
        if (op := producer(value)) and op.name == "arith.constant" and value not in self.cells:
            return Bounds.exactly(read_constant(self.payload, op.attributes["value"]))
        return self.cells[value].value.reshape(_shape(value))

    def _cell(self, value: ir.Value) -> _Cell:
        """A memref's own cell, or a copy of a tensor's."""
        cell = self.cells[value]
        return cell if isinstance(value.type, ir.MemRefType) else replace(cell)

    def _execute(self, op: ir.Operation) -> None:
        operands = list(op.operands)
        if op.name in _NO_EFFECT:
            return
        if op.name in _RESHAPES:
            if math.prod(_shape(op.result)) != math.prod(_shape(operands[0])):
                raise unsupported(op)
            self.cells[op.result] = self._cell(operands[0])
        elif op.name == "bufferization.to_tensor":
            self.cells[op.result] = _Cell(self.read(operands[0]), self.cells[operands[0]])
        elif op.name in ("memref.copy", "bufferization.materialize_in_destination"):
            self._deliver(op, [value := self.read(operands[0])])
            if memory := self.cells[operands[1]].memory:
                memory.value = value
        elif op.name == "func.call":
            callee = body_of(self.symbols[op.attributes["callee"].value])
            results = self._call(callee, [self._cell(each) for each in operands])
            self.cells.update(zip(op.results, results, strict=True))
        elif op.name.startswith("linalg."):
            self._deliver(op, evaluate_structured(op, self.read))
        elif len(op.results) != 1:
            raise unsupported(op)
        else:
            self.cells[op.result] = _Cell(self._value_of(op))

    def _value_of(self, op: ir.Operation) -> Bounds:
        if op.name == "arith.constant":
            return self.read(op.result)
        if op.name == "memref.get_global":
            variable = self.symbols[op.attributes["name"].value]
            return Bounds.exactly(read_constant(self.payload, variable.attributes["initial_value"]))
        if op.name in _ALLOCATIONS and not op.operands:
            return Bounds.anything(_shape(op.result))
        operands = [self.read(each) for each in op.operands]
        if op.name in _COPIES | _ALLOCATIONS:
            return operands[0]
        if op.name == "tensor.splat":
            return operands[0].broadcast_to(_shape(op.result))
        if op.name in ("tensor.extract", "memref.load"):
            return operands[0][(*(int(index.low) for index in operands[1:]), ...)]
        if op.name in ("tensor.dim", "memref.dim"):
            return Bounds.exactly(operands[0].shape[int(operands[1].low)])
        if op.name == "tensor.from_elements":
            return operands[0] if len(operands) == 1 else Bounds.exactly([x.low for x in operands])
        return evaluate_scalar(op, operands)

    def _deliver(self, op: ir.Operation, values: list[Bounds]) -> None:
        """To the op's results; if it has none, to the destinations that end its operands."""
        destinations = [self.cells[each] for each in list(op.operands)[-len(values) :]]
        for index, (destination, value) in enumerate(zip(destinations, values, strict=True)):
            if op.results:
                self.cells[op.results[index]] = _Cell(value, destination.memory)
            else:
                destination.value = value


def _shape(value: ir.Value) -> tuple[int, ...]:
    return tuple(getattr(value.type, "shape", ()))


def _symbols(module: ir.Module | ir.Operation, function: str) -> dict[str, ir.Operation]:
    """The symbols of the module, perhaps a nested one, that defines the function."""
    ops = children(module)
    symbols = {symbol_name(op): op for op in ops if "sym_name" in op.attributes}
    if function in symbols and symbols[function].name == "func.func":
        return symbols
    nested = (_symbols(op, function) for op in ops if op.name == "builtin.module")
    return next(filter(None, nested), {})
