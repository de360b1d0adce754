"""What the rewrites of one lane's K loop share. They run on XeVM ops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from mlir import ir
from mlir.dialects import arith, gpu
from mlir.passmanager import PassManager

from xeschedule.mlir_support import body_of, element_type, find, index_constant, producer
from xeschedule.schedule.builtins import i32
from xeschedule.schedule.plan import Plan, rewrite

END, STEP, FIRST_CARRIED = 1, 2, 3  # among the operands of an scf.for
BASE, X, Y = 0, 4, 5  # among those of a 2-D block load, store or prefetch
Values = dict[ir.Value, ir.Value]


@rewrite()
def tidy(module: ir.Module, plan: Plan) -> None:
    """After the last of them, since they leave constants and copies wherever they work."""
    (kernel,) = find(module, "gpu.module")
    PassManager.parse("gpu.module(canonicalize, cse)").run(kernel)


def k_loop(module: ir.Module) -> ir.Operation | None:
    """None if K takes one step, for then the loop has been folded away."""
    return next((loop for loop in find(module, "scf.for") if find(loop, "xevm.mma")), None)


def counter(loop: ir.Operation) -> ir.Value:
    return body_of(loop).arguments[0]


def counter_plus(loop: ir.Operation, offset: int) -> ir.Value:
    return arith.addi(counter(loop), index_constant(offset))


def replay(op: ir.Operation, loop: ir.Operation, values: Values) -> ir.Operation:
    """Copy an op of `loop` to the insertion point, with what it needs from the loop's body.

    `values` says what stands for each of the loop's values there, and gains those that are made.
    """
    operands = [replayed(operand, loop, values) for operand in op.operands]
    copy = op.clone()
    for position, operand in enumerate(operands):
        copy.operands[position] = operand
    values.update(zip(op.results, copy.results, strict=True))
    return copy


def replayed(value: ir.Value, loop: ir.Operation, values: Values) -> ir.Value:
    if value not in values and (op := producer(value)) and op.parent == loop:
        replay(op, loop, values)
    return values.get(value, value)


def load_behind(value: ir.Value) -> ir.Operation:
    """The 2-D block load that a DPAS operand comes from."""
    op = producer(value)
    assert op is not None, "no loop carries an operand"
    return op if op.name == "xevm.blockload2d" else load_behind(op.operands[0])


def arguments_behind(value: ir.Value) -> set[ir.Value]:
    """The arguments of the kernel and of its loop that a value is computed from."""
    seen, pending = set(), [value]
    while pending:
        if (each := pending.pop()) not in seen:
            seen.add(each)
            pending += op.operands if (op := producer(each)) else ()
    return {each for each in seen if not producer(each)}


def as_sum(value: ir.Value) -> tuple[Hashable, int]:
    """An integer as its unknown terms and a constant."""
    terms: Counter[ir.Value] = Counter()
    constant, pending = 0, [value]
    while pending:
        op = producer(term := pending.pop())
        if op and op.name == "arith.constant":
            constant += ir.IntegerAttr(op.attributes["value"]).value
        elif op and op.name in ("arith.addi", "arith.index_cast", "arith.index_castui"):
            pending.extend(op.operands)
        else:
            terms[term] += 1
    return frozenset(terms.items()), constant


def subgroup_id() -> ir.Value:
    return to_i32(gpu.subgroup_id())


def lane_id() -> ir.Value:
    return to_i32(gpu.lane_id())


def digit(number: ir.Value, unit: int, count: int) -> ir.Value:
    """number / unit % count"""
    return arith.remui(arith.divui(number, i32(unit)), i32(count))


def times(number: ir.Value, factor: int) -> ir.Value:
    return arith.muli(number, i32(factor))


def to_i32(index: ir.Value) -> ir.Value:
    return arith.index_castui(element_type("i32"), index)


def to_index(number: ir.Value) -> ir.Value:
    return arith.index_castui(ir.IndexType.get(), number)
