"""Elementwise ops, and those that make a tensor out of nothing.

As in eager PyTorch, each op on 16-bit floats computes in f32 and rounds its result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch

from xeschedule.errors import UnsupportedError
from xeschedule.payloads.graph import Node
from xeschedule.payloads.torch.table import lowers
from xeschedule.payloads.torch.tensors import (
    Call,
    Operand,
    Tensor,
    cast,
    common_type,
    computed_in,
    element,
    scalar,
)
from xeschedule.program.dtypes import FLOATS, ITEM_BYTES
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.indices import Index
from xeschedule.program.ops import apply, arith, compare, number

_FUNCTIONS = """
    acos acosh asin asinh atan atan2 atanh copysign cos cosh erf erfc exp exp2 expm1 log log10 log1p
    log2 rsqrt sin sinh sqrt tan tanh
"""
_ROUNDINGS = {"ceil": "ceil", "floor": "floor", "trunc": "trunc", "round.default": "roundeven"}


def pointwise(call: Call, function: Callable[..., Expr], *operands: Operand) -> Node:
    """An operand with dimensions is first converted to the result's type. A scalar is not."""

    def widened(x: Operand, at: tuple[Index, ...]) -> Expr:
        is_scalar = not (isinstance(x, Tensor) and x.shape) and call.dtype.is_floating_point
        dtype = call.wide if is_scalar else call.dtype
        return cast(element(x, at, dtype), dtype, call.wide)

    return call.result(lambda *at: function(*(widened(x, at) for x in operands)), call.wide)


def either(floats: str, integers: str, *operands: Expr) -> Expr:
    """The op of the arith dialect that suits the operands' type."""
    return arith(floats if operands[0].dtype in FLOATS else integers, *operands)


def _math(name: str, *operands: Expr) -> Expr:
    return apply(f"math.{name}", operands[0].dtype, *operands)


def _like(value: float, x: Expr) -> Expr:
    return number(value, x.dtype)


def _is(relation: str, x: Expr, y: Expr | float) -> Expr:
    if x.dtype in FLOATS:
        relation = "une" if relation == "ne" else f"o{relation}"
    elif relation not in ("eq", "ne"):
        relation = f"s{relation}"
    return compare(relation, x, y if isinstance(y, Expr) else _like(y, x))


add = functools.partial(either, "addf", "addi")
subtract = functools.partial(either, "subf", "subi")
multiply = functools.partial(either, "mulf", "muli")
maximum = functools.partial(either, "maximumf", "maxsi")
minimum = functools.partial(either, "minimumf", "minsi")
select = functools.partial(arith, "select")


def _rounded(name: str, x: Expr) -> Expr:
    return _math(name, x) if x.dtype in FLOATS else x


def _power(x: Expr, y: Expr) -> Expr:
    if x.dtype not in FLOATS:
        return _math("ipowi", x, y)
    if isinstance(y, Constant) and abs(y.value) == 0.5:
        return _math("sqrt" if y.value > 0 else "rsqrt", x)
    return _math("powf", x, y)


def _shifted(name: str, x: Expr, count: Expr) -> Expr:
    """A count beyond the width, which LLVM leaves undefined, shifts every bit out."""
    last = _like(8 * ITEM_BYTES[x.dtype] - 1, x)
    shifted = arith(name, x, arith("minui", count, last))
    return select(compare("ule", count, last), shifted, _like(0, x)) if name == "shli" else shifted


_PLAIN: dict[str, Callable[..., Expr]] = {
    **{name: functools.partial(_math, name) for name in _FUNCTIONS.split()},
    **{name: functools.partial(_rounded, op) for name, op in _ROUNDINGS.items()},
    "mul": multiply,
    "maximum": maximum,
    "minimum": minimum,
    "fmax": functools.partial(either, "maxnumf", "maxsi"),
    "fmin": functools.partial(either, "minnumf", "minsi"),
    "abs": lambda x: _math("absf" if x.dtype in FLOATS else "absi", x),
    "neg": lambda x: arith("negf", x) if x.dtype in FLOATS else subtract(_like(0, x), x),
    "reciprocal": lambda x: arith("divf", _like(1, x), x),
    "relu": lambda x: maximum(x, _like(0, x)),
    "sigmoid": lambda x: arith(
        "divf", _like(1, x), add(_math("exp", arith("negf", x)), _like(1, x))
    ),
    "sign": lambda x: select(
        _is("lt", x, 0), _like(-1, x), select(_is("gt", x, 0), _like(1, x), _like(0, x))
    ),
    "pow": _power,
    **dict.fromkeys(("bitwise_left_shift", "__lshift__"), functools.partial(_shifted, "shli")),
    **dict.fromkeys(("bitwise_right_shift", "__rshift__"), functools.partial(_shifted, "shrsi")),
}


def _plain(function: Callable[..., Expr], call: Call, *operands: Operand) -> Node:
    return pointwise(call, function, *operands)


def _sum(
    function: Callable[..., Expr], call: Call, x: Tensor, y: Operand, alpha: float = 1
) -> Node:
    if alpha == 1:
        return pointwise(call, function, x, y)
    return pointwise(call, lambda a, b, factor: function(a, multiply(b, factor)), x, y, alpha)


def _bitwise(name: str, call: Call, x: Operand, y: Operand = -1) -> Node:
    """The logical ops too, since their operands are converted to the boolean result's type."""
    return call.result(lambda *at: arith(name, *(element(v, at, call.dtype) for v in (x, y))))


