"""Transposed operands, and the vectors, scalars and indices of an epilogue.

LLVM 22 distributes neither a transposed 16-bit tile, nor a 1-D gather or a scalar load with its
broadcast. It does distribute a plain 2-D load, whatever the strides behind it. So each of these
becomes a load from a view that is column-major or has strides of zero. No block message can read
such a view: `view_loads` replaces the loads once they have been dealt out to the lanes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, gpu

from xeschedule.kinds.matmul.formats import is_converted
from xeschedule.kinds.matmul.linalg import COORDINATE
from xeschedule.kinds.matmul.schedule.layouts import operand_layouts, shares_a_unevenly
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import (
    attributes_of,
    body_of,
    element_type,
    find,
    index_constant,
    producer,
    users,
)
from xeschedule.schedule.adapters import Llvm22
from xeschedule.schedule.llvm22.surfaces import Arguments, Surface, memory_behind
from xeschedule.schedule.llvm22.view_loads import NO_MEMORY, offsets_of
from xeschedule.schedule.memrefs import DYNAMIC
from xeschedule.schedule.plan import Gap, rewrite


def _surface_gaps(plan: MatmulPlan) -> Iterator[Gap]:
    if plan.batch_rank > 1:
        yield Gap("a batch of several dimensions")
    if not all(view.is_dense for view in plan.contraction.spec.views):
        yield Gap("a strided operand")
    if plan.batch_rank:
        yield Gap("a batch", closed_in_23=True)


@rewrite(_surface_gaps)
def address_surfaces(module: ir.Module, plan: MatmulPlan) -> None:
    """Give an explicit address to each descriptor but those of whole, static matrices."""
    (kernel,), arguments = find(module, "gpu.func"), Arguments(module, plan.spec)
    for old in find(kernel, "xegpu.create_nd_tdesc"):
        memory = memory_behind(old.result)
        type, dtype = memory.type, arguments.view(memory).dtype
        is_plain = type.rank == 2 and type.has_static_shape and str(type.element_type) == dtype
        if not is_plain or isinstance(type.layout, ir.StridedLayoutAttr):
            text = str(old.result.type).replace(f"x{type.element_type}", f"x{dtype}", 1)
            with ir.InsertionPoint.at_block_begin(body_of(kernel)):
                new = arguments.surface(memory, 2).descriptor(ir.Type.parse(text))
            old.result.replace_all_uses_with(new)
            old.erase()


def _gaps(plan: MatmulPlan) -> Iterator[Gap]:
    matmul = plan.contraction
    inputs = {matmul.axes_of(load).removeprefix("b") for load in matmul.inputs}
    if "n" in inputs:
        yield Gap("a bias", closed_in_23=True)
    if inputs & {"m", ""}:
        yield Gap("a column vector or a scalar")
    if matmul.coordinates:
        yield Gap("an epilogue that uses indices")
    for operand in filter(plan.transposed, "ab"):
        yield Gap(f"a transposed {operand.upper()}", closed_in_23=True)
    if shares_a_unevenly(plan.params):
        what = f"a row of {plan.params.grid[1]} subgroups with auto_k={plan.params.k}"
        yield Gap(what, closed_in_23=True)


@rewrite(_gaps)
def load_through_views(module: ir.Module, plan: MatmulPlan) -> None:
    """
    vector.transpose(load_nd %b[%n, %k])  =>  load_nd view(%b, strides [1, K])[%k, %n]
    vector.broadcast(read %bias[%n])      =>  load_nd view(%bias, strides [0, 1])[%m, %n]
    vector.broadcast(%n + vector.step)    =>  load_nd view(no memory, strides [0, 1])[%m, %n]
    """
    (kernel,) = find(module, "gpu.func")
    (store,) = find(module, "xegpu.store_nd")
    (dpas,) = find(module, "xegpu.dpas")
    arguments = Arguments(module, plan.spec)
    for operand in "ab":
        _reload_operand(kernel, arguments, dpas, plan, operand)
    for op in find(kernel, "vector.broadcast", "arith.index_cast"):
        type = op.result.type
        if (
            not isinstance(type, ir.VectorType)
            or type.rank != 2
            or str(type.element_type) == "index"
        ):
            continue
        # A value for each row is broadcast along a leading dimension, and then transposed.
        transposes = [user for user in users(op.result) if user.name == "vector.transpose"]
        whole, axis = (transposes[0], 0) if transposes else (op, 1)
        with ir.InsertionPoint(whole):
            offsets = [_recomputed(offset) for offset in offsets_of(store, whole)]
            layout = whole.attributes["layout_result_0"]
            tile = _Tile(kernel, arguments, whole.result.type.shape, layout, offsets)
            whole.result.replace_all_uses_with(tile.spread(op.result, axis))


def _reload_operand(
    kernel: ir.Operation, arguments: Arguments, dpas: ir.Operation, plan: MatmulPlan, operand: str
) -> None:
    index, transposed = "ab".index(operand), plan.transposed(operand)
    uneven = operand == "a" and shares_a_unevenly(plan.params)
    if not (uneven or transposed):
        return
    value = load = dpas.operands[index]
    while load.owner.name != "xegpu.load_nd":
        load = load.owner.operands[0]
    memory, order = memory_behind(value), slice(None, None, -1 if transposed else 1)
    layouts = operand_layouts(plan, operand, Llvm22.max_columns, Llvm22.even)
    loaded, wanted = layouts.logical, layouts.dpas
    with ir.InsertionPoint(dpas):
        row, column = offsets_of(load.owner)[order]
        if uneven:
            # A column of subgroups passes the verifier, but takes its row from the wrong digit of
            # the subgroup's id. Make up the difference.
            loaded, wanted = loaded.alone_along(1), wanted.alone_along(1)
            subgroup, (height, width) = gpu.subgroup_id(), map(index_constant, plan.params.grid)
            error = arith.subi(arith.divui(subgroup, width), arith.remui(subgroup, height))
            row = arith.addi(row, arith.muli(error, index_constant(plan.params.sg_d0)))
        source, target = (ir.Attribute.parse(str(layout)) for layout in (loaded, wanted))
        tile = _Tile(kernel, arguments, value.type.shape, source, [row, column])
        # A stand-in keeps its surface as it is stored: its loads only mark out the pieces.
        value = tile.matrix(memory, slice(None) if is_converted(plan.problem, operand) else order)
        conversion = {"input_layout": source, "target_layout": target}
        dpas.operands[index] = ir.Operation.create(
            "xegpu.convert_layout", [value.type], [value], conversion
        ).result
        dpas.attributes[f"layout_{operand}"] = target


@dataclass(frozen=True)
class _Tile:
    """Builds the values of one tile, with their layout."""

    kernel: ir.Operation
    arguments: Arguments
    shape: Sequence[int]
    layout: ir.Attribute
    offsets: Sequence[ir.Value]

    def spread(self, value: ir.Value, axis: int) -> ir.Value:
        """Redo on whole tiles the arithmetic of a scalar, or of a vector that lies along `axis`."""
        op = producer(value)
        assert op is not None, "an index that the kernel takes is cast before it is used"
        if op.name == "vector.broadcast":
            return self.spread(op.operands[0], axis)
        if COORDINATE in op.attributes:
            return self._coordinate(op)
        if op.name in ("memref.load", "vector.transfer_read", "xegpu.load"):
            return self._vector(memory_behind(value), None if op.name == "memref.load" else axis)
        is_vector, attributes = isinstance(value.type, ir.VectorType), attributes_of(op)
        type = self._type(value.type.element_type if is_vector else value.type)
        if op.name == "arith.constant":
            number = attributes["value"].get_splat_value() if is_vector else attributes["value"]
            attributes["value"] = ir.DenseElementsAttr.get_splat(type, number)
        return self._create(op.name, type, [self.spread(x, axis) for x in op.operands], attributes)

    def matrix(self, memory: ir.Value, order: slice) -> ir.Value:
        with self._at_entry():
            stored = self.arguments.surface(memory, 2)
            surface = Surface(stored.address, stored.shape[order], stored.strides[order])
            element = element_type(self.arguments.view(memory).dtype)
            descriptor = self._descriptor(surface, element)
        return self._load(descriptor, element)

    def _vector(self, memory: ir.Value, axis: int | None) -> ir.Value:
        with self._at_entry():
            stored = self.arguments.surface(memory, 0 if axis is None else 1)
            shape, strides = [1, 1], [0, 0]
            if axis is not None:
                (shape[axis],), (strides[axis],) = stored.shape, stored.strides
            surface = Surface(stored.address, shape, strides)
            descriptor = self._descriptor(surface, memory.type.element_type)
        return self._load(descriptor, memory.type.element_type)

    def _coordinate(self, cast: ir.Operation) -> ir.Value:
        strides = {"m": [1, 0], "n": [0, 1]}.get(cast.attributes[COORDINATE].value, [0, 0])
        with self._at_entry():
            start = index_constant(0) if any(strides) else _recomputed(cast.operands[0])
            surface = Surface(arith.index_cast(element_type("i64"), start), NO_MEMORY, strides)
            descriptor = self._descriptor(surface, element_type("i32"))
        return self._load(descriptor, element_type("i32"))

    def _at_entry(self) -> ir.InsertionPoint:
        return ir.InsertionPoint.at_block_begin(body_of(self.kernel))

    def _descriptor(self, surface: Surface, element: ir.Type) -> ir.Value:
        rows, columns = self.shape
        type = f"!xegpu.tensor_desc<{rows}x{columns}x{element}, {self.layout}>"
        return surface.descriptor(ir.Type.parse(type))

    def _load(self, descriptor: ir.Value, element: ir.Type) -> ir.Value:
        layout = self.layout
        attributes = {"layout": layout, "const_offsets": ir.DenseI64ArrayAttr.get([DYNAMIC] * 2)}
        attributes |= dict.fromkeys(
            ("l1_hint", "l3_hint"), ir.Attribute.parse("#xegpu.cache_hint<cached>")
        )
        return self._create(
            "xegpu.load_nd", self._type(element), [descriptor, *self.offsets], attributes
        )

    def _type(self, element: ir.Type) -> ir.VectorType:
        return ir.VectorType.get(self.shape, element)

    def _create(
        self,
        name: str,
        type: ir.Type,
        operands: list[ir.Value],
        attributes: dict[str, ir.Attribute],
    ) -> ir.Value:
        layout = {"layout_result_0": self.layout}
        return ir.Operation.create(name, [type], operands, attributes | layout).result


def _recomputed(index: ir.Value) -> ir.Value:
    """A copy of an index's arithmetic, here, since the original may come later in the kernel."""
    op = producer(index)
    if op is None:
        return index
    operands = [_recomputed(operand) for operand in op.operands]
    attributes = attributes_of(op)
    return ir.Operation.create(op.name, [index.type], operands, attributes).result
