"""A matmul as linalg on tensors, in a function over memrefs: the schedule's normal form."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mlir import ir
from mlir.dialects import bufferization, func, linalg, memref, tensor
from mlir.passmanager import PassManager

from xeschedule.kinds.matmul.contraction import Contraction, contraction_of
from xeschedule.kinds.matmul.epilogue import above
from xeschedule.mlir_support import element_type, in_context, new_context, users
from xeschedule.program.expr import Expr
from xeschedule.program.loops import Load
from xeschedule.program.ops import is_op
from xeschedule.program.spec import KernelSpec, View
from xeschedule.schedule.memrefs import memref_type
from xeschedule.schedule.scalars import constant, emit

_FOLDABLE = ("arith.select", "arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf")


def build_matmul(spec: KernelSpec, tile: Mapping[str, int] | None, name: str) -> ir.Module:
    """In a module of its own, and in the caller's context if there is one.

    With a `tile` (sizes by axis) the operands are extended with zeros to whole tiles, so that every
    tile has the same static shape, and a batch of one is left out.
    """
    with in_context():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            _Builder(contraction_of(spec), tile).build(name)
    return module


@functools.lru_cache
def uses_sum(spec: KernelSpec) -> bool:
    """Whether the sum outlives MLIR's folding. The schedule needs a matmul to work on."""
    matmul = contraction_of(spec)
    if not any(is_op(each, *_FOLDABLE) for each in above(matmul.result, matmul.total)):
        return True
    with new_context():
        leaves: list[Expr] = [matmul.total, *matmul.inputs]
        types = [element_type(each.dtype) for each in (*leaves, matmul.result)]
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            function = func.FuncOp("epilogue", (types[:-1], types[-1:]))
        with ir.InsertionPoint(body := function.add_entry_block()):
            func.ReturnOp(emit([matmul.result], dict(zip(leaves, body.arguments, strict=True))))
        total = body.arguments[0]
        passes = "builtin.module(canonicalize, cse, arith-expand, canonicalize, cse, canonicalize)"
        PassManager.parse(passes).run(module.operation)
        return bool(users(total))


