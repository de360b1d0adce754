"""Index arithmetic: polynomials in axes and symbols, with quotients, remainders and limits.

An index that is known is a plain int, so code for static shapes needs no care. Python's operators
build the rest, and simplify by what is known of every variable's range.
"""

from __future__ import annotations

import functools
import math
import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from xeschedule.program.expr import Constant, Expr, Variable, substitute

Index: TypeAlias = "int | IndexExpr"
Size: TypeAlias = Index  # one whose only variables are symbols
Terms: TypeAlias = "dict[tuple[IndexExpr, ...], int]"  # the coefficient of each product of factors

_ANY = (-(2**63), 2**63 - 1)
_remembered = functools.lru_cache(maxsize=2**14)  # The layers of a model ask the same questions.


class IndexExpr(Expr):
    __slots__ = ()

    def __add__(self, other: Index) -> Index:
        return _polynomial([*terms_of(self).items(), *terms_of(other).items()])

    def __mul__(self, other: Index) -> Index:
        if other == 1:
            return self
        right = terms_of(other).items()
        return _polynomial((f + g, c * d) for f, c in terms_of(self).items() for g, d in right)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index) -> Index:
        return self + -other

    def __rsub__(self, other: Index) -> Index:
        return -self + other

    def __floordiv__(self, divisor: Size) -> Index:
        return _divide(self, divisor)[0]

    def __rfloordiv__(self, dividend: int) -> Index:
        return _divide(dividend, self)[0]

    def __mod__(self, divisor: Size) -> Index:
        return _divide(self, divisor)[1]

    def __rmod__(self, dividend: int) -> Index:
        return _divide(dividend, self)[1]


class Symbol(IndexExpr, Variable):
    """A size that is given at run time, from `low` to `high` inclusive."""

    __slots__ = ()

    def __init__(self, name: str, low: int, high: int) -> None:
        super().__init__("index", (), (name, low, high))

    @property
    def name(self) -> str:
        return self.label[0]

    def __str__(self) -> str:
        return self.name


class Axis(IndexExpr, Variable):
    """A loop's index, from 0 to below `size`."""

    __slots__ = ()

    def __init__(self, name: str, size: Size) -> None:
        super().__init__("index", [as_expr(size)], name)

    @property
    def name(self) -> str:
        return self.label

    @property
    def size(self) -> Size:
        return as_index(self.operands[0])

    def __str__(self) -> str:
        return self.name


class DataIndex(IndexExpr):
    """Any other expression of type index, such as one that a gather has loaded."""

    __slots__ = ()

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        return _wrapped(as_index(operands[0]))


