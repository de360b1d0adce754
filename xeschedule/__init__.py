"""MLIR schedules, verified kernels and tuning for linalg and PyTorch on Intel Xe2 GPUs.

The names in `__all__` are the public interface; the submodules are not. Each is imported when it
is first used, so that importing the package loads neither MLIR, LLVM, OpenCL nor Optuna.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from xeschedule.errors import (
    CompileError,
    InputError,
    MissingToolError,
    UnsupportedError,
    WrongResultError,
    XeScheduleError,
)
from xeschedule.kinds.attention.problem import Attention
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.reduction.problem import LayerNorm, RMSNorm, Softmax
from xeschedule.schedule.stages import STAGE_NAMES as STAGES
from xeschedule.version import __version__

if TYPE_CHECKING:
    from xeschedule.api.estimates import estimate
    from xeschedule.api.kernels import compile, load, to_device
    from xeschedule.api.lowering import build_payload, lower
    from xeschedule.api.schedules import Schedule, apply_schedule, get_schedule_module
    from xeschedule.tuner.api import tune

__all__ = [
    "STAGES",
    "Attention",
    "CompileError",
    "InputError",
    "LayerNorm",
    "Matmul",
    "MissingToolError",
    "RMSNorm",
    "Schedule",
    "Softmax",
    "UnsupportedError",
    "WrongResultError",
    "XeScheduleError",
    "__version__",
    "apply_schedule",
    "build_payload",
    "compile",
    "estimate",
    "get_schedule_module",
    "load",
    "lower",
    "to_device",
    "tune",
]

_HOMES = {
    "Schedule": "api.schedules",
    "apply_schedule": "api.schedules",
    "build_payload": "api.lowering",
    "compile": "api.kernels",
    "estimate": "api.estimates",
    "get_schedule_module": "api.schedules",
    "load": "api.kernels",
    "lower": "api.lowering",
    "to_device": "api.kernels",
    "tune": "tuner.api",
}

if not TYPE_CHECKING:  # Type checkers should still catch a misspelt name.

    def __getattr__(name: str) -> Any:
        if name == "torch":
            return importlib.import_module("xeschedule.torch")
        if name not in _HOMES:
            raise AttributeError(f"module 'xeschedule' has no attribute {name!r}")
        return getattr(importlib.import_module(f"xeschedule.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
