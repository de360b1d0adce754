"""The replay backend: the rows of a recorded table are the whole space."""

from __future__ import annotations

from collections.abc import Mapping

from xeschedule.driver.given import require_keys
from xeschedule.errors import InputError
from xeschedule.params.keys import switched_off
from xeschedule.params.record import Params
from xeschedule.params.space import Space
from xeschedule.tuner.backends.evaluator import Evaluator, Once
from xeschedule.tuner.backends.sweeps import Row, Table
from xeschedule.tuner.records import Evaluation, timed
from xeschedule.tuner.settings import Settings
from xeschedule.tuner.subjects import Subject


class ReplayEvaluator(Evaluator):
    source = "replayed"

    def __init__(self, subject: Subject, settings: Settings, table: Table) -> None:
        super().__init__(subject, settings)
        self.device = f"the table {table.path.name}, for the {subject.target.product}"
        self.key = {"backend": "replay", "device": subject.target.name, "table": table.digest}
        self._table, pins, columns = table, subject.pinned, table.rows[0].values
        require_keys(columns, [subject.spec], f"{table.path}: ")
        if table.column == "tflops" and not subject.spec.flops:
            raise InputError(
                f"{subject.title} sums no products; give {table.path} a seconds column"
            )
        if unseen := [f"{key}={value}" for key, value in pins.items() if key not in columns]:
            self.caveat = (
                f"The table has no column for {', '.join(unseen)}: its figures ignore that."
            )
        default = subject.complete(pins, strict=False)
        self._rows: dict[Params, Row] = {}
        faults = []
        for row in (row for row in table.rows if _agree(row.values, pins)):
            # A table was recorded without the later knobs, unless it says otherwise.
            values = {**switched_off(subject.kind.knobs), **row.values, **pins}
            try:
                if settings.lighthouse:
                    self._rows[subject.table_space(values)[0]] = row
                else:
                    self._rows[subject.complete(values, strict=False)] = row
            except InputError as error:
                faults.append(f"{table.path}, line {row.line}: {str(error).splitlines()[0]}")
                try:  # A pin may rule a row out, but the row must be legal without it.
                    subject.complete(row.values, strict=False)
                except InputError:
                    raise InputError(faults[-1]) from None
        if not self._rows:
            given = ", ".join(f"{key}={value}" for key, value in pins.items()) or "lighthouse"
            raise InputError("\n".join([f"no row of {table.path} goes with {given}", *faults[:1]]))
        self.default = self._point(default)
        self.starts = [point for each in subject.starts if (point := self._point({**each, **pins}))]
        if len(self.starts) < len(subject.starts):
            raise InputError(f"no row of {table.path} has the values to start from")

    def _point(self, values: Mapping[str, int]) -> Params | None:
        return next((each for each, row in self._rows.items() if _agree(row.values, values)), None)

    def space(self) -> Space:
        return Space.of(self.subject.kind.keys, self._rows)

    def evaluate(self, params: Params) -> Evaluation:
        return self._evaluation(self._rows[params])

    def evaluate_unpinned(self, once: Once) -> Evaluation | None:
        default = self.subject.complete({}, strict=False)
        rows = (row for row in self._table.rows if row.figure and _agree(row.values, default))
        return next(map(self._evaluation, rows), None)

    def _evaluation(self, row: Row) -> Evaluation:
        if not row.figure:
            return Evaluation("failed", detail="the table records no speed for it")
        if self._table.column == "seconds":
            return timed(self.subject, row.figure)
        return Evaluation("ok", self.subject.spec.flops / row.figure / 1e12, row.figure)


def _agree(some: Mapping[str, int], others: Mapping[str, int]) -> bool:
    return all(others.get(key, value) == value for key, value in some.items())
