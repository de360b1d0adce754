"""Fit the cost model to the B70 sweep, and print FITTED for xeschedule/model/coefficients.py.

The CSV has some auto_* columns and tflops, for 8192x4096x1536 without accumulation.
"""

from __future__ import annotations

import argparse
import csv
import dataclasses
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares  # type: ignore[import-untyped]

from xeschedule.kinds.matmul.coefficients import Coefficients
from xeschedule.kinds.matmul.cost import estimate_table
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.knobs import KEYS
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.params.space import Floats, Space
from xeschedule.targets import TARGETS

SWEEP = Matmul(8192, 4096, 1536, accumulate=False), TARGETS["b70"]

# Round figures to start from. The fit is drawn to them only where the data says nothing.
START = Coefficients(
    packed_bytes=128,
    message_cycles=4,
    l2_bytes=64,
    refetch=0.5,
    cache_share=0.5,
    latency_cycles=500,
    stall_cycles=1000,
    reserved_registers=16,
    spill_cycles=4,
    core_overlap=4,
    memory_overlap=2,
    exposed_output=0.5,
)
FRACTIONS = ("refetch", "cache_share", "exposed_output")

# The sweep has neither distance 0 nor a choice of messages. These timings have both
# (intel/mlir-extensions, pull request 1172). Their tiles are our assumption.
B580 = Matmul(4096, 4096, 4096), TARGETS["b580"]
B580_TILES = {"wg_d0": 256, "wg_d1": 256, "sg_d0": 32, "sg_d1": 64, "k": 32}
DPAS_SIZED = {"load_a_d0": 8, "load_a_d1": 16, "load_b_d0": 16, "load_b_d1": 16}
DPAS_SIZED |= {"prefetch_a_d0": 8, "prefetch_a_d1": 16, "prefetch_b_d0": 8, "prefetch_b_d1": 16}
B580_TIMINGS = {
    "no prefetch": ({"nb_prefetch": 0}, 65.0),
    "distance 1": ({"nb_prefetch": 1}, 89.4),
    "distance 3": ({"nb_prefetch": 3}, 89.9),
    "DPAS-sized messages": ({"nb_prefetch": 1, **DPAS_SIZED}, 83.5),
}
B580_WEIGHT = 8  # rows of the sweep that each counts for


def read_sweep(path: Path) -> tuple[Space, Floats]:
    """Each row completed as xs.estimate completes it, and its TFLOP/s."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    tflops = np.array([float(row.pop("tflops")) for row in rows])
    given = [{key: int(value) for key, value in row.items()} for row in rows]
    return Space.of(KEYS, [choose(*SWEEP, each, strict=False) for each in given]), tflops


def b580_points() -> tuple[Space, Floats]:
    given = [
        {f"auto_{name}": value for name, value in (B580_TILES | values).items()}
        for values, _ in B580_TIMINGS.values()
    ]
    tflops = np.array([tflops for _, tflops in B580_TIMINGS.values()])
    return Space.of(KEYS, [choose(*B580, each) for each in given]), tflops


def fit(points: Space, tflops: Floats) -> Coefficients:
    """Robust least squares on the logarithms, so that a few cliffs do not bend the rest."""
    start = np.log(dataclasses.astuple(START))
    upper = [0 if name in FRACTIONS else np.inf for name in dataclasses.asdict(START)]
    extra, extra_tflops = b580_points()

    def residuals(logs: Floats) -> Floats:
        trial = Coefficients(*np.exp(logs))
        sweep = np.log(estimate_table(SWEEP[0], points, SWEEP[1], trial) / tflops)
        b580 = np.log(estimate_table(B580[0], extra, B580[1], trial) / extra_tflops)
        return np.concatenate([sweep, *[b580] * B580_WEIGHT, 0.02 * (logs - start)])

    result = least_squares(residuals, start, bounds=(-np.inf, upper), loss="soft_l1", f_scale=0.05)
    return Coefficients(*(float(f"{value:.3g}") for value in np.exp(result.x)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, metavar="CSV")
    fitted = fit(*read_sweep(parser.parse_args().sweep))
    lines = [f"    {name}={value:g}," for name, value in dataclasses.asdict(fitted).items()]
    print("FITTED = Coefficients(", *lines, ")", sep="\n")


if __name__ == "__main__":
    main()
