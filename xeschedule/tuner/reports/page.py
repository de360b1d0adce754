"""The HTML report: one file, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from pathlib import Path

from xeschedule.outputs import write_file
from xeschedule.tuner.records import ProblemResult, unit
from xeschedule.tuner.reports.summary import (
    Columns,
    duration,
    headline,
    leaders,
    tally,
    total,
    trial_columns,
)
from xeschedule.tuner.results import TuneResult
from xeschedule.version import __version__

HEAD = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>xeschedule tuning report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1a202c; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #cbd5e0 }
svg { width: 100%; min-width: 40rem; height: auto }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #e2e8f0 }
th:first-child, td:first-child { text-align: left }
.shares table { width: 100% }
.shares td:first-child { white-space: normal; width: 100% }
@media (max-width: 44rem) {
  .shares tr { display: grid; grid-template-columns: repeat(5, 1fr) }
  .shares th, .shares td { padding: .2rem 0; font-size: 13px }
  .shares tr > :first-child { grid-column: 1 / -1; border: 0 }
}
pre { background: #f7fafc; padding: .6rem; white-space: pre-wrap; font-size: 13px }
summary { cursor: pointer; margin-top: 1rem }
.source { background: #fffaf0; border-left: 4px solid #dd6b20; padding: .5rem 1rem }
.quiet { color: #4a5568 }
</style>
</head>
<body>
<h1>Tuning report</h1>"""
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
    parts = [HEAD, f"<p><b>{escape(total(result))}</b></p>", _table(shares, "shares")]
    parts.append(_tag("p", MEANING[result.source], "source"))
    if result.interrupted:
        parts.append(_tag("p", "The search was interrupted. This is the best so far."))
    for place, each in enumerate(problems):
        parts += _section(each, place < PLOTTED)
    parts += [_tag("p", f"xeschedule {__version__}", "quiet"), "</body></html>\n"]
    write_file(path, "\n".join(parts).encode(errors="replace"))


def _section(result: ProblemResult, plotted: bool) -> Iterator[str]:
    heading, pinned = f"{unit(result.subject)}, {result.source}", result.subject.pinned
    yield _tag("h2", result.subject.title)
    yield f"<p><b>{escape(headline(result))}</b><br>{escape(result.remark)}</p>"
    if result.error:
        yield _tag("p", f"Error: {result.complaint}", "source")
    facts = [f"Device: {result.device}", f"Study: {result.study}", tally(result)]
    if pinned:
        facts.append("Pinned: " + ", ".join(f"{k}={v}" for k, v in pinned.items()))
    yield f'<p class="quiet">{"<br>".join(map(escape, facts))}</p>'
    if result.ranking:
        yield _tag("h3", "Fastest candidates")
        yield _table(trial_columns(result, leaders(result, 10), heading))
        if result.default:
            yield _tag("p", f"* is {result.default_name}.", "quiet")
        if plotted:
            yield from _plots(result)
        yield "<details><summary>The winner's parameters</summary>"
        yield _tag("pre", "\n".join(f"{key}: {value}" for key, value in result.best.params.items()))
        yield "</details>"
    if failed := [trial for trial in result.trials if not trial.worked]:
        yield f"<details><summary>Failures ({len(failed)}), and how to reproduce them</summary>"
        for trial in failed:
            yield _tag("p", f"Trial {trial.number}, {trial.outcome}: {trial.detail}")
            yield _tag("pre", trial.reproduce) if trial.reproduce else ""
        yield "</details>"
    yield "<details><summary>All trials</summary>"
    yield _table(trial_columns(result, result.trials, heading))
    yield "</details>"


def _plots(result: ProblemResult) -> Iterator[str]:
    from xeschedule.tuner.reports import plots  # Matplotlib takes a second to load.

    yield _tag("h3", "Progress")
    yield f'<div class="scroll">{plots.progress(result)}</div>'
    if picture := plots.time_by_parameter(result):
        yield _tag("h3", "Time against each parameter")
        yield _tag("p", "The star is the winner. Triangles are slower than the scale.", "quiet")
        yield f'<div class="scroll">{picture}</div>'


def _tag(name: str, text: str, style: str = "") -> str:
    attribute = f' class="{style}"' if style else ""
    return f"<{name}{attribute}>{escape(text)}</{name}>"


def _table(columns: Columns, style: str = "scroll") -> str:
    cells = [[_tag("th", text) for text in columns]]
    cells += [[_tag("td", text) for text in row] for row in zip(*columns.values(), strict=True)]
    body = "\n".join(f"<tr>{''.join(row)}</tr>" for row in cells)
    return f'<div class="{style}"><table>{body}</table></div>'
