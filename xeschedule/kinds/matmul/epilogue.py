"""The elementwise work that follows a matmul in its kernel."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

from xeschedule.kinds.matmul.problem import ACTIVATIONS
from xeschedule.program.expr import Constant, Expr, Variable, post_order, substitute
from xeschedule.program.indices import Axis, limits
from xeschedule.program.loops import Load
from xeschedule.program.ops import Op, apply, arith, convert, index_behind, is_op, number, unwidened

TYPES = ("f32", "f16", "bf16")  # and i1, between a comparison and its use
SCALAR_OPS = frozenset(
    [
        *(f"arith.{op}f" for op in ("add", "sub", "mul", "div", "neg", "ext", "trunc", "cmp")),
        *(f"arith.{op}f" for op in ("maximum", "minimum", "maxnum", "minnum")),
        *(f"arith.{op}" for op in ("select", "andi", "ori", "xori")),
        *(f"math.{op}" for op in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")),
        *(f"math.{op}" for op in ("sqrt", "rsqrt", "cbrt", "powf", "erf", "erfc", "fma")),
        *(f"math.{op}" for op in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")),
        *(f"math.{op}" for op in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")),
        *(f"math.{op}" for op in ("absf", "copysign", "floor", "ceil", "trunc")),
        *(f"math.{op}" for op in ("round", "roundeven")),
    ]
)
# What may follow a sum in i32.
INTEGER_OPS = tuple(f"arith.{op}" for op in ("addi", "subi", "muli", "maxsi", "minsi", "select"))
_CASTS = ("arith.extf", "arith.truncf", "arith.sitofp")
_SAMPLES = (-1000, -20, -3, -2, -1, -0.5, 0.5, 1, 2, 8, 20, 1000)


@dataclass(frozen=True)
class Summary:
    """For people. A kernel's identity never rests on it."""

    addends: tuple[Load, ...]  # what is added to the sum before anything else
    activation: str | None  # if that is all that follows
    others: tuple[str, ...]  # or else the ops that follow


def activation(name: str, x: Expr) -> Expr:
    def constant(value: float) -> Expr:
        return number(value, "f32")

    if name == "relu":
        return arith("maxsi" if x.dtype == "i32" else "maximumf", x, Constant(0, x.dtype))
    if name == "silu":
        decay = apply("math.exp", "f32", arith("negf", x))
        return arith("divf", x, arith("addf", decay, constant(1)))
    erf = apply("math.erf", "f32", arith("mulf", x, constant(math.sqrt(0.5))))
    return arith("mulf", arith("mulf", x, constant(0.5)), arith("addf", erf, constant(1)))


def above(result: Expr, inner: Expr) -> list[Expr]:
    """The subexpressions of `result`, each after its operands, down to `inner`, loads and axes."""

    def operands(expr: Expr) -> tuple[Expr, ...]:
        return () if expr == inner or isinstance(expr, Load | Axis) else expr.operands

    return list(post_order([result], operands))


def can_fuse(result: Expr, total: Expr) -> bool:
    """Whether a kernel can compute `result` from the sum `total`. It has indices of 32 bits."""

    types = (*TYPES, "i32") if total.dtype == "i32" else TYPES

    def is_known(expr: Expr) -> bool:
        if isinstance(expr, Load):
            return expr.dtype in types
        if (index := index_behind(expr)) is not None:
            return max(map(abs, limits(index))) < 2**31
        if is_op(expr, "arith.cmpi", "arith.sitofp"):
            return all(x.dtype in types or index_behind(x) is not None for x in expr.operands)
        is_scalar = isinstance(expr, Constant) or is_op(expr, *SCALAR_OPS, *INTEGER_OPS)
        return expr == total or (is_scalar and expr.dtype in (*types, "i1"))

    return result.dtype in types and all(map(is_known, above(result, total)))


def summarize(result: Expr, total: Expr) -> Summary:
    ops = [each for each in above(result, total) if isinstance(each, Op)]
    uses = Counter(operand for op in ops for operand in op.operands)
    addends = []
    for op in ops:
        if total in op.operands and uses[total] == 1:
            other = unwidened(op.operands[op.operands[0] == total and len(op.operands) > 1])
            if op.name in ("arith.addf", "arith.addi") and isinstance(other, Load):
                addends.append(other)
                total = op
            elif op.name in _CASTS:
                total = op
    rest = [each for each in above(result, total) if each != total]
    if rest and not any(isinstance(each, Load | Variable) for each in rest):
        for name in ACTIVATIONS:
            if _agree(result, total, name):
                return Summary(tuple(addends), name, ())
    names = (each.name.partition(".")[2] for each in rest if isinstance(each, Op))
    others = dict.fromkeys(name for name in names if f"arith.{name}" not in _CASTS)
    return Summary(tuple(addends), None, tuple(others))


def _agree(result: Expr, total: Expr, name: str) -> bool:
    """Told by values, since each activation can be spelled in many ways."""

    def value(expr: Expr, x: float) -> float:
        return substitute(expr, {total: Constant(x, total.dtype)}).label

    if "i32" in (total.dtype, result.dtype):
        return name == "relu" and result == activation(name, total)
    known = activation(name, convert(total, "f32"))
    if convert(known, result.dtype) == result:
        return True
    pairs = ((value(result, x), value(known, x)) for x in _SAMPLES)
    return all(math.isclose(found, wanted, rel_tol=0.02, abs_tol=0.02) for found, wanted in pairs)
