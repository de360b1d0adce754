"""How to search, checked at the door."""

from __future__ import annotations

import math
import numbers
import os
from dataclasses import dataclass

from xeschedule.errors import InputError, unknown

BACKENDS = ("gpu", "model")
DEFAULT_TRIALS = 60
MOST_WORKERS = 8  # More would only choose further ahead of what has been measured.


@dataclass(frozen=True, kw_only=True)
class Settings:
    backend: str | None = None
    replay: str | os.PathLike[str] | None = None
    trials: int | None = None
    timeout: float | None = None
    seed: int = 0
    study: str | os.PathLike[str] | None = None
    workers: int | None = None
    deadline: float | None = None
    search_group_m: bool = False

    def __post_init__(self) -> None:
        if self.backend is not None and self.backend not in BACKENDS:
            raise unknown("backend", self.backend, BACKENDS)
        if self.replay is not None and not isinstance(self.replay, str | os.PathLike):
            raise InputError(f"replay must be the path of a CSV file, not {self.replay!r}")
        if self.backend is not None and self.replay is not None:
            raise InputError(f"a replay needs no backend; leave out the backend {self.backend}")
        if not isinstance(self.search_group_m, bool):
            raise InputError(f"search_group_m must be True or False, not {self.search_group_m!r}")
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
        return self.workers or min(len(os.sched_getaffinity(0)), MOST_WORKERS)


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
