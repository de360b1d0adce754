"""A kernel as one linalg.generic over its result's axes: the schedule's normal form.

The arguments are flat, so that the schedule knows how every stride depends on the symbols. What is
affine in the result's axes is an operand, and the body loads and stores the rest itself.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import linalg, memref

from xeschedule.kinds.generic.elements import Elements, loop_bounds
from xeschedule.kinds.generic.tiling import tiling_of
from xeschedule.params.record import Params
from xeschedule.program.expr import Expr, collect
from xeschedule.program.loops import Load, reductions_in
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.flat import FlatFunction, flat_module, from_memory, to_memory
from xeschedule.schedule.scalars import emit


def build_generic(spec: KernelSpec, params: Params, name: str) -> ir.Module:
    return flat_module(spec, name, lambda function: _build(function, spec, params))


def _build(function: FlatFunction, spec: KernelSpec, params: Params) -> None:
    tiling = tiling_of(spec, params)
    axes = [*tiling.serial, *tiling.axes]
    results, stores, symbols = function.results, function.stores, function.symbols
    bound = {axis for each in reductions_in(*results) for axis in each.axes}
    # Out here, since only loops whose bounds are defined outside can be jammed.
    ends = [end for axis in sorted(bound, key=str) for end in loop_bounds(axis, params.lane_k)]
    sizes = {**symbols, **dict(zip(ends, emit(ends, symbols), strict=True))}
    loads = [each for each in collect(Load, *results) if each.free.isdisjoint(bound)]
    own = {load: [axis for axis in axes if axis in load.free] for load in loads}
    ins = {load: view for load in loads if (view := function.view_of(load, own[load])) is not None}
    outs = {store: view for store in stores if (view := function.view_of(store, axes)) is not None}
    body = function.parallel_body(axes, [(ins[load], own[load]) for load in ins], [*outs.values()])
    with ir.InsertionPoint(body):
        known: dict[Expr, ir.Value] = {x: linalg.IndexOp(at).result for at, x in enumerate(axes)}
        known.update(sizes.items())
        known |= {x: from_memory(v, x.dtype) for x, v in zip(ins, body.arguments, strict=False)}
        values = Elements(function.load, params.lane_k, tiling.k_lanes).values(results, known)
        stored = dict(zip(stores, map(to_memory, values), strict=True))
        for store in stores:
            if store not in outs:
                memref.store(
                    stored[store], function.memory[store.source], emit(store.operands, known)
                )
        linalg.YieldOp([stored[store] for store in outs])
