"""The model's coefficients."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Coefficients:
    plain_bytes: float = 300
    packed_bytes: float = 110
    message_cycles: float = 1
    l2_bytes: float = 32
    latency_cycles: float = 600
    reserved_registers: float = 20
    spill_cycles: float = 3
    overlap: float = 4


FITTED = Coefficients()
