"""An argmax or argmin as three reductions, which many lanes can share. A fold takes one lane."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xeschedule.payloads.graph import Computed
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.indices import Axis
from xeschedule.program.loops import Carry, Fold, neutral, reduce
from xeschedule.program.ops import Op, arith, compare, index_behind, is_op

_WAYS = {"ogt": ("arith.maximumf", -math.inf), "olt": ("arith.minimumf", math.inf)}


def in_any_order(expr: Expr, rows: Sequence[Axis]) -> Expr:
    """The same value as `expr`, which is left as it is unless it is a fold such as this:

    at = select(x > best, index, at); best = maximumf(x, best)
    """
    if not isinstance(expr, Fold) or len(expr.inits) != 2 or len(expr.axes) != 1:
        return expr
    own, other = expr.result, 1 - expr.result
    at, best = (Carry(n, expr.inits[n].dtype) for n in (own, other))
    if not is_op(expr.updates[own], "arith.select"):
        return expr
    test, index, kept = expr.updates[own].operands
    if not isinstance(test, Op) or test.predicate not in _WAYS:
        return expr
    (combiner, worst), (x, rival) = _WAYS[test.predicate], test.operands
    updates = (arith(combiner.removeprefix("arith."), *pair) for pair in ((x, best), (best, x)))
    if (kept, rival, index_behind(index)) != (at, best, *expr.axes) or {at, best} & x.free:
        return expr
    if expr.updates[other] not in updates:
        return expr

    def along_rows(combiner: str, condition: Expr, term: Expr, nothing: Expr) -> Expr:
        terms = arith("select", condition, term, nothing)
        return Computed(rows, reduce(combiner, expr.axes, terms, nothing))[rows]

    # After a NaN, `best` is NaN, and so nothing beats it.
    never = neutral("arith.minsi", index.dtype)
    end = along_rows("arith.minsi", compare("uno", x, x), index, never)
    extreme = along_rows(combiner, compare("slt", index, end), x, Constant(worst, x.dtype))
    first = along_rows("arith.minsi", compare("oeq", x, extreme), index, never)
    beats_init = compare(test.predicate, extreme, expr.inits[other])
    return arith("select", beats_init, first, expr.inits[own])
