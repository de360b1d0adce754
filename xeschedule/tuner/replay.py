"""The replay backend: the rows of a recorded table are the whole space."""

from __future__ import annotations

import csv
import hashlib
import io
import json
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from xeschedule.errors import InputError
from xeschedule.model.defaults import choose
from xeschedule.params.keys import SPELLINGS, describe, read_values
from xeschedule.params.record import Params
from xeschedule.params.space import Space
from xeschedule.tuner.evaluator import Evaluator, Subject
from xeschedule.tuner.records import Evaluation

SPEED = "tflops"
COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # and not a spreadsheet's error


@dataclass(frozen=True)
class Row:
    line: int
    values: Mapping[str, int]
    tflops: float  # 0 records a failure


@dataclass(frozen=True)
class Table:
    path: Path
    rows: tuple[Row, ...]  # distinct, and sorted by their values
    remarks: tuple[str, ...]  # on what was left out or merged

    @property
    def digest(self) -> str:
        """Of what the table says, however it was saved."""
        content = json.dumps([(row.values, row.tflops) for row in self.rows], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()


class ReplayEvaluator(Evaluator):
    source = "replayed"

    def __init__(self, subject: Subject, table: Table) -> None:
        self.device = f"the table {table.path.name}, for the {subject.target.product}"
        self.key = {"backend": "replay", "device": subject.target.name, "table": table.digest}
        self.subject = subject
        self.speeds: dict[Params, float] = {}
        self.default = None
        pins = subject.pinned
        if unseen := [f"{k}={v}" for k, v in pins.items() if k not in table.rows[0].values]:
            self.caveat = (
                f"The table has no column for {', '.join(unseen)}: its figures ignore that."
            )
        rows = [r for r in table.rows if all(pins.get(k, v) == v for k, v in r.values.items())]
        default = choose(subject.problem, subject.target, pins, strict=False)
        faults = []
        for row in rows:
            try:
                params = choose(
                    subject.problem, subject.target, {**row.values, **pins}, strict=False
                )
            except InputError as error:
                faults.append(f"{table.path}, line {row.line}: {str(error).splitlines()[0]}")
                # A pin may rule a row out, but the row must be legal without it.
                if not pins or not _is_legal(subject, row):
                    raise InputError(faults[-1]) from None
                continue
            self.speeds[params] = row.tflops
            if row.values.items() <= dict(default).items():
                self.default = params
        if not self.speeds:
            given = ", ".join(f"{key}={value}" for key, value in pins.items())
            raise InputError("\n".join([f"no row of {table.path} goes with {given}", *faults[:1]]))

    def space(self) -> Space:
        return Space.of(self.speeds)

    def evaluate(self, params: Params) -> Evaluation:
        if speed := self.speeds.get(params):
            return Evaluation("ok", speed)
        return Evaluation("failed", detail="the table records no speed for it")


def _is_legal(subject: Subject, row: Row) -> bool:
    try:
        choose(subject.problem, subject.target, row.values, strict=False)
    except InputError:
        return False
    return True


def read_table(path: Path) -> Table:
    lines = _lines(path)
    names = [name.lower() for name in next(lines)[1]]
    is_key = [name in SPELLINGS or name.startswith("auto") for name in names]
    if not any(is_key) or names.count(SPEED) > 1:
        raise InputError(f"{path} needs auto_* columns, and one {SPEED} column")
    repeats: dict[tuple[tuple[str, int], ...], list[Row]] = defaultdict(list)
    for line, cells in lines:
        where = f"{path}, line {line}: "
        if any(names[len(cells) :]) or any(cells[len(names) :]):
            raise InputError(f"{where}{len(cells)} cells under {len(names)} headings")
        items = [(name, cell) for name, cell, key in zip(names, cells, is_key, strict=False) if key]
        values = read_values(items, where)
        row = Row(line, values, _speed(cells[names.index(SPEED)], where))
        repeats[tuple(sorted(values.items()))].append(row)
    if not repeats:
        raise InputError(f"{path} has headings and no rows")
    rows = [
        Row(same[0].line, same[0].values, statistics.median(_speeds(same) or [0.0]))
        for _, same in sorted(repeats.items())
    ]
    remarks = []
    if others := [
        n for n, key in zip(names, is_key, strict=True) if not key and n not in (SPEED, "")
    ]:
        remarks.append(f"{path}: ignored the columns {', '.join(map(describe, others))}")
    if merged := sum(len(same) > 1 for same in repeats.values()):
        remarks.append(
            f"{path}: {merged} tilings have several rows; each gets the median of those that worked"
        )
    return Table(path, tuple(rows), tuple(remarks))


def _speeds(rows: list[Row]) -> list[float]:
    return [row.tflops for row in rows if row.tflops]


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The headings and then each row, with its line's number. Titles and comments are skipped."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    text = data.decode(json.detect_encoding(data), errors="replace")
    for delimiter in ",;\t":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        found = False
        try:
            for raw in reader:
                cells = [cell.strip() for cell in raw]
                if any(cells) and not COMMENT.match(cells[0]):
                    found = found or (len(cells) > 1 and SPEED in map(str.lower, cells))
                    if found:
                        # Where semicolons part the cells, a comma is the decimal point.
                        point = "," if delimiter == ";" else "."
                        yield reader.line_num, [cell.replace(point, ".") for cell in cells]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: not CSV: {error}") from None
        if found:
            return
    raise InputError(f"{path} needs a line of headings, such as auto_wg_d0,auto_k,{SPEED}")


def _speed(cell: str, where: str) -> float:
    try:
        if 0 <= (speed := float(cell)) < math.inf:
            return speed
    except ValueError:
        pass
    raise InputError(
        f"{where}{SPEED} must be a number such as 91.5, or 0 for a failure, not {describe(cell)}"
    )
