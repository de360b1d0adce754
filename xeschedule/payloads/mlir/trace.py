"""Run a function symbolically, to learn what it returns and what it leaves in memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from mlir import ir

from xeschedule.errors import InputError, UnsupportedError
from xeschedule.mlir_support import body_of
from xeschedule.payloads.mlir.constants import SCALAR_TYPES, elements_of
from xeschedule.kinds.matmul.problem import ITEM_BYTES
from xeschedule.program.buffers import Buffer
from xeschedule.program.folding import fold
from xeschedule.payloads.mlir.functions import referenced
from xeschedule.payloads.mlir.graph import Node, Ref, constant
from xeschedule.payloads.mlir.layout import is_identity
from xeschedule.payloads.mlir.refusal import blaming
from xeschedule.payloads.mlir.scalars import Scalars
from xeschedule.payloads.mlir.structured import Loops, is_fresh, loops_of, matmul
from xeschedule.payloads.mlir.source import Source

MAX_ELEMENTS = 2**48
MAX_CALL_DEPTH = 32
WHAT_WORKS = "a function may hold matmuls, elementwise ops, transposes, broadcasts and reshapes"
_KINDS = {
    "loops and branches are": ("scf.", "affine.", "cf."),
    "a softmax is": ("linalg.softmax",),
    "a convolution is": ("linalg.conv", "linalg.depthwise_conv"),
    "pooling is": ("linalg.pooling",),
    "a strided view is": ("memref.transpose", "memref.reinterpret_cast"),
    "this dialect is": ("torch.", "tosa.", "stablehlo."),
}


@dataclass(eq=False)
class Memory:
    """What a memref points to."""

    contents: Ref
    writable: bool = True


Value = Ref | Memory


@dataclass(frozen=True)
class Output:
    """A buffer's contents when the function returns."""

    buffer: str
    contents: Ref


@dataclass(frozen=True)
class Trace:
    buffers: list[Buffer]  # arguments and results, all marked "read" so far
    outputs: list[Output]


def trace(source: Source, function: ir.Operation) -> Trace:
    with blaming(function):
        buffers, entry = [], []
        for position, argument in enumerate(body_of(function).arguments):
            buffers.append(buffer := _buffer(f"arg{position}", argument.type))
            size = math.prod(buffer.shape)
            entry.append(Node("argument", buffer.dtype, size, function, value=position).whole)
        arguments: list[Value] = [
            Memory(contents) if buffer.fixed else contents
            for buffer, contents in zip(buffers, entry, strict=True)
        ]
        results = _Tracer(source).call(function, arguments)

        outputs = [
            Output(buffer.name, _contents(after))
            for buffer, before, after in zip(buffers, entry, arguments, strict=True)
            if _contents(after) != before
        ]
        types = ir.TypeAttr(function.attributes["function_type"]).value.results
        for position, (type_, result) in enumerate(zip(types, results, strict=True)):
            buffers.append(_buffer(f"result{position}", type_))
            outputs.append(Output(buffers[-1].name, _contents(result)))
    return Trace(buffers, outputs)


