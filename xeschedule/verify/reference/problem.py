"""The result of a `Matmul`, straight from its definition."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from xeschedule.program.dtypes import NUMPY_TYPES, Array
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.verify.reference import scalars, sums
from xeschedule.verify.reference.bounds import Bounds

Region = tuple[slice, slice, slice]  # of the batch, the rows and the columns


def expected_region(problem: Matmul, inputs: Mapping[str, Array], region: Region) -> Bounds:
    """Part of C, with a batch axis whether or not the problem has one."""

    def matrices(name: str, transposed: bool = False) -> Bounds:
        stack = inputs[name] if problem.batch else inputs[name][None]
        return Bounds.exactly(stack.swapaxes(1, 2) if transposed else stack)

    batch, rows, columns = region
    result = sums.matmul(
        matrices("a", problem.transpose_a)[batch, rows, :],
        matrices("b", problem.transpose_b)[batch, :, columns],
        matrices("c")[region] if problem.accumulate else _number(0),
    )
    if problem.bias:
        result = _f32("arith.addf", result, Bounds.exactly(inputs["bias"][columns]))
    if problem.activation:
        result = _ACTIVATIONS[problem.activation](result)
    return result.astype(NUMPY_TYPES[problem.out_dtype])


def _f32(op: str, *operands: Bounds) -> Bounds:
    return scalars.apply(op, NUMPY_TYPES["f32"], *operands)


def _number(value: float) -> Bounds:
    return Bounds.exactly(np.float32(value))


def _gelu(x: Bounds) -> Bounds:
    erf = _f32("math.erf", _f32("arith.mulf", x, _number(1 / math.sqrt(2))))
    share = _f32("arith.mulf", _f32("arith.addf", erf, _number(1)), _number(0.5))
    return _f32("arith.mulf", x, share)


def _silu(x: Bounds) -> Bounds:
    decay = _f32("math.exp", _f32("arith.negf", x))
    return _f32("arith.divf", x, _f32("arith.addf", decay, _number(1)))


def _relu(x: Bounds) -> Bounds:
    return _f32("arith.maximumf", x, _number(0))


_ACTIVATIONS = {"relu": _relu, "gelu": _gelu, "silu": _silu}
