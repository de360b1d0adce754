"""The public functions, which check their arguments and join the layers below."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from xeschedule.payloads.problem import Problem

if TYPE_CHECKING:
    from mlir import ir

# A problem, a module, or the path of a module.
PayloadLike: TypeAlias = "Problem | ir.Module | str | Path"
# Some or all of the auto_* keys, or the path of a parameter file. The model chooses the rest.
ParamsLike: TypeAlias = Mapping[str, Any] | str | Path | None
