"""Messages of 32 columns.

The spec has them as two blocks of 16 columns (`16x2c`), which LLVM 22 never forms. So the
schedule asks for 16 columns, and this joins the neighbours.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from mlir import ir
from mlir.dialects import vector

from xeschedule.kinds.matmul.rewrites.k_loop import BASE, X, Y, as_sum, load_behind
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import attributes_of, find
from xeschedule.schedule.plan import rewrite
from xeschedule.targets import BLOCK_COLUMNS


@rewrite()
def join_blocks(module: ir.Module, plan: MatmulPlan) -> None:
    """
    %l = xevm.blockload2d %base, %x, %y              %both = xevm.blockload2d %base, %x, %y
    %r = xevm.blockload2d %base, %x + 16, %y   =>            {v_blocks = 2}
    """
    for index, operand in enumerate("ab"):
        if plan.operand(operand).load[1] > BLOCK_COLUMNS:
            loads = {load_behind(mma.operands[index]) for mma in find(module, "xevm.mma")}
            in_order = [op for op in find(module, "xevm.blockload2d") if op in loads]
            for left, right in list(_neighbours(in_order)):
                _join_loads(left, right)
    shapes = [plan.operand(operand).prefetch_message for operand in "ab"]
    heights = {rows for rows, columns in shapes if columns > BLOCK_COLUMNS}
    prefetches = find(module, "xevm.blockprefetch2d")
    wide = [op for op in prefetches if op.attributes["tile_height"].value in heights]
    for left, right in list(_neighbours(wide)):
        left.attributes["v_blocks"] = _two(left)
        right.erase()


def _neighbours(messages: Sequence[ir.Operation]) -> Iterator[tuple[ir.Operation, ir.Operation]]:
    """Pairs of messages, left one first in the block, that differ only by 16 in x."""
    waiting: dict[Hashable, list[ir.Operation]] = defaultdict(list)
    for op in messages:
        terms, constant = as_sum(op.operands[X])
        rows = op.attributes["tile_height"]
        row = (op.parent, op.operands[BASE], as_sum(op.operands[Y]), rows, terms)
        if lefts := waiting[row, constant - BLOCK_COLUMNS]:
            yield lefts.pop(), op
        else:
            waiting[row, constant].append(op)


def _join_loads(left: ir.Operation, right: ir.Operation) -> None:
    (length,) = left.result.type.shape
    attributes = attributes_of(left) | {"v_blocks": _two(left)}
    both_type = ir.VectorType.get([2 * length], left.result.type.element_type)
    with ir.InsertionPoint(left):
        both = ir.Operation.create(left.name, [both_type], list(left.operands), attributes).result
        for start, half in ((0, left), (length, right)):
            mask = list(range(start, start + length))
            half.result.replace_all_uses_with(vector.shuffle(both, both, mask))
    left.erase()
    right.erase()


def _two(message: ir.Operation) -> ir.Attribute:
    return ir.IntegerAttr.get(message.attributes["v_blocks"].type, 2)
