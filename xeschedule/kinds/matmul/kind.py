"""The matmul kind, as the rest of xeschedule sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from xeschedule.kinds.kind import Estimate, Kind, Triple
from xeschedule.kinds.matmul import cost, defaults, lighthouse, rules, space
from xeschedule.kinds.matmul.coefficients import FITTED
from xeschedule.kinds.matmul.contraction import KIND, contraction_of
from xeschedule.kinds.matmul.copying import with_copy_of_a
from xeschedule.kinds.matmul.counted import unforeseen_seconds
from xeschedule.kinds.matmul.knobs import KNOBS
from xeschedule.kinds.matmul.match import match_matmul
from xeschedule.kinds.matmul.outline import outline_of
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.tiling import Tiling
from xeschedule.params.record import Params
from xeschedule.params.space import Floats, Space
from xeschedule.params.tables import Tables
from xeschedule.params.tuned import Outline
from xeschedule.payloads.graph import Computed
from xeschedule.payloads.partition import Matcher
from xeschedule.payloads.payload import Payload
from xeschedule.payloads.planner import Match, Planner
from xeschedule.payloads.problem import FUNCTION
from xeschedule.program.program import Program
from xeschedule.program.shapes import delinearize, shape_of, static
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.plan import Plan
from xeschedule.targets import Target

if TYPE_CHECKING:
    from mlir import ir


class MatmulKind(Kind):
    name = KIND
    knobs = KNOBS
    coefficients = FITTED
    problems = (Matmul,)

    def program_of(self, problem: Matmul, kinds: Sequence[Matcher]) -> Program:
        from xeschedule.kinds.matmul.builders import program_of

        return program_of(problem)

    def module_of(self, problem: Matmul) -> ir.Module:
        from xeschedule.kinds.matmul.builders import program_of
        from xeschedule.kinds.matmul.linalg import build_matmul

        return build_matmul(program_of(problem, padded=False).dispatches[0].spec, None, FUNCTION)

    def match(self, root: Computed, planner: Planner) -> Match | None:
        return match_matmul(root, planner)

    def describe(self, spec: KernelSpec) -> str:
        return str(contraction_of(spec))

    def violations(self, spec: KernelSpec, given: Mapping[str, int]) -> list[str]:
        return rules.violations(given, contraction_of(spec).problem)

    def default(
        self,
        spec: KernelSpec,
        target: Target,
        given: Mapping[str, int],
        *,
        strict: bool = True,
        stock: bool = False,
    ) -> Params:
        matmul = contraction_of(spec)
        return defaults.choose(
            matmul.problem, target, given, strict=strict, stock=stock, epilogue=matmul.epilogue_cost
        )

    def space(self, spec: KernelSpec, target: Target, pinned: Mapping[str, int]) -> Space:
        return space.legal_space(contraction_of(spec).problem, target, pinned)

    def seconds(self, spec: KernelSpec, space: Space, target: Target) -> Floats:
        problem = contraction_of(spec).problem
        return problem.flops / cost.estimate_table(problem, space, target) / 1e12

    def estimate(
        self, spec: KernelSpec, params: Params, target: Target, spill_bytes: int | None = None
    ) -> Estimate:
        return cost.estimate(contraction_of(spec).problem, params, target, spill_bytes)

    def with_precision(self, spec: KernelSpec, precision: str) -> KernelSpec:
        is_f32 = contraction_of(spec).a.dtype == "f32"
        return replace(spec, attributes={"precision": precision}) if is_f32 else spec

    def outline(self, spec: KernelSpec) -> Outline:
        return outline_of(contraction_of(spec))

    @property
    def tables(self) -> Tables:
        return lighthouse

    def reordered(self, spec: KernelSpec, points: Space) -> Space:
        return space.grouped(points, contraction_of(spec).problem)

    def unforeseen_seconds(
        self, spec: KernelSpec, params: Params, target: Target, counted: Mapping[str, float]
    ) -> float:
        terms = self.estimate(spec, params, target, 0).terms
        return unforeseen_seconds(contraction_of(spec).problem, params, target, counted, terms)

    def expand(self, spec: KernelSpec, params: Params) -> Program | None:
        copies = params.copy_a and contraction_of(spec).problem.transpose_a
        return with_copy_of_a(spec) if copies else None

    def build(self, spec: KernelSpec, params: Params | None, name: str) -> ir.Module:
        from xeschedule.kinds.matmul.linalg import build_matmul

        tile = params and {"m": params.wg_d0, "n": params.wg_d1, "k": params.k}
        return build_matmul(spec, tile or None, name)

    def plan(self, spec: KernelSpec, params: Params, name: str, target: Target) -> Plan:
        from xeschedule.kinds.matmul.steps import plan_matmul

        return plan_matmul(spec, params, name, target)

    def tile_of(self, spec: KernelSpec, params: Params, group: Triple) -> Mapping[str, slice]:
        (x, y, batch), sizes, tiling = group, contraction_of(spec).sizes, Tiling(params)
        rows, columns = -(-sizes["m"] // tiling.wg_d0), -(-sizes["n"] // tiling.wg_d1)
        row, column = map(static, tiling.tile_at(y, x, rows, columns))
        places = [*map(static, delinearize(batch, shape_of(spec.axes[:-2]))), row, column]
        steps = [*[1] * (len(places) - 2), tiling.wg_d0, tiling.wg_d1]
        return {
            axis.name: slice(at * step, (at + 1) * step)
            for axis, at, step in zip(spec.axes, places, steps, strict=True)
        }

    def standalone(
        self, payload: Payload, params: Sequence[Params], target: Target, llvm: int, stop_at: str
    ) -> Plan:
        from xeschedule.kinds.matmul.standalone import plan_for_payload

        return plan_for_payload(payload, params, target, llvm, stop_at)
