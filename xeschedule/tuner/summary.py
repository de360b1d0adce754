"""A result in words: the closing table, and JSON."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from xeschedule.kinds.matmul.tiling import Params
from xeschedule.tuner.records import ProblemResult, Trial, TuneResult

SHOWN = 5  # rows of the closing table
NOISE = 1.02  # the ratio by which two timings of one kernel may differ
TILING_HEADINGS = ("wg", "sg", "k", "load A", "load B", "pref A", "pref B", "depth", "grf")


def tiling_cells(p: Params) -> list[str]:
    depth = f"{p.nb_prefetch}" + f"/{p.nb_prefetch_b}" * (p.nb_prefetch != p.nb_prefetch_b)
    return [
        f"{p.wg_d0}x{p.wg_d1}" + f" g{p.group_m}" * (p.group_m > 1),
        f"{p.sg_d0}x{p.sg_d1}",
        str(p.k),
        f"{p.load_a_d0}x{p.load_a_d1}",
        f"{p.load_b_d0}x{p.load_b_d1}",
        f"{p.prefetch_a_d0}x{p.prefetch_a_d1}",
        f"{p.prefetch_b_d0}x{p.prefetch_b_d1}",
        depth,
        str(p.grf),
    ]


def figure(tflops: float) -> str:
    """Four digits, which tell near candidates apart at any size."""
    return f"{tflops:#.4g}"


def trial_rows(result: ProblemResult, trials: Iterable[Trial]) -> list[list[str]]:
    """Each one's number, with a star for the default, its speed or failure, and its tiling."""
    default = result.default
    return [
        [
            f"{trial.number}" + "*" * bool(default and trial.number == default.number),
            figure(trial.speed) if trial.tflops else trial.outcome,
            *tiling_cells(trial.params),
        ]
        for trial in trials
    ]


def leaders(result: ProblemResult, count: int) -> list[list[str]]:
    """Rows for the fastest trials, and for the default wherever it came."""
    trials = list(result.ranking[:count])
    default = result.default
    if default and all(trial.number != default.number for trial in trials):
        trials.append(default)
    return trial_rows(result, trials)


def headline(result: ProblemResult) -> str:
    if not result.ranking:
        return "stopped by an error" if result.error else "no candidate worked"
    text = f"best: {figure(result.best.speed)} TFLOP/s, {result.source}"
    margin = NOISE if result.source == "measured" else 1
    if (result.unpinned_tflops or 0) > result.best.speed * margin:
        return f"{text}; the pins make it slower than no tuning"
    if result.default and result.default.tflops:
        if result.default.number == result.best.number:
            return f"{text}; {default_name(result)} was not beaten"
        ratio = result.best.speed / result.default.tflops
        return f"{text}; {ratio:.3f} times {default_name(result)}"
    return text


def default_name(result: ProblemResult) -> str:
    return "the pinned default" if result.pinned else "the default"


def tally(result: ProblemResult) -> str:
    tried = f"{len(result.trials)} of {result.space_size} candidates tried"
    return f"{tried}: {result.outcomes}" if result.trials else tried


def closing_table(result: TuneResult) -> str:
    return "\n\n".join("\n".join(_section(each)) for each in result.problems)


def _section(result: ProblemResult) -> list[str]:
    lines = [result.title, f"{result.source} on {result.device}", tally(result)]
    if result.ranking:
        headings = ["trial", result.source, *TILING_HEADINGS]
        lines += ["", *_aligned([headings, *leaders(result, SHOWN)])]
        star = f"; * is {default_name(result)}" if result.default else ""
        lines += [f"(in TFLOP/s{star})", ""]
    return [*lines, headline(result), *[result.remark] * bool(result.remark)]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]


def as_json(result: TuneResult) -> dict[str, Any]:
    """The main problem's keys at the top, and every problem's in `problems`."""
    return {
        "format": 1,
        **_problem_json(result.main),
        "interrupted": result.interrupted,
        "problems": [_problem_json(each) for each in result.problems],
    }


def _problem_json(result: ProblemResult) -> dict[str, Any]:
    return {
        "source": result.source,
        "name": result.name,
        "problem": str(result.problem),
        "target": result.target.name,
        "device": result.device,
        "study": result.study,
        "space_size": result.space_size,
        "best": _trial_json(result.best) if result.ranking else None,
        "default": _trial_json(result.default) if result.default else None,
        "unpinned_tflops": result.unpinned_tflops,
        "remark": result.remark,
        "error": result.complaint if result.error else None,
        "trials": [_trial_json(trial) for trial in result.trials],
    }


def _trial_json(trial: Trial) -> dict[str, Any]:
    extras = {"detail": trial.detail, "reproduce": trial.reproduce, "counted": dict(trial.counted)}
    return {
        "number": trial.number,
        "params": dict(trial.params),
        "outcome": trial.outcome,
        "tflops": trial.tflops,
        **{name: value for name, value in extras.items() if value},
    }
