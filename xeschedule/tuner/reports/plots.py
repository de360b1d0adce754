"""The report's pictures, as SVG. No text of the user's goes into them."""

from __future__ import annotations

import io
import itertools
import math

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xeschedule.tuner.records import ProblemResult, Trial, unit

BLUE, ORANGE, RED, GREY = "#2b6cb0", "#dd6b20", "#c53030", "#718096"
COLUMNS = 4


def progress(result: ProblemResult) -> str:
    """Every trial's speed, and the best so far."""
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    axes = _plain(figure.subplots())
    worked = [trial for trial in result.trials if trial.worked]
    numbers, heights = [trial.number for trial in worked], list(map(_height, worked))
    best = list(itertools.accumulate(heights, max if result.best.tflops else min))
    axes.step(numbers, best, ORANGE, where="post", label="best so far")
    axes.scatter(numbers, heights, 14, BLUE, label="trial")
    if failed := [trial.number for trial in result.trials if not trial.worked]:
        axes.plot(failed, [0] * len(failed), "x", color=RED, clip_on=False, label="failed")
    if result.default and result.default.worked:
        axes.axhline(_height(result.default), color=GREY, linestyle=":", label="default")
    label = f"{unit(result.subject)}, {result.source}"
    axes.set(xlabel="trial", ylabel=label, ylim=(0, max(heights) * 1.08))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper", frameon=False)
    return _svg(figure)


def time_by_parameter(result: ProblemResult) -> str:
    """A panel for each parameter that varied. Empty when none did."""
    worked = [trial for trial in result.trials if trial.worked]
    keys = [key for key in result.best.params if len({trial.params[key] for trial in worked}) > 1]
    if not keys:
        return ""
    times = np.array([trial.seconds * 1e6 for trial in worked])
    ceiling = 1.5 * np.median(times)  # One spilling kernel would flatten all the rest.
    slow = times > ceiling
    rows = math.ceil(len(keys) / COLUMNS)
    figure = Figure(figsize=(10, 2.1 * rows + 0.2), layout="constrained")
    panels = figure.subplots(rows, COLUMNS, sharey=True, squeeze=False).ravel()
    spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(worked))
    for axes, key in zip(panels, keys, strict=False):
        values = sorted({trial.params[key] for trial in (*worked, result.best)})
        places = spread + np.array([values.index(trial.params[key]) for trial in worked])
        _plain(axes).scatter(places[~slow], times[~slow], 12, BLUE, alpha=0.6, linewidths=0)
        axes.plot(places[slow], [ceiling] * slow.sum(), "^", color=GREY, markersize=4)
        best = values.index(result.best.params[key]), result.best.seconds * 1e6
        axes.plot(*best, "*", color=ORANGE, markersize=11)
        axes.set_xticks(range(len(values)), map(str, values), rotation=90 * (len(values) > 7))
        axes.set_xlabel(key)
    for axes in panels[len(keys) :]:
        axes.remove()
    figure.supylabel(f"µs, {result.source}", fontsize="medium")
    return _svg(figure)


def _height(trial: Trial) -> float:
    return trial.tflops or trial.seconds * 1e6


def _plain(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    return axes


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "xeschedule"}):
        figure.savefig(text, format="svg", metadata=metadata)
    return "<svg" + text.getvalue().partition("<svg")[2]
