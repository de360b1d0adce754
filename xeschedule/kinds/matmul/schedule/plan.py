"""All that a matmul's steps need to know."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from xeschedule.kinds.matmul.contraction import Contraction
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.tiling import OperandTiles, Tiling
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.stages import position
from xeschedule.targets import BLOCK_COLUMNS


class Boundary(Enum):
    """How the function's signature is bufferized. Upstream does that only for a whole module."""

    MEMREFS = auto()  # It has no tensors, so the function is bufferized alone.
    BUFFERS = auto()  # Nor has the body: the matmul is on memrefs already.
    TENSORS = auto()  # The module is bufferized, and results become arguments.
    UNKNOWN = auto()  # The schedule looks. An argument that is returned stays a result.
    COPIED = auto()  # Other functions have tensors too: the signature stays, at the cost of copies.


@dataclass(frozen=True, kw_only=True)
class MatmulPlan(Plan):
    """No transform op depends on the sizes: a schedule fits every size that its tiles divide."""

    contraction: Contraction
    problem: Matmul  # with a batch only if the function has that dimension
    params: Tiling
    boundary: Boundary = Boundary.MEMREFS
    # For COPIED: for each linalg op, the operands that are the first use of a tensor argument.
    argument_uses: tuple[tuple[int, ...], ...] = ()
    guarded: bool = False  # Nobody has seen the payload, so the schedule checks it as it runs.

    @property
    def batch_rank(self) -> int:
        return len(self.contraction.batch) if self.problem.batch else 0

    def transposed(self, operand: str) -> bool:
        return self.problem.transpose_a if operand == "a" else self.problem.transpose_b

    def operand(self, operand: str) -> OperandTiles:
        return self.params.operand(operand, self.transposed(operand))

    def notes(self, stop_at: str) -> list[str]:
        notes, widest = [], max(self.operand(operand).load[1] for operand in "ab")
        if self.params.group_m > 1:
            notes.append(
                "auto_group_m takes effect only in a rewrite that xeschedule applies at xevm"
            )
        if self.llvm == 22 and position(stop_at) > position("xegpu-wg") and widest > BLOCK_COLUMNS:
            notes.append(
                f"stock LLVM 22 sends each load of {widest} columns as two of {BLOCK_COLUMNS}"
            )
        return notes
