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
from xeschedule.kinds.matmul.tiling import KEYS, Params
from xeschedule.tuner.records import Evaluation, Trial
from xeschedule.tuner.sampler import LegalSampler
from xeschedule.tuner.storage import Database

FORMAT = 1
NOTES = ("outcome", "detail", "reproduce", "binary", "counted", "deadline")  # user attributes


@dataclass(frozen=True)
class Claim:
    """A trial that this process is running."""

    trial_id: int
    params: Params


class Study:
    """Trials that `key` makes comparable. A running trial's lock is held by its process.

    A trial that timed out under a shorter `deadline` is run again, and the new one takes its place.
    """

    def __init__(
        self,
        database: Database,
        title: str,
        key: Mapping[str, Any],
        sampler: LegalSampler,
        deadline: float = 0,
    ) -> None:
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        self.name = f"{title} [{digest[:12]}]"
        self.held_by_peers = 0  # unfinished trials, as of the last claim
        self._database, self._storage, self._sampler = database, database.storage, sampler
        self.last_read: list[Trial] = []  # what `trials` gave last
        self._deadline = deadline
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
            trials = self._stored()
            idle = self._requeue_orphans(trials)
            hurried = [trial for trial in trials if self._was_hurried(trial)]
            if len(trials) - len(idle) - len(hurried) >= size:
                return None
            if idle:
                trial_id, params = self._id_of(idle[0]), idle[0].params
                self._storage.set_trial_state_values(trial_id, TrialState.RUNNING)
            elif hurried or self._sampler.untried(trials).any():
                # Study.ask would store one parameter at a time, and a kill would leave half.
                space = self._sampler.distributions
                params = hurried[0].params if hurried else self._sampler.propose(trials)
                trial = create_trial(state=TrialState.RUNNING, params=params, distributions=space)
                trial_id = self._storage.create_new_trial(self._id, trial)
            else:
                return None
            self._database.locks.acquire(trial_id + 1, wait=True)
            self._mine.add(trial_id)
            return Claim(trial_id, _params(params))

    def _stored(self) -> list[FrozenTrial]:
        """The last trial of each candidate. Those that plain Optuna added are not ours."""
        ours = filter(self._is_ours, self._study.get_trials(deepcopy=False))
        latest = {tuple(map(trial.params.get, KEYS)): trial for trial in ours}
        return sorted(latest.values(), key=lambda trial: trial.number)

    def _is_ours(self, trial: FrozenTrial) -> bool:
        if trial.state.is_finished():
            return "outcome" in trial.user_attrs and trial.params.keys() == set(KEYS)
        return trial.distributions == self._sampler.distributions and self._sampler.holds(trial)

    def _was_hurried(self, trial: FrozenTrial) -> bool:
        record = self._records.get(trial.number)
        return bool(record and record.outcome == "timeout" and record.deadline < self._deadline)

    def _requeue_orphans(self, trials: list[FrozenTrial]) -> list[FrozenTrial]:
        """Put back what dead processes were running. Returns all that wait."""
        idle, self.held_by_peers = [], 0
        for trial in trials:
            if trial.state.is_finished() or (trial_id := self._id_of(trial)) in self._mine:
                continue
            if trial.state == TrialState.WAITING:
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

    def put_back(self, claim: Claim) -> None:
        with self._database.alone():
            self._let_go(claim.trial_id, TrialState.WAITING)

    def give_back(self) -> None:
        """Leave this process's unfinished trials waiting for whoever comes next."""
        with self._database.alone():
            for trial in self._study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
                if (trial_id := self._id_of(trial)) in self._mine:
                    self._let_go(trial_id, TrialState.WAITING)

    def overrule(self, number: int, evaluation: Evaluation) -> None:
        """Record what was found later. Optuna never changes a finished trial."""
        with self._database.alone():
            self._study.set_user_attr(f"overruled {number}", asdict(evaluation))

    def trials(self) -> list[Trial]:
        """The finished trials, of every process."""
        with self._database.alone():
            stored = self._stored()
            later = self._study.user_attrs
        for trial in stored:
            if notes := later.get(f"overruled {trial.number}"):
                self._keep(trial, notes)
            elif trial.number not in self._records and trial.state.is_finished():
                notes = {name: trial.user_attrs[name] for name in NOTES if name in trial.user_attrs}
                self._keep(trial, {**notes, "tflops": trial.value})
        self.last_read = [self._records[t.number] for t in stored if t.number in self._records]
        return self.last_read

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
