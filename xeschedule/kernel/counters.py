"""A 32-bit counter for the K loop. Upstream narrows arithmetic, but not induction variables."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import llvm

from xeschedule.mlir_support import element_type, find


def narrow_counters(gpu_module: ir.Operation) -> None:
    """Carry each loop's i64 as an i32, and leave it to LLVM to narrow what uses it.

    The only i64 that a kernel's loop carries counts along K, which is far below 2**31.
    """
    i32, i64 = element_type("i32"), element_type("i64")
    jumps = find(gpu_module, "llvm.br")
    for jump in jumps:
        for position, value in enumerate(jump.operands):
            if value.type == i64:
                jump.operands[position] = llvm.trunc(i32, value, 0, ip=ir.InsertionPoint(jump))
    for header in dict.fromkeys(jump.successors[0] for jump in jumps):
        for counter in header.arguments:
            if counter.type == i64:
                counter.set_type(i32)
                wide = llvm.sext(i64, counter, ip=ir.InsertionPoint.at_block_begin(header))
                counter.replace_all_uses_except(wide, wide.owner.operation)
