"""All that the stages need to know."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from xeschedule.params.record import OperandTiles, Params
from xeschedule.payloads.problem import Matmul

LLVM_VERSIONS = (22, 23)


class Boundary(Enum):
    """How the function's signature is bufferized. Upstream does that only for a whole module."""

    MEMREFS = auto()  # It has no tensors, so the function is bufferized alone.
    BUFFERS = auto()  # Nor has the body: the matmul is on memrefs already.
    TENSORS = auto()  # The module is bufferized, and results become arguments.
    UNKNOWN = auto()  # The schedule looks. An argument that is returned stays a result.
    COPIED = auto()  # Other functions have tensors too: the signature stays, at the cost of copies.


@dataclass(frozen=True)
class Plan:
    """No transform op depends on the sizes: a schedule fits every size that its tiles divide."""

    problem: Matmul
    params: Params
    function: str | None = None  # None is the one function that has a matmul
    chip: str = "bmg"
    llvm: int = 22
    boundary: Boundary = Boundary.MEMREFS
    # For COPIED: for each linalg op, the operands that are the first use of a tensor argument.
    argument_uses: tuple[tuple[int, ...], ...] = ()
    guarded: bool = False  # Nobody has seen the payload, so the schedule checks it as it runs.

    @property
    def grid_axes(self) -> str:
        """Where the batch, M and N go. N is x, so that neighbours in time share a tile of A."""
        return "zyx" if self.problem.batch else "yx"

    def transposed(self, operand: str) -> bool:
        return self.problem.transpose_a if operand == "a" else self.problem.transpose_b

    def operand(self, operand: str) -> OperandTiles:
        return self.params.operand(operand, self.transposed(operand))
