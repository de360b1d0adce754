"""A layer as linalg on tensors, in a function over memrefs: the schedule's normal form."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, bufferization, func, linalg, memref, tensor
from mlir.passmanager import PassManager

from xeschedule.mlir_support import element_type, in_context, new_context, producer, users
from xeschedule.payloads.epilogue import Epilogue, Step
from xeschedule.payloads.program import Layer, Program, View


@dataclass(frozen=True)
class Argument:
    """An argument of a layer's function."""

    view: View
    # "a", "b", or "" for the rest. Each role gets its own argument even on one buffer, because
    # the roles' tiles have different layouts, and their reads must not be merged.
    role: str


def arguments_of(program: Program, layer: Layer) -> list[Argument]:
    """In the order of the program's buffers."""
    rest = (Argument(view, "") for view in layer.views[2:])
    arguments = dict.fromkeys([Argument(layer.a, "a"), Argument(layer.b, "b"), *rest])
    order = {name: position for position, name in enumerate(program.buffers)}
    return sorted(arguments, key=lambda argument: order[argument.view.buffer])


def build_module(program: Program) -> ir.Module:
    """A program of one layer, at its true sizes. In the caller's context if there is one."""
    return build_layer(program, program.layers[0], program.layer_name(0), None)


def build_layer(
    program: Program, layer: Layer, name: str, tile: Mapping[str, int] | None
) -> ir.Module:
    """One layer in a module of its own.

    With a `tile` (sizes by axis) the arguments have their allocated shapes, and the operands are
    extended with zeros to whole tiles, so that every tile has the same static shape.
    """
    with in_context():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            _LayerBuilder(program, layer, tile).build(name)
    return module


class _LayerBuilder:
    def __init__(self, program: Program, layer: Layer, tile: Mapping[str, int] | None) -> None:
        self.program, self.layer, self.tile = program, layer, tile

    def build(self, name: str) -> None:
        layer, arguments = self.layer, arguments_of(self.program, self.layer)
        function = func.FuncOp(name, ([self.memref_type(each.view) for each in arguments], []))
        function.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
        with ir.InsertionPoint(function.add_entry_block()):
            memory = dict(zip(arguments, function.arguments, strict=True))
            tensors = {
                each: self.read(each.view, value)
                for each, value in memory.items()
                if each.view in layer.views[:-1]
            }
            a = self.untransposed(tensors[Argument(layer.a, "a")], layer.a)
            b = self.untransposed(tensors[Argument(layer.b, "b")], layer.b)
            init = tensors[Argument(layer.init, "")] if layer.init else self.zeros()
            result = self.matmul(a, b, init)
            if len(layer.epilogue) > 1:
                result = self.epilogue(result, [tensors[Argument(v, "")] for v in layer.inputs])
            self.write(result, memory[Argument(layer.out, "")])
            func.ReturnOp([])

    def element(self, view: View) -> ir.Type:
        return element_type(self.program.buffers[view.buffer].dtype)

    def shape(self, axes: str) -> list[int]:
        return [self.layer.size(axis) for axis in axes]

    def rounded(self, axes: str) -> list[int]:
        steps = [(self.tile or {}).get(axis, 1) for axis in axes]
        return [size + -size % step for size, step in zip(self.shape(axes), steps, strict=True)]

    def memref_type(self, view: View) -> ir.MemRefType:
        shape = self.program.shape_of(self.layer, view) if self.tile else self.shape(view.axes)
        return ir.MemRefType.get(list(shape), self.element(view))

    def read(self, view: View, memory: ir.Value) -> ir.Value:
        element, shape = self.element(view), self.shape(view.axes)
        value = bufferization.to_tensor(
            ir.RankedTensorType.get(memory.type.shape, element),
            memory,
            restrict=True,
            writable=view == self.layer.out,
        )
        value = _leading_corner(value, shape)
        if (rounded := self.rounded(view.axes)) == shape:
            return value
        pad = tensor.PadOp(
            ir.RankedTensorType.get(rounded, element),
            value,
            low=[],
            high=[],
            static_low=[0] * len(shape),
            static_high=[after - before for before, after in zip(shape, rounded, strict=True)],
        )
        zero = _constant(element, 0.0, ir.InsertionPoint(pad))
        with ir.InsertionPoint(pad.region.blocks.append(*[ir.IndexType.get()] * len(shape))):
            tensor.YieldOp(zero)
        return pad.result

    def write(self, value: ir.Value, memory: ir.Value) -> None:
        shape = self.shape(self.layer.out.axes)
        if memory.type.shape != shape:
            memory = memref.subview(memory, [0] * len(shape), shape, [1] * len(shape))
        value = _leading_corner(value, shape)
        bufferization.materialize_in_destination(None, value, memory, restrict=True, writable=True)

    def zeros(self) -> ir.Value:
        f32 = element_type("f32")
        empty = tensor.empty(self.rounded(self.layer.out.axes), f32)
        return linalg.fill(_constant(f32, 0.0), outs=[empty])

    def untransposed(self, value: ir.Value, view: View) -> ir.Value:
        if not view.is_transposed:
            return value
        *batch, rows, columns = range(len(view.axes))
        order = [*batch, columns, rows]
        empty = tensor.empty([value.type.shape[axis] for axis in order], value.type.element_type)
        return linalg.transpose(value, outs=[empty], permutation=order).results[0]

    def matmul(self, a: ir.Value, b: ir.Value, init: ir.Value) -> ir.Value:
        if "b" not in self.layer.out.axes:
            return linalg.matmul(a, b, outs=[init])
        axes = ["bmk"[-a.type.rank :], "bkn"[-b.type.rank :], "bmn"]
        maps = [_projection("bmnk", each) for each in axes]
        return linalg.batch_matmul(a, b, outs=[init], indexing_maps=maps)

    def epilogue(self, total: ir.Value, inputs: Sequence[ir.Value]) -> ir.Value:
        layer, axes = self.layer, self.layer.out.axes
        out = tensor.empty(self.rounded(axes), self.element(layer.out))
        maps = [axes, *(view.axes for view in layer.inputs), axes]
        generic = linalg.GenericOp(
            [out.type],
            [total, *inputs],
            [out],
            ir.ArrayAttr.get([ir.AffineMapAttr.get(_projection(axes, each)) for each in maps]),
            ir.ArrayAttr.get([ir.Attribute.parse("#linalg.iterator_type<parallel>")] * len(axes)),
        )
        body = generic.regions[0].blocks.append(*(v.type.element_type for v in generic.operands))
        with ir.InsertionPoint(body):
            values: list[ir.Value] = []
            for step in layer.epilogue:
                values.append(_scalar(step, values, body.arguments))
            linalg.YieldOp([values[-1]])
        return generic.result


