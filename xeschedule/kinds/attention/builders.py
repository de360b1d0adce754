"""The program that an `Attention` stands for."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from xeschedule.kinds.attention.form import OUTPUT, PRODUCT, TOTAL, Form, normalized
from xeschedule.kinds.attention.limits import KIND
from xeschedule.kinds.attention.placement import matrices, place, with_roles
from xeschedule.payloads.nest import Nest
from xeschedule.payloads.problem import FUNCTION
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import substitute_all
from xeschedule.program.indices import Axis, Index
from xeschedule.program.loops import Load
from xeschedule.program.ops import arith, convert, number
from xeschedule.program.program import Program
from xeschedule.program.spec import Dispatch, KernelSpec, Operand

if TYPE_CHECKING:
    from xeschedule.kinds.attention.problem import Attention


def program_of(problem: Attention) -> Program:
    """One kernel, on the buffers q, k, v and o."""
    nest = _nest(problem)
    units = {axis: 0 for axis in nest.axes if axis.size == 1}
    dispatch = _dispatch(with_roles(nest.substitute(units).merged(), nest.axes[-1]))
    return Program(FUNCTION, buffers_of(problem), (dispatch,))


def plain_spec(problem: Attention) -> KernelSpec:
    """With every axis, even of size 1, and no heads packed."""
    return _dispatch(_nest(problem)).spec


def buffers_of(problem: Attention) -> dict[str, Buffer]:
    queries = (problem.batch, problem.heads, problem.queries, problem.head_dim)
    keys = (problem.batch, problem.kv_heads or problem.heads, problem.keys, problem.head_dim)
    shapes = {"q": queries, "k": keys, "v": keys, "o": queries}
    return {
        name: Buffer(name, shape, problem.dtype, "write" if name == "o" else "read")
        for name, shape in shapes.items()
    }


def _nest(problem: Attention) -> Nest:
    """Along the batch, K's heads, the heads of a group, the queries and V's columns."""
    buffers, kv_heads = buffers_of(problem), problem.kv_heads or problem.heads
    group = problem.heads // kv_heads
    sizes = (
        problem.batch,
        kv_heads,
        group,
        problem.queries,
        problem.head_dim,
        problem.keys,
        problem.head_dim,
    )
    b, h, g, i, e, j, d = map(Axis, "bhgiejd", sizes)

    def element(name: str, *indices: Index) -> Load:
        return Load(name, problem.dtype, [b, *indices])

    def address(load: Load) -> Index:
        buffer = buffers[load.source]
        return buffer.address(load.indices, buffer.shape)

    scale = 1 / math.sqrt(problem.head_dim) if problem.scale is None else problem.scale
    has_blind_rows = problem.causal and problem.queries > problem.keys
    form = Form(
        (b, h, g, i, e),
        j,
        d,
        q=element("q", h * group + g, i, d),
        k=element("k", h, j, d),
        v=element("v", h, j, e),
        score=arith("mulf", PRODUCT, number(scale, "f32")),
        finish=convert(normalized(OUTPUT, TOTAL, has_blind_rows), problem.dtype),
        limit=i + (problem.keys - problem.queries + 1) if problem.causal else None,
    )
    return Nest(form.axes, (element("o", h * group + g, i, e),), (form.result(),), address)


def _dispatch(nest: Nest) -> Dispatch:
    operands = {}
    for name, (load, rows, columns) in matrices(nest).items():
        placed = place(nest, load, rows, columns)
        assert placed, "dense heads of every allowed size can be addressed"
        operands[load] = Load(Operand(name, placed[0]), load.dtype, placed[1])
    store, result = substitute_all([*nest.stores, *nest.results], operands)
    return Dispatch.of(KIND, nest.axes, [store], [result])
