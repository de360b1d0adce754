"""What a compiled K loop adds to the model's estimate."""

from __future__ import annotations

from collections.abc import Mapping

from xeschedule.kinds.matmul.coefficients import FITTED
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.rules import dpas_per_step
from xeschedule.kinds.matmul.tiling import Tiling
from xeschedule.params.record import Params
from xeschedule.targets import DPAS_K, DPAS_M, DPAS_N, ENGINES_PER_CORE, Target


def unforeseen_seconds(
    problem: Matmul,
    params: Params,
    target: Target,
    counted: Mapping[str, float],
    terms: Mapping[str, float],
) -> float:
    """The engines' time for the 2-D block loads and prefetches that the model did not foresee."""
    tiling = Tiling(params)
    operands = [tiling.operand(name, problem) for name in "ab"]
    messages = sum(each.load_messages + each.prefetch_messages for each in operands)
    foreseen = messages / max(1, dpas_per_step(tiling.sg_d0, tiling.sg_d1, tiling.k))
    surplus = max(0.0, counted.get("messages_per_dpas", 0) - foreseen)
    dpas_cycles = 2 * DPAS_M * DPAS_N * DPAS_K * ENGINES_PER_CORE / target.ops_per_core_clock
    return (
        surplus
        / (dpas_cycles / target.coefficients(FITTED).message_cycles + foreseen)
        * terms.get("dpas", 0)
    )
