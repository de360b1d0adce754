"""The tiles of the workgroups, their order, and the surfaces that they address."""

from __future__ import annotations

import itertools

from mlir import ir
from mlir.dialects import arith, memref, scf, vector

from xeschedule.kinds.attention.placement import origin
from xeschedule.kinds.attention.plan import AttentionPlan, attention_gap
from xeschedule.mlir_support import body_of, children, element_type, find
from xeschedule.program.expr import Expr
from xeschedule.program.indices import Axis, Size, as_expr, ceil_div, product
from xeschedule.program.shapes import axes_of, delinearize, shape_of
from xeschedule.schedule.llvm22.edges import make_tiles_whole
from xeschedule.schedule.memrefs import DYNAMIC
from xeschedule.schedule.plan import rewrite
from xeschedule.schedule.scalars import emit


@rewrite(attention_gap)
def assume_whole_tiles(module: ir.Module, plan: AttentionPlan) -> None:
    make_tiles_whole(module, plan.params.wg_queries)


@rewrite(attention_gap)
def address_surfaces(module: ir.Module, plan: AttentionPlan) -> None:
    """Make each transfer address one matrix, from a base that 2-D block loads and stores accept.

    transfer_read %k[%head, %j, 0]  =>  transfer_read reinterpret_cast(%k)[%j + row, column]
    """
    symbols = _symbols(module, plan)
    for op in find(module, "vector.transfer_read", "vector.transfer_write"):
        is_read = op.name == "vector.transfer_read"
        memory = op.operands[0 if is_read else 1]
        view = plan.spec.views[ir.BlockArgument(memory).arg_number]
        axes = axes_of(view.shape)
        indices = [each for each in op.operands if isinstance(each.type, ir.IndexType)]
        known = symbols | dict(zip(axes, indices, strict=True))
        found = origin(view, axes[:-2])
        assert found, "the view was chosen for having one"
        base, row, column = found
        shape, pitch = (row + view.shape[-2], column + view.shape[-1]), view.strides[-2]
        with ir.InsertionPoint(op):
            at = emit([as_expr(axes[-2] + row), as_expr(axes[-1] + column)], known)
            surface = _surface(memory, base, shape, pitch, known)
            identity, inside = ir.AffineMap.get_identity(2), [False, False]
            if is_read:
                zero = arith.constant(memory.type.element_type, 0.0)
                tile = vector.transfer_read(op.result.type, surface, at, identity, zero, inside)
                op.result.replace_all_uses_with(tile)
            else:
                vector.transfer_write(None, op.operands[0], surface, at, identity, inside)
        op.erase()


@rewrite(attention_gap)
def order_workgroups(module: ir.Module, plan: AttentionPlan) -> None:
    """Fold the forall into a grid's three dimensions, which no transform op does.

    Neighbours share K and V. Under a causal mask the last queries, which take longest, go first.
    """
    (old,) = find(module, "scf.forall")
    form, blocks = plan.form, ceil_div(plan.form.row.size, plan.params.wg_queries)
    outer, inner = shape_of(form.batch[:1]), shape_of(form.batch[1:])
    z, y, x = grid = axes_of([product(outer), product(inner), blocks])
    indices = [*([z] if outer else []), *delinearize(y, inner)]
    indices.append(x if form.limit is None else blocks - 1 - x)
    symbols, i64 = _symbols(module, plan), element_type("i64")
    # What the host and the kernel both compute would become an argument. So the kernel takes over
    # all that the host has computed, and the host counts the workgroups in a type of its own.
    ahead = list(itertools.takewhile(lambda op: op != old, children(old.parent)))
    with ir.InsertionPoint(old):
        wide = {symbol: arith.index_cast(i64, value) for symbol, value in symbols.items()}
        counts = emit([as_expr(axis.size) for axis in grid], wide, index_type="i64")
        counts = [arith.index_cast(ir.IndexType.get(), count) for count in counts]
        mapping = ir.Attribute.parse("[#gpu.block<z>, #gpu.block<y>, #gpu.block<x>]")
        new = scf.ForallOp([0, 0, 0], counts, [1, 1, 1], mapping=mapping)
    with ir.InsertionPoint(new.body):
        known = symbols | dict(zip(grid, new.induction_variables, strict=True))
        values = emit([as_expr(index) for index in indices], known)
    for argument, value in zip(body_of(old).arguments, values, strict=True):
        argument.replace_all_uses_with(value)
    for op in (*ahead, *children(old)):
        new.body.append(op)
    old.erase()


def values_in(forall: ir.Operation, plan: AttentionPlan, block: Axis) -> dict[Expr, ir.Value]:
    """Of the symbols, the batch's axes and the block of queries, before the grid is folded."""
    pairs = zip([*plan.form.batch, block], body_of(forall).arguments, strict=False)
    return _symbols(forall.parent, plan) | dict(pairs)


def _symbols(root: ir.Module | ir.Operation, plan: AttentionPlan) -> dict[Expr, ir.Value]:
    (function,) = find(root, "func.func")
    arguments = list(body_of(function).arguments)[len(plan.spec.views) :]
    return dict(zip(plan.spec.symbols, arguments, strict=True))


def _surface(
    memory: ir.Value, base: Size, shape: tuple[Size, Size], pitch: Size, known: dict[Expr, ir.Value]
) -> ir.Value:
    groups = ([base], shape, [pitch, 1])
    dynamic = [emit([n for n in group if not isinstance(n, int)], known) for group in groups]
    (offset,), sizes, strides = ([n if isinstance(n, int) else DYNAMIC for n in g] for g in groups)
    layout = ir.StridedLayoutAttr.get(offset, strides)
    type = ir.MemRefType.get(sizes, memory.type.element_type, layout)
    return memref.reinterpret_cast(type, memory, *dynamic, [offset], sizes, strides)
