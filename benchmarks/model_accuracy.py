"""How well the cost model predicts tilings that it was not fitted to, and published timings.

Each fold refits the model from round starting values, without the fold's tilings. All K tiles
and prefetch distances of a pair of workgroup and subgroup tiles are in one fold.
"""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from xeschedule.kinds.matmul.cost import estimate, estimate_table
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.params.space import Floats, Space
from xeschedule.targets import TARGETS

sys.path.insert(0, str(Path(__file__).parent.parent / "scripts"))
from fit_model import B580, B580_TIMINGS, SWEEP, b580_points, fit, read_sweep

# Microseconds by M, at N·K near 4096² (vllm-project/vllm-xpu-kernels, pull request 294).
B60_TIMINGS = {1: "75-81", 16: "75-81", 64: "75-81", 128: "85", 256: "118", 512: "235"}


def cross_validate(points: Space, tflops: Floats, folds: int, seed: int) -> Floats:
    tiles = np.stack([points.columns[name] for name in ("wg_d0", "wg_d1", "sg_d0", "sg_d1")]).T
    tilings, tiling_of_row = np.unique(tiles, axis=0, return_inverse=True)
    fold_of_row = np.random.default_rng(seed).permutation(len(tilings))[tiling_of_row] % folds
    predicted = np.zeros_like(tflops)
    for fold in range(folds):
        held = fold_of_row == fold
        fitted = fit(points.rows(~held), tflops[~held])
        predicted[held] = estimate_table(SWEEP[0], points.rows(held), SWEEP[1], fitted)
    return predicted


def report(name: str, predicted: Floats, tflops: Floats) -> bool:
    rank = spearmanr(predicted, tflops).statistic
    errors = abs(predicted / tflops - 1)
    loss = 1 - tflops[predicted.argmax()] / tflops.max()
    print(
        f"  {name:<28} Spearman {rank:.3f}, median error {np.median(errors):.1%}, "
        f"90th percentile {np.quantile(errors, 0.9):.0%}, first choice {loss:.1%} under the best"
    )
    return bool(rank >= 0.9 and np.median(errors) <= 0.15 and loss <= 0.1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, metavar="CSV")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=5, help="how many ways to cut the folds")
    args = parser.parse_args()
    points, tflops = read_sweep(args.sweep)

    print(f"B70 sweep, {len(points)} rows (targets: 0.90, 15% and 10%)")
    met = [
        report(f"held out, seed {seed}", cross_validate(points, tflops, args.folds, seed), tflops)
        for seed in range(args.seeds)
    ]
    report("shipped coefficients", estimate_table(SWEEP[0], points, SWEEP[1]), tflops)

    print("B580 at 4096^3, in TFLOP/s (in the fit)")
    for name, params, published in zip(B580_TIMINGS, *b580_points(), strict=True):
        estimated = estimate(B580[0], params, B580[1]).tflops
        print(f"  {name:<28} estimated {estimated:5.1f}, published {published}")

    print("B60 at N = K = 4096 with default parameters, in microseconds (not in the fit)")
    slowest = 0.0
    for m, published in B60_TIMINGS.items():
        problem = Matmul(m, 4096, 4096, out_dtype="f16", accumulate=False)
        start = time.perf_counter()
        params = choose(problem, TARGETS["b60"], {})
        slowest = max(slowest, time.perf_counter() - start)
        result = estimate(problem, params, TARGETS["b60"])
        micros = result.seconds * 1e6
        print(f"  M = {m:<24} estimated {micros:5.0f}, published {published} ({result.bound})")
    print(f"Choosing those parameters took at most {slowest * 1e3:.0f} ms")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
