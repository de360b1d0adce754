"""Reductions along dimensions, and running sums."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import torch

from xeschedule.payloads.graph import Node, computed, reshape
from xeschedule.payloads.torch.elementwise import multiply, select, subtract
from xeschedule.payloads.torch.table import lowers
from xeschedule.payloads.torch.tensors import Call, Tensor, cast, computed_in, replaced, scalar
from xeschedule.program.expr import Expr
from xeschedule.program.indices import Axis, Index, Size, as_expr, ceil_div, limits, product
from xeschedule.program.loops import reduce
from xeschedule.program.ops import arith, compare
from xeschedule.program.shapes import linearize, shape_of

Dimensions = int | Sequence[int] | None
SCAN_BLOCK = 256
LONGEST_PLAIN_SCAN = 4096


def combined(name: str, axes: Sequence[Axis], term: Expr, dtype: torch.dtype) -> Expr:
    """The sum, prod, max, min or any of a term of `dtype` along some axes."""
    if name == "any":
        return reduce("arith.ori", axes, term, scalar(False, dtype))
    if dtype.is_floating_point:
        options = {"max": ("maximumf", -math.inf), "min": ("minimumf", math.inf)}
        options |= {"sum": ("addf", 0), "prod": ("mulf", 1)}
    else:
        options = {
            "max": ("maxsi", torch.iinfo(dtype).min),
            "min": ("minsi", torch.iinfo(dtype).max),
        }
        options |= {"sum": ("addi", 0), "prod": ("muli", 1)}
    combiner, identity = options[name]
    return reduce(f"arith.{combiner}", axes, term, scalar(identity, dtype))


class Rows:
    """A tensor's dimensions, parted into those that are reduced and those that are kept."""

    def __init__(self, x: Tensor, dimensions: Dimensions) -> None:
        self.rank = rank = len(x.shape)
        given = [dimensions] if isinstance(dimensions, int) else dimensions or range(rank)
        self.along = {n: Axis(f"r{n}", x.shape[n]) for n in sorted(n % rank for n in given if rank)}
        self.axes = list(self.along.values())
        self.shape = [1 if n in self.along else size for n, size in enumerate(x.shape)]
        self.length: Size = product(shape_of(self.axes))

    def reduce(self, name: str, term: Callable[[list[Index]], Expr], dtype: torch.dtype) -> Tensor:
        """With a 1 for each reduced dimension. `term` takes the indices of an element."""

        def element(*at: Index) -> Expr:
            indices = [self.along.get(n, index) for n, index in enumerate(at)]
            return combined(name, self.axes, term(indices), dtype)

        return Tensor(computed(self.shape, element), dtype)

    def mean(
        self, term: Callable[[list[Index]], Expr], dtype: torch.dtype, less: float = 0
    ) -> Tensor:
        total, count = self.reduce("sum", term, dtype), scalar(self.length, dtype)
        count = arith("maximumf", subtract(count, scalar(less, dtype)), scalar(0, dtype))
        return Tensor(computed(self.shape, lambda *at: arith("divf", total.at(at), count)), dtype)


def _result(call: Call, x: Tensor, dtype: torch.dtype | None = None) -> Node:
    """In the result's type, and without the reduced dimensions unless it keeps them."""
    dtype = dtype or call.dtype
    node = x.node if x.dtype == dtype else computed(x.shape, lambda *at: x.at(at, dtype))
    return node if node.shape == call.shape else reshape(node, call.shape)


def _terms(call: Call, x: Tensor) -> Callable[[Sequence[Index]], Expr]:
    return lambda at: cast(x.at(at, call.dtype), call.dtype, call.wide)


def _reduction(
    name: str, call: Call, x: Tensor, dim: Dimensions = None, *_: object, **__: object
) -> Node:
    return _result(call, Rows(x, dim).reduce(name, _terms(call, x), call.wide))


lowers("sum.dim_IntList", "prims.sum")(functools.partial(_reduction, "sum"))
lowers("prod.default", "prod.dim_int")(functools.partial(_reduction, "prod"))
lowers("amax", "max.default")(functools.partial(_reduction, "max"))
lowers("amin", "min.default")(functools.partial(_reduction, "min"))


