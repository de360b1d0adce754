"""A Gaussian process over how far the cost model's guess is from what was measured."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from xeschedule.params.record import KEYS

Floats = NDArray[np.float64]

NOISE = 0.02  # of a timing, as a share of the best
TRUST = 0.5  # the deviation of the slope of truth on guess, which is expected to be 1
# The residual's deviation, as a share of the best, and its reach, in doublings. The pair that
# explains the measurements best is used, so a misleading model leads to a wider search.
SCALES = [(height, reach) for height in (0.06, 0.15, 0.4) for reach in (2.0, 4.0)]

_TILING = ("auto_wg_d0", "auto_wg_d1", "auto_sg_d0", "auto_sg_d1", "auto_k", "auto_grf")


def features(table: NDArray[np.integer]) -> Floats:
    """Coordinates in which near points are expected to differ from the model alike."""
    column = dict(zip(KEYS, np.log2(np.maximum(table, 0.25)).T, strict=True))
    wg_d0, wg_d1, sg_d0, sg_d1 = (column[key] for key in _TILING[:4])
    weight = {key: 1.0 if key in _TILING else 0.5 if "nb_" in key else 0.25 for key in KEYS}
    derived = [wg_d0 + wg_d1 - sg_d0 - sg_d1, sg_d0 + sg_d1]  # subgroups, and accumulators
    return np.stack([*(weight[key] * column[key] for key in KEYS), *derived], axis=1)


def squared_distances(x: Floats, y: Floats) -> Floats:
    return np.maximum((x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T, 0)


def predict(x: Floats, guess: Floats, truth: Floats, taken: int) -> tuple[Floats, Floats]:
    """The mean and deviation at the rows of `x` from `taken` on.

    The first rows were measured as `truth`. The rest of those taken are still running: they
    leave the mean alone and narrow the deviation, which keeps parallel trials apart.
    """
    known = len(truth)
    distance = np.sqrt(3 * squared_distances(x[:taken], x))
    centred = guess - guess[:known].mean() if known else guess
    residual = truth - guess[:known]
    residual -= residual.mean() if known else 0

    def covariance(scales: tuple[float, float], rows: slice, columns: slice) -> Floats:
        height, reach = scales
        far = distance[rows, columns] / reach
        trend = 0.1 + TRUST**2 * np.outer(centred[rows], centred[columns])
        return trend + height**2 * (1 + far) * np.exp(-far)

    def factor(scales: tuple[float, float], size: int) -> Floats:
        own = covariance(scales, slice(size), slice(size))
        return np.linalg.cholesky(own + (NOISE**2 + (0.15 * scales[0]) ** 2) * np.eye(size))

    def evidence(scales: tuple[float, float]) -> float:
        lower = factor(scales, known)
        return -0.5 * (np.linalg.solve(lower, residual) ** 2).sum() - np.log(lower.diagonal()).sum()

    scales = max(SCALES, key=evidence) if known > 2 else SCALES[2]
    whiten = np.linalg.inv(factor(scales, taken))
    cross = whiten @ covariance(scales, slice(taken), slice(taken, None))
    level = truth.mean() if known else 0
    mean = level + centred[taken:] + cross[:known].T @ (whiten[:known, :known] @ residual)
    variance = 0.1 + (TRUST * centred[taken:]) ** 2 + scales[0] ** 2 - (cross * cross).sum(0)
    return mean, np.sqrt(np.maximum(variance, 1e-12))


def expected_improvement(mean: Floats, deviation: Floats, best: float) -> Floats:
    z = (mean - best) / deviation
    below = np.array([0.5 * math.erfc(-each / math.sqrt(2)) for each in z.tolist()])
    return deviation * (z * below + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))
