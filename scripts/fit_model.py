"""Fit the estimate of matmuls, and print FITTED for xeschedule/kinds/matmul/coefficients.py.

    python scripts/fit_model.py b70-gemm-sweep.csv b60-gemm.csv bmg-tilings.csv

The first has auto_* columns and tflops, for 8192x4096x1536 without accumulation. The second has m,
n, k and us, for linear layers in bf16. The third has auto_* columns and ms, for 4096^3 in f16.
"""

from __future__ import annotations

import argparse
import copy
import csv
import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xeschedule.kinds import fitting
from xeschedule.kinds.matmul.coefficients import MatmulCoefficients
from xeschedule.kinds.matmul.cost import estimate_table
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.knobs import KEYS
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.params.space import Floats, Space
from xeschedule.targets import TARGETS, Target

# Round figures to start from. The fit is drawn to them only where the data says nothing.
START = MatmulCoefficients(
    packed_bytes=128,
    message_cycles=2,
    free_messages=0.2,
    l2_bytes=64,
    lopsided=0.1,
    latency_cycles=500,
    stall_cycles=1000,
    reserved_registers=16,
    spill_cycles=4,
    core_overlap=4,
    memory_overlap=4,
    write_cost=1,
    conflicts=0.5,
    refetch=0.5,
    cache_share=0.5,
    drift=0.5,
    exposed_output=0.5,
    sustained_bandwidth=0.9,
    sustained_clock=1,
)
LEAST_MICROSECONDS = 100  # Shorter times on the B60 belong to the host.
LINEAR: dict[str, Any] = {
    "dtype": "bf16",
    "out_dtype": "bf16",
    "accumulate": False,
    "transpose_b": True,
}

# The sweep has neither distance 0 nor a choice of messages. These timings have both
# (intel/mlir-extensions, pull request 1172). Their tiles are our assumption.
B580_TILES = {"wg_d0": 256, "wg_d1": 256, "sg_d0": 32, "sg_d1": 64, "k": 32}
DPAS_SIZED = {"load_a_d0": 8, "load_a_d1": 16, "load_b_d0": 16, "load_b_d1": 16}
DPAS_SIZED |= {"prefetch_a_d0": 8, "prefetch_a_d1": 16, "prefetch_b_d0": 8, "prefetch_b_d1": 16}
B580_TFLOPS = [
    ({"nb_prefetch": 0}, 65.0),
    ({"nb_prefetch": 1}, 89.4),
    ({"nb_prefetch": 3}, 89.9),
    ({"nb_prefetch": 1, **DPAS_SIZED}, 83.5),
]


@dataclass(frozen=True)
class Timings:
    """Rows of one problem but for its sizes, on one device."""

    problem: Matmul
    target: Target
    sizes: NDArray[np.int64]  # m, n and k, of each row
    points: Space
    seconds: Floats
    weight: int = 1  # the times that each row counts
    is_relative: bool = False  # whether only the ratios of its times can be trusted

    def rows(self, which: Any) -> Timings:
        sizes, points, seconds = self.sizes[which], self.points.rows(which), self.seconds[which]
        return dataclasses.replace(self, sizes=sizes, points=points, seconds=seconds)

    def errors(self, coefficients: MatmulCoefficients) -> Floats:
        """The logarithms of estimated over measured times."""
        problem = copy.copy(self.problem)  # With arrays for sizes, all rows are priced at once.
        vars(problem).update(zip("mnk", self.sizes.T, strict=True))
        speed = estimate_table(problem, self.points, self.target.calibrated(coefficients))
        errors = np.log(problem.flops / speed / 1e12 / self.seconds)
        return errors - np.median(errors) if self.is_relative else errors

    def with_defaults(self, coefficients: MatmulCoefficients) -> Timings:
        """For times whose tiles are not known: they are taken to be as good as ours."""
        target = self.target.calibrated(coefficients)
        problems = (dataclasses.replace(self.problem, m=m, n=n, k=k) for m, n, k in self.sizes)
        return dataclasses.replace(
            self, points=Space.of(KEYS, (choose(p, target, {}) for p in problems))
        )


def read_sweep(path: Path) -> Timings:
    problem, rows = Matmul(8192, 4096, 1536, accumulate=False), _read(path)
    seconds = [problem.flops / 1e12 / row.pop("tflops") for row in rows]
    return _of_tilings(problem, "b70", rows, seconds)


def read_tilings(path: Path) -> Timings:
    problem, rows = Matmul(4096, 4096, 4096, out_dtype="f16", accumulate=False), _read(path)
    seconds = [row.pop("ms") / 1e3 for row in rows]
    return dataclasses.replace(
        _of_tilings(problem, "b580", rows, seconds), weight=8, is_relative=True
    )


def read_layers(path: Path, every: int) -> Timings:
    """One row in `every`, since choosing the default of each takes longer than the fit."""
    rows = [row for row in _read(path) if row["us"] > LEAST_MICROSECONDS][::every]
    sizes = np.array([[row[axis] for axis in "mnk"] for row in rows], np.int64)
    seconds = np.array([row["us"] / 1e6 for row in rows])
    timings = Timings(Matmul(1, 1, 1, **LINEAR), TARGETS["b60"], sizes, Space.of(KEYS, []), seconds)
    return dataclasses.replace(timings, weight=2).with_defaults(START)


def b580_timings() -> Timings:
    problem = Matmul(4096, 4096, 4096)
    rows = [{f"auto_{k}": v for k, v in (B580_TILES | own).items()} for own, _ in B580_TFLOPS]
    seconds = [problem.flops / 1e12 / tflops for _, tflops in B580_TFLOPS]
    return dataclasses.replace(_of_tilings(problem, "b580", rows, seconds), weight=16)


def fit(*timings: Timings) -> MatmulCoefficients:
    def errors(trial: MatmulCoefficients) -> Floats:
        return np.concatenate([np.tile(each.errors(trial), each.weight) for each in timings])

    return fitting.fit(START, errors)


def _read(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [{key: float(x) for key, x in row.items()} for row in csv.DictReader(file)]


def _of_tilings(problem: Matmul, name: str, rows: list[dict[str, Any]], seconds: Any) -> Timings:
    """Each row is completed as xs.estimate completes it."""
    target, given = TARGETS[name], ({key: int(x) for key, x in row.items()} for row in rows)
    points = Space.of(KEYS, [choose(problem, target, each, strict=False) for each in given])
    sizes = np.tile([problem.m, problem.n, problem.k], (len(rows), 1))
    return Timings(problem, target, sizes, points, np.array(seconds))


def read_arguments(description: str | None) -> tuple[Timings, Timings, Timings]:
    """The sweep, the linear layers and the tilings that the command line names."""
    parser = argparse.ArgumentParser(description=description)
    for name in ("sweep", "layers", "tilings"):
        parser.add_argument(name, type=Path, metavar=f"{name.upper()}.csv")
    parser.add_argument("--every", type=int, default=5, help="take one layer in so many")
    args = parser.parse_args()
    return read_sweep(args.sweep), read_layers(args.layers, args.every), read_tilings(args.tilings)


def main() -> None:
    sweep, layers, tilings = read_arguments(__doc__)
    others = sweep, tilings, b580_timings()
    # The defaults depend on the coefficients, so they are chosen once more.
    fitted = fit(layers.with_defaults(fit(layers, *others)), *others)
    lines = [f"    {name}={value:g}," for name, value in vars(fitted).items()]
    print("FITTED = MatmulCoefficients(", *lines, ")", sep="\n")


if __name__ == "__main__":
    main()
