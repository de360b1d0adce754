"""The report of a tuning run, as a page."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from pathlib import Path

from xeschedule.outputs import write_file
from xeschedule.pages import page, table, tag
from xeschedule.tuner.records import ProblemResult, unit
from xeschedule.tuner.reports.summary import (
    duration,
    headline,
    leaders,
    tally,
    total,
    trial_columns,
)
from xeschedule.tuner.results import TuneResult

MEANING = {
    "measured": "Every figure was measured on the device.",
    "estimated": "Every figure was estimated by the cost model. No kernel was timed.",
    "replayed": "Every figure was replayed from a recorded table. No kernel was timed.",
}
PLOTTED = 12  # kernels, those with the largest shares; a plot takes up to a second


def write_report(result: TuneResult, path: Path) -> None:
    problems = result.by_share
    shares = {
        "kernel": [each.subject.title for each in problems],
        "launches": [str(each.subject.launches) for each in problems],
        "trials": [str(len(each.trials)) for each in problems],
        "before": [duration(each.before) if each.before else "none" for each in problems],
        "after": [duration(each.after) if each.after else "none" for each in problems],
        "share": [f"{result.share(each):.1%}" for each in problems],
    }
    parts = [f"<p><b>{escape(total(result))}</b></p>", table(shares, "shares")]
    parts.append(tag("p", MEANING[result.source], "source"))
    if result.interrupted:
        parts.append(tag("p", "The search was interrupted. This is the best so far."))
    for place, each in enumerate(problems):
        parts += _section(each, place < PLOTTED)
    write_file(path, page("xeschedule tuning report", parts))


def _section(result: ProblemResult, plotted: bool) -> Iterator[str]:
    heading, pinned = f"{unit(result.subject)}, {result.source}", result.subject.pinned
    yield tag("h2", result.subject.title)
    yield f"<p><b>{escape(headline(result))}</b><br>{escape(result.remark)}</p>"
    if result.error:
        yield tag("p", f"Error: {result.complaint}", "source")
    facts = [f"Device: {result.device}", f"Study: {result.study}", tally(result)]
    if pinned:
        facts.append("Pinned: " + ", ".join(f"{k}={v}" for k, v in pinned.items()))
    yield f'<p class="quiet">{"<br>".join(map(escape, facts))}</p>'
    if result.ranking:
        yield tag("h3", "Fastest candidates")
        yield table(trial_columns(result, leaders(result, 10), heading))
        if result.default:
            yield tag("p", f"* is {result.default_name}.", "quiet")
        if plotted:
            yield from _plots(result)
        yield "<details><summary>The winner's parameters</summary>"
        yield tag("pre", "\n".join(f"{key}: {value}" for key, value in result.best.params.items()))
        yield "</details>"
    if failed := [trial for trial in result.trials if not trial.worked]:
        yield f"<details><summary>Failures ({len(failed)}), and how to reproduce them</summary>"
        for trial in failed:
            yield tag("p", f"Trial {trial.number}, {trial.outcome}: {trial.detail}")
            yield tag("pre", trial.reproduce) if trial.reproduce else ""
        yield "</details>"
    yield "<details><summary>All trials</summary>"
    yield table(trial_columns(result, result.trials, heading))
    yield "</details>"


def _plots(result: ProblemResult) -> Iterator[str]:
    from xeschedule.tuner.reports import plots  # Matplotlib takes a second to load.

    yield tag("h3", "Progress")
    yield f'<div class="scroll">{plots.progress(result)}</div>'
    if picture := plots.time_by_parameter(result):
        yield tag("h3", "Time against each parameter")
        yield tag("p", "The star is the winner. Triangles are slower than the scale.", "quiet")
        yield f'<div class="scroll">{picture}</div>'