def _scalar(step: Step, earlier: Sequence[ir.Value], arguments: Sequence[ir.Value]) -> ir.Value:
    if step.op == "sum":
        return arguments[0]
    if step.op == "input":
        return arguments[1 + int(step.value or 0)]
    if step.op == "constant":
        return _constant(element_type(step.dtype), 0 if step.value is None else step.value)
    attributes = {}
    if step.op == "arith.cmpf":
        attributes["predicate"] = ir.IntegerAttr.get(element_type("i64"), int(step.value or 0))
    operands, type = [earlier[index] for index in step.operands], element_type(step.dtype)
    if step.op in ("arith.maximumf", "arith.minimumf"):
        return _extremum(step.op, *operands)
    return _create(step.op, type, operands, attributes)


def _create(
    op: str,
    type: ir.Type,
    operands: Sequence[ir.Value],
    attributes: dict[str, ir.Attribute] | None = None,
) -> ir.Value:
    if not needs_f32(op, operands[0].type):
        return ir.Operation.create(op, [type], operands, attributes).result
    f32, is_test = element_type("f32"), type == element_type("i1")
    operands = [arith.extf(f32, operand) for operand in operands]
    value = ir.Operation.create(op, [type if is_test else f32], operands, attributes).result
    return value if is_test else arith.truncf(type, value)


def _extremum(op: str, x: ir.Value, y: ir.Value) -> ir.Value:
    """-0 is less than 0, but upstream's arith-expand gives the second of two equal operands."""
    winning_sign = 1.0 if op == "arith.maximumf" else -1.0
    for other, bound in ((x, y), (y, x)):
        if (source := producer(bound)) and source.name == "arith.constant":
            number = ir.FloatAttr(source.attributes["value"]).value
            if number != 0 or math.copysign(1, number) == winning_sign:  # as in a ReLU
                return _create(op, x.type, [other, bound])
    f32, equal = element_type("f32"), arith.CmpFPredicate.OEQ
    wide_x, wide_y = (each if each.type == f32 else arith.extf(f32, each) for each in (x, y))
    sign = _create("math.copysign", f32, [_constant(f32, 1), wide_x])
    has_winning_sign = arith.cmpf(equal, sign, _constant(f32, winning_sign))
    wins_tie = arith.andi(arith.cmpf(equal, wide_x, wide_y), has_winning_sign)
    value = arith.select(wins_tie, wide_x, _create(op, f32, [wide_x, wide_y]))
    return value if x.type == f32 else arith.truncf(x.type, value)


@functools.lru_cache
def uses_sum(epilogue: Epilogue) -> bool:
    """Whether the sum outlives MLIR's folding. The schedule needs a matmul to work on."""
    inputs = sorted({(int(x.value or 0), x.dtype) for x in epilogue if x.op == "input"})
    with new_context():
        types = [element_type(dtype) for dtype in ("f32", *(dtype for _, dtype in inputs))]
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            function = func.FuncOp("epilogue", (types, [element_type(epilogue[-1].dtype)]))
        with ir.InsertionPoint(body := function.add_entry_block()):
            values: list[ir.Value] = []
            for step in epilogue:
                values.append(_scalar(step, values, body.arguments))
            func.ReturnOp(values[-1:])
        total = body.arguments[0]
        passes = "builtin.module(canonicalize, cse, arith-expand, canonicalize, cse, canonicalize)"
        PassManager.parse(passes).run(module.operation)
        return bool(users(total))


def needs_f32(op: str, type: ir.Type) -> bool:
    """Upstream's passes would widen these too, but drop the rounding between one and the next."""
    if isinstance(type, ir.BF16Type):
        return op != "arith.extf"
    return isinstance(type, ir.F16Type) and op.startswith("math.")


def _constant(type: ir.Type, value: float, ip: ir.InsertionPoint | None = None) -> ir.Value:
    return arith.constant(
        type, float(value) if isinstance(type, ir.FloatType) else int(value), ip=ip
    )


def _projection(loops: str, axes: str) -> ir.AffineMap:
    return ir.AffineMap.get(len(loops), 0, [ir.AffineDimExpr.get(loops.index(a)) for a in axes])


def _leading_corner(value: ir.Value, shape: list[int]) -> ir.Value:
    if value.type.shape == shape:
        return value
    corner = ir.RankedTensorType.get(shape, value.type.element_type)
    return tensor.extract_slice(
        corner, value, [], [], [], [0] * len(shape), shape, [1] * len(shape)
    )
