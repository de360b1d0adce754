"""A kernel as one linalg.generic over its result's axes: the schedule's normal form.

The arguments are flat, so that the schedule knows how every stride depends on the symbols. What is
affine in the result's axes is an operand, and the body loads and stores the rest itself.
"""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import func, linalg, memref

from xeschedule.kinds.generic.accesses import address_of
from xeschedule.kinds.generic.elements import Elements, Known, from_memory, loop_bounds, to_memory
from xeschedule.kinds.generic.tiling import tiling_of
from xeschedule.mlir_support import in_context
from xeschedule.params.record import Params
from xeschedule.program.expr import Expr, collect, rewrite
from xeschedule.program.indices import Axis, Size, as_expr
from xeschedule.program.loops import Load, reductions_in
from xeschedule.program.shapes import affine, shape_of
from xeschedule.program.spec import KernelSpec, View
from xeschedule.schedule.memrefs import memref_type
from xeschedule.schedule.scalars import emit


def build_generic(spec: KernelSpec, params: Params, name: str) -> ir.Module:
    with in_context():
        module = ir.Module.create()
        types = [memref_type(View.dense(view.dtype, [view.extent])) for view in spec.views]
        types += [ir.IndexType.get()] * len(spec.symbols)
        function = func.FuncOp(name, (types, []), ip=ir.InsertionPoint(module.body))
        function.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
        with ir.InsertionPoint(function.add_entry_block()):
            _build(spec, params, list(function.arguments))
            func.ReturnOp([])
    return module


def _build(spec: KernelSpec, params: Params, arguments: Sequence[ir.Value]) -> None:
    tiling = tiling_of(spec, params)
    axes = [*tiling.serial, *tiling.axes]
    symbols: Known = dict(zip(spec.symbols, arguments[len(spec.views) :], strict=True))

    def flat(expr: Expr) -> Expr:
        if not isinstance(expr, Load):
            return expr
        return Load(expr.source, expr.dtype, [address_of(expr, spec)])

    def view_of(load: Load, along: Sequence[Axis]) -> ir.Value | None:
        found = affine(load.indices[0], along)
        view = found and View(load.dtype, shape_of(along), *found)
        return view and _reinterpret(arguments[load.source], view, symbols)

    results = rewrite(spec.results, flat)
    stores = [each for each in rewrite(spec.stores, flat) if isinstance(each, Load)]
    bound = {axis for each in reductions_in(*results) for axis in each.axes}
    # Out here, since only loops whose bounds are defined outside can be jammed.
    ends = [end for axis in sorted(bound, key=str) for end in loop_bounds(axis, params.lane_k)]
    sizes = {**symbols, **dict(zip(ends, emit(ends, symbols), strict=True))}
    loads = [each for each in collect(Load, *results) if each.free.isdisjoint(bound)]
    own = {load: [axis for axis in axes if axis in load.free] for load in loads}
    ins = {load: view for load in loads if (view := view_of(load, own[load])) is not None}
    outs = {store: view for store in stores if (view := view_of(store, axes)) is not None}
    maps = [*(own[load] for load in ins), *[axes] * len(outs)]
    inputs = list(ins.values())
    if not outs:  # Some operand must give the loops their bounds.
        inputs.append(view_of(Load(stores[0].source, stores[0].dtype, [0]), axes))
        maps.append(axes)
    generic = linalg.GenericOp(
        [],
        inputs,
        list(outs.values()),
        ir.ArrayAttr.get([projection(axes, each) for each in maps]),
        ir.ArrayAttr.get([ir.Attribute.parse("#linalg.iterator_type<parallel>")] * len(axes)),
    )

    def load(expr: Expr, indices: list[ir.Value]) -> ir.Value:
        return from_memory(memref.load(arguments[expr.label], indices), expr.dtype)

    body = generic.regions[0].blocks.append(*(each.type.element_type for each in generic.operands))
    with ir.InsertionPoint(body):
        known = {**sizes, **{axis: linalg.IndexOp(at).result for at, axis in enumerate(axes)}}
        known |= {x: from_memory(v, x.dtype) for x, v in zip(ins, body.arguments, strict=False)}
        values = Elements(load, params.lane_k, tiling.k_lanes).values(results, known)
        stored = dict(zip(stores, map(to_memory, values), strict=True))
        for store in stores:
            if store not in outs:
                memref.store(stored[store], arguments[store.source], emit(store.operands, known))
        linalg.YieldOp([stored[store] for store in outs])


def projection(loops: Sequence[Axis], axes: Sequence[Axis]) -> ir.Attribute:
    dimensions = [ir.AffineDimExpr.get(loops.index(axis)) for axis in axes]
    return ir.AffineMapAttr.get(ir.AffineMap.get(len(loops), 0, dimensions))


def _reinterpret(memory: ir.Value, view: View, symbols: Known) -> ir.Value:
    gap = ir.ShapedType.get_dynamic_size()
    lists: tuple[Sequence[Size], ...] = ([view.offset], view.shape, view.strides)
    dynamic = [emit([as_expr(n) for n in x if not isinstance(n, int)], symbols) for x in lists]
    (offset,), shape, strides = ([n if isinstance(n, int) else gap for n in x] for x in lists)
    layout = ir.StridedLayoutAttr.get(offset, strides)
    type = ir.MemRefType.get(shape, memory.type.element_type, layout)
    return memref.reinterpret_cast(type, memory, *dynamic, [offset], shape, strides)
