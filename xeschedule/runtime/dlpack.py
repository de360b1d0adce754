"""Other libraries' arrays as NumPy's, through DLPack and with no copy."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from xeschedule.program.dtypes import Array, numpy_type

_HOST_DEVICES = (1, 3)  # kDLCPU, and pinned memory
_UNSIGNED, _BFLOAT = 1, 4
_TYPE_CODE_AT = {b"dltensor": 20, b"dltensor_versioned": 52}  # bytes into a capsule's structure

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def from_dlpack(value: Any) -> Array:
    if value.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise ValueError("it lies on another device; move it to the CPU first")
    # PyTorch exports no tensor that needs gradients, and drops a negation that it has put off.
    for method in ("detach", "resolve_neg"):
        if hasattr(value, method):
            value = getattr(value, method)()
    relabelled = _Relabelled(value)
    array = np.from_dlpack(relabelled)
    return array.view(numpy_type("bf16")) if relabelled.is_bf16 else array


class _Relabelled:
    """NumPy refuses bf16, so it is shown 16-bit integers."""

    def __init__(self, value: Any) -> None:
        self.value, self.is_bf16 = value, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.value.__dlpack__(**options)
        name = _name_of(capsule)
        code = ctypes.c_uint8.from_address(_pointer_of(capsule, name) + _TYPE_CODE_AT[name])
        if code.value == _BFLOAT:
            code.value, self.is_bf16 = _UNSIGNED, True
        return capsule
