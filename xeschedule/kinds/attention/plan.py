"""What the steps of an attention's schedule need to know."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xeschedule.kinds.attention.form import Form, form_of
from xeschedule.kinds.attention.shape import whole
from xeschedule.params.record import Params
from xeschedule.program.shapes import static
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.plan import Gap, Plan
from xeschedule.targets import DPAS_K, DPAS_N, LANES

MOST_EDGE_KEYS = 32  # A mask takes registers, and a short step follows the diagonal more closely.


@dataclass(frozen=True, kw_only=True)
class AttentionPlan(Plan):
    spec: KernelSpec
    params: Params
    keeps_queries: bool

    @property
    def form(self) -> Form:
        return form_of(self.spec)

    @property
    def depth(self) -> int:
        return whole(static(self.form.depth.size), DPAS_K)

    @property
    def columns(self) -> int:
        return whole(static(self.form.column.size), DPAS_N)

    @property
    def edge_step(self) -> int:
        """The keys of one step where some may be hidden."""
        if self.params.sg_queries * self.columns // LANES > self.params.grf // 3:
            return DPAS_K  # The output takes too many registers for a longer one.
        return min(self.params.key_step, MOST_EDGE_KEYS)


def attention_gap(plan: AttentionPlan) -> Iterator[Gap]:
    yield Gap("an online softmax")