class _Builder:
    def __init__(self, matmul: Contraction, tile: Mapping[str, int] | None) -> None:
        self.matmul, self.tile = matmul, tile
        self.drops_batch = tile is not None and matmul.sizes.get("b") == 1

    def build(self, name: str) -> None:
        matmul = self.matmul
        read = [matmul.a, matmul.b, *matmul.inputs, *filter(None, [matmul.init])]
        loads = {load.source: load for load in (*read, matmul.out)}
        types = [memref_type(self.view(loads[at])) for at in range(len(matmul.spec.views))]
        function = func.FuncOp(name, (types, []))
        function.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
        with ir.InsertionPoint(function.add_entry_block()):
            memory = function.arguments
            positions = sorted({load.source for load in read})
            tensors = {at: self.read(loads[at], memory[at]) for at in positions}
            a = self.untransposed(tensors[matmul.a.source], matmul.problem.transpose_a)
            b = self.untransposed(tensors[matmul.b.source], matmul.problem.transpose_b)
            result = self.product(
                a, b, tensors[matmul.init.source] if matmul.init else self.zeros()
            )
            if matmul.result != matmul.total:
                result = self.epilogue(result, [tensors[load.source] for load in matmul.inputs])
            self.write(result, memory[matmul.out.source])
            func.ReturnOp([])

    def axes(self, load: Load) -> str:
        axes = self.matmul.axes_of(load)
        return axes.removeprefix("b") if self.drops_batch else axes

    def view(self, load: Load) -> View:
        view = self.matmul.spec.views[load.source]
        start = len(view.shape) - len(self.axes(load))
        return replace(view, shape=view.shape[start:], strides=view.strides[start:])

    def shape(self, load: Load) -> list[int]:
        return [self.matmul.sizes[axis] for axis in self.axes(load)]

    def rounded(self, load: Load) -> list[int]:
        steps = [(self.tile or {}).get(axis, 1) for axis in self.axes(load)]
        return [size + -size % step for size, step in zip(self.shape(load), steps, strict=True)]

    def read(self, load: Load, memory: ir.Value) -> ir.Value:
        element, shape = element_type(load.dtype), self.shape(load)
        value = bufferization.to_tensor(
            ir.RankedTensorType.get(memory.type.shape, element),
            memory,
            restrict=True,
            writable=load == self.matmul.out,
        )
        value = _leading_corner(value, shape)
        if (rounded := self.rounded(load)) == shape:
            return value
        zero = constant(element, 0)
        pad = tensor.PadOp(
            ir.RankedTensorType.get(rounded, element),
            value,
            low=[],
            high=[],
            static_low=[0] * len(shape),
            static_high=[after - before for before, after in zip(shape, rounded, strict=True)],
        )
        with ir.InsertionPoint(pad.region.blocks.append(*[ir.IndexType.get()] * len(shape))):
            tensor.YieldOp(zero)
        return pad.result

    def write(self, value: ir.Value, memory: ir.Value) -> None:
        shape = self.shape(self.matmul.out)
        if memory.type.shape != shape:
            memory = memref.subview(memory, [0] * len(shape), shape, [1] * len(shape))
        value = _leading_corner(value, shape)
        bufferization.materialize_in_destination(None, value, memory, restrict=True, writable=True)

    def zeros(self) -> ir.Value:
        f32 = element_type("f32")
        empty = tensor.empty(self.rounded(self.matmul.out), f32)
        return linalg.fill(constant(f32, 0), outs=[empty])

    def untransposed(self, value: ir.Value, is_transposed: bool) -> ir.Value:
        if not is_transposed:
            return value
        *batch, rows, columns = range(value.type.rank)
        order = [*batch, columns, rows]
        empty = tensor.empty([value.type.shape[axis] for axis in order], value.type.element_type)
        return linalg.transpose(value, outs=[empty], permutation=order).results[0]

    def product(self, a: ir.Value, b: ir.Value, init: ir.Value) -> ir.Value:
        if init.type.rank == 2:
            return linalg.matmul(a, b, outs=[init])
        axes = ["bmk"[-a.type.rank :], "bkn"[-b.type.rank :], "bmn"]
        maps = [_projection("bmnk", each) for each in axes]
        return linalg.batch_matmul(a, b, outs=[init], indexing_maps=maps)

    def epilogue(self, total: ir.Value, inputs: Sequence[ir.Value]) -> ir.Value:
        matmul, axes = self.matmul, self.axes(self.matmul.out)
        out = tensor.empty(self.rounded(matmul.out), element_type(matmul.out.dtype))
        maps = [axes, *map(self.axes, matmul.inputs), axes]
        generic = linalg.GenericOp(
            [out.type],
            [total, *inputs],
            [out],
            ir.ArrayAttr.get([ir.AffineMapAttr.get(_projection(axes, each)) for each in maps]),
            ir.ArrayAttr.get([ir.Attribute.parse("#linalg.iterator_type<parallel>")] * len(axes)),
        )
        body = generic.regions[0].blocks.append(*(v.type.element_type for v in generic.operands))
        with ir.InsertionPoint(body):
            leaves = zip([matmul.total, *matmul.inputs], body.arguments, strict=False)
            linalg.YieldOp(emit([matmul.result], dict(leaves)))
        return generic.result


def _projection(loops: str, axes: str) -> ir.AffineMap:
    return ir.AffineMap.get(len(loops), 0, [ir.AffineDimExpr.get(loops.index(a)) for a in axes])


def _leading_corner(value: ir.Value, shape: list[int]) -> ir.Value:
    if value.type.shape == shape:
        return value
    corner = ir.RankedTensorType.get(shape, value.type.element_type)
    return tensor.extract_slice(
        corner, value, [], [], [], [0] * len(shape), shape, [1] * len(shape)
    )
