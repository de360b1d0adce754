"""The program that a `Matmul` stands for."""

from __future__ import annotations

from xeschedule.kinds.matmul.contraction import ATTRIBUTES, KIND, add, sum_of_products, widened
from xeschedule.kinds.matmul.epilogue import activation
from xeschedule.kinds.matmul.problem import U4_ZERO, WEIGHT_BITS, Matmul
from xeschedule.kinds.matmul.weights import interleaved
from xeschedule.payloads.problem import FUNCTION
from xeschedule.program.buffers import Access, Buffer
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.indices import Axis, ceil_div
from xeschedule.program.loops import Load
from xeschedule.program.ops import apply, arith, convert
from xeschedule.program.program import Program
from xeschedule.program.shapes import static
from xeschedule.program.spec import Dispatch, Operand, View
from xeschedule.program.surfaces import least_pitch


def program_of(problem: Matmul, padded: bool = True) -> Program:
    """One kernel, on the buffers a, b, scales, bias and c."""
    sizes = {"b": problem.batch, "m": problem.m, "n": problem.n, "k": problem.k}
    axes = {name: Axis(name, size) for name, size in sizes.items() if size}
    buffers: dict[str, Buffer] = {}

    def element(
        name: str, along: str, dtype: str, access: Access = "read", k_step: int = 1
    ) -> Load:
        """One of its elements serves `k_step` along K."""
        steps = {axes[axis]: k_step if axis == "k" else 1 for axis in along if axis in axes}
        shape = [static(ceil_div(axis.size, step)) for axis, step in steps.items()]
        buffer = Buffer(name, tuple(shape), dtype, access)
        if padded and name in ("a", "b", "c"):
            pitch = least_pitch(shape[-1], dtype, shape[-2] if (problem.batch or 1) > 1 else 0)
            buffer = buffer.padded(shape[-1], pitch) if pitch > shape[-1] else buffer
        buffers[name] = buffer
        operand = Operand(name, View.dense(dtype, buffer.allocated_shape))
        return Load(operand, dtype, [axis // step for axis, step in steps.items()])

    wide = "i32" if problem.dtype == "i8" else "f32"
    a = widened(element("a", "bkm" if problem.transpose_a else "bmk", problem.dtype))
    along = "bnk" if problem.transpose_b else "bkn"
    if problem.weights and problem.group_size:
        byte = element("b", along, "i8", k_step=8 // WEIGHT_BITS[problem.weights])
        scale = element("scales", along, problem.dtype, k_step=problem.group_size)
        integer = interleaved(_integers(byte, problem.weights, problem.dtype), axes["k"])
        b = arith("mulf", widened(integer), widened(scale))
    else:
        b = widened(element("b", along, problem.dtype))
    addends = [element("bias", "n", problem.out_dtype)] if problem.bias else []
    c = element("c", "bmn", problem.out_dtype, "readwrite" if problem.accumulate else "write")

    # A C of the sum's type initializes the accumulator. Any other is added in the epilogue.
    init: Expr = Constant(0, wide)
    if problem.accumulate:
        init, addends = (c, addends) if c.dtype == wide else (init, [c, *addends])
    value = sum_of_products([axes["k"]], a, b, init)
    if wide == "i32" and c.dtype != wide:
        value = apply("arith.sitofp", "f32", value)
    for addend in addends:
        value = add(value, widened(addend))
    if problem.activation:
        value = activation(problem.activation, value)
    outer = [axis for name, axis in axes.items() if name != "k"]
    named = {name: getattr(problem, name) for name in ATTRIBUTES if getattr(problem, name)}
    result = value if c.dtype == "i32" else convert(value, c.dtype)
    return Program(FUNCTION, buffers, (Dispatch.of(KIND, outer, [c], [result], named),))


def _integers(byte: Expr, weights: str, dtype: str) -> list[Expr]:
    """Those that a byte holds, as floats."""
    if weights == "i8":
        return [apply("arith.sitofp", dtype, byte)]
    nibbles = arith("andi", byte, Constant(15, "i8")), arith("shrui", byte, Constant(4, "i8"))
    return [
        apply("arith.sitofp", dtype, arith("subi", x, Constant(U4_ZERO, "i8"))) for x in nibbles
    ]
