"""Fit the estimate of attention to times on an Arc Pro B60, and test it on rows held out.

    python benchmarks/attention_model.py b60-attention.csv

The CSV has batch, heads, kv_heads, head_dim, queries, keys and us, for causal attention in bf16.
Each fold refits from round starting values, without the fold's combinations of heads and head size.
The times are of another library's kernels, and stand beside the estimate for our defaults.
"""

import argparse
import csv
import dataclasses
import sys
from pathlib import Path

import numpy as np

from xeschedule import Attention
from xeschedule.kinds import fitting
from xeschedule.kinds.attention.builders import program_of
from xeschedule.kinds.attention.cost import FITTED, AttentionCoefficients, Model
from xeschedule.kinds.attention.defaults import choose
from xeschedule.kinds.attention.rules import KEYS
from xeschedule.kinds.attention.shape import Shape, shape_of_attention
from xeschedule.params.space import Space
from xeschedule.targets import TARGETS

TARGET = TARGETS["b60"]
LEAST_MICROSECONDS = 100  # Shorter times belong to the host.
FOLDS, MOST_ERROR = 4, 0.15
START = AttentionCoefficients(
    instruction_cycles=1, workgroup_cycles=1000, column_cycles=10, bandwidth_share=0.9, overlap=2
)


def read(path):
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if float(row["us"]) > LEAST_MICROSECONDS]
    seconds = np.array([float(row.pop("us")) * 1e-6 for row in rows])
    sizes = ({name: int(value) for name, value in row.items()} for row in rows)
    return [Attention(**each, dtype="bf16", causal=True) for each in sizes], seconds


def defaults(shapes, coefficients):
    return Space.of(
        KEYS, (choose(each, TARGET.calibrated(coefficients), {}, True) for each in shapes)
    )


def stacked(shapes):
    """One shape of arrays, so that the model takes every row at once."""
    return Shape(*map(np.array, zip(*map(dataclasses.astuple, shapes), strict=True)))


def fit(shapes, params, seconds):
    shape = stacked(shapes)

    def errors(trial):
        return np.log(Model(shape, params, TARGET.calibrated(trial)).seconds() / seconds)

    return fitting.fit(START, errors, pull=0)


def estimates(shapes, coefficients):
    return Model(
        stacked(shapes), defaults(shapes, coefficients), TARGET.calibrated(coefficients)
    ).seconds()


def report(name, errors):
    print(
        f"{name:<24} {len(errors):>5} rows, median error {np.median(errors):5.1%}, "
        f"90th percentile {np.quantile(errors, 0.9):4.0%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", type=Path, metavar="CSV")
    problems, seconds = read(parser.parse_args().timings)
    shapes = np.array([shape_of_attention(program_of(p).dispatches[0].spec) for p in problems])
    params = defaults(shapes, START)
    print(f"FITTED = {fit(shapes, params, seconds)}")

    models = [(p.heads, p.kv_heads, p.head_dim) for p in problems]
    distinct, model_of_row = np.unique(models, axis=0, return_inverse=True)
    fold_of_row = np.random.default_rng(0).permutation(len(distinct))[model_of_row] % FOLDS
    errors = np.zeros_like(seconds)
    for held in (fold_of_row == fold for fold in range(FOLDS)):
        fitted = fit(shapes[~held], params.rows(~held), seconds[~held])
        errors[held] = abs(estimates(shapes[held], fitted) / seconds[held] - 1)
    is_decode = np.array([p.queries == 1 for p in problems])
    report("held out", errors)
    report("  decode", errors[is_decode])
    report("  prefill", errors[~is_decode])
    report("shipped coefficients", abs(estimates(shapes, FITTED) / seconds - 1))
    return int(np.median(errors) > MOST_ERROR)


if __name__ == "__main__":
    sys.exit(main())
