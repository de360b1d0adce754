"""The elementwise chain that follows a matmul, as a list of scalar steps."""

from __future__ import annotations

import math
from dataclasses import dataclass

# The scalar ops that a kernel can evaluate. All work on f16, bf16 and f32, but for the three
# integer ones, which join comparisons (i1).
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


@dataclass(frozen=True)
class Step:
    """One scalar value. An epilogue is a tuple of steps: the sum first, the stored value last.

    | op                | value                              |
    | ----------------- | ---------------------------------- |
    | "sum"             | None; the matmul's f32 result      |
    | "input"           | an index into `Layer.inputs`       |
    | "constant"        | the number (0 or 1 for an i1)      |
    | "arith.cmpf"      | the predicate's number in MLIR     |
    | any in SCALAR_OPS | None                               |
    """

    op: str
    dtype: str  # of the result: f16, bf16, f32 or i1
    operands: tuple[int, ...] = ()  # indices of earlier steps
    value: float | int | None = None


Epilogue = tuple[Step, ...]
SUM = Step("sum", "f32")


class Chain:
    """Appends steps to an epilogue. Steps are named by their index; the sum is 0."""

    def __init__(self, steps: Epilogue = (SUM,)) -> None:
        self.steps = list(steps)

    def add(self, op: str, *operands: int, dtype: str = "f32", value: float | None = None) -> int:
        self.steps.append(Step(op, dtype, operands, value))
        return len(self.steps) - 1

    def constant(self, value: float, dtype: str = "f32") -> int:
        return self.add("constant", dtype=dtype, value=value)

    def input_as_f32(self, index: int, dtype: str) -> int:
        loaded = self.add("input", dtype=dtype, value=index)
        return loaded if dtype == "f32" else self.add("arith.extf", loaded)

    def activation(self, name: str, x: int) -> int:
        if name == "relu":
            return self.add("arith.maximumf", x, self.constant(0.0))
        if name == "silu":
            decay = self.add("math.exp", self.add("arith.negf", x))
            return self.add("arith.divf", x, self.add("arith.addf", decay, self.constant(1.0)))
        erf = self.add("math.erf", self.add("arith.mulf", x, self.constant(math.sqrt(0.5))))
        half = self.add("arith.mulf", x, self.constant(0.5))
        return self.add("arith.mulf", half, self.add("arith.addf", erf, self.constant(1.0)))
