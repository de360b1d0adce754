"""How soon the search nears the best of a recorded sweep, and how long it takes to choose.

    python benchmarks/search_quality.py b70-gemm-sweep.csv b60-gemm.csv bmg-tilings.csv

Each seed holds out half of the workgroups' aspect ratios, fits the model without them, and searches
among them.
"""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import optuna

from xeschedule.driver.jobs import Entry, Job
from xeschedule.driver.loading import load_payload
from xeschedule.kinds.matmul.knobs import KEYS, KNOBS
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.params.request import Request
from xeschedule.params.space import Floats, Space
from xeschedule.targets import TARGETS
from xeschedule.tuner.records import timed
from xeschedule.tuner.search.sampler import LegalSampler
from xeschedule.tuner.studies.storage import Database
from xeschedule.tuner.studies.study import Study
from xeschedule.tuner.subjects import subjects_of

sys.path.insert(0, str(Path(__file__).parent.parent / "scripts"))
from fit_model import Timings, b580_timings, fit, read_arguments
from model_accuracy import families

TRIALS, SEEDS, NEAR = 5, 10, 0.95
SWEPT = ("auto_wg_d0", "auto_wg_d1", "auto_sg_d0", "auto_sg_d1", "auto_k", "auto_nb_prefetch")
# Each search takes the space, the model's guesses, the true speeds and a seed; it gives its finds.
Search = Callable[[Space, Floats, Floats, int], list[float]]


def ours(space: Space, guesses: Floats, speeds: Floats, seed: int) -> list[float]:
    sampler = LegalSampler(KNOBS, space, 1 / guesses, [], seed)
    study = optuna.create_study(sampler=sampler, direction="minimize")
    for _ in range(TRIALS):
        trial = study.ask(sampler.distributions)
        study.tell(trial, 1 / speeds[space.index(trial.params)])
    return [speeds[space.index(trial.params)] for trial in study.trials]


def model_order(space: Space, guesses: Floats, speeds: Floats, seed: int) -> list[float]:
    return speeds[np.argsort(-guesses)[:TRIALS]].tolist()


def random_search(space: Space, guesses: Floats, speeds: Floats, seed: int) -> list[float]:
    return np.random.default_rng(seed).permutation(speeds)[:TRIALS].tolist()


def tpe(space: Space, speeds: Floats, seed: int, snap: bool) -> list[float]:
    """Without `snap`, a point outside the table is pruned for free, and a repeat costs a trial."""
    table = space.table[:, [KEYS.index(key) for key in SWEPT]]
    axes = [np.unique(column) for column in table.T]
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed), direction="maximize")
    rows: list[int] = []
    while len(rows) < TRIALS and len(study.trials) < 20 * TRIALS:
        trial = study.ask()
        point = [
            axis[trial.suggest_int(key, 0, len(axis) - 1)]
            for key, axis in zip(SWEPT, axes, strict=True)
        ]
        distances = (np.log2(table / point) ** 2).sum(axis=1)
        if snap:
            distances[rows] = np.inf
        elif distances.min() > 0:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            continue
        rows.append(int(distances.argmin()))
        study.tell(trial, speeds[rows[-1]])
    return speeds[rows].tolist()


SEARCHES: dict[str, Search] = {
    "xeschedule": ours,
    "the model's order": model_order,
    "random": random_search,
    "plain TPE": lambda space, _, speeds, seed: tpe(space, speeds, seed, snap=False),
    "TPE, nearest untried": lambda space, _, speeds, seed: tpe(space, speeds, seed, snap=True),
}


def held_out(sweep: Timings, others: list[Timings], seed: int) -> tuple[Space, Floats, Floats]:
    ratios, ratio_of_row = np.unique(families(sweep), return_inverse=True)
    is_held = np.random.default_rng(seed).permutation(len(ratios))[ratio_of_row] % 2 == 0
    held, fitted = sweep.rows(is_held), fit(sweep.rows(~is_held), *others)
    return held.points, np.exp(-held.errors(fitted)) / held.seconds, 1 / held.seconds


def misled(
    space: Space, guesses: Floats, speeds: Floats, seed: int
) -> tuple[Space, Floats, Floats]:
    """Made-up speeds that peak at a row from the lower half of the model's ranking."""
    logs = np.log2(space.table[:, [KEYS.index(key) for key in SWEPT]])
    peak = np.random.default_rng(seed).choice(np.argsort(guesses)[: len(space) // 2])
    return space, guesses, speeds**0.3 / (1 + 0.15 * ((logs - logs[peak]) ** 2).sum(axis=1))


def compare(title: str, cases: list[tuple[Space, Floats, Floats]]) -> int:
    """Returns the number of seeds in which our search came near."""
    print(f"{title}: seeds within 5% in {TRIALS} trials, median trials to it, worst gap")
    hits = {}
    for name, search in SEARCHES.items():
        found = [np.array(search(*case, s)) / case[2].max() for s, case in enumerate(cases)]
        firsts = [
            (each >= NEAR).argmax() + 1 if each.max(initial=0) >= NEAR else np.inf for each in found
        ]
        hits[name] = int(np.isfinite(firsts).sum())
        gap = 1 - min(each.max(initial=0) for each in found)
        print(f"  {name:<22} {hits[name]:2}/{len(cases)} {np.median(firsts):6.1f} {gap:7.1%}")
    return hits["xeschedule"]


def choosing(place: Path | None) -> list[float]:
    """Milliseconds to take the next trial, around trials 50 and 500, on made-up speeds."""
    job, target = Job((Entry("", load_payload(Matmul(4096, 4096, 4096))),)), TARGETS["b580"]
    (subject,) = subjects_of(job, target, Request())
    space = subject.kind.space(subject.spec, target, {})
    guesses = subject.kind.seconds(subject.spec, space, target)
    random, times = np.random.default_rng(0), []
    with closing(Database(place)) as database:
        study = Study(database, subject, "estimated", {"device": target.name})
        study.sampler = LegalSampler(KNOBS, space, guesses, [], 0)
        for _ in range(510):
            start = time.perf_counter()
            claim = study.claim(510)
            times.append(time.perf_counter() - start)
            assert claim is not None
            seconds = guesses[space.index(claim.params)] / random.uniform(0.8, 1)
            study.finish(claim, timed(subject, seconds))
    medians = [1e3 * statistics.median(times[at - 10 : at + 10]) for at in (50, 500)]
    where = "choosing" if place is None else "choosing, and Optuna's write to SQLite"
    print(f"  {len(space)} points, {where}: {medians[0]:.0f} ms and {medians[1]:.0f} ms")
    return medians


def main() -> int:
    sweep, *others = read_arguments(__doc__)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    cases = [held_out(sweep, [*others, b580_timings()], seed) for seed in range(SEEDS)]
    hits = compare("Held-out tilings", cases)
    compare("A misleading model", [misled(*case, seed) for seed, case in enumerate(cases)])
    print("At trials 50 and 500 (target for choosing: 50 ms)")
    slowest = max(choosing(None))
    with tempfile.TemporaryDirectory() as folder:
        choosing(Path(folder) / "study.db")
    return 0 if hits >= 0.9 * SEEDS and slowest < 50 else 1


if __name__ == "__main__":
    sys.exit(main())
