"""All that a generic kernel's steps need to know."""

from __future__ import annotations

from dataclasses import dataclass

from xeschedule.kinds.generic.tiling import Tiling
from xeschedule.program.indices import Symbol
from xeschedule.schedule.plan import Plan

WHOLE = "xeschedule.whole"  # marks the linalg op of a lane's tile that no edge cuts short


@dataclass(frozen=True, kw_only=True)
class GenericPlan(Plan):
    tiling: Tiling
    symbols: tuple[Symbol, ...]
    lane_k: int
