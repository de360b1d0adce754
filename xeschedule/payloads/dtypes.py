"""NumPy's types for ours."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from xeschedule.payloads.program import Buffer

Array = NDArray[Any]

NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
}


def allocated_data(constant: Buffer) -> Array:
    """A constant's elements as they lie in device memory: dense, and with their padding."""
    data = np.asarray(constant.data, order="C").reshape(constant.shape)
    if not constant.padded_shape:
        return data
    padded = np.zeros(constant.padded_shape, data.dtype)
    padded[..., : constant.shape[-1]] = data
    return padded
