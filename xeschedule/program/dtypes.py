"""The types of scalars, spelled as MLIR spells them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"

FLOATS = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8}
INTEGERS = {"i1": 1, "i8": 1, "i16": 2, "i32": 4, "i64": 8, "index": 8}
ITEM_BYTES = FLOATS | INTEGERS  # in memory, where a boolean takes a byte


def numpy_type(dtype: str) -> np.dtype[Any]:
    import numpy as np

    if dtype == "bf16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    kind = "f" if dtype in FLOATS else "b" if dtype == "i1" else "i"
    return np.dtype(f"{kind}{ITEM_BYTES[dtype]}")
