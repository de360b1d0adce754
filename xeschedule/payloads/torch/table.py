"""The table of ATen ops. PyTorch's own decompositions turn most others into these."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

F = TypeVar("F", bound=Callable[..., Any])

# A lowering takes a `Call` and then the op's own arguments, and gives a node for each result.
# The keys are such as "aten.view.default", or "aten.add" for every overload.
LOWERINGS: dict[str, Callable[..., Any]] = {}

# The core ops that need no lowering of their own.
_DECOMPOSED = """
    _adaptive_avg_pool2d _batch_norm_no_update _log_softmax _native_batch_norm_legit
    _native_batch_norm_legit_functional _native_batch_norm_legit_no_training _softmax addmv elu gelu
    hardtanh index_select isinf linalg_vector_norm native_group_norm native_layer_norm
"""


def lowers(*names: str) -> Callable[[F], F]:
    def register(lowering: F) -> F:
        for name in names:
            LOWERINGS[name if name.startswith("prims.") else f"aten.{name}"] = lowering
        return lowering

    return register


def lowering_of(op: object) -> Callable[..., Any] | None:
    return LOWERINGS.get(str(op)) or LOWERINGS.get(str(op).rpartition(".")[0])


def decompositions() -> dict[Any, Callable[..., Any]]:
    """None takes apart an op of the table, so attention stays whole and in 16 bits."""
    more = get_decompositions([getattr(torch.ops.aten, name) for name in _DECOMPOSED.split()])
    every = {**core_aten_decompositions(), **more}
    return {op: function for op, function in every.items() if not lowering_of(op)}
