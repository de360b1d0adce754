"""Quantized weights, from the words that a lane has loaded to operands of DPAS.

Intel's compiler takes about five instructions for each weight that is computed in 16 bits. But a
nibble that is put into the mantissa of a constant is that constant plus the nibble, for three
integer instructions a pair. Where the scale may be applied to a group's sum, DPAS takes those, and
one more DPAS for each piece of A takes the constant off again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, vector
from mlir.dialects import math as math_dialect
from mlir.passmanager import PassManager

from xeschedule.kinds.matmul.rewrites.k_loop import as_sum, lane_id, to_index
from xeschedule.kinds.matmul.rewrites.products import ACCUMULATOR, chains, multiply, replace
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.kinds.matmul.weights import BYTE
from xeschedule.mlir_support import element_type, find
from xeschedule.program.expr import Expr
from xeschedule.program.shapes import static
from xeschedule.schedule.builtins import i32
from xeschedule.schedule.llvm22.scalar_ops import lower_scalar_ops
from xeschedule.schedule.llvm22.surfaces import Arguments
from xeschedule.schedule.plan import rewrite
from xeschedule.schedule.scalars import constant, emit
from xeschedule.targets import DPAS_K

# A number whose unit is bit 3 of its mantissa, and its bits.
MAGIC = {"f16": (128, 0x5800), "bf16": (16, 0x4180)}
BOTH_HALVES = 0x10001


class Unpacker:
    def __init__(self, module: ir.Module, plan: MatmulPlan) -> None:
        matmul = plan.contraction
        assert matmul.weights and plan.problem.group_size
        self.plan, self.weights, self.arguments = plan, matmul.weights, Arguments(module, plan.spec)
        self.k, self.n = matmul.total.axes[0], matmul.spec.axes[-1]
        self.unit = math.gcd(plan.problem.group_size, plan.params.k)  # along K, within one group
        self.zero = self.weights.zero if self.weights.scale else None
        self._places: dict[ir.Value, tuple[ir.Value, ir.Value]] = {}  # k and n, of each piece

    def piece(self, words: ir.Value, k: ir.Value, n: ir.Value) -> ir.Value:
        """The 16 weights along K that these words hold."""
        per_byte, dtype = len(self.weights.elements), self.plan.problem.dtype
        words = vector.bitcast(ir.VectorType.get([DPAS_K // per_byte], element_type("i8")), words)
        bytes_ = [vector.extract(words, [], [at]) for at in range(DPAS_K // per_byte)]
        type = ir.VectorType.get([DPAS_K], element_type(dtype))
        if self.zero is not None:
            pairs = [_with_magic(each, dtype) for each in bytes_]
            value = vector.bitcast(
                type, vector.from_elements(ir.Type.parse("vector<8xi32>"), pairs)
            )
        else:
            known, values = self._group(k, n), []
            for byte in bytes_:
                values += emit(self.weights.elements, {**known, BYTE: byte}, self.arguments.load)
            value = vector.from_elements(type, self._within_k(values, k))
        self._places[value] = k, n
        return value

    def apply_scales(self, products: Sequence[ir.Operation]) -> None:
        """sum += scale * (the products of one unit of K)"""
        if self.weights.scale is None:
            return
        size = self.unit // DPAS_K
        units = [c[at : at + size] for c in chains(products) for at in range(0, len(c), size)]
        starts: dict[tuple[ir.Value, ...], ir.Value] = {}
        for unit in sorted(units, key=lambda each: products.index(each[-1])):
            last, rows = unit[-1], tuple(op.operands[0] for op in unit)
            with ir.InsertionPoint(last):
                if rows not in starts:
                    starts[rows] = self._start(last, rows)
                partial = starts[rows]
                for op in unit:
                    partial = multiply(op, op.operands[0], op.operands[1], partial)
                known = self._group(*self._places[last.operands[1]])
                (scale,) = emit([self.weights.scale], known, self.arguments.load)
                scale, before = vector.broadcast(partial.type, scale), unit[0].operands[ACCUMULATOR]
                total = math_dialect.fma(scale, partial, before)
            replace(last, total)
            for op in reversed(unit[:-1]):
                op.erase()

    def _start(self, like: ir.Operation, rows: Sequence[ir.Value]) -> ir.Value:
        """What takes the magic number and the zero off the products with these pieces of A."""
        start = vector.broadcast(like.result.type, constant(element_type("f32"), 0))
        if self.zero is not None:
            dtype, type = self.plan.problem.dtype, like.operands[1].type
            offset = vector.broadcast(
                type, constant(type.element_type, -MAGIC[dtype][0] - self.zero)
            )
            for a in rows:
                start = multiply(like, a, offset, start)
        return start

    def _group(self, k: ir.Value, n: ir.Value) -> dict[Expr, ir.Value]:
        """A place in the group of this lane's piece, or in the last one if it is past an edge."""
        k, n = arith.subi(k, i32(as_sum(k)[1] % self.unit)), arith.addi(n, lane_id())
        places = {
            axis: to_index(arith.minui(place, i32(static(axis.size) - 1)))
            for axis, place in ((self.k, k), (self.n, n))
        }
        return self.arguments.coordinates() | places

    def _within_k(self, values: list[ir.Value], k: ir.Value) -> list[ir.Value]:
        """Past the end of K, A is zero, but a weight from zero bytes might still be infinite."""
        size, params = static(self.k.size), self.plan.params
        if self.weights.scale or size % (params.k * params.split_k) == 0:
            return values
        zero = constant(values[0].type, 0)
        tests = (arith.cmpi(arith.CmpIPredicate.slt, k, i32(size - at)) for at in range(DPAS_K))
        return [arith.select(test, value, zero) for test, value in zip(tests, values, strict=True)]


def _with_magic(byte: ir.Value, dtype: str) -> ir.Value:
    """One multiplication takes the low nibble to bit 3, and the high one to bit 19."""
    spread = arith.muli(arith.extui(element_type("i32"), byte), i32(1 << 3 | 1 << 15))
    nibbles = arith.andi(spread, i32(0x78 * BOTH_HALVES))
    return arith.ori(nibbles, i32(MAGIC[dtype][1] * BOTH_HALVES))


@rewrite()
def lower_unpacking(module: ir.Module, plan: MatmulPlan) -> None:
    """Its scalar ops come after the passes that have done the same for the epilogue."""
    if plan.problem.weights:
        lower_scalar_ops.apply(module, plan)
        (kernel,) = find(module, "gpu.module")
        PassManager.parse("gpu.module(arith-expand{include-bf16=true})").run(kernel)
