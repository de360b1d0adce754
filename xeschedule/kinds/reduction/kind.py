"""The reduction kind, as the rest of xeschedule sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from xeschedule.errors import InputError
from xeschedule.kinds.kind import Estimate, Kind, Triple
from xeschedule.kinds.lane_cost import ASSUMED, estimate_of, total_of
from xeschedule.kinds.reduction import cost, rules
from xeschedule.kinds.reduction.builders import program_of
from xeschedule.kinds.reduction.match import match_reduction
from xeschedule.kinds.reduction.online import Exponentials, Squares, summary_of
from xeschedule.kinds.reduction.parts import in_parts
from xeschedule.kinds.reduction.problem import TYPES, LayerNorm, RMSNorm, RowProblem, Softmax
from xeschedule.kinds.reduction.rows import KIND, rows_of
from xeschedule.params.record import Params
from xeschedule.params.space import Floats, Space
from xeschedule.params.tuned import Outline
from xeschedule.payloads.problem import FUNCTION
from xeschedule.program.expr import collect
from xeschedule.program.indices import Axis
from xeschedule.program.loops import Load
from xeschedule.program.ops import is_op
from xeschedule.program.shapes import static, typical

if TYPE_CHECKING:
    from mlir import ir

    from xeschedule.payloads.graph import Computed
    from xeschedule.payloads.partition import Matcher
    from xeschedule.payloads.payload import Payload
    from xeschedule.payloads.planner import Match, Planner
    from xeschedule.program.program import Program
    from xeschedule.program.spec import KernelSpec
    from xeschedule.schedule.plan import Plan
    from xeschedule.targets import Target


class ReductionKind(Kind):
    name = KIND
    knobs = rules.KNOBS
    coefficients = ASSUMED
    problems = (Softmax, LayerNorm, RMSNorm)

    def program_of(self, problem: RowProblem, kinds: Sequence[Matcher]) -> Program:
        return program_of(problem)

    def module_of(self, problem: RowProblem) -> ir.Module:
        return self.build(program_of(problem).dispatches[0].spec, None, FUNCTION)

    def match(self, root: Computed, planner: Planner) -> Match | None:
        return match_reduction(root, planner)

    def describe(self, spec: KernelSpec) -> str:
        rows, nearest = rows_of(spec), _nearest_problem(spec)
        types = "->".join(dict.fromkeys([_row_type(spec), spec.stores[0].dtype]))
        names = (total.combiner.removeprefix("arith.") for total in rows.totals)
        what = nearest.op if nearest else f"{', '.join(names)} along rows"
        return f"{rows.count}x{rows.length} {types}, {what}"

    def violations(self, spec: KernelSpec, given: Mapping[str, int]) -> list[str]:
        return rules.violations(spec, given)

    def default(
        self,
        spec: KernelSpec,
        target: Target,
        given: Mapping[str, int],
        *,
        strict: bool = True,
        stock: bool = False,
    ) -> Params:
        space, length = self.space(spec, target, given), static(rows_of(spec).length)
        p = space.columns
        if stock:
            wanted = rules.suits_stock_llvm(spec, p)
        else:
            held = rules.held_elements(length, p["row_lanes"], p["lane_d1"]) <= rules.MOST_HELD
            wanted = (held & (p["row_parts"] == 1)) | (length > rules.LONGEST_HELD)
        space = space.rows(wanted) if wanted.any() else space
        return space[int(self.seconds(spec, space, target).argmin())]

    def space(self, spec: KernelSpec, target: Target, pinned: Mapping[str, int]) -> Space:
        return rules.legal_space(spec, pinned)

    def seconds(self, spec: KernelSpec, space: Space, target: Target) -> Floats:
        return total_of(cost.terms_of(spec, space, target))

    def estimate(
        self, spec: KernelSpec, params: Params, target: Target, spill_bytes: int | None = None
    ) -> Estimate:
        return estimate_of(spec, cost.terms_of(spec, Space.of(self.keys, [params]), target))

    def elastic(self, spec: KernelSpec) -> Sequence[Axis]:
        return rows_of(spec).axes

    def outline(self, spec: KernelSpec) -> Outline | None:
        """Weights and casts hardly change the best tiling, so flags can stand for a model."""
        rows, nearest = rows_of(spec), _nearest_problem(spec)
        dtype, out_dtype = _row_type(spec), spec.stores[0].dtype
        if not nearest or not {dtype, out_dtype} <= set(TYPES):
            return None
        sizes = typical(rows.count), typical(rows.length)
        try:
            problem = nearest(
                *sizes, dtype=dtype, out_dtype=None if dtype == out_dtype else out_dtype
            )
        except InputError:  # It is larger than flags may ask for.
            return None
        return Outline(problem, len(spec.stores) == 1, None)

    def expand(self, spec: KernelSpec, params: Params) -> Program | None:
        return in_parts(spec, params)

    def build(self, spec: KernelSpec, params: Params | None, name: str) -> ir.Module:
        from xeschedule.kinds.reduction.lanes import build_reduction
        from xeschedule.kinds.reduction.linalg import build_plain

        return build_reduction(spec, params, name) if params else build_plain(spec, name)

    def plan(self, spec: KernelSpec, params: Params, name: str, target: Target) -> Plan:
        from xeschedule.kinds.reduction.schedule import plan_reduction

        return plan_reduction(spec, params, name, target)

    def tile_of(
        self, spec: KernelSpec, params: Params, group: Triple
    ) -> Mapping[str, slice] | None:
        if params.row_parts > 1:
            return None
        return rules.tiling_of(spec, params).tile_of(group[0], spec.axes)

    def standalone(
        self, payload: Payload, params: Sequence[Params], target: Target, llvm: int, stop_at: str
    ) -> Plan:
        from xeschedule.kinds.reduction.standalone import plan_for_payload

        return plan_for_payload(payload, params, target, llvm, stop_at)


def _nearest_problem(spec: KernelSpec) -> type[RowProblem] | None:
    """By its reductions alone. It is for people: a kernel's identity never rests on it."""
    rows = rows_of(spec)
    last = summary_of(rows.totals[-1])
    if rows.column is None:
        return None
    if len(rows.totals) == 1:
        is_square = is_op(last.value, "arith.mulf") and len(set(last.value.operands)) == 1
        return RMSNorm if is_square else None
    return {Exponentials: Softmax, Squares: LayerNorm}.get(type(last))


def _row_type(spec: KernelSpec) -> str:
    first = rows_of(spec).totals[0]
    along = (load for load in collect(Load, first.term) if not load.free.isdisjoint(first.axes))
    return next((load.dtype for load in along), first.dtype)
