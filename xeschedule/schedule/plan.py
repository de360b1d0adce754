"""All that the stages need to know."""

from __future__ import annotations

from dataclasses import dataclass

from xeschedule.params.record import OperandTiles, Params
from xeschedule.payloads.problem import Matmul

LLVM_VERSIONS = (22, 23)


@dataclass(frozen=True)
class Plan:
    """No stage reads the problem's sizes: a schedule fits every size that its tiles divide."""

    problem: Matmul
    params: Params
    function: str | None = None  # None is the one function that has a matmul
    chip: str = "bmg"
    llvm: int = 22
    # Whether the function takes or returns tensors; None if the schedule has to find out.
    tensor_signature: bool | None = False

    def transposed(self, operand: str) -> bool:
        return self.problem.transpose_a if operand == "a" else self.problem.transpose_b

    def operand(self, operand: str) -> OperandTiles:
        return self.params.operand(operand, self.transposed(operand))
