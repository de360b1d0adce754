"""The matmul that flags describe."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from xeschedule.errors import InputError, unknown
from xeschedule.payloads.problem import Problem, check_precision, flag
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.targets import DPAS_K, MAX_HEIGHT, MAX_WIDTH

if TYPE_CHECKING:
    from xeschedule.program.dtypes import Array

HALF_TYPES = ("f16", "bf16")
FLOAT_TYPES = ("f32", *HALF_TYPES)
INPUT_TYPES = (*HALF_TYPES, "f32", "i8")
OUTPUT_TYPES = (*FLOAT_TYPES, "i32")
WEIGHT_BITS = {"i8": 8, "u4": 4}
U4_ZERO, GROUP_SIZE = 8, 128
ACTIVATIONS = ("relu", "gelu", "silu")
MAX_BATCH = 2**16


@dataclass(frozen=True)
class Matmul(Problem):
    """`C[m,n] = activation(C + A[m,k] · B[k,n] + bias[n])`, summed in f32, or for i8 in i32.

    C on the right is left out unless `accumulate`. `transpose_a` stores A as k×m, and
    `transpose_b` stores B as n×k. `batch` puts a leading dimension on A, B and C.

    With `weights`, B is bytes times `scales`, which is laid out as B is, with one value in A's type
    for each `group_size` along K. A byte of u4 holds two along K, low nibble first, each less 8.
    """

    op = "matmul"
    default_sizes = (4096, 4096, 4096)
    elastic = ("m", "batch")

    m: int
    n: int
    k: int
    _: KW_ONLY
    dtype: str = flag("f16", f"of A and B: {', '.join(INPUT_TYPES)}")
    out_dtype: str = flag("f32", f"of C and bias: {', '.join(OUTPUT_TYPES)}")
    bias: bool = flag(False, "add a vector of length N")
    activation: str | None = flag(None, f"applied last: {', '.join(ACTIVATIONS)}")
    accumulate: bool = flag(True, "C = A * B in place of C += A * B")
    transpose_a: bool = flag(False, "A is stored KxM")
    transpose_b: bool = flag(False, "B is stored NxK")
    batch: int | None = flag(None, "a leading dimension on A, B and C")
    precision: str | None = flag(None, "tf32 lets f32 use the matrix engines; also for a module")
    weights: str | None = flag(None, f"B is quantized: {', '.join(WEIGHT_BITS)}")
    group_size: int | None = flag(None, f"weights along K to one scale (default {GROUP_SIZE})")

    def __post_init__(self) -> None:
        self._require_positive("m", "n", "k", *([] if self.batch is None else ["batch"]))
        self._require_booleans("bias", "accumulate", "transpose_a", "transpose_b")
        if self.dtype not in INPUT_TYPES:
            raise unknown("dtype", self.dtype, INPUT_TYPES)
        if self.out_dtype not in OUTPUT_TYPES:
            raise unknown("out_dtype", self.out_dtype, OUTPUT_TYPES)
        if self.activation is not None and self.activation not in ACTIVATIONS:
            raise unknown("activation", self.activation, ACTIVATIONS)
        self._check_types()
        self._check_weights()
        self._check_limits()

    def _check_types(self) -> None:
        if self.out_dtype == "i32" and self.dtype != "i8":
            raise InputError(f"out_dtype i32 is for dtype i8; {self.dtype} is summed in f32")
        if self.out_dtype == "i32" and self.activation not in (None, "relu"):
            raise InputError(
                f"{self.activation} has no meaning in i32; choose a floating out_dtype"
            )
        check_precision(self.precision)
        if self.precision and self.dtype != "f32":
            raise InputError(f"precision tf32 is for dtype f32, not {self.dtype}; leave it out")

    def _check_weights(self) -> None:
        if self.weights is None:
            if self.group_size is not None:
                raise InputError("group_size is for quantized weights; give weights too")
            return
        if self.weights not in tuple(WEIGHT_BITS):
            raise unknown("weights", self.weights, WEIGHT_BITS)
        if self.dtype not in HALF_TYPES:
            raise InputError(f"quantized weights take an A of f16 or bf16, not {self.dtype}")
        if self.group_size is None:
            object.__setattr__(self, "group_size", GROUP_SIZE)
        self._require_positive("group_size")
        if (self.group_size or 0) % DPAS_K:
            raise InputError(
                f"group_size={self.group_size} is not a multiple of {DPAS_K}, the depth of a "
                "DPAS; for one scale a column, give any such multiple from K up"
            )

    def _check_limits(self) -> None:
        if (self.batch or 1) > MAX_BATCH:
            raise InputError(f"batch={self.batch} is over the largest, {MAX_BATCH}; split it")
        for matrix, (rows, columns), dtype in (
            ("A", "km" if self.transpose_a else "mk", self.dtype),
            ("B", "nk" if self.transpose_b else "kn", self.dtype),
            ("C", "mn", self.out_dtype),
        ):
            for axis, limit, what in (
                (rows, MAX_HEIGHT, "rows"),
                (columns, MAX_WIDTH // ITEM_BYTES[dtype], f"{dtype} columns"),
            ):
                if getattr(self, axis) > limit:
                    raise InputError(
                        f"{axis.upper()}={getattr(self, axis)} is too large: 2-D block loads "
                        f"address at most {limit} {what} of {matrix}; split the matmul"
                    )

    @property
    def flops(self) -> int:
        return 2 * (self.batch or 1) * self.m * self.n * self.k

    @property
    def bytes_moved(self) -> int:
        item = ITEM_BYTES[self.dtype]
        column = self.k * item
        if self.weights and self.group_size:
            column = self.k * WEIGHT_BITS[self.weights] // 8 + -(-self.k // self.group_size) * item
        operands = self.m * self.k * item + self.n * column
        result = self.m * self.n * ITEM_BYTES[self.out_dtype] * (2 if self.accumulate else 1)
        return (self.batch or 1) * (operands + result)

    def reference(self, inputs: Mapping[str, Array], index: tuple[int, ...]) -> float:
        *batch, row, column = index
        a, b = (inputs[name][tuple(batch)] for name in "ab")
        a, b = a.T if self.transpose_a else a, b if self.transpose_b else b.T
        values = b[column].astype(float)
        if self.weights == "u4":
            values = ((b[column].view("u1")[:, None] >> (0, 4)) % 16).ravel()[: self.k] - U4_ZERO
        if self.weights:
            scales = inputs["scales"][tuple(batch)]
            scales = (scales if self.transpose_b else scales.T)[column].astype(float)
            values = values * scales.repeat(min(self.group_size or 1, self.k))[: self.k]
        x = float(a[row].astype(float) @ values)
        x += float(inputs["c"][index]) if self.accumulate else 0
        x += float(inputs["bias"][column]) if self.bias else 0
        gates = {"relu": x > 0, "silu": (1 + math.tanh(x / 2)) / 2, None: 1}
        gates["gelu"] = math.erfc(-x / math.sqrt(2)) / 2
        return x * gates[self.activation]

    def __str__(self) -> str:
        """For example `77x3072x768 bf16->f32, B transposed, bias, gelu`."""
        traits = {
            str(self.precision): self.precision,
            f"{self.weights} weights in groups of {self.group_size}": self.weights,
            f"batch {self.batch}": self.batch,
            "A transposed": self.transpose_a,
            "B transposed": self.transpose_b,
            "accumulate": self.accumulate,
            "bias": self.bias,
            str(self.activation): self.activation,
        }
        head = f"{self.m}x{self.n}x{self.k} {self.dtype}->{self.out_dtype}"
        return ", ".join([head, *(trait for trait, present in traits.items() if present)])
