"""Reading the CSV table of a recorded sweep, as scripts and spreadsheets save it."""

from __future__ import annotations

import csv
import hashlib
import io
import json
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from xeschedule.driver.given import KNOBS
from xeschedule.errors import InputError
from xeschedule.params.documents import read_text
from xeschedule.params.keys import describe, read_values, spellings, whole_number

SPELLINGS = spellings(KNOBS)
FIGURES = ("tflops", "seconds")  # The first that a table has is read.
MAX_BYTES = 16 * 2**20
COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # and not a spreadsheet's error
TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum)\b[ :]*(\(.*\))?", re.IGNORECASE)
STATISTIC = re.compile(r"(average|avg|mean|median|max(imum)?|min(imum)?)[ :.]*", re.IGNORECASE)

Lines = dict[int, list[str]]  # the cells of each line, by its number


@dataclass(frozen=True)
class Row:
    line: int
    values: Mapping[str, int]
    figure: float  # 0 records a failure


@dataclass(frozen=True)
class Table:
    path: Path
    column: str  # of the figures
    rows: tuple[Row, ...]  # distinct, and sorted by their values
    remarks: tuple[str, ...]  # on what was left out or merged

    @property
    def digest(self) -> str:
        """Of what the table says, however it was saved."""
        content = json.dumps([(row.values, row.figure) for row in self.rows], sort_keys=True)
        content += "" if self.column == FIGURES[0] else self.column
        return hashlib.sha256(content.encode()).hexdigest()


def read_table(path: Path) -> Table:
    text = read_text(path, MAX_BYTES)
    found = next(filter(None, (_headings_and_lines(path, text, each) for each in FIGURES)), None)
    if found is None:
        raise InputError(f"{path} needs a line of headings, such as auto_wg_d0,auto_k,tflops")
    column, names, lines = found
    if not any(map(_is_key, names)) or names.count(column) > 1:
        raise InputError(f"{path} needs auto_* columns, and one {column} column")
    remarks = []
    if others := [name for name in names if not _is_key(name) and name not in (column, "")]:
        remarks.append(f"{path}: ignored the columns {', '.join(map(describe, others))}")
    lines = _without_comments(path, names, lines)
    for line in _summaries(lines):
        remarks.append(f"{path}, line {line}: ignored, since it sums up other rows")
        del lines[line]
    repeats: dict[tuple[tuple[str, int], ...], list[Row]] = defaultdict(list)
    for line, cells in lines.items():
        where = f"{path}, line {line}: "
        if any(names[len(cells) :]) or any(cells[len(names) :]):
            raise InputError(f"{where}{len(cells)} cells under {len(names)} headings")
        items = [(name, cell) for name, cell in zip(names, cells, strict=False) if _is_key(name)]
        values = read_values(items, KNOBS, where)
        row = Row(line, values, _figure(cells[names.index(column)], f"{where}{column}"))
        repeats[tuple(sorted(values.items()))].append(row)
    if not repeats:
        raise InputError(f"{path} has headings and no rows")
    rows = [
        Row(same[0].line, same[0].values, statistics.median(_figures(same) or [0.0]))
        for _, same in sorted(repeats.items())
    ]
    if merged := sum(len(same) > 1 for same in repeats.values()):
        remarks.append(
            f"{path}: {merged} tilings have several rows; each gets the median of those that worked"
        )
    return Table(path, column, tuple(rows), tuple(remarks))


def _is_key(name: str) -> bool:
    return name in SPELLINGS or name.startswith("auto")


def _figures(rows: list[Row]) -> list[float]:
    return [row.figure for row in rows if row.figure]


def _headings_and_lines(path: Path, text: str, column: str) -> tuple[str, list[str], Lines] | None:
    """Titles, empty lines and repeats of the headings are skipped."""
    for delimiter in ",;\t":
        # Where semicolons part the cells, a comma is the decimal point.
        point = "," if delimiter == ";" else "."
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        lines: Lines = {}
        try:
            for raw in reader:
                lines[reader.line_num] = [cell.strip().replace(point, ".") for cell in raw]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: not CSV: {error}") from None
        found = [n for n, cells in lines.items() if len(cells) > 1 and column in _names(cells)]
        if found:
            # NumPy writes a # before the headings, but a comment may name the columns too.
            first = next((n for n in found if not lines[n][0].startswith("#")), found[0])
            names = _names(lines[first])
            return (
                column,
                names,
                {
                    n: cells
                    for n, cells in lines.items()
                    if n > first and any(cells) and _names(cells) != names
                },
            )
    return None


def _names(cells: list[str]) -> list[str]:
    return [cell.lower().lstrip("# ") for cell in cells]


def _without_comments(path: Path, names: list[str], lines: Lines) -> Lines:
    """A # starts a comment. But where the first column holds labels, `#1` is one of them."""
    labelled = not _is_key(names[0]) and names[0] not in FIGURES
    # Among rows 1 and 2, `#3` may have been commented out.
    numbered = any(cells[0].isdigit() for cells in lines.values())
    kept = {}
    for line, cells in lines.items():
        if COMMENT.match(cells[0]):
            values = [cell for name, cell in zip(names, cells, strict=False) if _is_key(name)]
            if not labelled or all(whole_number(value) is None for value in values):
                continue
            if numbered or not cells[0][1:2].isdigit():
                raise InputError(
                    f"{path}, line {line}: {describe(cells[0])} may label a row or comment it out; "
                    "delete the # to keep the row, or else delete the line"
                )
        kept[line] = cells
    return kept


def _summaries(lines: Lines) -> list[int]:
    """Totals wherever they stand, and the statistics that follow the last plain row."""
    totals = {n for n, cells in lines.items() if any(map(TOTAL.fullmatch, cells))}
    figures = {n for n, cells in lines.items() if STATISTIC.fullmatch(next(filter(None, cells)))}
    # Where every row has such a word, it only says how that row was timed.
    plain = lines.keys() - totals - figures
    last = max(plain, default=math.inf)
    return sorted(totals | {n for n in figures if n > last}) if len(totals) < len(lines) else []


def _figure(cell: str, what: str) -> float:
    try:
        if 0 <= (figure := float(cell)) < math.inf:
            return figure
    except ValueError:
        pass
    raise InputError(
        f"{what} must be a number such as 91.5, or 0 for a failure, not {describe(cell)}"
    )
