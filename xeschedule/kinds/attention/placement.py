"""Give an attention's axes their roles, and Q, K, V and the result the views that address them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from xeschedule.kinds.attention.form import Form
from xeschedule.payloads.nest import Nest, join
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.indices import Axis, Index, as_expr, at_most, divides, dot
from xeschedule.program.loops import Load
from xeschedule.program.shapes import affine, shape_of, typical
from xeschedule.program.spec import View
from xeschedule.program.surfaces import is_surface
from xeschedule.targets import BASE_ALIGNMENT

MOST_PACKED_QUERIES = 32  # With more, one head fills the rows of a subgroup by itself.

Placed = tuple[View, list[Axis]]  # a view, and the axis along each of its dimensions


def with_roles(nest: Nest, column: Axis) -> Nest:
    """The nest with its axes in the order of a Form. The rows share their keys and values."""
    form = Form.of(nest.axes, nest.results[0])
    free = {name: as_expr(nest.address(getattr(form, name))).free for name in "qkv"}
    shared = [axis for axis in nest.axes if axis in free["q"] - free["k"] - free["v"]]
    bounded = frozenset() if form.limit is None else as_expr(form.limit).free
    shared.sort(key=lambda axis: (axis in bounded, typical(axis.size)))
    rows = shared[-1:]
    if rows and at_most(rows[0].size, MOST_PACKED_QUERIES):
        rows = _packed(nest, form.q, rows[0], shared[:-1])

    batch = [axis for axis in nest.axes if axis not in (*rows, column)]
    groups = {f"batch{at}": [axis] for at, axis in enumerate(batch)}
    groups |= {"queries": rows, "column": [column], "keys": [form.key], "depth": [form.depth]}
    joins = [join(axes, name) for name, axes in groups.items()]
    nest = nest.substitute({old: new for _, changes in joins for old, new in changes.items()})
    return replace(nest, axes=tuple(axis for axis, _ in joins[:-2]))


def _packed(nest: Nest, q: Load, queries: Axis, heads: Sequence[Axis]) -> list[Axis]:
    """A few queries, with those of the other heads of their group if all are one pitch apart."""
    strides = []
    for load in (q, *nest.stores):
        if (found := affine(nest.address(load), axes := _axes_of(nest.address(load)))) is None:
            return [queries]
        strides.append(dict(zip(axes, found[0], strict=True)))
    for head in reversed(heads):
        for outer, inner in ((head, queries), (queries, head)):
            if all(each[outer] == each[inner] * inner.size for each in strides):
                return [outer, inner]
    return [queries]


def matrices(nest: Nest) -> dict[str, tuple[Load, Axis, Axis]]:
    """Q, K, V and the result, each with the axes of its rows and columns."""
    form = Form.of(nest.axes, nest.results[0])
    return {
        "q": (form.q, form.row, form.depth),
        "k": (form.k, form.key, form.depth),
        "v": (form.v, form.key, form.column),
        "o": (nest.stores[0], form.row, form.column),
    }


def place(nest: Nest, load: Load, rows: Axis, columns: Axis) -> Placed | None:
    """None if 2-D block loads and stores cannot address it where it lies."""
    address = nest.address(load)
    axes = [*(axis for axis in nest.axes[:-2] if axis in _axes_of(address)), rows, columns]
    if (found := affine(address, axes)) is None:
        return None
    strides, offset = list(found[0]), found[1]
    if rows.size == 1:  # Any pitch will do, so take one with room to align the row.
        unit = BASE_ALIGNMENT // ITEM_BYTES[load.dtype]
        strides[-2] = (columns.size // unit + 2) * unit
    view = View(load.dtype, shape_of(axes), tuple(strides), offset)
    matrix = View(load.dtype, view.shape[-2:], view.strides[-2:])
    return (view, axes) if is_surface(matrix) and origin(view, axes[:-2]) else None


def origin(view: View, batch: Sequence[Index]) -> tuple[Index, Index, Index] | None:
    """An aligned base for one matrix of a view, and the row and column where the matrix begins.

    Heads of 80 elements, for one, start at addresses that no surface may start at.
    """
    *strides, pitch, _ = view.strides
    item, start = ITEM_BYTES[view.dtype], view.offset + dot(batch, strides)
    unit = step = BASE_ALIGNMENT // item
    while not divides(step, start):
        step //= 2
    if step * item >= 4 and at_most(view.shape[-1] + unit - step, pitch):
        return start - start % unit, 0, start % unit
    if isinstance(pitch, int) and divides(pitch, start):
        row = start // pitch % (unit // math.gcd(unit, pitch))
        return start - row * pitch, row, 0
    return None


def _axes_of(index: Index) -> list[Axis]:
    return sorted((each for each in as_expr(index).free if isinstance(each, Axis)), key=str)
