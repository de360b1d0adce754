"""All that differs between the schedules for LLVM 22 and for LLVM 23.

LLVM 22 propagates no workgroup layout, so it wants one on every descriptor, load, store and
value. LLVM 23 wants them on the anchors alone, and has other ops to set them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import xegpu

from xeschedule.mlir_support import element_type
from xeschedule.schedule.handles import Handle, annotate, any_op, for_each, match, operand_of
from xeschedule.schedule.tile_layout import Pair, TileLayout
from xeschedule.targets import BLOCK_COLUMNS, MAX_BLOCKS

# LLVM 23's ops are built in this unregistered dialect, and get their real names when printed.
STAND_IN = "llvm23_transform_xegpu"
# SPIR-V has no bf16 here, so it is computed in f32 and rounded with integer ops. arith-expand also
# spells out maximumf, whose intrinsic the SPIR-V back end would turn into one that drops NaNs.
WIDEN = (
    "math-extend-to-supported-types",
    "arith-emulate-unsupported-floats source-types=bf16 target-type=f32",
    "arith-expand include-bf16=true",
)
TILE_TYPES = ("f32", "f16", "bf16", "i1")


class LlvmAdapter(Protocol):
    max_columns: int  # of one message
    # Whether descriptors and conversions insist that the grid divides a tile, even along K, where
    # the subgroups all take the same data.
    even: bool
    distribution: tuple[str, ...]  # the passes from workgroups to lanes
    last_passes: tuple[str, ...]
    bf16_passes: tuple[str, ...]  # before layouts, when the result is bf16

    def lay_out_result(
        self, kernel: Handle, layout: TileLayout, shape: Pair, dtypes: Sequence[str] = TILE_TYPES
    ) -> None:
        """For the accumulator and the epilogue. The calls for A and B come later, and win."""

    def lay_out_load(self, load: Handle, layout: TileLayout, descriptor: bool) -> None: ...

    def lay_out_value(self, op: Handle, layout: TileLayout) -> None:
        """For the result of an op that is no anchor."""

    def lay_out_operand(self, dpas: Handle, index: int, layout: TileLayout) -> None: ...

    def prefetch(
        self, dpas: Handle, index: int, load: Handle, distance: int, layout: TileLayout
    ) -> None: ...


class Llvm22:
    # Wider messages fail to lower, or call builtins that the spec lacks. A rewrite joins pairs.
    max_columns = BLOCK_COLUMNS
    even = True
    # No CSE until the lane layouts are set. It can give B's loads and prefetches one descriptor;
    # then the prefetch's layout wins, and B is packed by moves instead of by the load.
    distribution: tuple[str, ...] = (
        "xegpu-wg-to-sg-distribute",
        "xegpu-propagate-layout layout-kind=inst",
        "xegpu-blocking",
        "canonicalize",
        "xegpu-propagate-layout layout-kind=lane",
        "cse",
        "xegpu-subgroup-distribute",
    )
    last_passes: tuple[str, ...] = ()
    bf16_passes: tuple[str, ...] = ()

    def lay_out_result(
        self, kernel: Handle, layout: TileLayout, shape: Pair, dtypes: Sequence[str] = TILE_TYPES
    ) -> None:
        types = [ir.VectorType.get(shape, element_type(name)) for name in dtypes]
        self.lay_out_value(
            transform.merge_handles([match(kernel, result=t) for t in types]), layout
        )
        loads = [
            match(kernel, "xegpu.load_nd", result=each)
            for each in types
            if each.element_type.width > 1
        ]
        with for_each(transform.merge_handles([*loads, match(kernel, "xegpu.store_nd")])) as access:
            annotate(access, "layout", ir.Attribute.parse(str(layout)))
        with for_each(transform.merge_handles(loads)) as load:
            self._lay_out_descriptor(_producer(load, 0), layout)
        self._lay_out_descriptor(_producer(match(kernel, "xegpu.store_nd"), 1), layout)
        self.lay_out_operand(match(kernel, "xegpu.dpas"), 2, layout)

    def lay_out_load(self, load: Handle, layout: TileLayout, descriptor: bool) -> None:
        self.lay_out_value(load, layout)
        annotate(load, "layout", ir.Attribute.parse(str(layout)))
        if descriptor:
            self._lay_out_descriptor(_producer(load, 0), layout)

    def lay_out_value(self, op: Handle, layout: TileLayout) -> None:
        annotate(op, "layout_result_0", ir.Attribute.parse(str(layout)))

    def lay_out_operand(self, dpas: Handle, index: int, layout: TileLayout) -> None:
        annotate(
            dpas, ("layout_a", "layout_b", "layout_cd")[index], ir.Attribute.parse(str(layout))
        )

    def prefetch(
        self, dpas: Handle, index: int, load: Handle, distance: int, layout: TileLayout
    ) -> None:
        descriptor = xegpu.InsertPrefetchOp(operand_of(dpas, index), nb_prefetch=distance).result
        annotate(_consumers(descriptor), "layout", ir.Attribute.parse(str(layout)))
        self._lay_out_descriptor(descriptor, layout)

    def _lay_out_descriptor(self, descriptor: Handle, layout: TileLayout) -> None:
        xegpu.SetDescLayoutOp(
            descriptor,
            list(layout.sg_layout),
            list(layout.sg_data),
            inst_data=list(layout.inst_data),
        )


class Llvm23:
    """Our bindings lack these ops, or know them with other operands: see `STAND_IN`."""

    max_columns = MAX_BLOCKS * BLOCK_COLUMNS
    even = False
    distribution: tuple[str, ...] = (
        "xegpu-propagate-layout layout-kind=subgroup",
        "xegpu-wg-to-sg-distribute",
        "lower-affine",
        "cse",
        "xegpu-propagate-layout layout-kind=inst",
        "xegpu-blocking",
        "cse",
        "xegpu-propagate-layout layout-kind=lane",
        "xegpu-optimize-peephole",
        "cse",
        "xegpu-propagate-layout layout-kind=lane",
        "xegpu-sg-to-lane-distribute",
    )
    last_passes: tuple[str, ...] = ("convert-xevm-to-llvm",)
    # Its own pipeline would round with SPV_KHR_bfloat16, which no device at hand can check.
    bf16_passes: tuple[str, ...] = WIDEN

    def lay_out_result(
        self, kernel: Handle, layout: TileLayout, shape: Pair, dtypes: Sequence[str] = TILE_TYPES
    ) -> None:
        set_anchor_layout(match(kernel, "xegpu.store_nd"), layout)
        set_anchor_layout(match(kernel, "xegpu.dpas"), layout, 2)

    def lay_out_load(self, load: Handle, layout: TileLayout, descriptor: bool) -> None:
        set_anchor_layout(load, layout)

    def lay_out_value(self, op: Handle, layout: TileLayout) -> None:
        """Propagation finds these."""

    def lay_out_operand(self, dpas: Handle, index: int, layout: TileLayout) -> None:
        set_anchor_layout(dpas, layout, index)

    def prefetch(
        self, dpas: Handle, index: int, load: Handle, distance: int, layout: TileLayout
    ) -> None:
        count = ir.IntegerAttr.get(element_type("i64"), distance)
        descriptor = _create("insert_prefetch", load, [any_op()], static_nb_prefetch=count).result
        set_anchor_layout(_consumers(descriptor), layout)


def set_anchor_layout(ops: Handle, layout: TileLayout, index: int = 0) -> None:
    """In LLVM 23."""
    fields = layout.fields()
    attributes = {"order": ir.DenseI32ArrayAttr.get(fields.pop("order"))} if layout.order else {}
    attributes |= {f"static_{k}": ir.DenseI64ArrayAttr.get(v) for k, v in fields.items()}
    attributes["index"] = ir.IntegerAttr.get(element_type("i64"), index)
    attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get([1, 0, 0, 0])
    _create("set_anchor_layout", ops, [], **attributes)


def _producer(op: Handle, operand: int) -> Handle:
    return transform.get_producer_of_operand(any_op(), op, operand)


def _consumers(op: Handle) -> Handle:
    return transform.get_consumers_of_result(any_op(), op, 0)


def _create(
    name: str, target: Handle, results: Sequence[ir.Type], **attributes: ir.Attribute
) -> ir.Operation:
    return ir.Operation.create(f"{STAND_IN}.{name}", results, [target], attributes)


ADAPTERS: dict[int, LlvmAdapter] = {22: Llvm22(), 23: Llvm23()}
