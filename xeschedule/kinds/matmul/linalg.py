"""A matmul as linalg on tensors, in a function over memrefs: the schedule's normal form."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mlir import ir
from mlir.dialects import arith, bufferization, func, linalg, memref, tensor
from mlir.passmanager import PassManager

from xeschedule.kinds.matmul.contraction import Contraction, contraction_of, factors_of
from xeschedule.kinds.matmul.epilogue import above
from xeschedule.mlir_support import element_type, in_context, new_context, users
from xeschedule.program.expr import Expr
from xeschedule.program.indices import Axis, Size, ceil_div
from xeschedule.program.loops import Load
from xeschedule.program.ops import is_op
from xeschedule.program.shapes import Shape, shape_of
from xeschedule.program.spec import KernelSpec, View
from xeschedule.schedule.memrefs import DYNAMIC, iterators, memref_type, projections
from xeschedule.schedule.scalars import constant, emit

COORDINATE = "xeschedule.axis"  # on the cast of a loop's index, or of a symbol: its name
# On the cast that stands for quantized weights as the matrix that they make: its format. Upstream
# has no tiling or layout for elements that share a byte, so they are unpacked at `xevm`.
WEIGHTS = "xeschedule.weights"
_FOLDABLE = ("arith.select", "arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf")
_FOLDABLE_IN_I32 = ("arith.muli", "arith.subi", "arith.maxsi", "arith.minsi")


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
    if not any(
        is_op(each, *_FOLDABLE, *_FOLDABLE_IN_I32) for each in above(matmul.result, matmul.total)
    ):
        return True
    with new_context():
        leaves: list[Expr] = [matmul.total, *matmul.inputs, *matmul.coordinates]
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
        self.symbols: dict[Expr, ir.Value] = {}
        self.drops_batch = tile is not None and shape_of(matmul.batch) == (1,)

    def build(self, name: str) -> None:
        matmul = self.matmul
        read = [matmul.a, matmul.b, *matmul.inputs, *filter(None, [matmul.init])]
        loads = {load.source: load for load in (*read, matmul.out)}
        if matmul.weights:
            del loads[matmul.b.source]
        views = enumerate(matmul.spec.views)
        types = [memref_type(self.view(loads[at]) if at in loads else view) for at, view in views]
        symbols = matmul.spec.symbols
        function = func.FuncOp(name, ([*types, *[ir.IndexType.get()] * len(symbols)], []))
        function.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
        with ir.InsertionPoint(function.add_entry_block()):
            memory = list(function.arguments)
            self.symbols.update(zip(symbols, memory[len(types) :], strict=True))
            positions = sorted({load.source for load in read} & loads.keys())
            tensors = {at: self.read(loads[at], memory[at]) for at in positions}
            if matmul.weights:
                tensors[matmul.b.source] = self.weights(memory)
            a = self.untransposed(matmul.a, tensors[matmul.a.source])
            b = self.untransposed(matmul.b, tensors[matmul.b.source])
            result = self.product(
                a, b, tensors[matmul.init.source] if matmul.init else self.zeros()
            )
            if matmul.result != matmul.total:
                result = self.epilogue(result, [tensors[load.source] for load in matmul.inputs])
            self.write(result, memory[matmul.out.source])
            func.ReturnOp([])

    def axes(self, load: Load) -> list[Axis]:
        axes = [index for index in load.indices if isinstance(index, Axis)]
        return [axis for axis in axes if not (self.drops_batch and axis in self.matmul.batch)]

    def view(self, load: Load) -> View:
        view = self.matmul.spec.views[load.source]
        if load == self.matmul.b and self.matmul.weights:
            return View.dense(load.dtype, shape_of(self.axes(load)))
        start = len(view.shape) - len(self.axes(load))
        return replace(view, shape=view.shape[start:], strides=view.strides[start:])

    def rounded(self, load: Load) -> Shape:
        steps = [(axis.size, (self.tile or {}).get(axis.name, 1)) for axis in self.axes(load)]
        return tuple(ceil_div(size, step) * step for size, step in steps)

    def mixed(self, sizes: Sequence[Size]) -> tuple[list[int], list[ir.Value]]:
        """As ops take sizes: the static ones, with a mark for each of the values."""
        dynamic = [size for size in sizes if not isinstance(size, int)]
        marked = [size if isinstance(size, int) else DYNAMIC for size in sizes]
        return marked, emit(dynamic, self.symbols)

    def empty(self, load: Load, dtype: str, axes: Sequence[Axis] | None = None) -> ir.Value:
        """Of whole tiles, along the axes of `load` or in another order."""
        sizes = dict(zip(self.axes(load), self.rounded(load), strict=True))
        shape, values = self.mixed([sizes[axis] for axis in axes or sizes])
        type = ir.RankedTensorType.get(shape, element_type(dtype))
        return ir.Operation.create("tensor.empty", [type], values).result

    def read(self, load: Load, memory: ir.Value) -> ir.Value:
        element, shape = element_type(load.dtype), shape_of(self.axes(load))
        value = _as_tensor(memory, writable=load == self.matmul.out)
        value = self.leading_corner(value, self.view(load).shape, shape)
        if (rounded := self.rounded(load)) == shape:
            return value
        zero, type = constant(element, 0), ir.RankedTensorType.get(self.mixed(rounded)[0], element)
        static, high = self.mixed([x - y for x, y in zip(rounded, shape, strict=True)])
        pad = tensor.PadOp(type, value, [], high, [0] * len(shape), static)
        with ir.InsertionPoint(pad.region.blocks.append(*[ir.IndexType.get()] * len(shape))):
            tensor.YieldOp(zero)
        return pad.result

    def weights(self, memory: Sequence[ir.Value]) -> ir.Value:
        """B, from quantized weights. Only the schedule's normal form has a cast for that."""
        matmul, b = self.matmul, self.matmul.b
        sources = list(dict.fromkeys([b.source, *(load.source for load in matmul.group_loads)]))
        if self.tile:
            text = "{weights} in groups of {group_size}".format_map(matmul.spec.attributes)
            cast = ir.Operation.create(
                "builtin.unrealized_conversion_cast",
                [memref_type(self.view(b))],
                [memory[at] for at in sources],
                {WEIGHTS: ir.StringAttr.get(text)},
            )
            return self.read(b, cast.result)
        arrays = {at: _as_tensor(memory[at]) for at in sources}
        element, axes = factors_of(matmul.total)[1], self.axes(b)
        out = self.empty(b, element.dtype)
        op = linalg.GenericOp(
            [out.type], [], [out], projections(axes, [axes]), iterators(len(axes))
        )
        with ir.InsertionPoint(op.regions[0].blocks.append(out.type.element_type)):
            known: dict[Expr, ir.Value] = {x: linalg.IndexOp(n).result for n, x in enumerate(axes)}
            linalg.YieldOp(
                emit([element], known, lambda x, at: tensor.extract(arrays[x.label], at))
            )
        return op.result

    def write(self, value: ir.Value, memory: ir.Value) -> None:
        out = self.matmul.out
        shape, view = shape_of(self.axes(out)), self.view(out)
        if view.shape != shape:
            static, sizes = self.mixed(shape)
            type, rank = memref_type(replace(view, shape=shape)), len(shape)
            memory = memref.SubViewOp(
                type, memory, [], sizes, [], [0] * rank, static, [1] * rank
            ).result
        value = self.leading_corner(value, self.rounded(out), shape)
        bufferization.materialize_in_destination(None, value, memory, restrict=True, writable=True)

    def leading_corner(self, value: ir.Value, whole: Shape, shape: Shape) -> ir.Value:
        if whole == shape:
            return value
        (static, sizes), rank = self.mixed(shape), len(shape)
        corner = ir.RankedTensorType.get(static, value.type.element_type)
        return tensor.extract_slice(corner, value, [], sizes, [], [0] * rank, static, [1] * rank)

    def zeros(self) -> ir.Value:
        empty = self.empty(self.matmul.out, self.matmul.total.dtype)
        return linalg.fill(constant(empty.type.element_type, 0), outs=[empty])

    def untransposed(self, load: Load, value: ir.Value) -> ir.Value:
        if not self.matmul.axes_of(load).endswith(("km", "nk")):
            return value
        *batch, rows, columns = range(value.type.rank)
        order = [*batch, columns, rows]
        empty = self.empty(
            load, str(value.type.element_type), [self.axes(load)[at] for at in order]
        )
        return linalg.transpose(value, outs=[empty], permutation=order).results[0]

    def product(self, a: ir.Value, b: ir.Value, init: ir.Value) -> ir.Value:
        if init.type.rank == 2:
            return linalg.matmul(a, b, outs=[init])
        *batch, m, n, k = loops = [*self.axes(self.matmul.out), *self.matmul.total.axes]
        axes = [[*batch, m, k][-a.type.rank :], [*batch, k, n][-b.type.rank :], loops[:-1]]
        op = linalg.batch_matmul if len(batch) == 1 else linalg.contract
        return op(a, b, outs=[init], indexing_maps=projections(loops, axes))

    def epilogue(self, total: ir.Value, inputs: Sequence[ir.Value]) -> ir.Value:
        matmul, axes = self.matmul, self.axes(self.matmul.out)
        out = self.empty(matmul.out, matmul.out.dtype)
        maps = [axes, *map(self.axes, matmul.inputs), axes]
        generic = linalg.GenericOp(
            [out.type],
            [total, *inputs],
            [out],
            projections(axes, maps),
            iterators(len(axes)),
        )
        body = generic.regions[0].blocks.append(*(v.type.element_type for v in generic.operands))
        with ir.InsertionPoint(body):
            known = dict(zip([matmul.total, *matmul.inputs], body.arguments, strict=False))
            for each in matmul.coordinates:
                if isinstance(each, Axis) and each in axes:
                    index = linalg.IndexOp(axes.index(each)).result
                else:
                    index = self.symbols[each]
                known[each] = arith.index_cast(element_type("i32"), index)
                known[each].owner.attributes[COORDINATE] = ir.StringAttr.get(each.name)
            linalg.YieldOp(emit([matmul.result], known, index_type="i32"))
        return generic.result


def _as_tensor(memory: ir.Value, writable: bool = False) -> ir.Value:
    type = ir.RankedTensorType.get(memory.type.shape, memory.type.element_type)
    return bufferization.to_tensor(type, memory, restrict=True, writable=writable)
