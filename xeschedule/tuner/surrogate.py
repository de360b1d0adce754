"""A Gaussian process over how far the cost model's guess is from what was measured."""

from __future__ import annotations

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xeschedule.kinds.matmul.tiling import KEYS

Floats = NDArray[np.float64]

NOISE = 0.02  # of a timing, as a share of the best
ROUGHNESS = 0.15  # the share of the model's error that no neighbour has too
OFFSET = 0.3  # the deviation of the error that all points have alike


class Belief(NamedTuple):
    """How wrong the model is."""

    height: float  # the deviation of its error, as a share of the best
    reach: float  # in doublings: how far apart two points can be and still err alike
    doubt: float  # the deviation of the slope of truth on guess, which is expected to be 1


# The one that explains the measurements best is used, so a misleading model loses its say.
BELIEFS = [Belief(*each) for each in product((0.15, 0.08, 0.3), (3.0, 6.0), (0.4, 2.0))]

_TILING = ("auto_wg_d0", "auto_wg_d1", "auto_sg_d0", "auto_sg_d1", "auto_k", "auto_grf")


def features(table: NDArray[np.integer]) -> Floats:
    """Coordinates in which near points are expected to differ from the model alike."""
    column = dict(zip(KEYS, np.log2(np.maximum(table, 0.25)).T, strict=True))
    wg_d0, wg_d1, sg_d0, sg_d1 = (column[key] for key in _TILING[:4])
    weight = {key: 1.0 if key in _TILING else 0.5 if "nb_" in key else 0.25 for key in KEYS}
    derived = [wg_d0 + wg_d1 - sg_d0 - sg_d1, sg_d0 + sg_d1]  # subgroups, and accumulators
    return np.stack([*(weight[key] * column[key] for key in KEYS), *derived], axis=1)


def predict(x: Floats, guess: Floats, truth: Floats, taken: int) -> tuple[Floats, Floats]:
    """The mean and deviation at the rows of `x` from `taken` on.

    The first rows were measured as `truth`. The rest of those taken are still running: they
    leave the mean alone and narrow the deviation, which keeps parallel trials apart.
    """
    known = len(truth)
    norms = (x * x).sum(axis=1)
    squares = norms[:taken, None] + norms - 2 * np.einsum("if,jf->ij", x[:taken], x)
    distance = np.sqrt(3 * np.maximum(squares, 0))
    trend = guess - guess[:known].mean() if known else guess
    level = truth.mean() if known else 0.0
    residual = np.pad(truth - level - trend[:known], (0, taken - known))

    def system(belief: Belief, rows: int, columns: int) -> Floats:
        """Covariances, by a Matérn 3/2 kernel and a straight line, and then the residual."""
        far = distance[:rows, :columns] / belief.reach
        line = OFFSET**2 + belief.doubt**2 * np.outer(trend[:rows], trend[:columns])
        noise = (NOISE**2 + (ROUGHNESS * belief.height) ** 2) * np.eye(rows, columns)
        covariance = belief.height**2 * (1 + far) * np.exp(-far) + line + noise
        return np.column_stack([covariance, residual[:rows]])

    belief = BELIEFS[0]
    if known > 2:
        each = _whiten(np.stack([system(belief, known, known) for belief in BELIEFS]))
        surprise = 0.5 * each[:, :, -1] ** 2 + np.log(each.diagonal(axis1=1, axis2=2))
        belief = BELIEFS[surprise.sum(axis=1).argmin()]
    (white,) = _whiten(system(belief, taken, len(x))[None])
    cross = white[:, taken:-1]
    mean = level + trend[taken:] + np.einsum("ij,i->j", cross[:known], white[:known, -1])
    prior = OFFSET**2 + (belief.doubt * trend[taken:]) ** 2 + belief.height**2
    return mean, np.sqrt(np.maximum(prior - (cross * cross).sum(axis=0), 1e-12))


def _whiten(systems: Floats) -> Floats:
    """Turn each [K | B] into [Lᵀ | L⁻¹B] in place, where K = LLᵀ. Below the diagonal is left over.

    This file keeps clear of BLAS and LAPACK, whose threads spin while they wait for each other.
    With compilers on every core, that made a choice up to a hundred times slower.
    """
    for j in range(systems.shape[1]):
        row = systems[:, j, j:] - np.einsum("bi,bik->bk", systems[:, :j, j], systems[:, :j, j:])
        systems[:, j, j:] = row / np.sqrt(row[:, :1])
    return systems


def expected_improvement(mean: Floats, deviation: Floats, best: float) -> Floats:
    z = (mean - best) / deviation
    below = np.array([0.5 * math.erfc(-each / math.sqrt(2)) for each in z.tolist()])
    return deviation * (z * below + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))
