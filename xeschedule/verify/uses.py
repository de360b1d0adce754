"""How a program uses each buffer, which says what data is valid for it and tests it well."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from xeschedule.program.dtypes import FLOATS
from xeschedule.program.expr import Expr, collect, post_order, walk
from xeschedule.program.indices import DataIndex, IndexOp, as_index
from xeschedule.program.loops import Fold, Load, Reduce, reductions_in
from xeschedule.program.ops import is_op
from xeschedule.program.program import Program
from xeschedule.program.spec import Dispatch, points
from xeschedule.verify.reference.spec import factors

_OF_POSITIVES = tuple(f"math.{op}" for op in ("sqrt", "rsqrt", "log", "log2", "log10", "powf"))
_KEEP_SIGN = ("arith.addf", "arith.extf", "arith.truncf", "arith.sitofp", "arith.uitofp")
_DIVISIONS = tuple(f"arith.{op}{s}i" for op in ("div", "rem", "ceildiv", "floordiv") for s in "su")
_SHIFTS = ("arith.shli", "arith.shrsi", "arith.shrui")
_BYTE_DEVIATION = 64  # of the integers that a quantized factor holds


@dataclass
class Use:
    first: bool = False  # It is in the left factor of a sum of products,
    second: bool = False  # or in the right one.
    scale: float = 1.0  # the deviation that keeps that sum's near 1
    positive: bool = False  # under a root or a logarithm, or an integer divisor
    below: int | None = None  # for an index or a shift, which is also not negative
    masks: bool = False  # It goes into a row's maximum, as attention's mask does.


def uses_of(program: Program) -> dict[str, Use]:
    uses: dict[str, Use] = defaultdict(Use)
    for dispatch in reversed(program.dispatches):
        _add_uses(dispatch, uses)
    for use in uses.values():
        use.scale = 1.0 if use.first else use.scale
    return uses


def longest_sum(program: Program) -> int:
    """Zero if there is none."""
    every = (x for each in program.dispatches for x in collect(Reduce, *each.spec.results))
    return max((points(*each.axes) for each in every if each.combiner == "arith.addf"), default=0)


def _add_uses(dispatch: Dispatch, uses: dict[str, Use]) -> None:
    spec = dispatch.spec

    def reached(roots: Iterable[Expr], through: Callable[[Expr], bool]) -> list[Use]:
        return [uses[dispatch.buffers[load.source]] for load in _loads(roots, through)]

    def limit(root: Expr, size: int) -> None:
        for use in reached([root], _is_elementwise):
            use.below = min(size, use.below or size)

    def keep_positive(root: Expr) -> None:
        for use in reached([root], lambda e: is_op(e, *_KEEP_SIGN, "arith.extsi", "arith.extui")):
            use.positive = True

    def mark_masks(root: Expr) -> None:
        for use in reached([root], _is_elementwise):
            use.masks = True

    for store, result in zip(spec.stores, spec.results, strict=True):  # what later kernels need
        later = uses[dispatch.buffers[store.source]]
        if later.below:
            limit(result, later.below)
        if later.positive:
            keep_positive(result)
        if later.masks:
            mark_masks(result)
    inner = reductions_in(*spec.results)
    nested = set(reductions_in(*(x for each in inner for x in each.operands)))
    for expr in walk(spec.results):
        if is_op(expr, *_OF_POSITIVES):
            keep_positive(expr.operands[0])
        elif is_op(expr, *_DIVISIONS):
            keep_positive(expr.operands[1])
        elif is_op(expr, *_SHIFTS):
            limit(expr.operands[1], 8)
        elif isinstance(expr, IndexOp) and expr.name == "min" and collect(DataIndex, expr):
            for index, end in (expr.operands, expr.operands[::-1]):  # A gather clamps its index.
                if isinstance(last := as_index(end), int) and last >= 0:
                    limit(index, last + 1)
        elif isinstance(expr, Reduce) and "max" in expr.combiner and expr.dtype in FLOATS:
            mark_masks(expr.term)
        elif isinstance(expr, Reduce) and (pair := factors(expr)):
            left, right = (reached([each], _is_elementwise) for each in pair)
            for use in left:
                use.first = True
            for use in right:
                use.second, use.scale = True, _scale(expr, pair, expr in nested)


def _scale(total: Reduce, pair: Sequence[Expr], is_nested: bool) -> float:
    if is_nested:  # Attention scales its scores itself, and a flat softmax would test little.
        return 2.0
    if reductions_in(*pair):
        return 1.0
    is_quantized = any(load.dtype == "i8" for load in _loads(pair, _is_elementwise))
    return 1 / math.sqrt(points(*total.axes)) / (_BYTE_DEVIATION if is_quantized else 1)


def _is_elementwise(expr: Expr) -> bool:
    return not isinstance(expr, Load | Reduce | Fold)


def _loads(roots: Iterable[Expr], through: Callable[[Expr], bool]) -> list[Load]:
    found = post_order(roots, lambda expr: expr.operands if through(expr) else ())
    return [each for each in found if isinstance(each, Load)]
