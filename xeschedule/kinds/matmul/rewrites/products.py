"""The instructions that multiply a piece of 8×16×16, where that is not one 16-bit DPAS."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import math, vector

from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import attributes_of, element_type, find, users
from xeschedule.schedule.builtins import call, i32
from xeschedule.schedule.llvm22.math_calls import call_builtin
from xeschedule.schedule.plan import rewrite
from xeschedule.targets import DPAS_K, DPAS_N, dpas_builtin

ACCUMULATOR = 2  # among the operands of xevm.mma


def chains(products: Sequence[ir.Operation]) -> list[list[ir.Operation]]:
    """The products of each block of the accumulator, in the order of K."""
    results = {op.result for op in products}
    found = [[op] for op in products if op.operands[ACCUMULATOR] not in results]
    for chain in found:
        while later := [op for op in users(chain[-1].result) if op.name == "xevm.mma"]:
            chain += later
    return found


def multiply(like: ir.Operation, *operands: ir.Value, **attributes: ir.Attribute) -> ir.Value:
    """Another xevm.mma, at the insertion point."""
    merged = attributes_of(like) | attributes
    return ir.Operation.create(like.name, [like.result.type], list(operands), merged).result


def replace(op: ir.Operation, value: ir.Value) -> None:
    op.result.replace_all_uses_with(value)
    op.erase()


def as_i8_products(products: Sequence[ir.Operation]) -> None:
    """One DPAS takes 32 along K, so of each two pieces the first does the work of both."""
    for chain in chains(products):
        for first, second in zip(chain[::2], chain[1::2], strict=True):
            for name, value in _signature(first, 2 * DPAS_K, "s8", "s32").items():
                first.attributes[name] = value
            replace(second, first.result)


def as_tf32_products(products: Sequence[ir.Operation]) -> None:
    """One DPAS takes 8 along K."""
    for op in products:
        a, b, total = op.operands
        with ir.InsertionPoint(op):
            for half in (0, 1):
                attributes = _signature(op, DPAS_K // 2, "tf32", "f32")
                total = multiply(op, _half(a, half), _half(b, half), total, **attributes)
        replace(op, total)


@rewrite()
def multiply_in_f32(module: ir.Module, plan: MatmulPlan) -> None:
    """True f32. Lane k holds column k of A, and a multiply-add can read any lane's register."""
    if plan.problem.dtype != "f32" or plan.problem.precision:
        return
    spread: dict[tuple[ir.Value, int, int], ir.Value] = {}
    for op in find(module, "xevm.mma"):
        a, b, total = op.operands
        with ir.InsertionPoint(op):
            sums = [vector.extract(total, [], [row]) for row in range(total.type.shape[0])]
            for k in range(DPAS_K):
                factor = vector.extract(b, [], [k])
                for row, so_far in enumerate(sums):
                    if (a, row, k) not in spread:
                        element = vector.extract(a, [], [row])
                        spread[a, row, k] = call_builtin("sub_group_shuffle", element, i32(k))
                    sums[row] = math.fma(spread[a, row, k], factor, so_far)
            total = vector.from_elements(total.type, sums)
        replace(op, total)


@rewrite()
def call_dpas(module: ir.Module, plan: MatmulPlan) -> None:
    """Upstream misnames the builtins for i8, and those for one row, which take scalars."""
    dtype, rows = plan.problem.dtype, plan.dpas_rows
    if rows > 1 and dtype != "i8":
        return
    name, types = dpas_builtin(dtype, rows)
    for op in find(module, "xevm.mma"):
        a, b, total = op.operands
        with ir.InsertionPoint(op):
            a = vector.bitcast(ir.VectorType.get([rows], element_type("i16")), a)
            b = vector.bitcast(ir.Type.parse("vector<8xi32>"), b)
            if rows == 1:
                a, total = (vector.extract(each, [], [0]) for each in (a, total))
            total = call(f"_Z{len(name)}{name}{types}", total.type, a, b, total).result
            total = vector.broadcast(op.result.type, total)
        replace(op, total)


def _signature(op: ir.Operation, k: int, factors: str, total: str) -> dict[str, ir.Attribute]:
    shape = f"#xevm.mma_shape<m = {op.result.type.shape[0]}, n = {DPAS_N}, k = {k}>"
    types = f"#xevm.mma_types<d = {total}, a = {factors}, b = {factors}, c = {total}>"
    return {"shape": ir.Attribute.parse(shape), "types": ir.Attribute.parse(types)}


def _half(value: ir.Value, which: int) -> ir.Value:
    size = value.type.shape[0] // 2
    return vector.shuffle(value, value, list(range(which * size, (which + 1) * size)))
