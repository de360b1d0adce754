"""The ops of the tensor, memref and bufferization dialects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlir import ir

from xeschedule.errors import InputError, UnsupportedError
from xeschedule.mlir_support import body_of
from xeschedule.payloads.graph import Computed, Node, computed, concatenate, constant
from xeschedule.payloads.mlir.constants import elements_of
from xeschedule.payloads.mlir.refusal import name_of
from xeschedule.payloads.mlir.tracer import Tracer, by_name
from xeschedule.payloads.mlir.types import (
    DYNAMIC,
    dtype_of,
    integer,
    integers,
    mapped,
    shape_of_type,
)
from xeschedule.payloads.mlir.values import (
    Memory,
    Memref,
    Tensor,
    Undefined,
    Value,
    contents,
    or_zeros,
    patched,
    scalar,
    value_of,
    viewed,
    written,
)
from xeschedule.payloads.mlir.views import (
    Reshape,
    Slice,
    Strided,
    Transpose,
    below,
    element_of,
    every,
    negated,
)
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.indices import Index, as_expr, as_index
from xeschedule.program.ops import arith
from xeschedule.program.shapes import axes_of, clamp, static, static_shape


def _allocation(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    type_ = op.result.type
    if operands and not isinstance(operands[0], Expr):
        return [value_of(contents(operands[0]), type_)]
    return [value_of(Undefined(shape_of_type(type_), dtype_of(type_), op), type_)]


def _global(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    declared = tracer.symbols.referenced(op, "name")
    if declared not in tracer.globals:
        attributes = declared.attributes
        if "constant" not in attributes or "initial_value" not in attributes:
            raise UnsupportedError("a global must be a constant; pass it as an argument")
        data = elements_of(attributes["initial_value"], tracer.source.blobs)
        memory = Memory(constant(data, dtype_of(op.result.type)))
        tracer.globals[declared] = Memref(memory, writable=False)
    return [tracer.globals[declared]]


def _reshape(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    """Any op whose result has its operand's elements in their order."""
    return [viewed(operands[0], Reshape(shape_of_type(op.result.type)))]


