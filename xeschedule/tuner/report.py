"""The HTML report: one file, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from html import escape

from xeschedule.tuner import plots
from xeschedule.tuner.records import ProblemResult, TuneResult
from xeschedule.tuner.summary import (
    TILING_HEADINGS,
    default_name,
    headline,
    leaders,
    tally,
    trial_rows,
)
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
svg { width: 100%; height: auto }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #e2e8f0 }
th:first-child, td:first-child { text-align: left }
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


def render(result: TuneResult) -> str:
    parts = [HEAD, _tag("p", MEANING[result.source], "source")]
    if result.interrupted:
        parts.append(_tag("p", "The search was interrupted. This is the best so far."))
    if len(result.problems) > 1:
        rows = [[each.title, str(len(each.trials)), headline(each)] for each in result.problems]
        parts.append(_table(["problem", "trials", "result"], rows))
    for each in result.problems:
        parts += _section(each)
    return "\n".join([*parts, _tag("p", f"xeschedule {__version__}", "quiet"), "</body></html>\n"])


def _section(result: ProblemResult) -> Iterator[str]:
    unit = f"TFLOP/s, {result.source}"
    yield _tag("h2", result.title)
    yield f"<p><b>{escape(headline(result))}</b><br>{escape(result.remark)}</p>"
    if result.error:
        yield _tag("p", f"Error: {result.complaint}", "source")
    facts = [f"Device: {result.device}", f"Study: {result.study}", tally(result)]
    if result.pinned:
        facts.append("Pinned: " + ", ".join(f"{k}={v}" for k, v in result.pinned.items()))
    yield f'<p class="quiet">{"<br>".join(map(escape, facts))}</p>'
    if result.ranking:
        yield _tag("h3", "Fastest candidates")
        yield _table(["trial", unit, *TILING_HEADINGS], leaders(result, 10))
        if result.default:
            yield _tag("p", f"* is {default_name(result)}.", "quiet")
        yield _tag("h3", "Progress")
        yield plots.progress(result)
        if picture := plots.time_by_parameter(result):
            yield _tag("h3", "Time against each parameter")
            yield _tag("p", "The star is the winner. Triangles are slower than the scale.", "quiet")
            yield picture
        yield "<details><summary>The winner's parameters</summary>"
        yield _tag("pre", "\n".join(f"{key}: {value}" for key, value in result.best.params.items()))
        yield "</details>"
    if failed := [trial for trial in result.trials if trial.outcome != "ok"]:
        yield f"<details><summary>Failures ({len(failed)}), and how to reproduce them</summary>"
        for trial in failed:
            yield _tag("p", f"Trial {trial.number}, {trial.outcome}: {trial.detail}")
            yield _tag("pre", trial.reproduce) if trial.reproduce else ""
        yield "</details>"
    yield "<details><summary>All trials</summary>"
    yield _table(["trial", unit, *TILING_HEADINGS], trial_rows(result, result.trials))
    yield "</details>"


def _tag(name: str, text: str, style: str = "") -> str:
    attribute = f' class="{style}"' if style else ""
    return f"<{name}{attribute}>{escape(text)}</{name}>"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[_tag("th", text) for text in headings]]
    cells += [[_tag("td", text) for text in row] for row in rows]
    body = "\n".join(f"<tr>{''.join(row)}</tr>" for row in cells)
    return f'<div class="scroll"><table>{body}</table></div>'
