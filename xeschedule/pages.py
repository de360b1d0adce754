"""Pages to read: one file each, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape

from xeschedule.version import __version__

HEAD = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>TITLE</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1a202c; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #cbd5e0 }
svg { width: 100%; min-width: 40rem; height: auto }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #e2e8f0 }
th:first-child, td:first-child { text-align: left }
.wide td:first-child { white-space: normal; min-width: 16rem }
.shares table, .wide table { width: 100% }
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
<h1>TITLE</h1>"""


def page(title: str, parts: Sequence[str]) -> bytes:
    end = tag("p", f"xeschedule {__version__}", "quiet"), "</body></html>\n"
    return "\n".join([HEAD.replace("TITLE", escape(title)), *parts, *end]).encode(errors="replace")


def tag(name: str, text: str, style: str = "") -> str:
    attribute = f' class="{style}"' if style else ""
    return f"<{name}{attribute}>{escape(text)}</{name}>"


def table(columns: Mapping[str, Sequence[str]], style: str = "scroll") -> str:
    cells = [[tag("th", text) for text in columns]]
    cells += [[tag("td", text) for text in row] for row in zip(*columns.values(), strict=True)]
    body = "\n".join(f"<tr>{''.join(row)}</tr>" for row in cells)
    return f'<div class="{style}"><table>{body}</table></div>'
