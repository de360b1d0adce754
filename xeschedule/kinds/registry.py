"""The one place that names the kinds."""

from __future__ import annotations

from xeschedule.kinds.attention.kind import AttentionKind
from xeschedule.kinds.generic.kind import GenericKind
from xeschedule.kinds.kind import Kind
from xeschedule.kinds.matmul.kind import MatmulKind
from xeschedule.kinds.reduction.kind import ReductionKind
from xeschedule.program.spec import KernelSpec

# A kernel goes to the first that matches it.
KINDS: tuple[Kind, ...] = (
    AttentionKind(),
    MatmulKind(),
    ReductionKind(),
    GenericKind(),
)  # fmt: skip


def kind_of(spec: KernelSpec) -> Kind:
    return next(kind for kind in KINDS if kind.name == spec.kind)
