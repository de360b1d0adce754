"""A kernel's time, from what it asks of the hardware. docs/performance.md explains each term."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from xeschedule.kinds.kind import Estimate
from xeschedule.kinds.matmul import formats
from xeschedule.kinds.matmul.coefficients import FITTED
from xeschedule.kinds.matmul.formats import is_transposed
from xeschedule.kinds.matmul.knobs import KEYS
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.rules import (
    after_copy,
    dpas_per_step,
    partial_sum_bytes,
)
from xeschedule.kinds.matmul.table import (
    k_steps,
    live_registers,
    operand_prefetch,
    slm_bytes,
    stages_a,
    subgroup_limit,
    subgroups,
    unrolled_steps,
    workgroups,
)
from xeschedule.params.record import Params
from xeschedule.params.space import Floats, Space
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.targets import (
    BLOCK_COLUMNS,
    DPAS_K,
    DPAS_M,
    DPAS_N,
    ENGINES_PER_CORE,
    MAX_SLM_BYTES,
    REGISTER_BYTES,
    Target,
)

# Assumed rather than fitted, for a core that does 2048 operations a clock.
PLAIN_BYTES = 256  # that L1 gives in a cycle to a plain load
L1_BYTES = 256 * 1024
BARRIER_CYCLES = 256  # from a workgroup's last write to SLM until its reads of that are back
# The side of the workgroup tile that has been measured most. oneDNN, SYCL-TLA and lighthouse all
# choose it for large problems.
MEASURED_TILE = 256
UNPROVEN = 1.002  # the price of a switch that only a card can judge, so that no estimate picks it

# Instructions, as counted in ocloc's code.
TRANSPOSE_MOVES = 12  # for each DPAS operand of a transposed A that is turned in registers
UNPACKING = {"i8": 80, "u4": 32}  # for each 16×16 weights
LOAD_INSTRUCTIONS = 2  # the message, and the wait for it
PREFETCH_INSTRUCTIONS = 7  # the message, and the moves that build its descriptor
BARRIER_INSTRUCTIONS = 7
PASS_INSTRUCTIONS = 8  # that count and branch, once in an unrolled pass


@dataclass(frozen=True)
class MatmulEstimate(Estimate):
    workgroups: int
    resident: int  # workgroups that one core holds at a time
    waves: float  # workgroups over those that the device holds at a time
    registers: int  # a guess at what one thread wants
    spilled_registers: float


def estimate(
    problem: Matmul, params: Params, target: Target, spill_bytes: int | None = None
) -> MatmulEstimate:
    """`spill_bytes`, from the compiled kernel, replaces the guess at spills."""
    copies = problem.transpose_a and bool(params.copy_a)
    launch = _Launch(problem, Space.of(KEYS, [params]), target, copies, spill_bytes)
    terms = {name: float(seconds[0]) for name, seconds in launch.terms.items()}
    seconds = float(launch.seconds()[0])
    return MatmulEstimate(
        seconds=seconds,
        tflops=problem.flops / seconds / 1e12,
        gbps=problem.bytes_moved / seconds / 1e9,
        bound=max(terms, key=terms.__getitem__),
        terms=terms,
        workgroups=int(launch.workgroups[0]),
        resident=int(launch.resident[0]),
        waves=float(launch.workgroups[0] / (launch.resident[0] * target.cores)),
        registers=int(launch.registers[0]),
        spilled_registers=float(launch.spilled[0]),
    )


def estimate_table(problem: Matmul, space: Space, target: Target) -> Floats:
    """The TFLOP/s of every point of a space."""
    return problem.flops / _table(_Launch.seconds, problem, space, target) / 1e12


def instruction_table(problem: Matmul, space: Space, target: Target) -> Floats:
    """Roughly how many instructions all subgroups run in their K loops, at every point."""
    return _table(_Launch.instructions, problem, space, target)


def _table(
    quantity: Callable[[_Launch], Floats],
    problem: Matmul,
    space: Space,
    target: Target,
) -> Floats:
    copies, values = problem.transpose_a & (space.columns["copy_a"] > 0), np.empty(len(space))
    for each in set(copies.tolist()):
        rows = np.flatnonzero(copies == each)
        values[rows] = quantity(_Launch(problem, space.rows(rows), target, each))
    return values


class _Launch:
    """One problem under many parameter sets. Every quantity has an element for each set."""

    def __init__(
        self,
        problem: Matmul,
        space: Space,
        target: Target,
        copies_a: bool,
        spill_bytes: int | None = None,
    ) -> None:
        problem = after_copy(problem) if copies_a else problem
        self.problem, self.target, self.c = problem, target, target.coefficients(FITTED)
        self.p = p = space.columns
        self.bytes = {name: formats.bits(problem, name) / 8 for name in "ab"}  # of an element
        self.width = target.ops_per_core_clock / 2048  # A wider core has wider paths and more L1.
        self.subgroups = subgroups(p)
        self.tiles = np.ceil(problem.m / p["wg_d0"]), np.ceil(problem.n / p["wg_d1"])
        self.steps = k_steps(p, problem)
        self.staged = stages_a(p, problem)
        self.workgroups = 1.0 * workgroups(p, problem)
        by_slm = MAX_SLM_BYTES // np.maximum(slm_bytes(p, problem), 1)
        self.resident = np.minimum(subgroup_limit(p) // self.subgroups, by_slm)
        self.per_core = np.ceil(self.workgroups / target.cores)  # on the busiest core
        self.together = np.minimum(self.resident, self.per_core)
        self.rounds = np.ceil(self.per_core / self.resident)
        self.registers = live_registers(p, problem) + self.c.reserved_registers
        if spill_bytes is None:
            self.spilled = np.maximum(0.0, self.registers - p["grf"])
        else:
            self.spilled = np.full(len(space), spill_bytes / REGISTER_BYTES)

        size = (problem.batch or 1) * problem.m * problem.n * ITEM_BYTES[problem.out_dtype]
        self.bandwidth = bandwidth = target.bandwidth_gbs * 1e9 * self.c.sustained_bandwidth
        clock = target.clock_ghz * 1e9 * self.c.sustained_clock
        output = size * (self.c.write_cost + problem.accumulate) / bandwidth
        # While one workgroup of a core moves its tile of C, a second can go on computing.
        exposed = output * self.c.exposed_output / np.minimum(self.together, 2)
        self.terms = {name: cycles / clock for name, cycles in self._core_cycles().items()}
        operands = self._operand_bytes() * self._conflicts() / bandwidth
        self.terms |= {"memory": operands + output - exposed, "output": exposed}
        self.terms["launch"] = np.full(len(space), target.launch_seconds)
        if copies_a:
            self.terms["copy"] = np.full(len(space), self._copy_seconds())

    def seconds(self) -> Floats:
        t, c = self.terms, self.c
        core = _overlap(c.core_overlap, t["dpas"], t["loads"], t["l2"], t["latency"])
        busy = _overlap(c.memory_overlap, core + t["spills"] + t["stalls"], t["memory"])
        busy *= UNPROVEN ** (self.p["barrier"] + self.p["keep_descriptors"])
        return busy + t["output"] + t["launch"] + t.get("copy", 0)

    def instructions(self) -> Floats:
        p = self.p
        step = dpas_per_step(1.0 * p["sg_d0"], p["sg_d1"], p["k"]) + self._conversions()
        for operand in "ab":
            prefetches, _, span = operand_prefetch(p, self.problem, operand)
            step += LOAD_INSTRUCTIONS * self._loads(operand)[0]
            step += (PREFETCH_INSTRUCTIONS - LOAD_INSTRUCTIONS) * prefetches / span
        step += BARRIER_INSTRUCTIONS * self.staged
        step += PASS_INSTRUCTIONS / unrolled_steps(p, self.problem)
        return self.workgroups * self.subgroups * self.steps * step

    def _conversions(self) -> Floats:
        """The instructions of one K step that turn A, or unpack and scale B."""
        p, problem = self.p, self.problem
        pieces = p["sg_d0"] * p["k"] / (DPAS_M * DPAS_K)
        count = (problem.transpose_a & ~self.staged) * TRANSPOSE_MOVES * pieces
        if problem.weights and problem.group_size:
            groups = p["k"] / np.gcd(p["k"], problem.group_size)
            scaling = groups * (np.minimum(p["sg_d0"], problem.m) + PREFETCH_INSTRUCTIONS)
            count += p["sg_d1"] / DPAS_N * (UNPACKING[problem.weights] * p["k"] / DPAS_K + scaling)
        return count

    def _copy_seconds(self) -> float:
        """A is read from memory, and as much of the copy as L2 cannot keep is written back."""
        size = self.bytes["a"] * (self.problem.batch or 1) * self.problem.m * self.problem.k
        lost = float(_overflow(size, self.c.cache_share * self.target.l2_mb * 2**20))
        return self.target.launch_seconds + size * (1 + lost) / self.bandwidth

    def _core_cycles(self) -> dict[str, Floats]:
        """How long each resource of the busiest core is in use."""
        p, c, steps = self.p, self.c, self.steps
        threads = self.per_core * self.subgroups
        dpas = dpas_per_step(1.0 * p["sg_d0"], p["sg_d1"], p["k"]) * formats.piece_time(
            self.problem
        )
        dpas *= 2 * DPAS_M * DPAS_N * DPAS_K * ENGINES_PER_CORE / self.target.ops_per_core_clock
        (a_messages, a_cycles), (b_messages, b_cycles) = self._loads("a"), self._loads("b")
        hidden = c.free_messages * dpas_per_step(1.0 * p["sg_d0"], p["sg_d1"], p["k"])
        issue = (
            dpas
            + np.maximum(a_messages + b_messages - hidden, 0) * c.message_cycles
            + self._conversions()
        )
        distances = [np.minimum(p[name], steps) for name in ("nb_prefetch", "nb_prefetch_b")]
        unfetched = np.mean([distance == 0 for distance in distances], axis=0)
        # Spills get far dearer once those of a core's threads no longer fit its L1.
        crowding = self.spilled * REGISTER_BYTES * self.together * self.subgroups
        spill = self.spilled * c.spill_cycles * (1 + (crowding / (L1_BYTES * self.width)) ** 3)
        step = c.latency_cycles / (1 + np.minimum(*distances)) + issue
        stalls = c.stall_cycles * (1 + (steps - 1) * unfetched)
        # Another workgroup of the core can go on while one waits at its barrier.
        stalls += BARRIER_CYCLES * (self.staged * steps / self.together + (p["split_k"] > 1))
        sums = 2 * partial_sum_bytes(p["wg_d0"], p["wg_d1"], p["split_k"])
        stalls += self.together * sums / (PLAIN_BYTES * self.width)
        sides = np.minimum(p["wg_d0"], self.problem.m), np.minimum(p["wg_d1"], self.problem.n)
        is_free = np.minimum(*self.tiles) > 1
        ratio = np.where(is_free, np.maximum(*sides) / np.minimum(*sides), 1)
        return {
            "dpas": np.ceil(threads / ENGINES_PER_CORE) * steps * issue,
            "loads": threads * steps * (a_cycles + b_cycles),
            "l2": self.per_core * self._l2_bytes() * ratio**c.lopsided / (c.l2_bytes * self.width),
            "latency": self.rounds * steps * step,
            "stalls": self.rounds * stalls,
            "spills": threads * steps * spill / self.width,
        }

    def _loads(self, operand: str) -> tuple[Floats, Floats]:
        """The messages, and the cycles of L1, for one subgroup's K step of A or B."""
        p, transposed = self.p, is_transposed(self.problem, operand)
        # In units of 16 bits.
        elements = p["sg_d0" if operand == "a" else "sg_d1"] * p["k"] * self.bytes[operand] / 2
        load: Any = p[f"load_{operand}_d0"] * p[f"load_{operand}_d1"]
        load = BLOCK_COLUMNS**2 if transposed else load
        if formats.is_converted(self.problem, operand) and not transposed:
            rows = p["load_a_d0"] if operand == "a" else np.minimum(p["sg_d1"], 64) / 2
            load = rows * 2 * BLOCK_COLUMNS
        rate = self.c.packed_bytes if transposed or operand == "b" else PLAIN_BYTES
        messages, cycles = elements / load, 2 * elements / rate
        if operand == "a":  # A staged A is loaded and stored once in a row, and read by all.
            turns = p["sg_d1"] / p["wg_d1"]
            reads, moved = elements / (DPAS_M * DPAS_K), 2 * elements * (1 + turns) / PLAIN_BYTES
            messages = np.where(self.staged, 2 * turns * messages + reads, messages)
            cycles = np.where(self.staged, turns * cycles + moved, cycles)
        prefetches, ahead, span = operand_prefetch(p, self.problem, operand)
        cycles = cycles + self.bytes[operand] * ahead / span / PLAIN_BYTES
        return messages + prefetches / span, cycles / self.width

    def _l2_bytes(self) -> Floats:
        """What one workgroup draws from L2. Prefetches overrun K, and can be evicted."""
        p, problem = self.p, self.problem
        in_flight = total = np.zeros(len(p["k"]))
        for operand, rows, ahead in (
            ("a", np.minimum(p["wg_d0"], problem.m), p["nb_prefetch"]),
            ("b", np.minimum(p["wg_d1"], problem.n), p["nb_prefetch_b"]),
        ):
            line = formats.line(problem, operand)
            if is_transposed(problem, operand) == (operand == "a"):  # It is not contiguous along K.
                rows = _whole_lines(rows, line)
            size, lines = self.bytes[operand] * rows * p["split_k"], _whole_lines(p["k"], line)
            in_flight = in_flight + self.together * size * lines * (1 + ahead)
            total = total + size * (p["k"] + self.c.refetch * (lines - p["k"])) * (
                self.steps + ahead
            )
        return total * (1 + _overflow(in_flight, self.c.cache_share * L1_BYTES * self.width))

    def _conflicts(self) -> Any:
        """Tall tiles of rows that lie in the same channels of memory leave the others idle."""
        period, problem = self.target.conflict_pitch, self.problem
        if not period or not problem.transpose_b:  # Only B stored as NxK has been measured.
            return 1
        pitch = problem.k * self.bytes["b"]
        degree = 1.0 * (pitch % period == 0) + (pitch % (4 * period) == 0)
        return 1 + self.c.conflicts * degree * (problem.m > 2 * DPAS_M)

    def _operand_bytes(self) -> Floats:
        """What memory gives of A and B: each once, and again whenever L2 has lost it.

        Our workgroups walk the output row by row. The fitted kernels walk it column by column
        when it has more columns than rows of tiles. With no grouping, the dearer walk is priced.
        """
        (rows, columns), group = self.tiles, self.p["group_m"]
        by_columns = self._walk("b", "a", 1) * ((columns > rows) & (group == 1))
        walked = (self.problem.batch or 1) * np.maximum(self._walk("a", "b", group), by_columns)
        # Workgroups that share a tile drift apart along K, and then each fetches it for itself.
        # That has been measured only where L2 keeps neither operand, and only for smaller tiles.
        a, b, tile = self._size("a"), self._size("b"), MEASURED_TILE
        more = a * (columns - np.ceil(self.problem.n / tile)) + b * (
            rows - np.ceil(self.problem.m / tile)
        )
        lost = self.c.drift * _overflow(np.minimum(a, b), self.target.l2_mb * 2**20)
        return walked + (self.problem.batch or 1) * lost * np.maximum(more, 0)

    def _size(self, operand: str) -> Any:
        return (
            self.bytes[operand]
            * (self.problem.m if operand == "a" else self.problem.n)
            * self.problem.k
        )

    def _walk(self, banded: str, swept: str, group: Any) -> Floats:
        """Workgroups that run at one time share a band of one operand, and sweep the other."""
        slow, fast = (self.tiles["ab".index(operand)] for operand in (banded, swept))
        running = self.target.cores * self.together
        band = np.minimum(slow, np.maximum(group, running / fast))
        waves = np.where(group > 1, np.maximum(1, fast * band / running), 1)
        return self._reads(banded, waves, band / slow) + self._reads(swept, slow / band, 1)

    def _reads(self, operand: str, passes: Floats, part: Any) -> Floats:
        """The bytes of several passes over an operand, `part` of it at a time."""
        size = self._size(operand)
        lost = _overflow(size * part, self.c.cache_share * self.target.l2_mb * 2**20)
        return size * (1 + (passes - 1) * lost)


def _whole_lines(elements: Any, line: int) -> Floats:
    return np.ceil(elements / line) * line


def _overflow(size: Any, room: float) -> Floats:
    """The part of a working set that a cache cannot keep."""
    return np.maximum(0.0, 1 - room / size)


def _overlap(power: float, *times: Floats) -> Floats:
    return np.sum(np.power(times, power), axis=0) ** (1 / power)
