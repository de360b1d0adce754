"""32-bit loop counters. Upstream narrows arithmetic, but not induction variables."""

from __future__ import annotations

from collections import defaultdict

from mlir import ir
from mlir.dialects import llvm

from xeschedule.mlir_support import element_type, find, producer

LIMIT = 2**30  # of a start, a step and an end, so that no sum of two overflows
SIGNED_LESS = 2  # among llvm.icmp's predicates


def narrow_counters(gpu_module: ir.Operation) -> None:
    """Carry a counter as an i32 where it is proven to fit. LLVM then narrows what uses it."""
    i32, i64 = element_type("i32"), element_type("i64")
    jumps: dict[ir.Block, list[ir.Operation]] = defaultdict(list)
    for jump in find(gpu_module, "llvm.br", "llvm.cond_br", "llvm.switch"):
        for successor in jump.successors:
            jumps[successor].append(jump)
    for header, incoming in jumps.items():
        for at, counter in enumerate(header.arguments):
            if counter.type == i64 and _is_small_counter(counter, at, incoming):
                for jump in incoming:
                    here = ir.InsertionPoint(jump)
                    jump.operands[at] = llvm.trunc(i32, jump.operands[at], 0, ip=here)
                counter.set_type(i32)
                wide = llvm.sext(i64, counter, ip=ir.InsertionPoint.at_block_begin(header))
                counter.replace_all_uses_except(wide, wide.owner.operation)


def _is_small_counter(counter: ir.Value, position: int, jumps: list[ir.Operation]) -> bool:
    """Whether it is that of an scf.for whose start, step and end are small constants."""
    if any(jump.name != "llvm.br" for jump in jumps):
        return False
    branch = list(counter.owner.operations)[-1].operation
    test = producer(branch.operands[0]) if branch.name == "llvm.cond_br" else None
    if not _is_applied_to(test, "llvm.icmp", counter):
        return False
    assert test is not None
    values = [jump.operands[position] for jump in jumps]
    return test.attributes["predicate"].value == SIGNED_LESS and all(
        _is_small(value) or _is_applied_to(producer(value), "llvm.add", counter) for value in values
    )


def _is_applied_to(op: ir.Operation | None, name: str, counter: ir.Value) -> bool:
    return bool(op and op.name == name and op.operands[0] == counter and _is_small(op.operands[1]))


def _is_small(value: ir.Value) -> bool:
    op = producer(value)
    return bool(
        op and op.name == "llvm.mlir.constant" and 0 <= op.attributes["value"].value < LIMIT
    )
