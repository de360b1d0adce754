"""How well the estimate of matmuls predicts what it was not fitted to.

    python benchmarks/model_accuracy.py b70-gemm-sweep.csv b60-gemm.csv bmg-tilings.csv

Each fold refits from round starting values. On the B70 a fold is every workgroup tile of one aspect
ratio, and on the B60 it is a quarter of the pairs of N and K, with all their values of M.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from xeschedule.kinds.matmul.coefficients import FITTED

sys.path.insert(0, str(Path(__file__).parent.parent / "scripts"))
from fit_model import b580_timings, fit, read_arguments

FOLDS = 4
LEAST_FIRST_CHOICE, MOST_MEDIAN, MOST_90TH = 0.9, 0.06, 0.25


def families(sweep):
    columns = sweep.points.columns
    return np.round(np.log2(columns["wg_d1"] / columns["wg_d0"]))


def spread(errors):
    return np.quantile(abs(np.expm1(errors)), [0.5, 0.9])


def main():
    sweep, layers, tilings = read_arguments(__doc__)
    layers, small = layers.with_defaults(FITTED), (tilings, b580_timings())

    errors, family = np.zeros_like(sweep.seconds), families(sweep)
    for held in (family == each for each in np.unique(family)):
        errors[held] = sweep.rows(held).errors(fit(sweep.rows(~held), layers, *small))
    estimated = sweep.seconds * np.exp(errors)
    first, (median, tail) = sweep.seconds.min() / sweep.seconds[estimated.argmin()], spread(errors)
    print(
        f"B70, {len(errors)} tilings held out by aspect ratio: median error {median:.1%}, 90th "
        f"percentile {tail:.0%}, Spearman {spearmanr(estimated, sweep.seconds).statistic:.3f}; "
        f"the first choice reaches {first:.2f} of the best (at least {LEAST_FIRST_CHOICE})"
    )

    pairs, pair = np.unique(layers.sizes[:, 1:], axis=0, return_inverse=True)
    errors, fold = np.zeros_like(layers.seconds), np.random.default_rng(0).permutation(len(pairs))
    for held in (fold[pair] % FOLDS == each for each in range(FOLDS)):
        fitted = fit(sweep, layers.rows(~held), *small)
        errors[held] = layers.rows(held).with_defaults(fitted).errors(fitted)
    median, tail = spread(errors)
    print(
        f"B60, {len(errors)} layers held out by N and K: median error {median:.1%} (at most "
        f"{MOST_MEDIAN:.0%}), 90th percentile {tail:.0%} (at most {MOST_90TH:.0%})"
    )

    print("In the fit, as estimated / measured:")
    for timings in small:
        estimated = timings.seconds * np.exp(timings.errors(FITTED))
        times = (estimated / estimated[0], timings.seconds / timings.seconds[0])
        print(f"  {timings.problem}, against its first row:", *map("{:.2f}/{:.2f}".format, *times))
    return int(first < LEAST_FIRST_CHOICE or median > MOST_MEDIAN or tail > MOST_90TH)


if __name__ == "__main__":
    sys.exit(main())
