"""Fit the estimates of every kind to the times that `bench` measured on one device."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from xeschedule.bench.cases import Case
from xeschedule.bench.running import FORMAT
from xeschedule.errors import InputError, XeScheduleError
from xeschedule.kinds.fitting import fit
from xeschedule.kinds.registry import KINDS, kind_of
from xeschedule.outputs import naming, write_file
from xeschedule.params.documents import read_text
from xeschedule.params.problems import problems_of, read_problem
from xeschedule.params.record import Params
from xeschedule.params.space import Floats
from xeschedule.program.spec import KernelSpec
from xeschedule.targets import CALIBRATION_FORMAT, TARGETS, Coefficients, Target, calibration_file

FOLDS, MOST_CASES = 3, 500
PULL, STEPS = 0.05, 8  # A few dozen times cannot settle every coefficient.


@dataclass(frozen=True)
class Sample:
    spec: KernelSpec
    params: Params
    seconds: float
    spill_bytes: int


@dataclass(frozen=True)
class Accuracy:
    """Median errors of one group of coefficients, on times that they were not fitted to."""

    group: str
    samples: int
    before: float
    after: float | None  # None if there are too few times to hold any out

    @property
    def is_better(self) -> bool:
        return self.after is not None and self.after < self.before


def read_times(path: Path) -> tuple[Target, list[Sample]]:
    """The device, with the time of a launch that was measured on it, and its kernels' times."""
    again = "give the file that `xeschedule bench` wrote on a GPU"
    try:
        result = json.loads(read_text(path))
        if result["command"] != "bench":
            raise ValueError
        if result["format"] != FORMAT:
            raise InputError(
                f"{path} has format {result['format']!r}; upgrade xeschedule to read it"
            )
        timed = [
            each for each in result["cases"] if each["outcome"] == "ok" and each.get("seconds")
        ]
        if result["device"]["kind"] != "gpu" or not timed:
            raise InputError(f"{path} holds no GPU times; {again}")
        if result["device"]["target"] not in TARGETS:
            raise InputError(f"{path} is of a GPU that is none of the targets, so it has no model")
        if len(timed) > MOST_CASES:
            raise InputError(f"{path} has over {MOST_CASES} cases; {again}")
        target = TARGETS[result["device"]["target"]]
        if result["measured"]:
            launch = _positive(result["measured"]["launch_seconds"])
            target = replace(target, calibration=(("launch_seconds", launch),))
        return target, [_sample(each, f"{path}: ") for each in timed]
    except XeScheduleError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError(f"{path} holds no GPU times that can be read; {again}") from None


def calibrate(target: Target, samples: Sequence[Sample]) -> tuple[Target, list[Accuracy]]:
    """A group keeps the coefficients that it ships with, unless fitted ones predict better."""
    groups: dict[Coefficients, list[Sample]] = defaultdict(list)
    for sample in samples:
        groups[kind_of(sample.spec).coefficients].append(sample)
    calibrated, accuracies = target, []
    for shipped, own in groups.items():

        def fitted(training: Sequence[Sample], start: Coefficients = shipped) -> Coefficients:
            return fit(start, lambda c: _errors(training, target.calibrated(c)), PULL, STEPS)

        after = None
        if len(own) >= FOLDS:
            held = [own[fold::FOLDS] for fold in range(FOLDS)]
            trials = (fitted([each for each in own if each not in part]) for part in held)
            errors = map(_errors, held, map(target.calibrated, trials))
            after = _median(np.concatenate(list(errors)))
        before = _median(_errors(own, TARGETS[target.name]))
        accuracies.append(accuracy := Accuracy(shipped.group, len(own), before, after))
        if accuracy.is_better:
            calibrated = calibrated.calibrated(fitted(own))
    return calibrated, accuracies


def save(target: Target) -> Path:
    path = calibration_file(target.name)
    stored = {"format": CALIBRATION_FORMAT, "coefficients": dict(target.calibration)}
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, (json.dumps(stored, indent=2) + "\n").encode())
    return path


def _sample(case: dict[str, Any], where: str) -> Sample:
    subject = case.get("module") or read_problem(case["problem"], problems_of(KINDS), where)
    (dispatch,) = Case("", subject).payload().program.dispatches
    kind = kind_of(dispatch.spec)
    params = Params({key: case["params"][key] for key in kind.keys})
    if broken := kind.violations(dispatch.spec, params):
        raise InputError(where + broken[0])
    return Sample(dispatch.spec, params, _positive(case["seconds"]), abs(int(case["spill_bytes"])))


def _positive(value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError
    return float(value)


def _errors(samples: Sequence[Sample], target: Target) -> Floats:
    estimates = (kind_of(x.spec).estimate(x.spec, x.params, target, x.spill_bytes) for x in samples)
    return np.log([guess.seconds / x.seconds for guess, x in zip(estimates, samples, strict=True)])


def _median(errors: Floats) -> float:
    return float(np.median(abs(np.expm1(errors))))
