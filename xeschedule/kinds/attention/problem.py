"""The attention that the command line's flags describe."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from xeschedule.errors import InputError, unknown
from xeschedule.kinds.attention.limits import HEAD_SIZES, INPUT_TYPES, KIND, LARGEST_F32
from xeschedule.payloads.problem import Problem, flag
from xeschedule.targets import MAX_HEIGHT

if TYPE_CHECKING:
    from xeschedule.program.dtypes import Array

MAX_BATCH = 2**16  # and as many heads


@dataclass(frozen=True)
class Attention(Problem):
    """`o = softmax(scale · q kᵀ) v`, on buffers of batch × heads × tokens × head_dim.

    k and v have `kv_heads` heads, each shared by consecutive heads of q. `scale` is 1/√head_dim
    unless given. Under `causal` the last query sees every key, and one that sees none gives zeros.
    """

    op = KIND
    elastic = ("queries", "keys", "batch")

    queries: int
    keys: int
    head_dim: int
    _: KW_ONLY
    batch: int = flag(1, "the number of sequences")
    heads: int = flag(1, "of Q")
    kv_heads: int | None = flag(None, "of K and V (default: as many); consecutive heads share one")
    dtype: str = flag("f16", f"of Q, K, V and the result: {', '.join(INPUT_TYPES)}")
    scale: float | None = flag(None, "of the scores (default 1/sqrt(HEAD_DIM))")
    causal: bool = flag(False, "hide later keys; the last query sees them all")

    def __post_init__(self) -> None:
        self._require_positive("queries", "keys", "head_dim", "batch", "heads")
        self._require_booleans("causal")
        if self.kv_heads is not None:
            self._require_positive("kv_heads")
            if self.heads % self.kv_heads:
                raise InputError(f"kv_heads={self.kv_heads} does not divide heads={self.heads}")
        if self.dtype not in INPUT_TYPES:
            raise unknown("dtype", self.dtype, INPUT_TYPES)
        if self.head_dim not in HEAD_SIZES:
            raise InputError(
                f"head_dim must be a multiple of {HEAD_SIZES.step} from {HEAD_SIZES[0]} to "
                f"{HEAD_SIZES[-1]}, not {self.head_dim}; pad the heads with zeros, or give a module"
            )
        if self.scale is not None:
            is_number = isinstance(self.scale, numbers.Real) and not isinstance(self.scale, bool)
            if not (is_number and abs(self.scale) <= LARGEST_F32):
                raise InputError(f"scale must be a number that f32 holds, not {self.scale!r}")
            object.__setattr__(self, "scale", float(self.scale))
        largest = {"queries": MAX_HEIGHT // 2, "keys": MAX_HEIGHT // 2}
        for name, limit in (largest | {"batch": MAX_BATCH, "heads": MAX_BATCH}).items():
            if (value := getattr(self, name)) > limit:
                raise InputError(f"{name}={value} is over the largest, {limit}; split the problem")

    def reference(self, inputs: Mapping[str, Array], index: tuple[int, ...]) -> float:
        import numpy as np

        batch, head, query, column = index
        seen = query + 1 + self.keys - self.queries if self.causal else self.keys
        if seen <= 0:
            return 0.0
        shared = batch, head * (self.kv_heads or self.heads) // self.heads, slice(seen)
        scores = inputs["k"][shared].astype(float) @ inputs["q"][index[:3]].astype(float)
        scores *= self.head_dim**-0.5 if self.scale is None else self.scale
        weights = np.exp(scores - scores.max())
        return float(weights @ inputs["v"][shared][:, column].astype(float) / weights.sum())

    def __str__(self) -> str:
        """For example `1x4096x128 bf16, 32 heads on 8, causal`."""
        words = [f"{self.queries}x{self.keys}x{self.head_dim} {self.dtype}"]
        if self.batch > 1:
            words.append(f"batch {self.batch}")
        if self.heads > 1:
            shared = self.kv_heads not in (None, self.heads)
            words.append(f"{self.heads} heads" + (f" on {self.kv_heads}" if shared else ""))
        if self.scale is not None:
            words.append(f"scale {self.scale:g}")
        if self.causal:
            words.append("causal")
        return ", ".join(words)
