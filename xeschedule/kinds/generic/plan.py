"""All that a generic kernel's steps need to know."""

from __future__ import annotations

from dataclasses import dataclass

from xeschedule.schedule.lanes import LanePlan

WHOLE = "xeschedule.whole"  # marks the linalg op of a lane's tile that no edge cuts short


@dataclass(frozen=True, kw_only=True)
class GenericPlan(LanePlan):
    lane_k: int
