"""A reduction kernel as plain linalg on tensors: a generic for each reduction, and one to end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from mlir import ir
from mlir.dialects import bufferization, func, linalg, tensor

from xeschedule.errors import UnsupportedError
from xeschedule.kinds.reduction.rows import rows_of
from xeschedule.mlir_support import element_type, in_context
from xeschedule.program.expr import Constant, Expr, post_order
from xeschedule.program.indices import Axis, IndexExpr
from xeschedule.program.loops import Load, Reduce
from xeschedule.program.shapes import shape_of, static_shape
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.memrefs import iterators, memref_type, projections
from xeschedule.schedule.scalars import emit
from xeschedule.schedule.standalone import OUR_WAY


def build_plain(spec: KernelSpec, name: str) -> ir.Module:
    """In a function over memrefs, and in the caller's context if there is one."""
    rows = rows_of(spec)
    if len(spec.stores) > 1 or spec.symbols or not all(_is_plain(each) for each in spec.results):
        raise UnsupportedError(
            "a reduction kernel with several results, with indices or with booleans in memory has "
            f"no normal form; {OUR_WAY}"
        )
    with in_context():
        module = ir.Module.create()
        types = [memref_type(view) for view in spec.views]
        function = func.FuncOp(name, (types, []), ip=ir.InsertionPoint(module.body))
        function.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
        with ir.InsertionPoint(function.add_entry_block()):
            memory, tensors = list(function.arguments), dict[object, ir.Value]()
            for at, view in enumerate(spec.views):
                if view.access != "write":
                    type = ir.RankedTensorType.get(view.shape, element_type(view.dtype))
                    tensors[at] = bufferization.to_tensor(type, memory[at], restrict=True)

            for total in rows.totals:
                start = linalg.fill(*emit([total.init], {}), outs=[_empty(rows.axes, total.dtype)])
                loops = [*rows.axes, *total.axes]
                tensors[total] = _generic(loops, total.term, tensors, start, total.combiner)
            (store,), (result,) = spec.stores, spec.results
            loops = [axis for axis in store.indices if isinstance(axis, Axis)]
            out = _generic(loops, result, tensors, _empty(loops, store.dtype))
            bufferization.materialize_in_destination(
                None, out, memory[store.source], restrict=True, writable=True
            )
            func.ReturnOp([])
    return module


def _generic(
    loops: Sequence[Axis],
    body: Expr,
    tensors: Mapping[object, ir.Value],
    out: ir.Value,
    combiner: str | None = None,
) -> ir.Value:
    """With a combiner, the last loop is a reduction."""
    kept = loops[:-1] if combiner else loops
    leaves = [each for each in _leaves(body) if isinstance(each, Load | Reduce)]
    ins = [tensors[each.source if isinstance(each, Load) else each] for each in leaves]
    along: list[Any] = [
        each.indices if isinstance(each, Load) else [axis for axis in loops if axis in each.free]
        for each in leaves
    ]
    kinds = iterators(len(kept), len(loops) - len(kept))
    op = linalg.GenericOp([out.type], ins, [out], projections(loops, [*along, kept]), kinds)
    block = op.regions[0].blocks.append(*(each.type.element_type for each in op.operands))
    with ir.InsertionPoint(block):
        *values, so_far = block.arguments
        (value,) = emit([body], dict(zip(leaves, values, strict=True)))
        if combiner:
            value = ir.Operation.create(combiner, [value.type], [value, so_far]).result
        linalg.YieldOp([value])
    return op.result


def _leaves(body: Expr) -> list[Expr]:
    return list(post_order([body], lambda e: () if isinstance(e, Load | Reduce) else e.operands))


def _is_plain(body: Expr) -> bool:
    def is_plain(expr: Expr) -> bool:
        if isinstance(expr, Reduce):
            return isinstance(expr.init, Constant) and _is_plain(expr.term)
        if isinstance(expr, Load):
            return expr.dtype != "i1" and all(isinstance(each, Axis) for each in expr.indices)
        return not isinstance(expr, IndexExpr)

    return body.dtype != "i1" and all(map(is_plain, _leaves(body)))


def _empty(axes: Sequence[Axis], dtype: str) -> ir.Value:
    return tensor.empty(static_shape(shape_of(axes)), element_type(dtype))