def _transpose(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    order = mapped(op.attributes["permutation"], range(op.result.type.rank))
    return [viewed(operands[0], Transpose(static_shape(order)))]


def _reinterpret(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    """Its offset and strides count from the start of the allocation."""
    source = operands[0]
    assert isinstance(source, Memref)
    if source.memory.is_strided:
        raise UnsupportedError(
            f"{name_of(op.operands[0])} lies in a strided memref, whose gaps hold no elements; "
            "use memref.subview, or make that memref row-major"
        )
    [offset], shape, strides = _geometry(tracer, op, 1)
    offset = _start(tracer, op, offset, shape, strides, static(source.memory.contents.size))
    return [replace(source, steps=(Strided(offset, shape, strides),))]


def _extract_slice(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    step = _slice(tracer, op, op.operands[0].type, 1)
    return [viewed(operands[0], step, Reshape(shape_of_type(op.result.type)))]


def insert_slice(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    if 0 in shape_of_type(op.operands[0].type):
        return operands[1:2]
    step = _slice(tracer, op, op.operands[1].type, 2)
    part = Reshape(step.shape).read(contents(operands[0]))
    return written(operands[1], patched(contents(operands[1]), step, part))


def _slice(tracer: Tracer, op: ir.Operation, whole: ir.Type, first: int) -> Slice:
    offsets, shape, strides = _geometry(tracer, op, first)
    dimensions = zip(offsets, shape, strides, shape_of_type(whole), strict=True)
    starts = (_start(tracer, op, x, [n], [stride], size) for x, n, stride, size in dimensions)
    return Slice(tuple(starts), shape, strides)


def _geometry(
    tracer: Tracer, op: ir.Operation, first: int
) -> tuple[list[Index], tuple[int, ...], tuple[int, ...]]:
    """Offsets, sizes and strides. The operands from `first` on give those that are dynamic."""
    rest = iter(list(op.operands)[first:])
    offsets = [
        _index(tracer, tracer.values[next(rest)]) if each == DYNAMIC else each
        for each in integers(op, "static_offsets")
    ]
    return offsets, _fixed(tracer, op, "sizes", rest), _fixed(tracer, op, "strides", rest)


def _fixed(
    tracer: Tracer, op: ir.Operation, name: str, rest: Iterator[ir.Value]
) -> tuple[int, ...]:
    return tuple(
        tracer.constant(next(rest), f"in its {name},") if each == DYNAMIC else each
        for each in integers(op, f"static_{name}")
    )


def _index(tracer: Tracer, value: Value) -> Index:
    known = tracer.checks.constant(scalar(value))
    return as_index(scalar(value)) if known is None else known


def _start(
    tracer: Tracer,
    op: ir.Operation,
    offset: Index,
    shape: Sequence[int],
    strides: Sequence[int],
    size: int,
) -> Index:
    """An offset from which all that the strides reach is below `size`, or else a failed check."""
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    back, room = sum(min(each, 0) for each in reaches), size - sum(map(abs, reaches))
    inside = below(offset + back, room) if room > 0 else Constant(False, "i1")
    tracer.checks.require(inside, f"{op.name} reaches outside its array, of {size} elements there")
    return clamp(offset + back, room) - back


def _point(tracer: Tracer, op: ir.Operation, operands: Sequence[Value], at: int) -> list[Index]:
    """The indices into operand `at`, which follow it."""
    type_ = op.operands[at].type
    indices = [_index(tracer, each) for each in operands[at + 1 :]]
    if "map" in op.attributes:
        indices = mapped(op.attributes["map"], indices)
    shape = shape_of_type(type_)
    tracer.checks.require(every(map(below, indices, shape)), f"{op.name} indexes outside {type_}")
    return list(map(clamp, indices, shape))


def _load(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    return [element_of(contents(operands[0]), _point(tracer, op, operands, 0))]


def _store(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    indices = tuple(_point(tracer, op, operands, 1))
    ones = (1,) * len(indices)
    part = computed(ones, lambda *_: scalar(operands[0]))
    return written(operands[1], patched(contents(operands[1]), Slice(indices, ones, ones), part))


def _concat(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    pieces = [or_zeros(node) for node in map(contents, operands) if node.size]
    return [Tensor(concatenate(pieces, integer(op, "dim")))]


def _pad(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    source, axes = contents(operands[0]), axes_of(shape_of_type(op.result.type))
    lows = _fixed(tracer, op, "low", iter(list(op.operands)[1:]))
    indices = [axis - low for axis, low in zip(axes, lows, strict=True)]
    inside = every(map(below, indices, static_shape(source.shape)))
    with tracer.checks.only_if(negated(inside)):
        [element] = tracer.element(body_of(op), axes, axes)
    if source.size:
        wrapped = [x % size for x, size in zip(indices, source.shape, strict=True)]
        element = arith("select", inside, source[wrapped], element)
    return [Tensor(Computed(axes, element))]


def _generate(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    axes = axes_of(shape_of_type(op.result.type))
    return [Tensor(Computed(axes, *tracer.element(body_of(op), axes, axes)))]


def _splat(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    return [Tensor(computed(shape_of_type(op.result.type), lambda *_: scalar(operands[0])))]


def _from_elements(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    pieces: list[Node] = [Reshape((1,)).read(contents(each)) for each in operands]
    return [viewed(Tensor(concatenate(pieces, 0)), Reshape(shape_of_type(op.result.type)))]


def _dimension(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    shape = shape_of_type(op.operands[0].type)
    if op.name.endswith(".rank"):
        return [as_expr(len(shape))]
    if not 0 <= (at := tracer.constant(op.operands[1], "the dimension")) < len(shape):
        raise InputError(f"the dimension must be below {len(shape)}, but is {at}")
    return [as_expr(shape[at])]


def _to_tensor(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    home = operands[0]
    assert isinstance(home, Memref)
    writable = home.writable and "writable" in op.attributes
    return [Tensor(home.read(), replace(home, writable=writable))]


def _to_buffer(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    return [Memref(Memory(contents(operands[0])), writable=False)]


def _copy(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    """A copy to a tensor that stands for a memref reaches that memref too."""
    node, destination = contents(operands[0]), operands[1]
    if isinstance(destination, Tensor) and destination.home:
        destination.home.write(node)
    return written(destination, node) if node.size else []


def _nothing(tracer: Tracer, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    return []


HANDLERS = by_name(
    {
        _allocation: """
            tensor.empty memref.alloc memref.alloca bufferization.alloc_tensor
            bufferization.clone""",
        _global: "memref.get_global",
        _reshape: """
            tensor.collapse_shape tensor.expand_shape tensor.reshape tensor.cast
            memref.collapse_shape memref.expand_shape memref.reshape memref.cast
            memref.assume_alignment memref.memory_space_cast""",
        _transpose: "memref.transpose",
        _reinterpret: "memref.reinterpret_cast",
        _extract_slice: "tensor.extract_slice memref.subview",
        insert_slice: "tensor.insert_slice",
        _load: "tensor.extract memref.load affine.load",
        _store: "tensor.insert memref.store affine.store",
        _concat: "tensor.concat",
        _pad: "tensor.pad",
        _generate: "tensor.generate",
        _splat: "tensor.splat",
        _from_elements: "tensor.from_elements",
        _dimension: "tensor.dim memref.dim tensor.rank memref.rank",
        _to_tensor: "bufferization.to_tensor",
        _to_buffer: "bufferization.to_buffer",
        _copy: "memref.copy bufferization.materialize_in_destination",
        _nothing: "memref.dealloc bufferization.dealloc_tensor memref.prefetch",
    }
)
