"""The replay backend: the rows of a recorded table are the whole space."""

from __future__ import annotations

from xeschedule.errors import InputError
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.tiling import Params
from xeschedule.kinds.matmul.space import Space
from xeschedule.tuner.evaluator import Evaluator, Subject
from xeschedule.tuner.records import Evaluation
from xeschedule.tuner.sweeps import Row, Table


class ReplayEvaluator(Evaluator):
    source = "replayed"

    def __init__(self, subject: Subject, table: Table) -> None:
        self.device = f"the table {table.path.name}, for the {subject.target.product}"
        self.key = {"backend": "replay", "device": subject.target.name, "table": table.digest}
        self.subject, self._table = subject, table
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

    def evaluate_unpinned(self) -> Evaluation | None:
        default = dict(choose(self.subject.problem, self.subject.target, {}, strict=False))
        for row in self._table.rows:
            if row.tflops and row.values.items() <= default.items():
                return Evaluation("ok", row.tflops)
        return None


def _is_legal(subject: Subject, row: Row) -> bool:
    try:
        choose(subject.problem, subject.target, row.values, strict=False)
    except InputError:
        return False
    return True
