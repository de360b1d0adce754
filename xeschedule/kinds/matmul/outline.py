"""A matmul as format 1 knew it: by the nearest problem, with its epilogue told by samples."""

from __future__ import annotations

import math
from dataclasses import replace

from xeschedule.kinds.matmul.contraction import Contraction
from xeschedule.kinds.matmul.epilogue import above, activation
from xeschedule.kinds.matmul.problem import ACTIVATIONS
from xeschedule.params.tuned import Outline
from xeschedule.program.expr import Constant, Expr, substitute
from xeschedule.program.ops import Op, is_op

_SAMPLES = (-3, -2, -1, -0.5, 0.5, 1, 2, 8)


def outline_of(matmul: Contraction) -> Outline:
    """Any vector along N counted as a bias and any matrix as C, whatever was done with them."""
    along = [matmul.axes_of(load) for load in matmul.inputs]
    matrices = [axes for axes in along if axes.endswith("mn")]
    problem = replace(
        matmul.problem,
        bias="n" in along,
        accumulate=matmul.init is not None or bool(matrices),
        activation=_sampled_activation(matmul),
    )
    named_inputs = problem.bias + (problem.accumulate and matmul.init is None)
    is_whole = (
        problem == matmul.problem and not matmul.summary.others and len(along) == named_inputs
    )
    return Outline(problem, is_whole, None if is_whole and problem.activation else _ops(matmul))


def _sampled_activation(matmul: Contraction) -> str | None:
    """Told by the epilogue's values when its inputs are zero."""
    zeros: dict[Expr, Expr] = {load: Constant(0, load.dtype) for load in matmul.inputs}
    found = [
        substitute(matmul.result, zeros | {matmul.total: Constant(x, matmul.total.dtype)})
        for x in _SAMPLES
    ]
    if not all(isinstance(value, Constant) and math.isfinite(value.value) for value in found):
        return None
    for name in ACTIVATIONS:
        wanted = (activation(name, Constant(x, "f32")).label for x in _SAMPLES)
        pairs = zip((value.label for value in found), wanted, strict=True)
        if all(abs(value - y) <= 0.02 + 0.02 * abs(y) for value, y in pairs):
            return name
    return None


def _ops(matmul: Contraction) -> tuple[str, ...]:
    steps = above(matmul.result, matmul.total)
    ops = [op for op in steps if isinstance(op, Op) and not is_op(op, "arith.extf", "arith.truncf")]
    constants = {str(step.value) for step in steps if isinstance(step, Constant)}
    return tuple(sorted([*(op.name for op in ops), *constants]))