class IndexOp(IndexExpr):
    """`name` is floordiv or mod, by a positive size; or else min or max."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return self.label

    @property
    def pair(self) -> tuple[Index, Index]:
        return as_index(self.operands[0]), as_index(self.operands[1])

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        functions = {"floordiv": operator.floordiv, "mod": operator.mod, "min": least, "max": most}
        return _wrapped(functions[self.name](*map(as_index, operands)))

    def __str__(self) -> str:
        return "{}({}, {})".format(self.name, *self.pair)


class Polynomial(IndexExpr):
    """See `terms_of`."""

    __slots__ = ()

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        factors = [as_index(each) for each in operands]
        products = (product(factors[at] for at in places) for places, _ in self.label)
        return _wrapped(dot(products, (coefficient for _, coefficient in self.label)))

    def __str__(self) -> str:
        terms = [(c, *f) if c != 1 or not f else f for f, c in terms_of(self).items()]
        return " + ".join("*".join(map(str, term)) for term in terms).replace("+ -", "- ")


def as_index(expr: Expr) -> Index:
    if isinstance(expr, Constant):
        return expr.value
    return expr if isinstance(expr, IndexExpr) else DataIndex("index", [expr])


def as_expr(index: Index) -> Expr:
    return index.operands[0] if isinstance(index, DataIndex) else _wrapped(index)


def terms_of(index: Index) -> Terms:
    """The constant term has no factors. No factor is a polynomial, and no coefficient is 0."""
    if isinstance(index, int):
        return {(): index} if index else {}
    if not isinstance(index, Polynomial):
        return {(index,): 1}
    return {tuple(index.operands[at] for at in places): c for places, c in index.label}


def is_size(index: Index) -> bool:
    """Whether it depends on nothing but symbols."""
    if isinstance(index, DataIndex | Axis):
        return False
    return isinstance(index, int) or all(is_size(as_index(each)) for each in index.operands)


def product(factors: Iterable[Index]) -> Index:
    return math.prod(factors)


def dot(indices: Iterable[Index], strides: Iterable[Index]) -> Index:
    """The sum of the products, in which `x // d * d + x % d` is x again."""
    return _dot(*zip(indices, strides, strict=True))


@_remembered
def _dot(*pairs: tuple[Index, Index]) -> Index:
    total = _polynomial(term for x, y in pairs for term in terms_of(x * y).items())
    while (shorter := _recombined(total)) is not None:
        total = shorter
    return total


def ceil_div(index: Index, divisor: Size) -> Index:
    return (index + divisor - 1) // divisor


def least(a: Index, b: Index) -> Index:
    return a if at_most(a, b) else b if at_most(b, a) else _op("min", a, b)


def most(a: Index, b: Index) -> Index:
    return b if at_most(a, b) else a if at_most(b, a) else _op("max", a, b)


def divides(divisor: Size, index: Index) -> bool:
    """Whether that is certain."""
    return index % divisor == 0


@_remembered
def at_most(a: Index, b: Index) -> bool:
    """Whether `a <= b` is certain."""
    gap = b - a
    if limits(gap)[0] >= 0:
        return True
    if isinstance(gap, int) or not any(isinstance(each, Symbol) for each in gap.free):
        return False
    return limits(-_greatest(-gap))[0] >= 0


@_remembered
def limits(index: Index) -> tuple[int, int]:
    """Numbers between which an index lies, inclusive."""
    if isinstance(index, int):
        return index, index
    if isinstance(index, Symbol):
        return index.label[1:]
    if isinstance(index, Axis):
        return 0, limits(index.size)[1] - 1
    if isinstance(index, IndexOp):
        (low, high), (other_low, other_high) = map(limits, index.pair)
        if index.name == "mod":
            return 0, other_high - 1
        if index.name == "floordiv":
            corners = [x // max(d, 1) for x in (low, high) for d in (other_low, other_high)]
            return min(corners), max(corners)
        choose = min if index.name == "min" else max
        return choose(low, other_low), choose(high, other_high)
    if not isinstance(index, Polynomial):
        return _ANY
    low = high = 0
    for factors, coefficient in terms_of(index).items():
        ends = [coefficient]
        for factor in factors:
            ends = [end * limit for end in (min(ends), max(ends)) for limit in limits(factor)]
        low, high = low + min(ends), high + max(ends)
    return low, high


def bind(index: Index, values: Mapping[Symbol, int]) -> Index:
    """With numbers for symbols."""
    if isinstance(index, int):
        return index
    return as_index(substitute(index, {symbol: as_expr(n) for symbol, n in values.items()}))


def _wrapped(index: Index) -> Expr:
    return Constant(index, "index") if isinstance(index, int) else index


def _op(name: str, a: Index, b: Index) -> IndexOp:
    return IndexOp("index", [_wrapped(a), _wrapped(b)], name)


def _order(factor: IndexExpr) -> tuple[str, str]:
    return factor.name if isinstance(factor, Axis | Symbol) else "~", factor.digest


def _rank(factors: tuple[IndexExpr, ...]) -> tuple[int, list[tuple[str, str]]]:
    return len(factors), [_order(factor) for factor in reversed(factors)]


def _polynomial(terms: Iterable[tuple[tuple[IndexExpr, ...], int]]) -> Index:
    total: Counter[tuple[IndexExpr, ...]] = Counter()
    for factors, coefficient in terms:
        total[tuple(sorted(factors, key=_order)) if len(factors) > 1 else factors] += coefficient
    kept = sorted((factors for factors, c in total.items() if c), key=lambda f: (not f, _rank(f)))
    if not any(kept):
        return total[()]
    if len(kept) == len(kept[0]) == total[kept[0]] == 1:
        return kept[0][0]
    atoms = list(dict.fromkeys(factor for factors in kept for factor in factors))
    return Polynomial("index", atoms, tuple((tuple(map(atoms.index, f)), total[f]) for f in kept))


@_remembered
def _divide(dividend: Index, divisor: Size) -> tuple[Index, Index]:
    """The quotient, rounded down, and the remainder."""
    whole, rest = _long_division(dividend, divisor)
    for step in (0, 1):
        if at_most(0, rest + step * divisor) and at_most(rest + step * divisor, divisor - 1):
            return whole - step, rest + step * divisor
    if isinstance(divisor, int):
        # (8x + y) // 32 is x // 4 when y is below 8.
        terms = terms_of(rest).items()
        for unit in sorted({math.gcd(c, divisor) for _, c in terms} - {1}, reverse=True):
            coarse, fine = _long_division(rest, unit)
            if at_most(0, fine) and at_most(fine, unit - 1):
                quotient, remainder = _divide(coarse, divisor // unit)
                return whole + quotient, remainder * unit + fine
    quotient, remainder = _op("floordiv", rest, divisor), _op("mod", rest, divisor)
    if isinstance(rest, IndexOp):
        inner, earlier = rest.pair
        if rest.name == "floordiv":
            quotient = inner // (earlier * divisor)
        elif rest.name == "mod" and divides(divisor, earlier):
            quotient, remainder = inner // divisor % (earlier // divisor), inner % divisor
    return whole + quotient, remainder


def _long_division(dividend: Index, divisor: Size) -> tuple[Index, Index]:
    """A quotient that holds each term that the divisor divides, and what is left."""
    if isinstance(divisor, int):
        terms = terms_of(dividend).items()
        whole = _polynomial((f, c // divisor) for f, c in terms if not f or c % divisor == 0)
        return whole, dividend - whole * divisor
    leading, unit = max(terms_of(divisor).items(), key=lambda term: _rank(term[0]))
    for factors, coefficient in terms_of(dividend).items():
        others = Counter(factors) - Counter(leading)
        if others.total() == len(factors) - len(leading) and coefficient % unit == 0:
            part = _polynomial([(tuple(others.elements()), coefficient // unit)])
            whole, rest = _long_division(dividend - part * divisor, divisor)
            return whole + part, rest
    return 0, dividend


def _recombined(index: Index) -> Index | None:
    """Without a remainder whose quotient stands beside it; None if there is no such one."""
    for factors, coefficient in terms_of(index).items():
        for at, factor in enumerate(factors):
            if isinstance(factor, IndexOp) and factor.name == "mod":
                dividend, divisor = factor.pair
                quotient = dividend // divisor
                scale = _polynomial([(factors[:at] + factors[at + 1 :], coefficient)])
                other = index + scale * (dividend - quotient * divisor - factor)
                if not (_operations(quotient) | {factor}) & _operations(other):
                    return other
    return None


def _operations(index: Index) -> set[IndexOp]:
    return {f for factors in terms_of(index) for f in factors if isinstance(f, IndexOp)}


def _greatest(index: Index) -> Size:
    """An upper bound in terms of symbols."""
    if isinstance(index, Axis):
        return index.size - 1
    if isinstance(index, IndexOp) and not is_size(index):
        a, b = index.pair
        if index.name == "floordiv":
            return _greatest(a) // b
        if index.name == "max":
            return most(_greatest(a), _greatest(b))
        return _greatest(b) - (index.name == "mod")
    if not isinstance(index, Polynomial):
        return index if is_size(index) else limits(index)[1]
    total: Size = 0
    for factors, coefficient in terms_of(index).items():
        if any(limits(factor)[0] < 0 for factor in factors):
            total += limits(_polynomial([(factors, coefficient)]))[1]
        elif coefficient > 0:
            total += coefficient * product(map(_greatest, factors))
        else:
            total += coefficient * product(f if is_size(f) else limits(f)[0] for f in factors)
    return total
