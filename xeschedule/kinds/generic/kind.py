"""The generic kind, as the rest of xeschedule sees it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from xeschedule.errors import InputError, UnsupportedError
from xeschedule.kinds.generic import cost, rules
from xeschedule.kinds.generic.knobs import KEYS, KIND, KNOBS
from xeschedule.kinds.generic.match import match_generic
from xeschedule.kinds.generic.parts import in_parts
from xeschedule.kinds.generic.tiling import tiling_of
from xeschedule.kinds.kind import Estimate, Kind, Triple
from xeschedule.kinds.lane_cost import ASSUMED, estimate_of, total_of
from xeschedule.params.record import Params
from xeschedule.params.space import Floats, Space
from xeschedule.payloads.graph import Computed
from xeschedule.payloads.planner import Match, Planner
from xeschedule.program.expr import collect
from xeschedule.program.indices import Axis
from xeschedule.program.loops import Load, Reduce, reductions_in
from xeschedule.program.ops import Op
from xeschedule.program.program import Program
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.plan import Plan
from xeschedule.targets import Target

if TYPE_CHECKING:
    from mlir import ir

MOST_NAMED = 4  # ops, in a description


class GenericKind(Kind):
    name = KIND
    knobs = KNOBS
    coefficients = ASSUMED

    def match(self, root: Computed, planner: Planner) -> Match:
        return match_generic(root, planner)

    def describe(self, spec: KernelSpec) -> str:
        def shape(axes: tuple[Axis, ...]) -> str:
            return "x".join(str(axis.size) for axis in axes) or "1"

        read = dict.fromkeys(load.dtype for load in collect(Load, *spec.results))
        written = dict.fromkeys(store.dtype for store in spec.stores)
        types = "->".join(dict.fromkeys(",".join(each) for each in (read, written) if each))
        ops = list(dict.fromkeys(op.name.split(".")[1] for op in collect(Op, *spec.results)))
        ops = [name for name in ops if name not in ("extf", "truncf", "index_cast")]
        words = [*ops[:MOST_NAMED], "..."] if len(ops) > MOST_NAMED else ops
        for each in reductions_in(*spec.results):
            name = each.combiner.split(".")[1] if isinstance(each, Reduce) else "fold"
            words.append(f"{name} over {shape(each.axes)}")
        return ", ".join([f"{shape(spec.axes)} {types}", *(dict.fromkeys(words) or ["copy"])])

    def violations(self, spec: KernelSpec, given: Mapping[str, int]) -> list[str]:
        return rules.violations(given)

    def default(
        self,
        spec: KernelSpec,
        target: Target,
        given: Mapping[str, int],
        *,
        strict: bool = True,
        stock: bool = False,
    ) -> Params:
        space = self.space(spec, target, given)
        return space[int(self.seconds(spec, space, target).argmin())]

    def space(self, spec: KernelSpec, target: Target, pinned: Mapping[str, int]) -> Space:
        if broken := rules.violations(pinned):
            raise InputError("\n".join(broken))
        return rules.legal_space(spec, pinned, (256, 128, 64, 32))

    def seconds(self, spec: KernelSpec, space: Space, target: Target) -> Floats:
        return total_of(cost.terms_of(spec, space, target))

    def estimate(
        self, spec: KernelSpec, params: Params, target: Target, spill_bytes: int | None = None
    ) -> Estimate:
        return estimate_of(spec, cost.terms_of(spec, Space.of(KEYS, [params]), target))

    def expand(self, spec: KernelSpec, params: Params) -> Program | None:
        return in_parts(spec, params)

    def build(self, spec: KernelSpec, params: Params | None, name: str) -> ir.Module:
        from xeschedule.kinds.generic.linalg import build_generic

        if params is None:
            raise UnsupportedError(
                "a generic kernel has no standalone schedule, and so no form to normalize to; "
                "emit --stop-at tiled shows what it becomes"
            )
        return build_generic(spec, params, name)

    def plan(self, spec: KernelSpec, params: Params, name: str, target: Target) -> Plan:
        from xeschedule.kinds.generic.schedule import plan_generic

        return plan_generic(spec, params, name, target)

    def tile_of(
        self, spec: KernelSpec, params: Params, group: Triple
    ) -> Mapping[str, slice] | None:
        return (
            None if in_parts(spec, params) else tiling_of(spec, params).tile_of(group[0], spec.axes)
        )
