"""Recognize the spellings of a softmax along the keys, in an expression."""

from __future__ import annotations

from dataclasses import dataclass

from xeschedule.kinds.attention.form import LOWEST
from xeschedule.program.expr import Constant, Expr, substitute
from xeschedule.program.indices import Axis
from xeschedule.program.loops import Reduce
from xeschedule.program.ops import Op, is_op, unwidened

MAXIMA = ("arith.maximumf", "arith.maxnumf")
LOWEST_FINITE = {"f16": -65504.0, "bf16": -float.fromhex("0x1.fep127"), "f32": LOWEST.value}
MINUS_INFINITY = float("-inf")


@dataclass(frozen=True)
class Softmax:
    """The weights `exp(scores - max scores)`. The roundings between its steps are overlooked."""

    scores: Expr
    key: Axis
    weights: Expr
    is_safe: bool  # whether the weights of a fully masked row are zero, and not NaN

    @classmethod
    def behind(cls, weights: Expr, key: Axis) -> Softmax | None:
        weights = unrounded(weights)
        if not is_op(weights, "math.exp"):
            return None
        difference = unrounded(weights.operands[0])
        if not is_op(difference, "arith.subf"):
            return None
        scores, shift = map(unwidened, difference.operands)
        softmax, shift = cls(scores, key, weights, False), unrounded(shift)
        replaced = softmax.without_guard(shift)
        maximum = softmax._maximum(replaced or shift)
        if maximum is None or scores.dtype == "f64":
            return None
        return cls(scores, key, weights, bool(replaced) or maximum.init.label != MINUS_INFINITY)

    def is_total(self, expr: Expr) -> bool:
        """Whether it is the sum of the weights."""
        total = unrounded(expr)
        term = self._term(total, "arith.addf")
        return term is not None and unrounded(term) == self.weights and _is(total.operands[1], 0)

    def without_guard(self, expr: Expr) -> Expr | None:
        """The x of `0 if the row is fully masked else x`."""
        if not is_op(expr, "arith.select"):
            return None
        condition, chosen, other = expr.operands
        if (is_masked := self.tests_masked_row(condition)) is None:
            return None
        zero, value = (chosen, other) if is_masked else (other, chosen)
        return unrounded(value) if _is(zero, 0) else None

    def tests_masked_row(self, condition: Expr) -> bool | None:
        """True for `every score of the row is -inf`, False for its opposite, and else None."""
        condition, sense = without_negations(condition)
        for combiner, wanted in (("arith.andi", True), ("arith.ori", False)):
            if (term := self._term(condition, combiner)) and _is(condition.operands[1], wanted):
                found = _tests_minus_infinity(term)
                return sense == wanted if found == (self.scores, wanted) else None
        found = _tests_minus_infinity(condition)
        maximum = found and self._maximum(found[0])
        if found and maximum and maximum.init.label == MINUS_INFINITY:
            return sense == found[1]
        return None

    def _maximum(self, expr: Expr) -> Reduce | None:
        expr = unrounded(expr)
        if is_op(expr, *MAXIMA):  # JAX takes the greater of the maximum and -inf.
            others = [each for each in expr.operands if not _is(each, MINUS_INFINITY)]
            expr = unrounded(others[0]) if len(others) == 1 else expr
        term = self._term(expr, *MAXIMA)
        if not isinstance(expr, Reduce) or term is None or unwidened(term) != self.scores:
            return None
        lowest = LOWEST_FINITE.get(self.scores.dtype, MINUS_INFINITY)
        return expr if isinstance(expr.init, Constant) and expr.init.value <= lowest else None

    def _term(self, expr: Expr, *combiners: str) -> Expr | None:
        """That of a reduction over the keys, as a function of our own axis."""
        if not (isinstance(expr, Reduce) and expr.combiner in combiners and len(expr.axes) == 1):
            return None
        (axis,) = expr.axes
        if axis.size != self.key.size or self.key in expr.free:
            return None
        return substitute(expr.term, {axis: self.key})


def find_softmax(probabilities: Expr, key: Axis) -> tuple[Softmax, bool, bool] | None:
    """The softmax behind V's factor; whether that is normalized; whether masked rows are zero."""
    outer = unrounded(probabilities)
    if softmax := Softmax.behind(outer, key):
        return softmax, False, False
    is_guarded = is_op(outer, "arith.select")
    for value in map(unrounded, outer.operands[1:] if is_guarded else [outer]):
        for weights, total in _quotients(value):
            softmax = Softmax.behind(weights, key)
            if softmax and softmax.is_total(total):
                is_known = not is_guarded or softmax.without_guard(outer) == value
                return (softmax, True, is_guarded) if is_known else None
    return None


def unrounded(expr: Expr) -> Expr:
    while is_op(expr, "arith.extf", "arith.truncf"):
        expr = expr.operands[0]
    return expr


def without_negations(condition: Expr) -> tuple[Expr, bool]:
    """What is left, and the value of it that makes `condition` true."""
    sense = True
    while isinstance(condition, Op) and all(each.dtype == "i1" for each in condition.operands):
        known = [each for each in condition.operands if isinstance(each, Constant)]
        differs = condition.name == "arith.xori" or condition.predicate == "ne"
        if len(known) != 1 or not (differs or condition.predicate == "eq"):
            break
        sense = sense == (bool(known[0].value) != differs)
        condition = next(each for each in condition.operands if each != known[0])
    return condition, sense


def _quotients(expr: Expr) -> list[tuple[Expr, Expr]]:
    """The ways to read it as a dividend and a divisor."""
    if is_op(expr, "arith.divf"):
        return [(expr.operands[0], expr.operands[1])]
    if not is_op(expr, "arith.mulf"):
        return []
    orders = [[unrounded(each) for each in expr.operands[::step]] for step in (1, -1)]
    return [
        (x, y.operands[1]) for x, y in orders if is_op(y, "arith.divf") and _is(y.operands[0], 1)
    ]


def _tests_minus_infinity(condition: Expr) -> tuple[Expr, bool] | None:
    """For `x == -inf` x and True, and for `x != -inf` x and False."""
    condition, sense = without_negations(condition)
    if isinstance(condition, Op) and condition.predicate in ("oeq", "une"):
        for x, bound in (condition.operands, condition.operands[::-1]):
            if _is(bound, MINUS_INFINITY):
                return unwidened(x), sense == (condition.predicate == "oeq")
    return None


def _is(expr: Expr, value: float) -> bool:
    return isinstance(expr, Constant) and expr.value == value
