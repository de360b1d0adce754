"""A result in words: the closing table, and JSON."""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from xeschedule.params.record import PREFIX
from xeschedule.tuner.records import ProblemResult, Trial, unit
from xeschedule.tuner.results import TuneResult

SHOWN = 5  # rows of the closing table
WIDTH = 80
NOISE = 1.02  # the ratio by which two timings of one kernel may differ

Columns = dict[str, list[str]]  # the cells under each heading


def trial_columns(result: ProblemResult, trials: Sequence[Trial], heading: str) -> Columns:
    """Each one's number, with a star for the default, its figure or failure, and its parameters."""
    default = result.default and result.default.number
    columns = {
        "trial": [f"{t.number}*" if t.number == default else str(t.number) for t in trials],
        heading: [trial.figure for trial in trials],
    }
    groups = defaultdict(list)
    for knob in result.subject.kind.knobs:
        if any(trial.params[knob.name] != knob.off for trial in trials):
            stem = re.sub(r"_d\d$", "", knob.name).removeprefix(PREFIX)
            groups[knob.column or stem].append(knob.name)
    for name, keys in groups.items():
        rows = [[str(trial.params[key]) for key in keys] for trial in trials]
        is_tile = keys[0].endswith("_d0")
        columns[name] = ["x".join(row) if is_tile else "/".join(dict.fromkeys(row)) for row in rows]
    return columns


def leaders(result: ProblemResult, count: int) -> list[Trial]:
    """The fastest trials, and the default wherever it came."""
    trials = list(result.ranking[:count])
    default = result.default
    if default and all(trial.number != default.number for trial in trials):
        trials.append(default)
    return trials


def headline(result: ProblemResult) -> str:
    if not result.ranking:
        return "stopped by an error" if result.error else "no candidate worked"
    best, default = result.best, result.default
    text = f"best: {best.figure} {unit(result.subject)}, {result.source}"
    margin = NOISE if result.source == "measured" else 1
    if (
        result.subject.pinned
        and result.unpinned
        and result.unpinned.seconds * margin < best.seconds
    ):
        return f"{text}; the pins make it slower than no tuning"
    if not default or not default.worked:
        return text
    if default.number == best.number:
        return f"{text}; {result.default_name} was not beaten"
    times = "times" if best.tflops else "times as fast as"
    return f"{text}; {default.seconds / best.seconds:.3f} {times} {result.default_name}"


def duration(seconds: float) -> str:
    scale, name = next(
        (s, n) for s, n in ((1, "s"), (1e-3, "ms"), (1e-6, "us")) if s <= seconds or n == "us"
    )
    return f"{seconds / scale:#.4g} {name}"


def total(result: TuneResult) -> str:
    before, after, count = result.totals
    if not count:
        return "Total time: unknown, since no kernel has both a winner and a default that ran."
    part = "" if count == len(result.problems) else f" of {count} of {len(result.problems)} kernels"
    return (
        f"Total time{part}, {result.source}: {duration(before)} before tuning, "
        f"{duration(after)} after, {before / after:.3f} times as fast."
    )


def tally(result: ProblemResult) -> str:
    tried = f"{len(result.trials)} of {result.space_size} candidates tried"
    return f"{tried}: {result.outcomes}" if result.trials else tried


def closing_table(result: TuneResult) -> str:
    sections = ["\n".join(_section(each)) for each in result.by_share]
    if len(sections) > 1:
        shares = [f"{result.share(each):6.1%}  {each.subject.title}" for each in result.by_share]
        sections.append("\n".join([*shares, textwrap.fill(total(result), WIDTH)]))
    return "\n\n".join(sections)


def _section(result: ProblemResult) -> Iterable[str]:
    yield from (result.subject.title, f"{result.source} on {result.device}", tally(result))
    if result.ranking:
        columns = trial_columns(result, leaders(result, SHOWN), result.source)
        notes = [f"in {unit(result.subject)}"]
        if result.default:
            notes.append(f"* is {result.default_name}")
        # A column in which all agree gives way, from the right, until the table fits.
        for name in reversed(list(columns)[2:]):
            if len(_aligned(columns)[0]) > WIDTH and len(set(columns[name])) == 1:
                notes.append(f"{name} {columns.pop(name)[0]}")
        yield from ("", *_aligned(columns), textwrap.fill(f"({'; '.join(notes)})", WIDTH), "")
    yield from filter(None, [headline(result), result.remark])


def _aligned(columns: Columns) -> list[str]:
    cells = [[name, *column] for name, column in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    return ["  ".join(map(str.rjust, row, widths)) for row in zip(*cells, strict=True)]


def as_json(result: TuneResult) -> dict[str, Any]:
    """The main problem's keys at the top, and every problem's in `problems`."""
    before, after, _ = result.totals
    return {
        "format": 1,
        **_problem_json(result.main, result.share(result.main)),
        "total_seconds": {"before": before or None, "after": after or None},
        "interrupted": result.interrupted,
        "problems": [_problem_json(each, result.share(each)) for each in result.problems],
    }


def _problem_json(result: ProblemResult, share: float) -> dict[str, Any]:
    return {
        "source": result.source,
        "name": result.subject.name,
        "kind": result.subject.kind.name,
        "problem": result.subject.description,
        "launches": result.subject.launches,
        "share": share,
        "target": result.subject.target.name,
        "device": result.device,
        "study": result.study,
        "space_size": result.space_size,
        "best": _trial_json(result.best) if result.ranking else None,
        "default": _trial_json(result.default) if result.default else None,
        "unpinned_tflops": result.unpinned and result.unpinned.tflops,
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
        "seconds": trial.seconds if trial.worked else None,
        "tflops": trial.tflops,
        **{name: value for name, value in extras.items() if value},
    }
