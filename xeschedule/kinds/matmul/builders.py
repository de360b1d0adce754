"""The program that a `Matmul` stands for."""

from __future__ import annotations

from xeschedule.kinds.matmul.contraction import KIND
from xeschedule.kinds.matmul.epilogue import activation
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.payloads.problem import FUNCTION
from xeschedule.program.buffers import Access, Buffer
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.indices import Axis
from xeschedule.program.loops import Load, reduce
from xeschedule.program.ops import arith, convert
from xeschedule.program.program import Program
from xeschedule.program.spec import Dispatch, Operand, View
from xeschedule.program.surfaces import least_pitch


def program_of(problem: Matmul, padded: bool = True) -> Program:
    """One kernel, on the buffers a, b, bias and c."""
    sizes = {"b": problem.batch, "m": problem.m, "n": problem.n, "k": problem.k}
    axes = {name: Axis(name, size) for name, size in sizes.items() if size}
    buffers: dict[str, Buffer] = {}

    def element(name: str, along: str, dtype: str, access: Access = "read") -> Load:
        shape = [size for axis in along if (size := sizes[axis])]
        buffer = Buffer(name, tuple(shape), dtype, access)
        if padded and len(along) > 1:
            pitch = least_pitch(shape[-1], dtype, shape[-2] if (problem.batch or 1) > 1 else 0)
            buffer = buffer.padded(shape[-1], pitch) if pitch > shape[-1] else buffer
        buffers[name] = buffer
        operand = Operand(name, View.dense(dtype, buffer.allocated_shape))
        return Load(operand, dtype, [axes[axis] for axis in along if axis in axes])

    a = element("a", "bkm" if problem.transpose_a else "bmk", problem.dtype)
    b = element("b", "bnk" if problem.transpose_b else "bkn", problem.dtype)
    addends = [element("bias", "n", problem.out_dtype)] if problem.bias else []
    c = element("c", "bmn", problem.out_dtype, "readwrite" if problem.accumulate else "write")

    # An f32 C initializes the accumulator. A narrower one is widened and added in the epilogue.
    init: Expr = Constant(0, "f32")
    if problem.accumulate:
        init, addends = (c, addends) if c.dtype == "f32" else (init, [c, *addends])
    term = arith("mulf", convert(a, "f32"), convert(b, "f32"))
    value = reduce("arith.addf", [axes["k"]], term, init)
    for addend in addends:
        value = arith("addf", value, convert(addend, "f32"))
    if problem.activation:
        value = activation(problem.activation, value)
    outer = [axis for name, axis in axes.items() if name != "k"]
    return Program(FUNCTION, buffers, (Dispatch.of(KIND, outer, [c], [convert(value, c.dtype)]),))
