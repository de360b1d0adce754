"""How to search, checked at the door."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from xeschedule.errors import InputError, unknown
from xeschedule.isolation.workers import cores
from xeschedule.params.request import Request
from xeschedule.targets import Target

Given = Request | Mapping[str, Any] | str | os.PathLike[str]

BACKENDS = ("gpu", "model")
DEFAULT_TRIALS = 60
# A kernel that takes less of the time than both this and the average gets fewer, in proportion.
FULL_SHARE = 0.1
FEWEST_TRIALS = 2
MOST_WORKERS = 8  # More would only choose further ahead of what has been measured.


@dataclass(frozen=True, kw_only=True)
class Settings:
    target: str | Target | None = None
    params: Given | None = None
    start_from: Given | Sequence[Given] | None = ()
    backend: str | None = None
    replay: str | os.PathLike[str] | None = None
    trials: int | None = None
    timeout: float | None = None
    seed: int = 0
    study: str | os.PathLike[str] | None = None
    workers: int | None = None
    deadline: float | None = None
    search_group_m: bool = False
    lighthouse: bool = False

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Settings:
        return cls(**{field.name: values[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        if self.backend is not None and self.backend not in BACKENDS:
            raise unknown("backend", self.backend, BACKENDS)
        if self.replay is not None and not isinstance(self.replay, str | os.PathLike):
            raise InputError(f"replay must be the path of a CSV file, not {self.replay!r}")
        if self.backend is not None and self.replay is not None:
            raise InputError(f"a replay needs no backend; leave out the backend {self.backend}")
        for name in ("search_group_m", "lighthouse"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.search_group_m and self.lighthouse:
            raise InputError("lighthouse's table has no auto_group_m; write a YAML file instead")
        if self.search_group_m and self.replay is not None:
            raise InputError("a replay searches only its table; give that an auto_group_m column")
        for name, least in (("trials", 1), ("workers", 1), ("seed", 0)):
            value = getattr(self, name)
            if (value is not None or name == "seed") and not (
                _is(value, numbers.Integral) and value >= least
            ):
                raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")
        for name in ("timeout", "deadline"):
            value = getattr(self, name)
            if value is not None and not (_is(value, numbers.Real) and 0 < value < math.inf):
                raise InputError(f"{name} must be a number of seconds above 0, not {value!r}")

    @property
    def jobs(self) -> int:
        return self.workers or min(cores(), MOST_WORKERS)

    @property
    def starts(self) -> list[Request]:
        given: Any = self.start_from
        return list(map(Request.of, given if isinstance(given, list | tuple) else [given]))


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
