"""The program that a `Matmul` stands for."""

from __future__ import annotations

from xeschedule.payloads.epilogue import Chain
from xeschedule.payloads.padding import pad_buffers
from xeschedule.payloads.problem import Matmul
from xeschedule.payloads.program import Access, Buffer, Layer, Program, View


def program_of(problem: Matmul) -> Program:
    """One layer over the buffers a, b, bias and c."""
    batch = "b" if problem.batch else ""
    a = View("a", batch + ("km" if problem.transpose_a else "mk"))
    b = View("b", batch + ("nk" if problem.transpose_b else "kn"))
    c, bias = View("c", batch + "mn"), View("bias", "n")

    # An f32 C seeds the sum. A narrower one has to be widened first, so it joins the epilogue.
    seeds = problem.accumulate and problem.out_dtype == "f32"
    inputs = [c] * (problem.accumulate and not seeds) + [bias] * problem.bias
    chain, value = Chain(), 0
    for index in range(len(inputs)):
        value = chain.add("arith.addf", value, chain.input_as_f32(index, problem.out_dtype))
    if problem.activation:
        value = chain.activation(problem.activation, value)
    if problem.out_dtype != "f32":
        chain.add("arith.truncf", value, dtype=problem.out_dtype)
    layer = Layer(problem, a, b, c, c if seeds else None, tuple(inputs), tuple(chain.steps))

    def buffer(view: View, dtype: str, access: Access = "read") -> Buffer:
        return Buffer(view.buffer, tuple(map(layer.size, view.axes)), dtype, access)

    buffers = [
        buffer(a, problem.dtype),
        buffer(b, problem.dtype),
        *[buffer(bias, problem.out_dtype)] * problem.bias,
        buffer(c, problem.out_dtype, "readwrite" if problem.accumulate else "write"),
    ]
    return pad_buffers(Program("payload", {each.name: each for each in buffers}, (layer,)))