def _comparison(relation: str, call: Call, x: Tensor, y: Operand) -> Node:
    dtype = common_type(x, y)

    def value(operand: Operand, at: tuple[Index, ...]) -> Expr:
        return cast(element(operand, at, dtype), dtype, computed_in(dtype))

    return call.result(lambda *at: _is(relation, value(x, at), value(y, at)))


for _name, _function in _PLAIN.items():
    lowers(_name)(functools.partial(_plain, _function))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(_name)(functools.partial(_comparison, _name))
for _name, _op in {"and": "andi", "or": "ori", "xor": "xori", "not": "xori"}.items():
    lowers(f"bitwise_{_name}", f"logical_{_name}")(functools.partial(_bitwise, _op))
lowers("add")(functools.partial(_sum, add))
lowers("sub")(functools.partial(_sum, subtract))


@lowers("isnan")
def _isnan(call: Call, x: Tensor) -> Node:
    return _comparison("ne", call, x, x)


@lowers("where.self")
def _where(call: Call, condition: Tensor, x: Tensor, y: Tensor) -> Node:
    return call.result(
        lambda *at: select(condition.at(at, torch.bool), x.at(at, call.dtype), y.at(at, call.dtype))
    )


@lowers("clamp", "clamp_min")
def _clamp(call: Call, x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Node:
    steps = [(f, bound) for f, bound in ((maximum, min), (minimum, max)) if bound is not None]

    def clamped(value: Expr, *bounds: Expr) -> Expr:
        for (function, _), bound in zip(steps, bounds, strict=True):
            value = function(value, bound)
        return value

    return pointwise(call, clamped, x, *(bound for _, bound in steps))


@lowers("clamp_max")
def _clamp_max(call: Call, x: Tensor, max: Operand) -> Node:
    return _clamp(call, x, max=max)


def _divisor(call: Call, y: Expr) -> Expr:
    if y.dtype in FLOATS:
        return y
    call.graph.require(is_safe := _is("ne", y, 0), "an integer was divided by zero")
    return select(is_safe, y, _like(1, y))


def _truncated_remainder(call: Call, x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """And whether the floored division then differs from the truncated one."""
    rest = either("remf", "remsi", x, _divisor(call, y))
    return rest, arith(
        "andi", _is("ne", rest, 0), arith("xori", _is("lt", rest, 0), _is("lt", y, 0))
    )


@lowers("fmod")
def _fmod(call: Call, x: Operand, y: Operand) -> Node:
    return pointwise(call, lambda a, b: _truncated_remainder(call, a, b)[0], x, y)


@lowers("remainder")
def _remainder(call: Call, x: Operand, y: Operand) -> Node:
    def floored(a: Expr, b: Expr) -> Expr:
        rest, differs = _truncated_remainder(call, a, b)
        return select(differs, add(rest, b), rest)

    return pointwise(call, floored, x, y)


@lowers("div")
def _divide(call: Call, x: Operand, y: Operand, rounding_mode: str | None = None) -> Node:
    def quotient(a: Expr, b: Expr) -> Expr:
        if a.dtype not in FLOATS:
            return arith(
                "floordivsi" if rounding_mode == "floor" else "divsi", a, _divisor(call, b)
            )
        exact = arith("divf", a, b)
        if rounding_mode != "floor":
            rounded = cast(cast(exact, call.wide, call.dtype), call.dtype, call.wide)
            return _math("trunc", rounded) if rounding_mode else exact
        # The floor of `exact` would be one too high where the division has rounded up.
        rest, differs = _truncated_remainder(call, a, b)
        whole = _math("roundeven", arith("divf", subtract(a, rest), b))
        return select(_is("eq", b, 0), exact, select(differs, subtract(whole, _like(1, a)), whole))

    return pointwise(call, quotient, x, y)


@lowers("_to_copy", "clone", "lift_fresh_copy", "prims.convert_element_type")
def _converted(call: Call, x: Tensor, *_: object, **__: object) -> Node:
    if (x.shape, x.dtype) == (call.shape, call.dtype):
        return x.node
    return call.result(lambda *at: x.at(at, call.dtype))


@lowers("copy.default")
def _copy(call: Call, _: Tensor, source: Tensor, non_blocking: bool = False) -> Node:
    return _converted(call, source)


@lowers("_assert_async")
def _assert(call: Call, x: Tensor, message: str = "an assertion failed") -> None:
    call.graph.require(x.at([0] * len(x.shape), torch.bool), message)


@lowers("scalar_tensor")
def _filled(call: Call, value: Index | float, **_: object) -> Node:
    return call.result(lambda *_: scalar(value, call.dtype))


@lowers("full", "full_like")
def _full(call: Call, _: object, value: Index | float, **__: object) -> Node:
    return _filled(call, value)


@lowers("empty", "empty_permuted", "empty_strided")
def _empty(call: Call, *_: object, **__: object) -> Node:
    return _filled(call, 0)


@lowers("arange.start_step")
def _arange(call: Call, start: Index, _: Index, step: Index = 1, **__: object) -> Node:
    if not any(isinstance(each, float) for each in (start, step)):
        return call.result(lambda i: scalar(start + i * step, call.dtype))
    if not call.dtype.is_floating_point:
        raise UnsupportedError("it counts in fractions towards an integer type")
    first, apart = (scalar(each, torch.float64) for each in (start, step))
    return call.result(
        lambda i: add(first, multiply(scalar(i, torch.float64), apart)), torch.float64
    )


@lowers("prims.iota")
def _iota(call: Call, length: Index, start: Index, step: Index, **_: object) -> Node:
    return _arange(call, start, length, step)
