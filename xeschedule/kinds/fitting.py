"""Fit the coefficients of a kind's estimate to times."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from xeschedule.params.space import Floats

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

C = TypeVar("C", bound="DataclassInstance")
NOISE = 0.05  # An error beyond this counts less than its square, so that a cliff bends nothing.
LEAST_PULL = 0.02


def fraction() -> Any:
    """A coefficient that is at most 1."""
    return dataclasses.field(metadata={"most": 1})


def fit(start: C, errors: Callable[[C], Floats], pull: float = LEAST_PULL, steps: int = 40) -> C:
    """Robust least squares. `errors` gives the logarithms of estimated over true times.

    Where those say nothing, a coefficient stays near `start`, the more so the greater `pull`.
    """
    from scipy.optimize import least_squares

    upper = np.log([field.metadata.get("most", np.inf) for field in dataclasses.fields(start)])
    first = np.minimum(np.log(dataclasses.astuple(start)), upper - 1e-3)

    def residuals(logs: Floats) -> Floats:
        return np.concatenate([errors(type(start)(*np.exp(logs).tolist())), pull * (logs - first)])

    found = least_squares(
        residuals, first, bounds=(-np.inf, upper), loss="cauchy", f_scale=NOISE, max_nfev=steps
    )
    return type(start)(*(float(f"{value:.3g}") for value in np.exp(found.x)))
