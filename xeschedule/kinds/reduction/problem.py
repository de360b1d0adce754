"""The softmax and the norms that flags describe."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from xeschedule.errors import InputError, unknown
from xeschedule.payloads.problem import Problem, flag

if TYPE_CHECKING:
    from xeschedule.program.dtypes import Array

TYPES = ("f16", "bf16", "f32")
MAX_SIZE = 2**30


@dataclass(frozen=True)
class RowProblem(Problem):
    """`y` is a function of each row of `x`, computed in f32."""

    elastic = ("rows",)

    rows: int
    columns: int
    _: KW_ONLY
    dtype: str = flag("f16", f"of the inputs: {', '.join(TYPES)}")
    out_dtype: str | None = flag(None, "of y (default: that of x)")

    def __post_init__(self) -> None:
        self._require_positive("rows", "columns")
        for name in ("rows", "columns"):
            if (size := getattr(self, name)) > MAX_SIZE:
                raise InputError(f"{name}={size} is over the largest, {MAX_SIZE}; split the array")
        if self.dtype not in TYPES:
            raise unknown("dtype", self.dtype, TYPES)
        if self.out_dtype not in (None, *TYPES):
            raise unknown("out_dtype", self.out_dtype, TYPES)

    def __str__(self) -> str:
        """For example `softmax 4096x1024 bf16->f32`."""
        types = "->".join(dict.fromkeys([self.dtype, self.out_dtype or self.dtype]))
        return f"{self.op} {self.rows}x{self.columns} {types}"


@dataclass(frozen=True)
class Softmax(RowProblem):
    """`y = exp(x) / sum(exp(x))`, along each row."""

    op = "softmax"

    def reference(self, inputs: Mapping[str, Array], index: tuple[int, ...]) -> float:
        import numpy as np

        row = inputs["x"][index[0]].astype(float)
        weights = np.exp(row - row.max())
        return float(weights[index[1]] / weights.sum())


@dataclass(frozen=True)
class Norm(RowProblem):
    _: KW_ONLY
    eps: float = flag(1e-5, "added to the variance")

    def __post_init__(self) -> None:
        super().__post_init__()
        is_number = isinstance(self.eps, numbers.Real) and not isinstance(self.eps, bool)
        if not (is_number and 0 <= self.eps < 2.0**127):
            raise InputError(f"eps must be a number from 0 up that f32 holds, not {self.eps!r}")
        object.__setattr__(self, "eps", float(self.eps))

    def _scaled(self, row: Array, inputs: Mapping[str, Array], column: int) -> float:
        deviation = math.sqrt((row * row).mean() + self.eps)
        return float(row[column] / deviation * float(inputs["weight"][column]))


@dataclass(frozen=True)
class LayerNorm(Norm):
    """`y = (x - mean(x)) / sqrt(variance(x) + eps) · weight + bias`, along each row."""

    op = "layer-norm"

    def reference(self, inputs: Mapping[str, Array], index: tuple[int, ...]) -> float:
        row, column = inputs["x"][index[0]].astype(float), index[1]
        return self._scaled(row - row.mean(), inputs, column) + float(inputs["bias"][column])


@dataclass(frozen=True)
class RMSNorm(Norm):
    """`y = x / sqrt(mean(x²) + eps) · weight`, along each row."""

    op = "rms-norm"

    def reference(self, inputs: Mapping[str, Array], index: tuple[int, ...]) -> float:
        return self._scaled(inputs["x"][index[0]].astype(float), inputs, index[1])
