"""An attention's sizes and traits as plain numbers, for the rules and the model."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from xeschedule.kinds.attention.form import PRODUCT, Form, form_of
from xeschedule.kinds.attention.scores import split_off_factor
from xeschedule.program.expr import collect
from xeschedule.program.indices import Index, as_expr, limits, product, terms_of
from xeschedule.program.loops import Load
from xeschedule.program.ops import Op
from xeschedule.program.shapes import static
from xeschedule.program.spec import KernelSpec, points
from xeschedule.targets import DPAS_K, DPAS_N


@dataclass(frozen=True)
class Shape:
    matrices: int  # of Q
    kv_matrices: int
    rows: int  # of one matrix of Q, which may hold the queries of several heads
    keys: int
    depth: int  # the columns of Q and K, in whole DPAS
    columns: int  # of V and the result, likewise
    first_visible: int  # the keys that the first row sees, which may be none or fewer
    last_visible: int
    score_ops: int  # for each score, beyond a scale and a causal mask
    score_loads: int  # that differ from row to row
    bytes_moved: int
    dtype: str

    @property
    def flops(self) -> float:
        """Those that a causal mask leaves."""
        first, last = (min(max(n, 0), self.keys) for n in (self.first_visible, self.last_visible))
        blind = max(0, -self.first_visible) / self.rows
        visible = (1 - blind) * (first + last) / 2
        return 2 * self.matrices * self.rows * visible * (self.depth + self.columns)


@functools.lru_cache(maxsize=256)
def shape_of_attention(spec: KernelSpec) -> Shape:
    form = form_of(spec)
    keys = static(form.key.size)
    first, last = (keys, keys) if form.limit is None else limits(form.limit)
    score, _ = split_off_factor(form.score)
    per_score = {form.key, form.row}
    ops = [op for op in collect(Op, score) if PRODUCT in op.free or op.free >= per_score]
    return Shape(
        matrices=points(*form.batch),
        kv_matrices=points(*(axis for axis in form.batch if axis in form.k.free)),
        rows=static(form.row.size),
        keys=keys,
        depth=whole(static(form.depth.size), DPAS_K),
        columns=whole(static(form.column.size), DPAS_N),
        first_visible=first,
        last_visible=last,
        score_ops=sum(8 if op.name.startswith("math.") else 1 for op in ops),
        score_loads=sum(load.free >= per_score for load in collect(Load, score)),
        bytes_moved=spec.bytes_moved,
        dtype=form.v.dtype,
    )


def limits_of_rows(form: Form, first: Index, last: Index) -> tuple[Index, Index]:
    """Bounds on `form.limit`, over the rows from `first` to `last`."""
    assert form.limit is not None
    if form.row not in as_expr(rest := form.limit - form.row).free:
        return rest + first, rest + last
    varying: Index = 0
    for factors, coefficient in terms_of(form.limit).items():
        if any(form.row in factor.free for factor in factors):
            varying += coefficient * product(factors)
    low, high = limits(varying)
    return form.limit - varying + low, form.limit - varying + high


def whole(size: int, step: int) -> int:
    return size + -size % step
