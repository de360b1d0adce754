"""Prefetches that take fewer instructions.

Intel's compiler keeps the descriptor of a 2-D block load across K steps. That of a prefetch it
builds anew each time, with about six moves.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from mlir import ir
from mlir.dialects import arith, llvm

from xeschedule.kinds.matmul.rewrites.k_loop import (
    BASE,
    STEP,
    X,
    Y,
    arguments_behind,
    counter,
    counter_plus,
    digit,
    k_loop,
    replay,
    replayed,
    subgroup_id,
    times,
    to_index,
)
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import body_of, children, element_type, find, index_constant
from xeschedule.schedule.builtins import call, i32
from xeschedule.schedule.llvm22.surfaces import kernel_arguments
from xeschedule.schedule.plan import Gap, rewrite

PREFETCH = "xevm.blockprefetch2d"
INTERNAL = "__builtin_IB_subgroup_"  # Intel's compiler has these, and documents none of them.
CACHED_IN_L1_AND_L3 = 4


def prefetches_in(
    loop: ir.Operation, module: ir.Module, plan: MatmulPlan
) -> dict[ir.Operation, str]:
    """Each with whether it is A's or B's."""
    b = kernel_arguments(module)[plan.contraction.b.source]
    return {
        op: "b" if b in arguments_behind(op.operands[BASE]) else "a" for op in find(loop, PREFETCH)
    }


@rewrite()
def merge_prefetches(module: ir.Module, plan: MatmulPlan) -> None:
    """Where a step has fewer prefetch tiles than subgroups, the spare ones take the next steps.

    for k step 32 {                      for k step 64 {
      prefetch(tile[id % 16], k)    =>     prefetch(tile[id % 16], k + 32 * (id / 16))
      multiply(k)                          multiply(k); multiply(k + 32)
    }                                    }
    """
    loop, params, steps = k_loop(module), plan.params, max(plan.spans.values())
    if loop is None or steps == 1:
        return
    *body, end = children(loop)
    operands = prefetches_in(loop, module, plan)
    with ir.InsertionPoint(loop):
        loop.operands[STEP] = index_constant(steps * params.k)
        place, later = digit(subgroup_id(), 1, math.prod(params.grid)), {}
        for operand, span in plan.spans.items():
            takers = math.prod(plan.operand(operand).prefetch_layout)
            later[operand] = to_index(times(digit(place, takers, span), params.k))
    carried = list(body_of(loop).arguments)[1:]
    with ir.InsertionPoint(end):
        for step in range(steps):
            k = counter_plus(loop, step * params.k)
            values = dict(zip(body_of(loop).arguments, [k, *carried], strict=True))
            for op in body:
                if op not in operands:
                    replay(op, loop, values)
                elif step % plan.spans[operands[op]] == 0:
                    replay(op, loop, {counter(loop): arith.addi(k, later[operands[op]])})
            carried = [values[each] for each in end.operands]
    for position, value in enumerate(carried):
        end.operands[position] = value
    for op in reversed(body):
        op.erase()


def _gaps(plan: MatmulPlan) -> Iterator[Gap]:
    if plan.params.keep_descriptors:
        yield Gap("auto_keep_descriptors=1", "set it to 0")


@rewrite(_gaps)
def keep_descriptors(module: ir.Module, plan: MatmulPlan) -> None:
    """Build each prefetch's descriptor before the loop, and set only its coordinate along K."""
    if not plan.params.keep_descriptors or not (loop := k_loop(module)):
        return
    for prefetch in find(loop, PREFETCH):
        bits, width, height, blocks = (
            prefetch.attributes[name].value
            for name in ("elem_size_in_bits", "tile_width", "tile_height", "v_blocks")
        )
        with ir.InsertionPoint(loop):
            first = {counter(loop): index_constant(0)}
            base, *sizes, x, y = (replayed(each, loop, first) for each in prefetch.operands)
            descriptor = call(
                f"{INTERNAL}createBlock2DAddressPayload",
                llvm.PointerType.get(),
                llvm.ptrtoint(element_type("i64"), base),
                *(arith.subi(size, i32(1)) for size in sizes),
                *(x, y, i32(width), i32(height), i32(blocks)),
            ).result
        with ir.InsertionPoint(prefetch):
            for axis, coordinate in (("X", prefetch.operands[X]), ("Y", prefetch.operands[Y])):
                if counter(loop) in arguments_behind(coordinate):
                    name = f"{INTERNAL}setBlock2DAddressPayloadBlock{axis}"
                    call(name, None, descriptor, coordinate)
            name = f"{INTERNAL}block_read_ap_prefetch_u{bits}_m{height}k{width}v{blocks}"
            call(name, None, descriptor, i32(0), i32(0), i32(CACHED_IN_L1_AND_L3))
        prefetch.erase()
