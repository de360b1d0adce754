"""The ops that make, view and copy arrays: tensor, memref, bufferization, and linalg's packing."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from mlir import ir

from xeschedule.mlir_support import body_of
from xeschedule.program.dtypes import Array
from xeschedule.verify.reference.bounds import Bounds
from xeschedule.verify.reference.values import (
    Handler,
    Memref,
    Scope,
    Tensor,
    Value,
    apply_map,
    dtype_of,
    logic,
    mapped,
    mixed,
    new_value,
    numbers,
    put,
    shape_of,
    written,
)


def _allocation(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    if op.operands and isinstance(op.operands[0].type, ir.ShapedType):
        return [new_value(op.result.type, scope.read(op.operands[0]))]
    return [new_value(op.result.type, Bounds.anything(shape_of(op.result), dtype_of(op.result)))]


def _constant(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    if op.name == "arith.constant":
        attribute = op.attributes["value"]
    else:
        attribute = scope.machine.symbol(op, "name").attributes["initial_value"]
    return [new_value(op.result.type, scope.machine.constant(attribute))]


def _reshape(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    return [scope[op.operands[0]].reshape(shape_of(op.result))]


def _transpose(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    order = apply_map(op.attributes["permutation"], range(len(shape_of(op.result))))
    return [scope[op.operands[0]].view(lambda array: array.transpose(order))]


def _start(
    scope: Scope, op: ir.Operation, offset: Bounds, steps: Sequence[Array], size: int
) -> int:
    """The nearest offset from which the steps stay inside, which is checked to be the given one."""
    back, forth = (sum(int(end(each, initial=0)) for each in steps) for end in (np.min, np.max))
    room = size - forth + back
    scope.require_inside(op, [offset.map(lambda end: end + back)], [room])
    return min(max(int(offset.low.item()) + back, 0), room - 1) - back


def _geometry(scope: Scope, op: ir.Operation, first: int) -> tuple[list[Bounds], list[Array]]:
    """The offsets, and for each dimension the steps from its offset."""
    names = "static_offsets", "static_sizes", "static_strides"
    offsets, sizes, strides = mixed(scope, op, first, *names)
    pairs = zip(numbers(sizes), numbers(strides), strict=True)
    return offsets, [np.arange(size) * stride for size, stride in pairs]


def _window(scope: Scope, op: ir.Operation, whole: ir.Value, first: int) -> tuple[Array, ...]:
    dimensions = zip(*_geometry(scope, op, first), shape_of(whole), strict=True)
    return np.ix_(*(_start(scope, op, x, [steps], size) + steps for x, steps, size in dimensions))


def _reinterpret(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    source, ([offset], steps) = scope[op.operands[0]], _geometry(scope, op, 1)
    assert isinstance(source, Memref)
    start = _start(scope, op, offset, steps, source.memory.contents.low.size)
    return [Memref(source.memory, shape_of(op.result), np.asarray(sum(np.ix_(*steps), start)))]


def _extract_slice(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    window = _window(scope, op, op.operands[0], 1)
    return [scope[op.operands[0]].view(lambda array: array[window]).reshape(shape_of(op.result))]


def insert_slice(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    part, whole = scope.read(op.operands[0]), scope[op.operands[1]]
    if not part.low.size:
        return [whole]
    window = _window(scope, op, op.operands[1], 2)
    return written(whole, put(whole.read(), window, part.reshape(tuple(x.size for x in window))))


def _point(scope: Scope, op: ir.Operation, at: int) -> list[Bounds]:
    """The indices that follow operand `at`."""
    indices = [scope.read(each) for each in list(op.operands)[at + 1 :]]
    if "map" in op.attributes:
        indices = mapped(op.attributes["map"], indices)
    scope.require_inside(op, indices, shape_of(op.operands[at]))
    return indices


def _load(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    return [Tensor(scope.read(op.operands[0]).gather(_point(scope, op, 0)))]


def _store(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    whole, pairs = (
        scope[op.operands[1]],
        zip(numbers(_point(scope, op, 1)), shape_of(op.operands[1]), strict=True),
    )
    index = tuple(min(max(at, 0), size - 1) for at, size in pairs)
    return written(whole, put(whole.read(), index, scope.read(op.operands[0])))


def _assemble(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    parts, shape = [scope.read(each) for each in op.operands], shape_of(op.result)
    if op.name == "tensor.splat":
        return [Tensor(parts[0].broadcast_to(shape))]
    if op.name == "tensor.from_elements":
        return [Tensor(Bounds.joined(lambda *ends: np.stack(ends).reshape(shape), *parts))]
    axis, parts = op.attributes["dim"].value, [each for each in parts if each.low.size]
    return [Tensor(Bounds.joined(lambda *ends: np.concatenate(ends, axis), *parts))]


def _generate(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    """And tensor.pad, which is that around its source."""
    shape, is_pad = shape_of(op.result), op.name == "tensor.pad"
    outside = np.ones(shape if is_pad else (), bool)
    if is_pad:
        source, [lows] = scope.read(op.operands[0]), mixed(scope, op, 1, "static_low")
        window = tuple(slice(at, at + n) for at, n in zip(numbers(lows), source.shape, strict=True))
        outside[window] = False
    indices = [Bounds.exactly(each) for each in np.indices(shape, sparse=True)]
    reached = logic("andi", scope.reached, Bounds.exactly(outside))
    inner = scope.inner(body_of(op), [], indices=indices, reached=reached)
    [element] = scope.machine.block(inner, body_of(op), list(map(Tensor, indices)), 0)
    result = element.read().broadcast_to(shape)
    return [Tensor(put(result, window, source) if is_pad and source.low.size else result)]


def _dimension(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    shape = shape_of(op.operands[0])
    is_rank = op.name.endswith(".rank")
    return [Tensor(Bounds.exactly(len(shape) if is_rank else shape[scope.number(op.operands[1])]))]


def _to_tensor(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    home = scope[op.operands[0]]
    assert isinstance(home, Memref)
    return [Tensor(home.read(), home)]


def _copy(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    value, destination = scope.read(op.operands[0]), scope[op.operands[1]]
    if isinstance(destination, Tensor) and destination.home:
        destination.home.write(value)
    return written(destination, value) if value.low.size else []


def _pack(scope: Scope, op: ir.Operation) -> Sequence[Value]:
    """And unpack. Both go by where each element of the packed array lies in the plain one."""
    is_pack, (source, destination) = op.name == "linalg.pack", list(op.operands)[:2]
    plain, packed = (
        shape_of(x) for x in ((source, destination) if is_pack else (destination, source))
    )
    rank, tiled = len(plain), list(op.attributes["inner_dims_pos"])
    order = list(op.attributes["outer_dims_perm"]) if "outer_dims_perm" in op.attributes else []
    tiles = dict(zip(tiled, packed[rank:], strict=True))
    counts = dict(zip(order or range(rank), packed, strict=False))
    padded = tuple(counts[axis] * tiles.get(axis, 1) for axis in range(rank))
    split = [n for axis in range(rank) for n in (counts[axis], tiles.get(axis, 1))]
    moved = [*(2 * axis for axis in counts), *(2 * axis + 1 for axis in tiled)]
    moved += [2 * axis + 1 for axis in range(rank) if axis not in tiles]
    places = np.arange(math.prod(padded)).reshape(split).transpose(moved).reshape(packed)

    value, corner = scope.read(source), tuple(map(slice, plain))
    whole = Bounds.anything(padded, value.dtype)
    if not is_pack:
        return written(
            scope[destination], put(whole.reshape((-1,)), places, value).reshape(padded)[corner]
        )
    if op.opview.padding_value is not None:
        whole = scope.read(op.operands[2]).broadcast_to(padded)
    elif padded == plain:
        whole = value
    return written(scope[destination], put(whole, corner, value).reshape((-1,))[places])


def _both(*names: str) -> list[str]:
    return [f"{dialect}.{name}" for dialect in ("tensor", "memref") for name in names]


_NAMES: dict[Handler, Sequence[str]] = {
    _allocation: [
        *("tensor.empty", "memref.alloc", "memref.alloca"),
        *(f"bufferization.{name}" for name in ("alloc_tensor", "clone", "to_buffer")),
    ],
    _constant: ["arith.constant", "memref.get_global"],
    _reshape: [
        *_both("collapse_shape", "expand_shape", "reshape", "cast"),
        *("memref.assume_alignment", "memref.memory_space_cast"),
    ],
    _transpose: ["memref.transpose"],
    _reinterpret: ["memref.reinterpret_cast"],
    _extract_slice: ["tensor.extract_slice", "memref.subview"],
    insert_slice: ["tensor.insert_slice"],
    _load: ["tensor.extract", "memref.load", "affine.load"],
    _store: ["tensor.insert", "memref.store", "affine.store"],
    _assemble: ["tensor.splat", "tensor.from_elements", "tensor.concat"],
    _generate: ["tensor.generate", "tensor.pad"],
    _dimension: _both("dim", "rank"),
    _to_tensor: ["bufferization.to_tensor"],
    _copy: ["memref.copy", "bufferization.materialize_in_destination"],
    _pack: ["linalg.pack", "linalg.unpack"],
    (lambda scope, op: []): ["memref.dealloc", "bufferization.dealloc_tensor", "memref.prefetch"],
}
HANDLERS = {name: handler for handler, names in _NAMES.items() for name in names}
