"""Transposed operands, and the vectors and scalars of an epilogue.

LLVM 22 distributes neither a transposed 16-bit tile, nor a 1-D gather or a scalar load with its
broadcast. It does distribute a plain 2-D load, whatever the strides behind it. So each of these
becomes a load from a view that is column-major or has strides of zero. No block message can read
such a view: `view_loads` replaces the loads once they have been dealt out to the lanes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, gpu, memref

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
from xeschedule.schedule.llvm22.view_loads import DYNAMIC, offsets_of
from xeschedule.schedule.plan import Gap, rewrite


@rewrite(lambda plan: [Gap("a batch", closed_in_23=True)] if plan.problem.batch else [])
def address_batch_slices(module: ir.Module, plan: MatmulPlan) -> None:
    """Upstream finds a slice's address through a subview, which stops the distribution to lanes."""
    for descriptor in find(module, "xegpu.create_nd_tdesc"):
        if isinstance(descriptor.operands[0].type, ir.IntegerType):
            with ir.InsertionPoint(descriptor):
                descriptor.operands[0] = _address(_memory_behind(descriptor.result), 2)


def _gaps(plan: MatmulPlan) -> Iterator[Gap]:
    matmul = plan.contraction
    inputs = {matmul.axes_of(load).removeprefix("b") for load in matmul.inputs}
    if "n" in inputs:
        yield Gap("a bias", closed_in_23=True)
    if inputs & {"m", ""}:
        yield Gap("a column vector or a scalar")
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
    """
    (kernel,) = find(module, "gpu.func")
    (store,) = find(module, "xegpu.store_nd")
    (dpas,) = find(module, "xegpu.dpas")
    for operand in "ab":
        _reload_operand(kernel, dpas, plan, operand)
    for op in find(kernel, "vector.broadcast"):
        source = op.operands[0]
        if op.result.type.rank != 2:
            continue
        # A value for each row is broadcast along a leading dimension, and then transposed.
        transposes = [user for user in users(op.result) if user.name == "vector.transpose"]
        op, axis = (transposes[0], 0) if transposes else (op, 1)
        with ir.InsertionPoint(op):
            offsets = [_recomputed(offset) for offset in offsets_of(store, op)]
            tile = _Tile(kernel, op.result.type.shape, op.attributes["layout_result_0"], offsets)
            is_vector = isinstance(source.type, ir.VectorType)
            op.result.replace_all_uses_with(
                tile.along(axis, source) if is_vector else tile.splat(source)
            )


def _reload_operand(
    kernel: ir.Operation, dpas: ir.Operation, plan: MatmulPlan, operand: str
) -> None:
    index, transposed = "ab".index(operand), plan.transposed(operand)
    uneven = operand == "a" and shares_a_unevenly(plan.params)
    if not (uneven or transposed):
        return
    value = load = dpas.operands[index]
    while load.owner.name != "xegpu.load_nd":
        load = load.owner.operands[0]
    memory, order = _memory_behind(value), slice(None, None, -1 if transposed else 1)
    rows, columns = memory.type.shape[-2:]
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
        tile = _Tile(kernel, value.type.shape, source, [row, column])
        value = tile.load(memory, 2, [rows, columns][order], [columns, 1][order])
        conversion = {"input_layout": source, "target_layout": target}
        dpas.operands[index] = ir.Operation.create(
            "xegpu.convert_layout", [value.type], [value], conversion
        ).result
        dpas.attributes[f"layout_{operand}"] = target


@dataclass(frozen=True)
class _Tile:
    """Builds the values of one tile, with their layout."""

    kernel: ir.Operation
    shape: Sequence[int]
    layout: ir.Attribute
    offsets: Sequence[ir.Value]

    def along(self, axis: int, vector: ir.Value) -> ir.Value:
        memory = _memory_behind(vector)
        shape, strides = [1, 1], [0, 0]
        shape[axis], strides[axis] = memory.type.shape[-1], 1
        return self.load(memory, 1, shape, strides)

    def splat(self, scalar: ir.Value) -> ir.Value:
        """Redo a scalar's arithmetic on whole tiles."""
        op = producer(scalar)
        assert op is not None, "kernels take only memrefs"
        if op.name == "memref.load":
            return self.load(op.operands[0], 0, [1, 1], [0, 0])
        type, attributes = self._type(scalar.type), attributes_of(op)
        if op.name == "arith.constant":
            attributes["value"] = ir.DenseElementsAttr.get_splat(type, attributes["value"])
        return self._create(op.name, type, [self.splat(each) for each in op.operands], attributes)

    def load(self, memory: ir.Value, rank: int, shape: list[int], strides: list[int]) -> ir.Value:
        element, layout = memory.type.element_type, self.layout
        rows, columns = self.shape
        with ir.InsertionPoint.at_block_begin(body_of(self.kernel)):
            descriptor = ir.Operation.create(
                "xegpu.create_nd_tdesc",
                [ir.Type.parse(f"!xegpu.tensor_desc<{rows}x{columns}x{element}, {layout}>")],
                [_address(memory, rank)],
                {
                    "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, 0, 0, 0]),
                    "const_shape": ir.DenseI64ArrayAttr.get(shape),
                    "const_strides": ir.DenseI64ArrayAttr.get(strides),
                },
            ).result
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


def _address(memory: ir.Value, rank: int) -> ir.Value:
    """`memory` has `rank` dimensions of its own, and one more if it differs along the batch."""
    address = memref.extract_aligned_pointer_as_index(memory)
    if memory.type.rank > rank:
        size = index_constant(
            math.prod(memory.type.shape[1:]) * memory.type.element_type.width // 8
        )
        address = arith.addi(address, arith.muli(gpu.block_id(gpu.Dimension.z), size))
    return arith.index_cast(element_type("i64"), address)


def _memory_behind(value: ir.Value) -> ir.Value:
    """The kernel argument that a loaded vector comes from: always by way of first operands."""
    while op := producer(value):
        value = op.operands[0]
    return value


def _recomputed(index: ir.Value) -> ir.Value:
    """A copy of an index's arithmetic, here, since the original may come later in the kernel."""
    op = producer(index)
    assert op is not None, "the coordinates of the output depend on no argument"
    operands = [_recomputed(operand) for operand in op.operands]
    attributes = attributes_of(op)
    return ir.Operation.create(op.name, [index.type], operands, attributes).result
