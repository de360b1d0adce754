"""A Gaussian process over how far the cost model's guess is from what was measured."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from xeschedule.params.knobs import Knob
from xeschedule.params.space import Floats, Ints

NOISE = 0.02  # of a timing, as a share of the best
ROUGHNESS = 0.15  # the share of the model's error that no neighbour has too
OFFSET = 0.3  # the deviation of the error that all points have alike


class Hyperparameters(NamedTuple):
    amplitude: float  # the deviation of the model's error, as a share of the best
    length_scale: float  # in doublings: how far apart two points can be and still err alike
    prior: float  # the deviation of the slope of truth on guess, which is expected to be 1


# The one that explains the measurements best is used, so a misleading model loses its say.
GRID = [Hyperparameters(*each) for each in product((0.15, 0.08, 0.3), (3.0, 6.0), (0.4, 2.0))]


def features(knobs: Sequence[Knob], table: Ints) -> Floats:
    """Coordinates in which near points are expected to differ from the model alike."""
    return np.log2(np.maximum(table, 0.25)) * np.array([knob.weight for knob in knobs])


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

    def system(hyper: Hyperparameters, rows: int, columns: int) -> Floats:
        """Covariances, by a Matérn 3/2 kernel and a straight line, and then the residual."""
        far = distance[:rows, :columns] / hyper.length_scale
        line = OFFSET**2 + hyper.prior**2 * np.outer(trend[:rows], trend[:columns])
        noise = (NOISE**2 + (ROUGHNESS * hyper.amplitude) ** 2) * np.eye(rows, columns)
        covariance = hyper.amplitude**2 * (1 + far) * np.exp(-far) + line + noise
        return np.column_stack([covariance, residual[:rows]])

    hyper = GRID[0]
    if known > 2:
        each = _whiten(np.stack([system(hyper, known, known) for hyper in GRID]))
        surprise = 0.5 * each[:, :, -1] ** 2 + np.log(each.diagonal(axis1=1, axis2=2))
        hyper = GRID[surprise.sum(axis=1).argmin()]
    (white,) = _whiten(system(hyper, taken, len(x))[None])
    cross = white[:, taken:-1]
    mean = level + trend[taken:] + np.einsum("ij,i->j", cross[:known], white[:known, -1])
    prior = OFFSET**2 + (hyper.prior * trend[taken:]) ** 2 + hyper.amplitude**2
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
