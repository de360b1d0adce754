"""An Optuna study that several processes may fill, and that any of them may leave at any time."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from xeschedule.errors import InputError
from xeschedule.params.record import KEYS, Params
from xeschedule.tuner.records import Evaluation, Trial
from xeschedule.tuner.sampler import LegalSampler
from xeschedule.tuner.storage import Database

FORMAT = 1
NOTES = ("outcome", "detail", "reproduce", "binary", "counted")  # a trial's user attributes


@dataclass(frozen=True)
class Claim:
    """A trial that this process is running."""

    trial_id: int
    params: Params


class Study:
    """Trials that `key` makes comparable. A running trial's lock is held by its process."""

    def __init__(
        self, database: Database, title: str, key: Mapping[str, Any], sampler: LegalSampler
    ) -> None:
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        self.name = f"{title} [{digest[:12]}]"
        self.held_by_peers = 0  # unfinished trials, as of the last claim
        self._database, self._storage, self._sampler = database, database.storage, sampler
        self._mine: set[int] = set()
        self._records: dict[int, Trial] = {}
        with database.alone():
            self._study = optuna.create_study(
                storage=self._storage,
                sampler=sampler,
                study_name=self.name,
                direction="maximize",
                load_if_exists=True,
            )
            self._id = self._storage.get_study_id_from_name(self.name)
            found = self._study.user_attrs.get("format")
            if found is None:
                for name, value in {**key, "format": FORMAT}.items():
                    self._study.set_user_attr(name, value)
            elif found != FORMAT:
                raise InputError(
                    f"the study at {database.shown} has format {found}, and this release reads "
                    f"format {FORMAT}; upgrade xeschedule, or name another study"
                )

    def claim(self, size: int) -> Claim | None:
        """An unfinished trial that nobody runs, or else a new one, until `size` are taken."""
        with self._database.alone():
            trials = self._study.get_trials(deepcopy=False)
            idle = self._requeue_orphans(trials)
            if len(trials) - len(idle) >= size:
                return None
            if idle:
                trial_id, params = self._id_of(idle[0]), idle[0].params
                self._storage.set_trial_state_values(trial_id, TrialState.RUNNING)
            elif self._sampler.untried(trials).any():
                # Study.ask would store one parameter at a time, and a kill would leave half.
                space = self._sampler.distributions
                draft = create_trial(state=TrialState.RUNNING)
                params = self._sampler.sample_relative(self._study, draft, space)
                trial = create_trial(state=TrialState.RUNNING, params=params, distributions=space)
                trial_id = self._storage.create_new_trial(self._id, trial)
            else:
                return None
            self._database.locks.acquire(trial_id + 1, wait=True)
            self._mine.add(trial_id)
            return Claim(trial_id, _params(params))

    def _requeue_orphans(self, trials: list[FrozenTrial]) -> list[FrozenTrial]:
        """Put back what dead processes were running. Returns all that wait."""
        idle, self.held_by_peers = [], 0
        for trial in trials:
            if trial.state.is_finished() or (trial_id := self._id_of(trial)) in self._mine:
                continue
            if not trial.params:  # as `optuna ask` or the dashboard can leave one
                self._storage.set_trial_state_values(trial_id, TrialState.FAIL)
            elif trial.state == TrialState.WAITING:
                idle.append(trial)
            elif self._database.locks.acquire(trial_id + 1):
                self._let_go(trial_id, TrialState.WAITING)
                idle.append(trial)
            else:
                self.held_by_peers += 1
        return idle

    def finish(self, claim: Claim, evaluation: Evaluation) -> None:
        with self._database.alone():
            for name in NOTES:
                if value := getattr(evaluation, name):
                    self._storage.set_trial_user_attr(claim.trial_id, name, value)
            state = TrialState.FAIL if evaluation.tflops is None else TrialState.COMPLETE
            self._let_go(claim.trial_id, state, evaluation.tflops)

    def give_back(self) -> None:
        """Leave this process's unfinished trials waiting for whoever comes next."""
        with self._database.alone():
            for trial in self._study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
                if (trial_id := self._id_of(trial)) in self._mine:
                    self._let_go(trial_id, TrialState.WAITING)

    def overrule(self, number: int, evaluation: Evaluation) -> None:
        """Record a failure found later. Optuna never changes a finished trial."""
        with self._database.alone():
            self._study.set_user_attr(f"overruled {number}", asdict(evaluation))

    def trials(self) -> list[Trial]:
        """The finished trials, of every process."""
        with self._database.alone():
            stored = self._study.get_trials(deepcopy=False)
            later = self._study.user_attrs
        for trial in stored:
            if notes := later.get(f"overruled {trial.number}"):
                self._keep(trial, notes)
            elif trial.number not in self._records and trial.state.is_finished():
                notes = {name: trial.user_attrs[name] for name in NOTES if name in trial.user_attrs}
                if "outcome" in notes:
                    self._keep(trial, {**notes, "tflops": trial.value})
        return [self._records[number] for number in sorted(self._records)]

    def _keep(self, trial: FrozenTrial, notes: Mapping[str, Any]) -> None:
        record = Trial(**notes, number=trial.number, params=_params(trial.params))
        self._records[trial.number] = record

    def _let_go(self, trial_id: int, state: TrialState, value: float | None = None) -> None:
        self._storage.set_trial_state_values(trial_id, state, None if value is None else [value])
        self._database.locks.release(trial_id + 1)
        self._mine.discard(trial_id)

    def _id_of(self, trial: FrozenTrial) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._id, trial.number)


def _params(values: Mapping[str, int]) -> Params:
    return Params(*(values[key] for key in KEYS))
