"""An attention kernel's time, from what it asks of the hardware."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xeschedule.kinds.attention.rules import keeps_queries, most_subgroups, wanted_registers
from xeschedule.kinds.attention.shape import Shape
from xeschedule.params.space import Floats, Space
from xeschedule.targets import (
    DPAS_K,
    DPAS_M,
    DPAS_N,
    ENGINES_PER_CORE,
    LANES,
    REGISTER_BYTES,
    Coefficients,
    Target,
)

# What the matmul's fit found, for a core that does 2048 operations a clock. The timings of
# attention have one tiling, so they cannot tell these.
PACKED_BYTES = 108  # that L1 gives in a cycle to loads that pack or transpose
PLAIN_BYTES = 256
L2_BYTES = 57  # that L2 gives one core in a cycle
LATENCY_CYCLES = 750  # of a load that nobody prefetched
SPILL_CYCLES = 4  # for each spilled register in each step
L1_BYTES = 2**18  # of one core

# Instructions of one subgroup in one step, as counted in ocloc's code.
PER_SCORE = 6  # for each register of scores
PER_LOAD = 4  # more, for each element of a mask
PER_ROW = 11  # the maximum across the lanes and the sum's rescaling; the output's comes on top


@dataclass(frozen=True)
class AttentionCoefficients(Coefficients):
    group = "attention"
    instruction_cycles: float  # that an instruction of the softmax keeps the matrix engine waiting
    workgroup_cycles: float  # that a core spends on starting and ending one
    column_cycles: float  # more, for each column of its output
    bandwidth_share: float  # of the memory's peak that streaming reaches
    overlap: float  # of the cores and memory: 1 adds their times, and infinity takes the longer


# Printed by benchmarks/attention_model.py, from the times of vLLM's flash attention that the
# aiconfigurator project measured on an Arc Pro B60 (ai-dynamo/aiconfigurator, Apache-2.0).
FITTED = AttentionCoefficients(
    instruction_cycles=1.28,
    workgroup_cycles=59.3,
    column_cycles=33.1,
    bandwidth_share=0.87,
    overlap=7.93,
)


class Model:
    """One problem under many parameter sets. Every quantity has an element for each set."""

    def __init__(
        self,
        shape: Shape,
        space: Space,
        target: Target,
        spill_bytes: int | None = None,
    ) -> None:
        self.shape, self.target, self.c = shape, target, target.coefficients(FITTED)
        self.p = p = space.columns
        self.subgroups = p["wg_queries"] // p["sg_queries"]
        self.blocks = np.ceil(shape.rows / p["wg_queries"])
        self.workgroups = shape.matrices * self.blocks * p["split_keys"]
        self.per_core = np.ceil(self.workgroups / target.cores)  # on the busiest core
        self.resident = most_subgroups(p) // self.subgroups
        self.spilled = np.maximum(0, wanted_registers(shape, p) - p["grf"])
        if spill_bytes is not None:
            self.spilled = np.full(len(space), spill_bytes / REGISTER_BYTES)
        hertz = target.clock_ghz * 1e9
        self.terms = {name: cycles / hertz for name, cycles in self._core_cycles().items()}
        # Assumed: it takes a few subgroups on every core to keep the memory busy.
        busy = -np.expm1(-self.workgroups * self.subgroups / target.cores)
        bandwidth = target.bandwidth_gbs * 1e9 * self.c.bandwidth_share * busy
        self.terms["memory"] = self._bytes() / bandwidth
        self.terms["launch"] = target.launch_seconds * np.where(p["split_keys"] > 1, 2, 1)

    def seconds(self) -> Floats:
        t = self.terms
        steps = _overlap(6, t["dpas"] + t["softmax"], t["loads"], t["l2"], t["latency"])
        core = steps + t["spills"] + t["workgroups"]
        return _overlap(self.c.overlap, core, t["memory"]) + t["launch"]

    def _steps(self) -> tuple[Floats, Floats]:
        """Of the average workgroup and of the longest, since a causal mask cuts some short."""
        shape, p = self.shape, self.p
        blocks = np.floor((np.arange(32)[:, None] + 0.5) / 32 * self.blocks)
        ends = np.minimum((blocks + 1) * p["wg_queries"] / shape.rows, 1)
        visible = shape.first_visible + ends * (shape.last_visible - shape.first_visible)
        steps = np.ceil(np.clip(visible, 0, shape.keys) / p["key_step"])
        chunk = np.ceil(shape.keys / (p["split_keys"] * p["key_step"]))
        return steps.mean(axis=0) / p["split_keys"], np.minimum(steps[-1], chunk)

    def _core_cycles(self) -> dict[str, Floats]:
        """How long each resource of the busiest core is in use."""
        shape, p, c, target = self.shape, self.p, self.c, self.target
        width = target.ops_per_core_clock / 2048  # A wider core has wider paths.
        rows, keys, (steps, most_steps) = p["sg_queries"], p["key_step"], self._steps()
        dpas = rows * keys * (shape.depth + shape.columns) / (DPAS_M * DPAS_N * DPAS_K) * 16 / width
        per_score = PER_SCORE + shape.score_ops + PER_LOAD * shape.score_loads
        instructions = rows * (keys * per_score + shape.columns) / LANES + rows * PER_ROW
        softmax = instructions * c.instruction_cycles
        kv_bytes = 2 * keys * (shape.depth + shape.columns)
        q_bytes = np.where(keeps_queries(shape, p), 0, 2 * rows * shape.depth)
        load = (kv_bytes / PACKED_BYTES + q_bytes / PLAIN_BYTES) / width
        # With no prefetch, K's loads and then V's wait for memory.
        wait = LATENCY_CYCLES * np.where(p["nb_prefetch"], 1 / (1 + p["nb_prefetch"]), 2)
        stall = np.where(p["nb_prefetch"], 0, wait / self.resident)
        # What L1 loses between the prefetch and its use, each subgroup fetches for itself.
        held = np.minimum(self.per_core, self.resident) * (p["nb_prefetch"] + 1) * kv_bytes
        fetches = 1 + self.subgroups * np.maximum(0, 1 - L1_BYTES / held)
        threads = self.per_core * self.subgroups
        per_engine = np.ceil(threads / ENGINES_PER_CORE) * steps
        chain = np.maximum(np.ceil(self.per_core / self.resident) * steps, most_steps)
        overhead = c.workgroup_cycles + c.column_cycles * shape.columns
        return {
            "dpas": per_engine * dpas,
            "softmax": per_engine * softmax,
            "loads": threads * steps * load,
            "l2": self.per_core * steps * fetches * kv_bytes / (L2_BYTES * width),
            "latency": chain * (wait + load + dpas + softmax),
            "spills": threads * steps * self.spilled * SPILL_CYCLES / width,
            "workgroups": self.per_core * (overhead + steps * stall),
        }

    def _bytes(self) -> Floats:
        """Everything once; K and V again when L2 has lost them; and the parts of split keys."""
        shape, p = self.shape, self.p
        one_head = 2 * np.minimum(shape.last_visible, shape.keys) * (shape.depth + shape.columns)
        readers = self.blocks * shape.matrices / shape.kv_matrices
        passes = np.maximum(1, readers / (self.target.cores * self.resident))
        lost = np.maximum(0, 1 - self.target.l2_mb * 2**20 / np.maximum(one_head, 1))
        again = shape.kv_matrices * one_head * (passes - 1) * lost
        parts = np.where(p["split_keys"] > 1, p["split_keys"], 0)
        partial = 4 * shape.matrices * shape.rows * (shape.columns + LANES) * parts
        return shape.bytes_moved + again + 2 * partial


def _overlap(power: float, *times: Floats) -> Floats:
    return np.sum(np.power(times, power), axis=0) ** (1 / power)
