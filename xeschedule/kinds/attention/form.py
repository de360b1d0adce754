"""The one way in which an attention kernel's spec is written, and its parts."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

from xeschedule.kinds.attention.limits import LARGEST_F32
from xeschedule.program.expr import Constant, Expr, collect, substitute
from xeschedule.program.indices import Axis, Index, Size, as_expr, as_index, ceil_div
from xeschedule.program.loops import Carry, Load, Reduce, reduce
from xeschedule.program.ops import Op, arith, compare, convert, is_op, unwidened
from xeschedule.program.spec import KernelSpec

ZERO, ONE, HIDDEN = (Constant(value, "f32") for value in (0, 1, -math.inf))
# The maximum starts here and not at -inf, so that a row with no visible key has weights of zero.
LOWEST = Constant(-LARGEST_F32, "f32")

# What `Form.score` and `Form.finish` are functions of.
PRODUCT, OUTPUT, TOTAL, MAXIMUM = (Carry(position, "f32") for position in range(4))
PART = "part"  # the name of the axis along which the keys are split


@dataclass(frozen=True)
class Form:
    """
        PRODUCT = Σ q k along `depth`
        x       = score(PRODUCT) for the keys below `limit`, and -inf for the rest
        MAXIMUM = max x,   TOTAL = Σ exp(x - MAXIMUM),   OUTPUT = Σ round(exp(x - MAXIMUM)) v
        result  = finish(OUTPUT, TOTAL, MAXIMUM)

    In a spec, `axes` are those of the batch, then the row (a query) and the column of the result.
    """

    axes: tuple[Axis, ...]
    key: Axis
    depth: Axis
    q: Load
    k: Load
    v: Load
    score: Expr
    finish: Expr
    limit: Index | None = None
    in_part: Expr | None = None  # whether a key belongs to the part, when the keys are split

    @property
    def batch(self) -> tuple[Axis, ...]:
        return self.axes[:-2]

    @property
    def row(self) -> Axis:
        return self.axes[-2]

    @property
    def column(self) -> Axis:
        return self.axes[-1]

    @property
    def part(self) -> Axis | None:
        return next((axis for axis in self.axes if axis.name == PART), None)

    def result(self) -> Expr:
        def total(axis: Axis, a: Expr, b: Expr) -> Expr:
            term = arith("mulf", convert(a, "f32"), convert(b, "f32"))
            return reduce("arith.addf", [axis], term, ZERO)

        x = substitute(self.score, {PRODUCT: total(self.depth, self.q, self.k)})
        if self.limit is not None:
            x = arith("select", compare("sle", self.key, as_expr(self.limit - 1)), x, HIDDEN)
        if self.in_part is not None:
            x = arith("select", self.in_part, x, HIDDEN)
        maximum = reduce("arith.maxnumf", [self.key], x, LOWEST)
        weight = Op("f32", [arith("subf", x, maximum)], ("math.exp", None))
        values = {
            OUTPUT: total(self.key, convert(weight, self.v.dtype), self.v),
            TOTAL: reduce("arith.addf", [self.key], weight, ZERO),
            MAXIMUM: maximum,
        }
        return substitute(self.finish, values)

    @classmethod
    def of(cls, axes: tuple[Axis, ...], result: Expr) -> Form:
        """The inverse of `result`."""
        product, maximum, *sums = collect(Reduce, result)
        output, total = sorted(sums, key=lambda each: is_op(each.term, "math.exp"))
        (key,), (depth,) = maximum.axes, product.axes
        q, k, v = map(unwidened, (*product.term.operands, output.term.operands[1]))
        assert isinstance(q, Load) and isinstance(k, Load) and isinstance(v, Load)
        x, in_part, limit = maximum.term, None, None
        if any(axis.name == PART for axis in axes):
            in_part, x, _ = x.operands
        if is_op(x, "arith.select") and x.operands[2] == HIDDEN:
            test = x.operands[0]
            is_bound = isinstance(test, Op) and test.predicate == "sle" and test.operands[0] == key
            if is_bound and key not in test.operands[1].free and not collect(Load, test):
                limit, x = as_index(test.operands[1]) + 1, x.operands[1]
        score = substitute(x, {product: PRODUCT})
        finish = substitute(result, {output: OUTPUT, total: TOTAL, maximum: MAXIMUM})
        return cls(axes, key, depth, q, k, v, score, finish, limit, in_part)


@functools.lru_cache(maxsize=256)
def form_of(spec: KernelSpec) -> Form:
    return Form.of(spec.axes, spec.results[0])


def normalized(output: Expr, total: Expr, zero_rows: bool) -> Expr:
    """A row with no visible key is NaN, as 0 / 0 is, unless `zero_rows`."""
    inverse = arith("divf", ONE, total)
    if zero_rows:
        inverse = arith("select", compare("oeq", total, ZERO), ZERO, inverse)
    return arith("mulf", output, inverse)


def keys_per_part(keys: Size, parts: Size, step: int) -> Size:
    """Whole steps of the key loop. The last parts may be short or empty."""
    return ceil_div(keys, parts * step) * step
