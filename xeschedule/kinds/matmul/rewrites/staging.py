"""A transposed A by way of SLM, and the barriers of the K loop.

No 2-D block load transposes 16-bit elements, so turning A in registers takes about twelve moves for
each DPAS operand, in every subgroup of a row. But a VNNI load of 16×16 gives each lane the 16
elements along K of one row of A. Stored lane after lane, those are two DPAS operands.
"""

from __future__ import annotations

from collections.abc import Iterator

from mlir import ir
from mlir.dialects import arith, llvm, vector

from xeschedule.kinds.matmul.rewrites.k_loop import (
    X,
    Y,
    counter,
    counter_plus,
    digit,
    k_loop,
    lane_id,
    load_behind,
    replayed,
    subgroup_id,
    times,
    to_i32,
)
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import (
    attributes_of,
    body_of,
    children,
    element_type,
    find,
    index_constant,
    users,
)
from xeschedule.schedule.builtins import advanced, allocate_slm, barrier, call, i32
from xeschedule.schedule.plan import Gap, rewrite
from xeschedule.targets import DPAS_K, DPAS_M, LANES, MAX_SUBGROUPS

BLOCK, OPERAND = LANES * DPAS_K, DPAS_M * DPAS_K  # in elements
READ_OPERAND = "_Z30intel_sub_group_block_read_us8PU3AS3Kt"


@rewrite()
def stage_a(module: ir.Module, plan: MatmulPlan) -> None:
    """SLM holds two K steps. The subgroups multiply from one while together they fill the other."""
    if not plan.stages_a or not (loop := k_loop(module)):
        return
    loads = list(dict.fromkeys(load_behind(op.operands[0]) for op in find(loop, "xevm.mma")))
    with ir.InsertionPoint(loop):
        stage = _Stage(loop, loads[0], plan)
        stage.store(stage.load(index_constant(0)), i32(0))
        barrier()
        offsets = [stage.offset_of(load) for load in loads]
        if plan.params.grid[0] == 1:
            # These offsets are constants. The back end would give such an address the type of the
            # whole array, for which Intel's compiler has no block read.
            opaque_zero = arith.divui(subgroup_id(), i32(max(MAX_SUBGROUPS.values())))
            offsets = [arith.addi(each, opaque_zero) for each in offsets]
    with ir.InsertionPoint.at_block_begin(body_of(loop)):
        step = digit(to_i32(counter(loop)), plan.params.k, 2)
        now, following = (times(n, stage.size) for n in (step, arith.xori(step, i32(1))))
        blocks = stage.load(counter_plus(loop, plan.params.k))
    for load, offset in zip(loads, offsets, strict=True):
        (rows,) = users(load.result)
        with ir.InsertionPoint(rows):
            rows.result.replace_all_uses_with(stage.read(arith.addi(offset, now), rows.result.type))
        rows.erase()
        load.erase()
    with ir.InsertionPoint(children(loop)[-1]):
        stage.store(blocks, following)
        barrier()


class _Stage:
    """A step lies in SLM as blocks of 16×16, row after row. Each subgroup brings some of them."""

    def __init__(self, loop: ir.Operation, model: ir.Operation, plan: MatmulPlan) -> None:
        """`model` is any of the transposing loads, whose x counts pairs of rows."""
        params, self.loop = plan.params, loop
        self.across, self.down = params.k // DPAS_K, params.wg_d0 // LANES
        self.size = params.wg_d0 * params.k
        self.slm = allocate_slm("staged_a", "i16", 2 * self.size)
        self.first = {counter(loop): index_constant(0)}
        *self.surface, x, _ = (replayed(each, loop, self.first) for each in model.operands)
        self.top = times(arith.divui(x, i32(params.wg_d0 // 2)), params.wg_d0)
        count = self.across * self.down
        self.own = [
            digit(arith.addi(subgroup_id(), i32(start)), 1, count)
            for start in range(0, count, params.subgroups)
        ]
        self.attributes = attributes_of(model) | {
            "elem_size_in_bits": ir.IntegerAttr.get(element_type("i32"), 16),
            "tile_width": ir.IntegerAttr.get(element_type("i32"), LANES),
            "transpose": ir.BoolAttr.get(False),
            "pack_register": ir.BoolAttr.get(True),
        }
        self.type = model.result.type

    def load(self, k: ir.Value) -> list[ir.Value]:
        blocks = []
        for block in self.own:
            x = arith.addi(self.top, times(digit(block, self.across, self.down), LANES))
            y = times(digit(block, 1, self.across), DPAS_K)
            operands = [*self.surface, x, arith.addi(y, arith.index_cast(y.type, k))]
            load = ir.Operation.create("xevm.blockload2d", [self.type], operands, self.attributes)
            blocks.append(load.result)
        return blocks

    def store(self, blocks: list[ir.Value], step: ir.Value) -> None:
        for block, value in zip(self.own, blocks, strict=True):
            offset = arith.addi(times(block, BLOCK), times(lane_id(), DPAS_K))
            address = advanced(self.slm, "i16", arith.addi(offset, step))
            llvm.store(value, address, alignment=2 * DPAS_K)

    def offset_of(self, load: ir.Operation) -> ir.Value:
        """Within a step."""
        x, y = (replayed(load.operands[axis], self.loop, self.first) for axis in (X, Y))
        row = times(digit(x, LANES // 2, self.down), self.across)
        return times(arith.addi(row, digit(y, DPAS_K, self.across)), BLOCK)

    def read(self, offset: ir.Value, type: ir.VectorType) -> ir.Value:
        half = ir.VectorType.get([DPAS_M], element_type("i16"))
        addresses = [advanced(self.slm, "i16", arith.addi(offset, i32(n))) for n in (0, OPERAND)]
        upper, lower = (call(READ_OPERAND, half, address).result for address in addresses)
        operand = ir.VectorType.get([DPAS_M], type.element_type)
        halves = vector.bitcast(operand, upper), vector.bitcast(operand, lower)
        return vector.shuffle(*halves, list(range(LANES)))


def _gaps(plan: MatmulPlan) -> Iterator[Gap]:
    if plan.params.barrier:
        yield Gap("auto_barrier=1", "set it to 0")


@rewrite(_gaps)
def keep_in_step(module: ir.Module, plan: MatmulPlan) -> None:
    """No subgroup ends a pass before all have begun it, so that they share what L1 holds.

    A staged A has a barrier in every step already.
    """
    if not plan.params.barrier or plan.stages_a or not (loop := k_loop(module)):
        return
    with ir.InsertionPoint.at_block_begin(body_of(loop)):
        call("_Z31intel_work_group_barrier_arrivej", None, i32(0))
    with ir.InsertionPoint(children(loop)[-1]):
        call("_Z29intel_work_group_barrier_waitj", None, i32(0))