class _Tracer:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.values: dict[ir.Value, Value] = {}
        self.made: dict[Hashable, Node] = {}
        self.globals: dict[ir.Operation, Memory] = {}
        self.depth = 0  # of calls
        self.has_memory_as_tensor = False
        self.loops: Loops | None = None  # of the linalg op whose body is running

    def call(self, function: ir.Operation, arguments: Sequence[Value]) -> list[Value]:
        self.depth += 1
        results = self.block(body_of(function), arguments)
        self.depth -= 1
        return results

    def block(self, block: ir.Block, arguments: Sequence[Value]) -> list[Value]:
        # The body of linalg.map may leave out its output.
        self.values.update(zip(block.arguments, arguments, strict=False))
        for position, view in enumerate(block):
            op = view.operation
            operands = [self.values[operand] for operand in op.operands]
            if op.name in ("func.return", "linalg.yield"):
                return operands
            with blaming(op):
                results = self.op(op, operands)
            self.values.update(zip(op.results, results, strict=True))
            # An op on memrefs leaves its result in its last operand.
            if (
                self.depth == 1
                and self.loops is None
                and len(made := results or operands[-1:]) == 1
            ):
                ref = _contents(made[0])
                if is_identity(ref.layout) and ref.node.holds is None:
                    ref.node.holds = position
        raise UnsupportedError(f"loops and branches are not supported; {WHAT_WORKS}")

    def op(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        for subject, prefixes in _KINDS.items():
            if op.name.startswith(prefixes) and op.name != "cf.assert":
                raise UnsupportedError(f"{subject} not supported; {WHAT_WORKS}, in linalg")
        for result in op.results:
            _shape(result.type)
        handler = _HANDLERS.get(op.name)
        if handler is None and op.name.startswith(("arith.", "math.")) and operands:
            handler = _Tracer.elementwise
        if handler is None and op.name.startswith("linalg.") and len(op.regions) == 1:
            handler = _Tracer.structured
        if handler is None or (self.loops and handler not in _IN_BODIES):
            raise UnsupportedError(f"this op is not supported; {WHAT_WORKS}")
        return handler(self, op, operands)

    def structured(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        body = body_of(op)
        count = len(body.operations[len(body.operations) - 1].operands)
        if count == 0:
            raise UnsupportedError("an op without outputs is not supported")
        loops = loops_of(op, [_shape(operand.type) for operand in op.operands], count)
        elements = [
            _contents(operand).through(layout)
            for operand, layout in zip(operands, loops.layouts, strict=True)
        ]
        if loops.reduces:
            elements[-1] = Node("undefined", elements[-1].dtype, loops.size, op).whole
        self.loops = loops
        results = [_contents(each).spread(loops.size) for each in self.block(body, elements)]
        self.loops = None
        if loops.reduces:
            init = _contents(operands[-1])
            results = [matmul(Scalars(op, self.made), results[0], elements[-1].node, init)]
        if len(op.results):
            return results
        for memory, result in zip(operands[-count:], results, strict=True):
            _write(memory, result)
        return []

    def elementwise(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        attributes = op.attributes
        if "roundingmode" in attributes and ir.IntegerAttr(attributes["roundingmode"]).value:
            raise UnsupportedError("kernels round to nearest even only; drop the rounding mode")
        if len(op.results) != 1 or not all(isinstance(each, Ref) for each in operands):
            raise UnsupportedError(f"this op is not supported; {WHAT_WORKS}")
        compares = op.name in ("arith.cmpf", "arith.cmpi")
        predicate = ir.IntegerAttr(attributes["predicate"]).value if compares else None
        # Text never shows the body of a named op, so blame that op itself.
        hidden = self.loops and op.parent.name not in ("linalg.generic", "linalg.map")
        scalars = Scalars(op.parent.operation if hidden else op, self.made)
        refs = map(_contents, operands)
        return [scalars.apply(op.name, _dtype(op.result.type), *refs, predicate=predicate)]

    def index(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        assert self.loops is not None  # MLIR has verified it
        loop = ir.IntegerAttr(op.attributes["dim"]).value
        indices = constant(np.arange(self.loops.sizes[loop]), "index", op)
        return [indices.through(self.loops.layout_of_loop(loop))]

    def literal(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op.result.type, ir.MemRefType) or _dtype(op.result.type) not in SCALAR_TYPES:
            raise UnsupportedError(f"a constant of type {op.result.type} is not supported")
        data = elements_of(op.attributes["value"], self.source.blobs)
        return [constant(data, _dtype(op.result.type), op)]

    def global_(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        declared = referenced(op, "name")
        if declared not in self.globals:
            attributes = declared.attributes
            if "constant" not in attributes or "initial_value" not in attributes:
                raise UnsupportedError("a global must be a constant; pass it as an argument")
            data = elements_of(attributes["initial_value"], self.source.blobs)
            contents = constant(data, _dtype(op.result.type), op)
            self.globals[declared] = Memory(contents, writable=False)
        return [self.globals[declared]]

    def allocation(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        type_ = op.result.type
        contents = Node("undefined", _dtype(type_), math.prod(_shape(type_)), op).whole
        if op.name == "bufferization.alloc_tensor" and operands:
            contents = _contents(operands[0])
        return [Memory(contents) if isinstance(type_, ir.MemRefType) else contents]

    def reshape(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        """Any op whose result has its operand's elements in their order."""
        before, after = (math.prod(_shape(each.type)) for each in (op.operands[0], op.result))
        if before != after or (len(operands) > 1 and op.name == "tensor.from_elements"):
            raise UnsupportedError("taking part of an array is not supported; pass that part")
        for name, whole in (("static_offsets", 0), ("static_strides", 1)):
            if name in op.attributes and set(ir.DenseI64ArrayAttr(op.attributes[name])) - {whole}:
                raise UnsupportedError("offsets and strides are not supported; pass that part")
        self.has_memory_as_tensor |= op.name == "bufferization.to_tensor"
        if not isinstance(op.result.type, ir.MemRefType):
            return [_contents(operands[0])]
        if isinstance(operands[0], Memory):
            return operands[:1]
        return [Memory(operands[0], writable=False)]

    def splat(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        return [_contents(operands[0]).spread(math.prod(_shape(op.result.type)))]

    def dimension(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        shape, axis = _shape(op.operands[0].type), _contents(operands[1])
        if not axis.node.is_constant or not 0 <= (index := fold(axis)[0]) < len(shape):
            raise UnsupportedError(f"the dimension must be a constant below {len(shape)}")
        return [constant(np.array(shape[index]), "index", op)]

    def copy(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        if len(op.results):
            if self.has_memory_as_tensor and not is_fresh(op.operands[1]):
                raise UnsupportedError(
                    "writing to a memref by way of a tensor is not supported; make the memref "
                    "itself the destination, as in `in writable %memref`"
                )
            return operands[:1]
        _write(operands[1], _contents(operands[0]))
        return []

    def inline(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        callee = referenced(op, "callee")
        if not len(callee.regions[0].blocks) or self.depth > MAX_CALL_DEPTH:
            raise UnsupportedError("a call to an external or recursive function is not supported")
        return self.call(callee, operands)

    def assertion(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        """A kernel cannot stop, so an assertion about data that is not yet known is dropped."""
        condition = _contents(operands[0]).node
        if condition.is_constant and not fold(condition.whole).all():
            raise InputError(f"this assertion always fails: {op.attributes['msg']}")
        return []

    def nothing(self, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
        return []


Handler = Callable[[_Tracer, ir.Operation, list[Value]], Sequence[Value]]
_NAMES: dict[Handler, str] = {
    _Tracer.literal: "arith.constant",
    _Tracer.index: "linalg.index",
    _Tracer.global_: "memref.get_global",
    _Tracer.allocation: "tensor.empty memref.alloc memref.alloca bufferization.alloc_tensor",
    _Tracer.reshape: """
        tensor.collapse_shape tensor.expand_shape tensor.reshape tensor.cast tensor.extract_slice
        tensor.extract tensor.from_elements bufferization.to_tensor bufferization.to_buffer
        memref.collapse_shape memref.expand_shape memref.cast memref.subview memref.load
        memref.assume_alignment""",
    _Tracer.splat: "tensor.splat",
    _Tracer.dimension: "tensor.dim memref.dim",
    _Tracer.copy: "memref.copy bufferization.materialize_in_destination",
    _Tracer.inline: "func.call",
    _Tracer.assertion: "cf.assert",
    _Tracer.nothing: "memref.dealloc bufferization.dealloc_tensor",
}
_HANDLERS = {name: handler for handler, names in _NAMES.items() for name in names.split()}
_IN_BODIES = (_Tracer.elementwise, _Tracer.literal, _Tracer.index, _Tracer.assertion)


def _contents(value: Value) -> Ref:
    return value.contents if isinstance(value, Memory) else value


def _write(memory: Value, contents: Ref) -> None:
    if not isinstance(memory, Memory) or not memory.writable:
        raise UnsupportedError("this writes to a constant or to a tensor's memory; use a copy")
    memory.contents = contents


def _dtype(type_: ir.Type) -> str:
    return str(type_.element_type if isinstance(type_, ir.ShapedType) else type_)


def _shape(type_: ir.Type) -> tuple[int, ...]:
    if not isinstance(type_, ir.ShapedType):
        return ()
    if isinstance(type_, ir.VectorType):
        raise UnsupportedError(f"{type_} is not supported; use tensors or memrefs")
    if not type_.has_static_shape:
        raise UnsupportedError(
            f"{type_} has a dynamic shape, but kernels are built for fixed sizes; "
            "export the model with static shapes"
        )
    shape = tuple(type_.shape)
    if not 0 < math.prod(shape) <= MAX_ELEMENTS:
        raise UnsupportedError(f"{type_} must have from 1 to 2^48 elements")
    return shape


def _buffer(name: str, type_: ir.Type) -> Buffer:
    shape, dtype, fixed = _shape(type_), _dtype(type_), isinstance(type_, ir.MemRefType)
    if dtype not in ITEM_BYTES:
        raise UnsupportedError(
            f"{name} is {type_}, but arguments and results must be f16, bf16 or f32, "
            "or tensors or memrefs of those"
        )
    if isinstance(type_, ir.ShapedType):
        plain = (ir.MemRefType if fixed else ir.RankedTensorType).get(shape, type_.element_type)
        if type_ != plain:
            raise UnsupportedError(
                f"{name} is {type_}, but kernels address dense row-major arrays in global "
                f"memory; make it {plain}"
            )
    return Buffer(name, shape, dtype, "read", fixed=fixed)