@lowers("any")
def _any(call: Call, x: Tensor, dim: Dimensions = None, keepdim: bool = False) -> Node:
    def term(at: Sequence[Index]) -> Expr:
        return x.at(at, torch.bool)

    if dim == []:  # Here that means no dimension, and for the other ops all of them.
        return call.result(lambda *at: term(at), torch.bool)
    return _result(call, Rows(x, dim).reduce("any", term, torch.bool))


@lowers("mean.default", "mean.dim")
def _mean(call: Call, x: Tensor, dim: Dimensions = None, *_: object, **__: object) -> Node:
    return _result(call, Rows(x, dim).mean(_terms(call, x), call.wide))


@lowers("var_mean.correction")
def _variance_and_mean(
    call: Call, x: Tensor, dim: Dimensions = None, correction: float | None = None, **_: object
) -> list[Node]:
    rows = Rows(x, dim)
    mean = rows.mean(_terms(call, x), call.wide)

    def square(at: Sequence[Index]) -> Expr:
        deviation = subtract(x.at(at, call.wide), mean.at(at))
        return multiply(deviation, deviation)

    variance = rows.mean(square, call.wide, 1 if correction is None else correction)
    return [_result(call, variance), _result(call, mean)]


@lowers("var.correction", "prims.var")
def _variance(call: Call, *args: object, **kwargs: object) -> Node:
    return _variance_and_mean(call, *args, **kwargs)[0]  # type: ignore[arg-type]


def _extreme(name: str, call: Call, x: Tensor, dim: Dimensions = None, *_: object) -> list[Node]:
    """The greatest or least element, and the first position that holds it or a NaN."""
    rows, wide = Rows(x, dim), computed_in(x.dtype)
    best = rows.reduce(name, lambda at: x.at(at, wide), wide)

    def position(at: Sequence[Index]) -> Expr:
        value = x.at(at, wide)
        is_best = compare("oeq" if wide.is_floating_point else "eq", value, best.at(at))
        if wide.is_floating_point:
            is_best = arith("ori", is_best, compare("uno", value, value))
        here, end = linearize(rows.axes, shape_of(rows.axes)), rows.length
        return select(is_best, scalar(here, torch.int64), scalar(end, torch.int64))

    first = rows.reduce("min", position, torch.int64)
    return [_result(call, best, x.dtype), _result(call, first, torch.int64)]


def _position(name: str, *args: object) -> Node:
    return _extreme(name, *args)[1]  # type: ignore[arg-type]


for _name in ("max", "min"):
    lowers(f"{_name}.dim")(functools.partial(_extreme, _name))
    lowers(f"arg{_name}")(functools.partial(_position, _name))


@lowers("cumsum.default")
def _cumsum(call: Call, x: Tensor, dim: int, **_: object) -> Node:
    terms = Tensor(computed(x.shape, lambda *at: _terms(call, x)(at)), call.wide)
    return _result(call, _running_sum(terms, dim) if x.shape else terms)


def _running_sum(x: Tensor, dim: int) -> Tensor:
    """Each element sums all before it. A long row does so in blocks, and scans their totals."""
    length, zero = x.shape[dim], scalar(0, x.dtype)
    is_long = limits(length)[1] > LONGEST_PLAIN_SCAN
    step = Axis("step", SCAN_BLOCK if is_long else length)

    def between(at: Sequence[Index], first: Index, last: Index) -> Expr:
        is_counted = compare("sle", as_expr(first + step), as_expr(last))
        term = select(is_counted, x.at(replaced(at, dim, first + step)), zero)
        return combined("sum", [step], term, x.dtype)

    if not is_long:
        return Tensor(computed(x.shape, lambda *at: between(at, 0, at[dim])), x.dtype)
    blocks = replaced(x.shape, dim, ceil_div(length, SCAN_BLOCK))
    totals = computed(blocks, lambda *at: between(at, at[dim] * SCAN_BLOCK, length - 1))
    earlier = _running_sum(Tensor(totals, x.dtype), dim)

    def element(*at: Index) -> Expr:
        block = at[dim] // SCAN_BLOCK
        is_first = compare("eq", as_expr(block), as_expr(0))
        before = select(is_first, zero, earlier.at(replaced(at, dim, block - 1)))
        name = "addf" if x.dtype.is_floating_point else "addi"
        return arith(name, before, between(at, block * SCAN_BLOCK, at[dim]))

    return Tensor(computed(x.shape, element), x.dtype)
