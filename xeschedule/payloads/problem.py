"""The problem that the command line's flags describe."""

from __future__ import annotations

import operator
from dataclasses import KW_ONLY, dataclass

from xeschedule.errors import InputError, unknown
from xeschedule.targets import MAX_HEIGHT, MAX_WIDTH

ITEM_BYTES = {"f16": 2, "bf16": 2, "f32": 4}
INPUT_TYPES = ("f16", "bf16")
OUTPUT_TYPES = ("f32", "f16", "bf16")
ACTIVATIONS = ("relu", "gelu", "silu")
MAX_BATCH = 2**16


@dataclass(frozen=True)
class Matmul:
    """`C[m,n] = activation(C + A[m,k] · B[k,n] + bias[n])`, summed in f32.

    C on the right is left out unless `accumulate`. `transpose_a` stores A as k×m, and
    `transpose_b` stores B as n×k. `batch` puts a leading dimension on A, B and C.
    """

    m: int
    n: int
    k: int
    _: KW_ONLY
    dtype: str = "f16"
    out_dtype: str = "f32"
    bias: bool = False
    activation: str | None = None
    accumulate: bool = True
    transpose_a: bool = False
    transpose_b: bool = False
    batch: int | None = None

    def __post_init__(self) -> None:
        for name in ("m", "n", "k") if self.batch is None else ("m", "n", "k", "batch"):
            object.__setattr__(self, name, _positive(name, getattr(self, name)))
        for name in ("bias", "accumulate", "transpose_a", "transpose_b"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}")
        if self.dtype not in INPUT_TYPES:
            raise unknown("dtype", self.dtype, INPUT_TYPES)
        if self.out_dtype not in OUTPUT_TYPES:
            raise unknown("out_dtype", self.out_dtype, OUTPUT_TYPES)
        if self.activation is not None and self.activation not in ACTIVATIONS:
            raise unknown("activation", self.activation, ACTIVATIONS)
        self._check_limits()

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
                        f"{axis.upper()}={getattr(self, axis)} is too large: block messages "
                        f"address at most {limit} {what} of {matrix}; split the matmul"
                    )

    @property
    def flops(self) -> int:
        return 2 * (self.batch or 1) * self.m * self.n * self.k

    def flags(self) -> list[str]:
        """The command-line words that ask for this problem."""
        words = ["--sizes", str(self.m), str(self.n), str(self.k)]
        for flag, value, default in (
            ("--batch", self.batch, None),
            ("--dtype", self.dtype, "f16"),
            ("--out-dtype", self.out_dtype, "f32"),
            ("--transpose-a", self.transpose_a, False),
            ("--transpose-b", self.transpose_b, False),
            ("--no-accumulate", not self.accumulate, False),
            ("--bias", self.bias, False),
            ("--activation", self.activation, None),
        ):
            if value != default:
                words += [flag] if value is True else [flag, str(value)]
        return words

    def __str__(self) -> str:
        """For example `77x3072x768 bf16->f32, B transposed, bias, gelu`."""
        traits = {
            f"batch {self.batch}": self.batch,
            "A transposed": self.transpose_a,
            "B transposed": self.transpose_b,
            "accumulate": self.accumulate,
            "bias": self.bias,
            str(self.activation): self.activation,
        }
        head = f"{self.m}x{self.n}x{self.k} {self.dtype}->{self.out_dtype}"
        return ", ".join([head, *(trait for trait, present in traits.items() if present)])


def _positive(name: str, value: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise InputError(f"{name} must be a whole number from 1 up, not {value!r}")
    return operator.index(value)
