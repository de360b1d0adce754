"""`auto_copy_a`: a kernel that turns a transposed A, and then a matmul whose A is plain."""

from __future__ import annotations

from xeschedule.kinds.matmul.contraction import KIND, contraction_of
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import substitute
from xeschedule.program.loops import Load, axes_in
from xeschedule.program.program import Program
from xeschedule.program.shapes import shape_of, static
from xeschedule.program.spec import Dispatch, KernelSpec, Operand, View
from xeschedule.program.surfaces import least_pitch


def with_copy_of_a(spec: KernelSpec) -> Program:
    """As `Kind.expand` gives it."""
    a = contraction_of(spec).a
    *batch, k, m = axes_in(a.operands)
    axes = [*batch, m, k]
    copy = Buffer("copy", shape_of(axes), a.dtype, "scratch")
    columns = static(k.size)
    if (pitch := least_pitch(columns, a.dtype, m.size if batch else 0)) > columns:
        copy = copy.padded(columns, pitch)
    turned = Load(Operand(copy.name, View.dense(a.dtype, copy.allocated_shape)), a.dtype, axes)
    source, *stores, result = spec.on_buffers([a, *spec.stores, *spec.results])
    results = [substitute(result, {source: turned})]
    dispatches = (
        Dispatch.of("generic", axes, [turned], [source]),
        Dispatch.of(KIND, spec.axes, stores, results, spec.attributes),
    )
    return Program("", {copy.name: copy}, dispatches)
