"""An Optuna sampler that proposes only the untried rows of a table of legal points."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.trial import FrozenTrial

from xeschedule.params.knobs import Knob
from xeschedule.params.record import Params
from xeschedule.params.space import Floats, Space
from xeschedule.tuner.search.surrogate import expected_improvement, features, predict

Rows = NDArray[np.intp]

# These two bound the time that a choice takes, however large the study and the space.
MOST_REMEMBERED = 100
MOST_CANDIDATES = 900
NEIGHBOURS = 300  # of the candidates, those near the fastest trials
JITTER = 0.01  # of the guesses, by seed, so that different seeds break near ties differently


def distributions_of(knobs: Sequence[Knob]) -> dict[str, BaseDistribution]:
    return {knob.name: IntDistribution(knob.low, knob.high, log=knob.low > 0) for knob in knobs}


class LegalSampler(optuna.samplers.BaseSampler):
    """Takes the `openings`, the model's favourite, and then the greatest expected improvement.

    It minimises seconds, and `guesses` are the model's for each point. A choice depends only on the
    seed and the trials so far, so a resumed search goes on as it would have.
    """

    def __init__(
        self,
        knobs: Sequence[Knob],
        space: Space,
        guesses: Floats,
        openings: Sequence[Params],
        seed: int,
    ) -> None:
        table = space.table
        self._space, self._table, self._seed = space, table, seed
        self.openings = [space.index(each) for each in openings]
        self._favourite = int(guesses.argmin())
        jitter = np.random.default_rng(seed).normal(1, JITTER, len(table))
        self._guesses = guesses.min() / guesses * jitter  # as speeds, which have no long tail
        self._by_guess = np.argsort(-self._guesses, kind="stable")
        self._points = features(knobs, table).astype(np.float32)
        self._norms = (self._points**2).sum(axis=1)
        self._mix = np.random.default_rng(0).integers(2**62, size=len(knobs))
        hashes = table @ self._mix
        self._by_hash = np.argsort(hashes)
        self._hashes = hashes[self._by_hash]
        self._rows: dict[tuple[int, ...], int] = {}
        self._near: dict[int, Rows] = {}
        self.distributions = distributions_of(knobs)

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self.distributions

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return dict(self.propose(study.get_trials(deepcopy=False)))

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        raise ValueError(f"{param_name} is legal only together with the other parameters")

    def propose(self, trials: Sequence[FrozenTrial]) -> Params:
        return self._space[self._choose([trial for trial in trials if self.holds(trial.params)])]

    def holds(self, params: Mapping[str, int]) -> bool:
        return self._row(params) >= 0

    def untried(self, trials: Sequence[FrozenTrial]) -> NDArray[np.bool_]:
        mask = np.ones(len(self._table), dtype=bool)
        mask[[row for row in (self._row(trial.params) for trial in trials) if row >= 0]] = False
        return mask

    def _choose(self, trials: list[FrozenTrial]) -> int:
        untried = self.untried(trials)
        for row in (*self.openings, self._favourite):
            if untried[row]:
                return row
        random = np.random.default_rng([self._seed, len(trials)])
        done = sorted((t for t in trials if t.state.is_finished()), key=lambda t: -_speed(t))
        if len(done) > MOST_REMEMBERED:  # the best, and a sample of the rest
            half = MOST_REMEMBERED // 2
            done[half:] = [done[half + i] for i in random.permutation(len(done) - half)[:half]]
        running = [t for t in trials if not t.state.is_finished()]
        taken = np.array([self._row(trial.params) for trial in done + running])
        candidates = self._candidates(untried, taken[:4], random)
        rows = np.concatenate([taken, candidates])

        truth = np.array([_speed(trial) for trial in done])
        if (worked := truth > 0).any():
            truth /= truth.max()
            # A failure counts as slow. As zero, it would hide the fast points beside a spill.
            truth[~worked] = min(truth[worked].min(), 0.6)
        points = self._points[rows].astype(np.float64)
        mean, deviation = predict(points, self._guesses[rows], truth, len(taken))
        best = truth.max() if done else mean.max()
        return int(candidates[expected_improvement(mean, deviation, best).argmax()])

    def _candidates(
        self, untried: NDArray[np.bool_], leaders: Rows, random: np.random.Generator
    ) -> Rows:
        """All that is left, or a draw from it: near the leaders, and from the model's ranking."""
        left = self._by_guess[untried[self._by_guess]]
        if len(left) <= MOST_CANDIDATES:
            return left
        near = np.concatenate([self._neighbours(row) for row in leaders.tolist()])
        near = random.permutation(near[untried[near]])[:NEIGHBOURS]
        ranks = (len(left) * random.random(MOST_CANDIDATES - len(near)) ** 3).astype(np.intp)
        return np.unique(np.concatenate([near, left[ranks]]))

    def _neighbours(self, row: int) -> Rows:
        if row not in self._near:
            distances = self._norms - 2 * np.einsum("ij,j->i", self._points, self._points[row])
            self._near[row] = np.argpartition(distances, NEIGHBOURS)[:NEIGHBOURS].copy()
        return self._near[row]

    def _row(self, params: Mapping[str, int]) -> int:
        """Where they are in the table, or -1."""
        point = tuple(params.get(key, -1) for key in self._space.keys)
        if point not in self._rows:
            place = np.searchsorted(self._hashes, np.array(point) @ self._mix)
            row = int(self._by_hash[place % len(self._table)])
            self._rows[point] = row if tuple(self._table[row]) == point else -1
        return self._rows[point]


def _speed(trial: FrozenTrial) -> float:
    return 1 / trial.value if trial.value else 0.0
