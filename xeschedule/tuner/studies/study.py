"""An Optuna study that several processes may fill, and that any of them may leave at any time."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial

from xeschedule.errors import InputError
from xeschedule.params.record import Params
from xeschedule.tuner.records import Evaluation, Trial
from xeschedule.tuner.search.sampler import LegalSampler, distributions_of
from xeschedule.tuner.studies.format1 import old_trials
from xeschedule.tuner.studies.storage import Database
from xeschedule.tuner.subjects import Subject

FORMAT = 2
NOTES = [field.name for field in fields(Evaluation)]  # a trial's user attributes


@dataclass(frozen=True)
class Claim:
    """A trial that this process is running."""

    trial_id: int
    params: Params


class Study:
    """Every trial of one kernel under one `key`. A running trial's lock is held by its process.

    A search sees those in its `sampler`'s space, whichever search made them. A trial that timed out
    under a shorter `deadline` is run again, and the new one takes its place.
    """

    sampler: LegalSampler

    def __init__(
        self,
        database: Database,
        subject: Subject,
        source: str,
        key: Mapping[str, Any],
        deadline: float = 0,
    ) -> None:
        from xeschedule.codegen.compiler import compiler_version

        self.held_by_peers = 0  # unfinished trials, as of the last claim
        self.last_read: list[Trial] = []  # what `trials` gave last
        self._database, self._storage, self._deadline = database, database.storage, deadline
        self._distributions = distributions_of(subject.kind.knobs)
        self._mine: set[int] = set()
        self._records: dict[int, Trial] = {}
        kernel = {"kernel": subject.spec.digest, "knobs": subject.kind.keys}
        key = {
            **kernel,
            "target": subject.target.name,
            "source": source,
            **key,
            "compiler": compiler_version(),
        }
        with database.alone():
            self._open(subject, key)

    def _open(self, subject: Subject, key: Mapping[str, Any]) -> None:
        """The digest in its name finds it. The rest of that is for people, and may have changed."""
        storage, studies = self._storage, self._storage.get_all_studies()
        mark = f" [{hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:12]}]"
        found = next((each for each in studies if each.study_name.endswith(mark)), None)
        if found:
            self.name, facts = found.study_name, found.user_attrs
            self._id = storage.get_study_id_from_name(self.name)
        else:
            title = f"{subject.title[:300]}: {key['source']} on {key['device']}"
            self.name, facts = title[:480] + mark, {}
            self._id = storage.create_new_study([StudyDirection.MINIMIZE], self.name)
        if "format" not in facts:
            metric = [f"seconds, {key['source']}"]
            storage.set_study_system_attr(self._id, "study:metric_names", metric)
            about = {
                "name": subject.name,
                "problem": subject.description,
                "kind": subject.kind.name,
            }
            for name, value in {**about, **key, "format": FORMAT}.items():
                storage.set_study_user_attr(self._id, name, value)
        elif facts["format"] != FORMAT:
            raise InputError(
                f"the study at {self._database.shown} has format {facts['format']}, and this "
                f"release reads up to {FORMAT}; upgrade xeschedule, or name another study"
            )
        known = {Params(trial.params) for trial in self._stored()}
        for params, evaluation in old_trials(storage, studies, subject, key):
            if params not in known:
                known.add(params)
                self._add(params, evaluation)

    def claim(self, size: int) -> Claim | None:
        """An unfinished trial that nobody runs, or else a new one, until `size` are taken.

        The sampler's openings are tried even if other searches have filled the study.
        """
        with self._database.alone():
            trials = [trial for trial in self._stored() if self.sampler.holds(trial.params)]
            idle = self._requeue_orphans(trials)
            hurried = [trial for trial in trials if self._was_hurried(trial)]
            untried = self.sampler.untried(trials)
            if len(trials) - len(idle) - len(hurried) >= size:
                if not untried[self.sampler.openings].any():
                    return None
                idle = hurried = []
            if idle:
                trial_id, params = self._id_of(idle[0]), self._params(idle[0])
                self._storage.set_trial_state_values(trial_id, TrialState.RUNNING)
            elif hurried or untried.any():
                # Study.ask would store one parameter at a time, and a kill would leave half.
                params = self._params(hurried[0]) if hurried else self.sampler.propose(trials)
                trial_id = self._create(params, state=TrialState.RUNNING)
            else:
                return None
            self._database.locks.acquire(trial_id + 1, wait=True)
            self._mine.add(trial_id)
            return Claim(trial_id, params)

    def once(self, params: Params, evaluate: Callable[[Params], Evaluation]) -> Evaluation:
        """The evaluation of a candidate outside the space, which is kept like any other."""
        if held := next((trial for trial in self.every_trial() if trial.params == params), None):
            return held
        evaluation = evaluate(params)
        with self._database.alone():
            self._add(params, evaluation)
        return evaluation

    def _add(self, params: Params, evaluation: Evaluation) -> None:
        state, value = _state_and_value(evaluation)
        self._create(params, state=state, value=value, user_attrs=_notes(evaluation))

    def _create(self, params: Params, **rest: Any) -> int:
        trial = create_trial(params=dict(params), distributions=self._distributions, **rest)
        return self._storage.create_new_trial(self._id, trial)

    def _stored(self) -> list[FrozenTrial]:
        """The last trial of each candidate. Those that plain Optuna added are not ours."""
        latest = {
            tuple(map(trial.params.get, self._distributions)): trial
            for trial in self._storage.get_all_trials(self._id, deepcopy=False)
            if trial.distributions == self._distributions
            and ("outcome" in trial.user_attrs or not trial.state.is_finished())
        }
        return sorted(latest.values(), key=lambda trial: trial.number)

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
            for name, value in _notes(evaluation).items():
                self._storage.set_trial_user_attr(claim.trial_id, name, value)
            self._let_go(claim.trial_id, *_state_and_value(evaluation))

    def put_back(self, claim: Claim) -> None:
        with self._database.alone():
            self._let_go(claim.trial_id, TrialState.WAITING)

    def give_back(self) -> None:
        """Leave this process's unfinished trials waiting for whoever comes next."""
        with self._database.alone():
            for trial in self._storage.get_all_trials(self._id, False, [TrialState.RUNNING]):
                if (trial_id := self._id_of(trial)) in self._mine:
                    self._let_go(trial_id, TrialState.WAITING)

    def overrule(self, number: int, evaluation: Evaluation) -> None:
        """Record what was found later. Optuna never changes a finished trial."""
        with self._database.alone():
            self._storage.set_study_user_attr(self._id, f"overruled {number}", _notes(evaluation))

    def trials(self) -> list[Trial]:
        """The finished trials in this search's space, of every process."""
        every = self.every_trial()
        if hasattr(self, "sampler"):
            self.last_read = [trial for trial in every if self.sampler.holds(trial.params)]
        return self.last_read

    def every_trial(self) -> list[Trial]:
        with self._database.alone():
            stored = [trial for trial in self._stored() if trial.state.is_finished()]
            later = self._storage.get_study_user_attrs(self._id)
        for trial in stored:
            notes = later.get(f"overruled {trial.number}")
            if notes or trial.number not in self._records:
                own = {k: v for k, v in (notes or trial.user_attrs).items() if k in NOTES}
                record = Trial(**own, number=trial.number, params=self._params(trial))
                self._records[trial.number] = record
        return [self._records[trial.number] for trial in stored]

    def _params(self, trial: FrozenTrial) -> Params:
        return Params({key: trial.params[key] for key in self._distributions})

    def _let_go(self, trial_id: int, state: TrialState, value: float | None = None) -> None:
        self._storage.set_trial_state_values(trial_id, state, None if value is None else [value])
        self._database.locks.release(trial_id + 1)
        self._mine.discard(trial_id)

    def _id_of(self, trial: FrozenTrial) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._id, trial.number)


def _notes(evaluation: Evaluation) -> dict[str, Any]:
    values = {name: getattr(evaluation, name) for name in NOTES}
    return {name: value for name, value in values.items() if value and value != math.inf}


def _state_and_value(evaluation: Evaluation) -> tuple[TrialState, float | None]:
    return (
        (TrialState.COMPLETE, evaluation.seconds) if evaluation.worked else (TrialState.FAIL, None)
    )
