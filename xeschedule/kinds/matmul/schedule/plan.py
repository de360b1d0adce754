"""All that a matmul's steps need to know."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from enum import Enum, auto

from xeschedule.kinds.matmul import formats, table
from xeschedule.kinds.matmul.contraction import Contraction
from xeschedule.kinds.matmul.knobs import KEYS
from xeschedule.kinds.matmul.problem import HALF_TYPES, Matmul
from xeschedule.kinds.matmul.tiling import OperandTiles, Tiling
from xeschedule.params.space import Columns, Space
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.indices import at_most
from xeschedule.program.spec import KernelSpec, View
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.stages import position
from xeschedule.targets import BLOCK_COLUMNS, DPAS_M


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
        return formats.is_transposed(self.problem, operand)

    def operand(self, operand: str) -> OperandTiles:
        return self.params.operand(operand, self.problem)

    @property
    def stand_in(self) -> str:
        """The 16-bit type of A and B while they are distributed."""
        return self.problem.dtype if self.problem.dtype in HALF_TYPES else "f16"

    @functools.cached_property
    def spec(self) -> KernelSpec:
        """With the views of A and B as they are distributed: the same bytes, 16 bits at a time."""
        matmul, views = self.contraction, list(self.contraction.spec.views)
        for load in (matmul.a, matmul.b):
            view = views[load.source]
            item = ITEM_BYTES[view.dtype]
            *strides, offset = (each * item // 2 for each in (*view.strides[:-1], view.offset))
            shape = (*view.shape[:-1], view.shape[-1] * item // 2)
            views[load.source] = View(self.stand_in, shape, (*strides, 1), offset)
        return replace(matmul.spec, views=tuple(views))

    @functools.cached_property
    def spans(self) -> dict[str, int]:
        """How many K steps of A and of B are prefetched at once."""
        return {
            operand: table.operand_prefetch(self._columns, self.problem, operand).span.item()
            for operand in "ab"
        }

    @property
    def unrolled_steps(self) -> int:
        return table.unrolled_steps(self._columns, self.problem).item()

    @property
    def stages_a(self) -> bool:
        return table.stages_a(self._columns, self.problem).item()

    @property
    def dpas_rows(self) -> int:
        """Fewer than 8 where M is, for every value that it can have."""
        if self.problem.transpose_a or self.problem.precision or self.params.load_a_d0 > DPAS_M:
            return DPAS_M
        m = self.contraction.spec.axes[-2].size
        return next((rows for rows in (1, 2, 4) if at_most(m, rows)), DPAS_M)

    @property
    def _columns(self) -> Columns:
        return Space.of(KEYS, [self.params]).columns

    def notes(self, stop_at: str) -> list[str]:
        notes, widest = [], max(self.operand(operand).load[1] for operand in "ab")
        for key, off in (("group_m", 1), ("split_k", 1), ("barrier", 0), ("keep_descriptors", 0)):
            if getattr(self.params, key) != off:
                notes.append(
                    f"auto_{key} takes effect only in a rewrite that xeschedule applies at xevm"
                )
        if self.llvm == 22 and position(stop_at) > position("xegpu-wg") and widest > BLOCK_COLUMNS:
            notes.append(
                f"stock LLVM 22 sends each load of {widest} columns as two of {BLOCK_COLUMNS}"
            )
        return notes
