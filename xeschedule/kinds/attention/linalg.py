"""Attention as textbook linalg on tensors, in a function over memrefs: the stage `initial`."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from mlir import ir
from mlir.dialects import arith, bufferization, func, linalg, math, tensor

from xeschedule.kinds.attention.form import (
    HIDDEN,
    LOWEST,
    MAXIMUM,
    OUTPUT,
    PRODUCT,
    TOTAL,
    Form,
    form_of,
    keys_per_part,
)
from xeschedule.kinds.attention.ops import Tensor, contract, f32, filled, generic, rounded, weight
from xeschedule.kinds.attention.scores import split_off_factor
from xeschedule.mlir_support import element_type, in_context
from xeschedule.params.record import Params
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Expr, rewrite
from xeschedule.program.indices import Axis, Index, Size, as_expr, ceil_div, dot, least
from xeschedule.program.loops import Load
from xeschedule.program.spec import KernelSpec, View
from xeschedule.schedule.memrefs import DYNAMIC, memref_type
from xeschedule.schedule.scalars import constant, emit
from xeschedule.targets import DPAS_K, DPAS_N


def build_attention(spec: KernelSpec, params: Params | None, name: str) -> ir.Module:
    """With parameters, the matrices are extended with zeros to whole tiles."""
    form = form_of(spec)
    matrices = {load.source for load in (form.q, form.k, form.v, *spec.stores)}
    views = [
        view if at in matrices else View.dense(view.dtype, [view.extent])
        for at, view in enumerate(spec.views)
    ]
    return _Builder(spec, params).build(name, views)


def build_with_heads(spec: KernelSpec, buffers: Mapping[str, Buffer], name: str) -> ir.Module:
    """On these buffers, whose dimension of heads the spec splits into groups."""
    views = [View.dense(buffer.dtype, buffer.shape) for buffer in buffers.values()]
    return _Builder(spec, None).build(name, views)


def score_and_scale(form: Form) -> tuple[Expr, float]:
    """A positive scale commutes with the maximum, so the exponential can apply it for free."""
    inner, scale = split_off_factor(form.score)
    return (inner, scale) if inner == PRODUCT and scale > 0 else (form.score, 1.0)


def part_bounds(form: Form, step: int) -> tuple[Index, Index]:
    """The first key of a workgroup, and the one after its last."""
    if form.part is None:
        return 0, form.key.size
    count = keys_per_part(form.key.size, form.part.size, step)
    return form.part * count, least((form.part + 1) * count, form.key.size)


class _Builder:
    def __init__(self, spec: KernelSpec, params: Params | None) -> None:
        self.spec, self.params, self.form = spec, params, form_of(spec)
        self.steps: dict[Axis, int] = {}
        if params:
            form = self.form
            self.steps = {form.row: params.wg_queries, form.key: params.key_step}
            self.steps |= {form.depth: DPAS_K, form.column: DPAS_N}
        self.memory: list[ir.Value] = []
        self.symbols: dict[Expr, ir.Value] = {}

    def build(self, name: str, views: Sequence[View]) -> ir.Module:
        with in_context():
            module = ir.Module.create()
            types = [*map(memref_type, views), *(ir.IndexType.get() for _ in self.spec.symbols)]
            function = func.FuncOp(name, (types, []), ip=ir.InsertionPoint(module.body))
            function.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
            with ir.InsertionPoint(function.add_entry_block()):
                self.memory = list(function.arguments)[: len(views)]
                sizes = list(function.arguments)[len(views) :]
                self.symbols = dict(zip(self.spec.symbols, sizes, strict=True))
                self.write(self.attention())
                func.ReturnOp([])
        return module

    def attention(self) -> Tensor:
        form = self.form
        i, j, d, e = form.row, form.key, form.depth, form.column
        q, k, v = self.read(form.q, i, d), self.read(form.k, j, d), self.read(form.v, j, e)
        score, scale = score_and_scale(form) if self.params else (form.score, 1.0)

        def exponential(x: ir.Value, maximum: ir.Value) -> ir.Value:
            return weight(x, maximum, scale) if self.params else math.exp(arith.subf(x, maximum))

        def probability(x: ir.Value, maximum: ir.Value, out: ir.Value) -> ir.Value:
            value = exponential(x, maximum)
            return rounded(value, form.v.dtype) if self.params else arith.truncf(out.type, value)

        def finish(output: ir.Value, total: ir.Value, maximum: ir.Value, _: ir.Value) -> ir.Value:
            maximum = arith.mulf(maximum, f32(scale))
            known: dict[Expr, ir.Value] = {OUTPUT: output, TOTAL: total, MAXIMUM: maximum}
            return self.evaluate(form.finish, form.axes, known)

        rows, scores = (*form.batch, i), (*form.batch, i, j)
        shared = [axis for axis in form.batch if axis in (*q.dimensions, *k.dimensions)]
        x = contract(q, self.transposed(k), self.full([*shared, i, j], 0))
        if score != PRODUCT:
            x = generic(
                [x], self.empty(scores), lambda x, _: self.evaluate(score, scores, {PRODUCT: x})
            )
        if self.params or form.limit is not None or len(x.dimensions) < len(scores):
            x = generic([x], self.empty(scores), lambda x, _: self.hidden(x, scores))
        maximum = generic([x], self.full(rows, LOWEST.value), arith.maxnumf)
        total = generic(
            [x, maximum], self.full(rows, 0), lambda x, m, sum: arith.addf(exponential(x, m), sum)
        )
        weights = generic([x, maximum], self.empty(scores, form.v.dtype), probability)
        output = contract(weights, v, self.full(form.axes, 0))
        return generic([output, total, maximum], self.empty(form.axes, form.finish.dtype), finish)

    def hidden(self, score: ir.Value, loops: Sequence[Axis]) -> ir.Value:
        """-inf for a key in the padding, beyond the causal limit, or in another part."""
        form, i32 = self.form, element_type("i32")
        start, end = part_bounds(form, self.steps.get(form.key, 1))
        if form.limit is not None:
            end = least(end, form.limit) if self.params else form.limit
        known = self.symbols | {axis: linalg.IndexOp(at).result for at, axis in enumerate(loops)}
        indices = emit([form.key, as_expr(start), as_expr(end)], known)
        key, first, last = (arith.index_cast(i32, index) for index in indices)
        is_visible = arith.cmpi(arith.CmpIPredicate.slt, key, last)
        if start != 0:
            is_visible = arith.andi(is_visible, arith.cmpi(arith.CmpIPredicate.sge, key, first))
        return arith.select(is_visible, score, f32(HIDDEN.value))

    def evaluate(
        self, expr: Expr, loops: Sequence[Axis], known: Mapping[Expr, ir.Value]
    ) -> ir.Value:
        """In a generic's body. Its loads are gathers, and the padding repeats the edge."""
        values = self.symbols | dict(known)
        for at, axis in enumerate(loops):
            if axis in expr.free:
                values[axis] = linalg.IndexOp(at).result
                if self.whole(axis) != axis.size:
                    values[axis] = arith.minsi(values[axis], self.value(axis.size - 1))

        def flattened(each: Expr) -> Expr:
            if not isinstance(each, Load):
                return each
            view = self.spec.views[each.source]
            return Load(each.source, each.dtype, [view.offset + dot(each.indices, view.strides)])

        def load(each: Expr, address: list[ir.Value]) -> ir.Value:
            element = tensor.extract(self.inputs[each.label], address)
            if each.dtype != "i1":
                return element
            return arith.cmpi(arith.CmpIPredicate.ne, element, constant(element.type, 0))

        return emit(rewrite([expr], flattened), values, load)[0]

    @functools.cached_property
    def inputs(self) -> list[ir.Value]:
        """Each argument that is read, as a tensor."""
        return [
            bufferization.to_tensor(
                ir.RankedTensorType.get(each.type.shape, each.type.element_type),
                each,
                restrict=True,
            )
            for each in self.memory[:-1]
        ]

    def read(self, load: Load, rows: Axis, columns: Axis) -> Tensor:
        value, shape = self.inputs[load.source], self.spec.views[load.source].shape
        axes = [*(axis for axis in self.form.batch if axis in load.free), rows, columns]
        element = value.type.element_type
        if value.type.rank < len(axes):
            type = ir.RankedTensorType.get(shape, element)
            value = tensor.expand_shape(type, value, _HEADS, [], shape)
        if not self.params:
            return Tensor(value, axes)
        high = [self.whole(axis) - size for axis, size in zip(axes, shape, strict=True)]
        pad = tensor.PadOp(
            ir.RankedTensorType.get(_static([self.whole(axis) for axis in axes]), element),
            value,
            low=[],
            high=self.dynamic(high),
            static_low=[0] * len(axes),
            static_high=_static(high),
        )
        zero = arith.constant(element, 0.0, ip=ir.InsertionPoint(pad))
        with ir.InsertionPoint(pad.region.blocks.append(*(ir.IndexType.get() for _ in axes))):
            tensor.YieldOp(zero)
        return Tensor(pad.result, axes)

    def write(self, result: Tensor) -> None:
        value, memory, shape = result.value, self.memory[-1], self.spec.views[-1].shape
        type, rank = ir.RankedTensorType.get(memory.type.shape, value.type.element_type), len(shape)
        if memory.type.rank < rank:
            value = tensor.collapse_shape(type, value, _HEADS)
        elif self.params:
            value = tensor.extract_slice(
                type, value, [], self.dynamic(shape), [], [0] * rank, _static(shape), [1] * rank
            )
        bufferization.materialize_in_destination(None, value, memory, restrict=True, writable=True)

    def transposed(self, matrix: Tensor) -> Tensor:
        *batch, rows, columns = range(len(matrix.dimensions))
        order = [*batch, columns, rows]
        out = self.empty([matrix.dimensions[at] for at in order], self.form.k.dtype)  # type: ignore[misc]
        op = linalg.transpose(matrix.value, outs=[out.value], permutation=order)
        return Tensor(op.results[0], out.dimensions)

    def empty(self, axes: Sequence[Axis], dtype: str = "f32") -> Tensor:
        return Tensor(tensor.empty(self.sizes(axes), element_type(dtype)), axes)

    def full(self, axes: Sequence[Axis], value: float) -> Tensor:
        return Tensor(filled(self.sizes(axes), value), axes)

    def whole(self, axis: Axis) -> Size:
        step = self.steps.get(axis, 1)
        return ceil_div(axis.size, step) * step

    def sizes(self, axes: Sequence[Axis]) -> list[int | ir.Value]:
        return [n if isinstance(n, int) else self.value(n) for n in map(self.whole, axes)]

    def dynamic(self, sizes: Sequence[Size]) -> list[ir.Value]:
        return [self.value(size) for size in sizes if not isinstance(size, int)]

    def value(self, size: Size) -> ir.Value:
        return emit([as_expr(size)], self.symbols)[0]


_HEADS = [[0], [1, 2], [3], [4]]  # Heads are K's heads × the heads of a group.


def _static(sizes: Sequence[Size]) -> list[int]:
    return [size if isinstance(size, int) else DYNAMIC for size in sizes]
