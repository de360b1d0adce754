"""The function of a kernel that is written for one lane. Each view is a flat memref."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from mlir import ir
from mlir.dialects import arith, func, linalg, memref, scf

from xeschedule.mlir_support import element_type, in_context, index_constant
from xeschedule.program.expr import Expr, rewrite
from xeschedule.program.indices import Axis, Size, as_expr
from xeschedule.program.loops import Load
from xeschedule.program.shapes import affine, shape_of
from xeschedule.program.spec import KernelSpec, View
from xeschedule.schedule.memrefs import iterators, memref_type, projections
from xeschedule.schedule.scalars import constant, emit

Known = Mapping[Expr, ir.Value]
Values = list[ir.Value]
Body = Callable[[ir.Value, Values], Values]  # from a loop's index and its values to the next ones


def flat_module(spec: KernelSpec, name: str, fill: Callable[[FlatFunction], None]) -> ir.Module:
    with in_context():
        module = ir.Module.create()
        types = [memref_type(View.dense(view.dtype, [view.extent])) for view in spec.views]
        types += [ir.IndexType.get()] * len(spec.symbols)
        function = func.FuncOp(name, (types, []), ip=ir.InsertionPoint(module.body))
        function.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
        with ir.InsertionPoint(function.add_entry_block()):
            fill(FlatFunction(spec, list(function.arguments)))
            func.ReturnOp([])
    return module


class FlatFunction:
    """In `results` and `stores`, the one index of a load is its address."""

    def __init__(self, spec: KernelSpec, arguments: Sequence[ir.Value]) -> None:
        def flat(expr: Expr) -> Expr:
            if not isinstance(expr, Load):
                return expr
            return Load(expr.source, expr.dtype, [spec.address_of(expr)])

        self.memory = arguments[: len(spec.views)]
        self.symbols: Known = dict(zip(spec.symbols, arguments[len(spec.views) :], strict=True))
        self.results = rewrite(spec.results, flat)
        self.stores = [each for each in rewrite(spec.stores, flat) if isinstance(each, Load)]

    def load(self, expr: Expr, indices: Values) -> ir.Value:
        return from_memory(memref.load(self.memory[expr.label], indices), expr.dtype)

    def view_of(self, load: Load, along: Sequence[Axis]) -> ir.Value | None:
        """A strided memref, if the address is affine in these axes."""
        found = affine(load.indices[0], along)
        view = found and View(load.dtype, shape_of(along), *found)
        return view and _reinterpret(self.memory[load.source], view, self.symbols)

    def parallel_body(
        self,
        axes: Sequence[Axis],
        ins: Sequence[tuple[ir.Value, Sequence[Axis]]] = (),
        outs: Sequence[ir.Value] = (),
    ) -> ir.Block:
        """Add a linalg.generic over `axes`. Each input comes with the axes that it runs along."""
        if not outs:  # Some operand must give the loops their bounds.
            anywhere = Load(self.stores[0].source, self.stores[0].dtype, [0])
            ins = [*ins, (self.view_of(anywhere, axes), axes)]
        maps = projections(axes, [*(along for _, along in ins), *[axes] * len(outs)])
        op = linalg.GenericOp([], [view for view, _ in ins], outs, maps, iterators(len(axes)))
        return op.regions[0].blocks.append(*(each.type.element_type for each in op.operands))


def from_memory(value: ir.Value, dtype: str) -> ir.Value:
    """A boolean is stored as a byte."""
    if dtype != "i1":
        return value
    return arith.cmpi(arith.CmpIPredicate.ne, value, constant(value.type, 0))


def to_memory(value: ir.Value) -> ir.Value:
    return arith.extui(element_type("i8"), value) if str(value.type) == "i1" else value


def for_loop(
    start: ir.Value, end: ir.Value, step: int, inits: Values, body: Body, mark: str = ""
) -> Values:
    loop = scf.ForOp(start, end, index_constant(step), inits)
    if mark:
        loop.attributes[mark] = ir.UnitAttr.get()
    with ir.InsertionPoint(loop.body):
        scf.YieldOp(body(loop.induction_variable, list(loop.inner_iter_args)))
    return list(loop.results)


def _reinterpret(memory: ir.Value, view: View, symbols: Known) -> ir.Value:
    gap = ir.ShapedType.get_dynamic_size()
    lists: tuple[Sequence[Size], ...] = ([view.offset], view.shape, view.strides)
    dynamic = [emit([as_expr(n) for n in x if not isinstance(n, int)], symbols) for x in lists]
    (offset,), shape, strides = ([n if isinstance(n, int) else gap for n in x] for x in lists)
    layout = ir.StridedLayoutAttr.get(offset, strides)
    type = ir.MemRefType.get(shape, memory.type.element_type, layout)
    return memref.reinterpret_cast(type, memory, *dynamic, [offset], shape, strides)
