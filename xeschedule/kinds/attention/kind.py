"""Attention, as a kind of kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from xeschedule.errors import InputError
from xeschedule.kinds.attention import rules
from xeschedule.kinds.attention.cost import FITTED, Model
from xeschedule.kinds.attention.defaults import choose
from xeschedule.kinds.attention.form import form_of
from xeschedule.kinds.attention.limits import KIND
from xeschedule.kinds.attention.match import match_attention
from xeschedule.kinds.attention.problem import Attention
from xeschedule.kinds.attention.shape import shape_of_attention
from xeschedule.kinds.attention.split import split_keys
from xeschedule.kinds.kind import Estimate, Kind, Triple
from xeschedule.params.record import Params
from xeschedule.params.space import Floats, Space
from xeschedule.params.tuned import Outline
from xeschedule.payloads.problem import FUNCTION
from xeschedule.program.indices import Axis, ceil_div
from xeschedule.program.shapes import delinearize, shape_of, static, static_shape

if TYPE_CHECKING:
    from mlir import ir

    from xeschedule.payloads.graph import Computed
    from xeschedule.payloads.partition import Matcher
    from xeschedule.payloads.planner import Match, Planner
    from xeschedule.program.program import Program
    from xeschedule.program.spec import KernelSpec
    from xeschedule.schedule.plan import Plan
    from xeschedule.targets import Target


class AttentionKind(Kind):
    name = KIND
    knobs = rules.KNOBS
    coefficients = FITTED
    problems = (Attention,)

    def program_of(self, problem: Attention, kinds: Sequence[Matcher]) -> Program:
        from xeschedule.kinds.attention.builders import program_of

        return program_of(problem)

    def module_of(self, problem: Attention) -> ir.Module:
        from xeschedule.kinds.attention.builders import buffers_of, plain_spec
        from xeschedule.kinds.attention.linalg import build_with_heads

        return build_with_heads(plain_spec(problem), buffers_of(problem), FUNCTION)

    def match(self, root: Computed, planner: Planner) -> Match | None:
        return match_attention(root, planner)

    def describe(self, spec: KernelSpec) -> str:
        form, shape = form_of(spec), shape_of_attention(spec)
        words = [f"{shape.rows}x{shape.keys}x{form.depth.size} {form.q.dtype}"]
        if shape.matrices > 1:
            shared = f" on {shape.kv_matrices}" if shape.kv_matrices < shape.matrices else ""
            words.append(f"batch {shape.matrices}{shared}")
        if form.limit is not None:
            words.append("causal")
        if shape.score_ops:
            words.append("a function of the scores")
        return ", ".join(words)

    def violations(self, spec: KernelSpec, given: Mapping[str, int]) -> list[str]:
        return rules.violations(shape_of_attention(spec), given)

    def default(
        self,
        spec: KernelSpec,
        target: Target,
        given: Mapping[str, int],
        *,
        strict: bool = True,
        stock: bool = False,
    ) -> Params:
        return choose(shape_of_attention(spec), target, given, strict)

    def space(self, spec: KernelSpec, target: Target, pinned: Mapping[str, int]) -> Space:
        shape, default = shape_of_attention(spec), self.default(spec, target, pinned)
        space = rules.worthwhile(shape, rules.completions(shape, pinned), pinned)
        seconds = self.seconds(spec, space, target)
        return Space.of(self.keys, [default]) + space.rows(seconds <= 3 * seconds.min())

    def seconds(self, spec: KernelSpec, space: Space, target: Target) -> Floats:
        return Model(shape_of_attention(spec), space, target).seconds()

    def estimate(
        self, spec: KernelSpec, params: Params, target: Target, spill_bytes: int | None = None
    ) -> Estimate:
        shape = shape_of_attention(spec)
        model = Model(shape, Space.of(self.keys, [params]), target, spill_bytes=spill_bytes)
        terms = {name: float(seconds[0]) for name, seconds in model.terms.items()}
        seconds = float(model.seconds()[0])
        return Estimate(
            seconds=seconds,
            tflops=shape.flops / seconds / 1e12,
            gbps=shape.bytes_moved / seconds / 1e9,
            bound=max(terms, key=terms.__getitem__),
            terms=terms,
        )

    def elastic(self, spec: KernelSpec) -> Sequence[Axis]:
        return (*spec.axes[:-1], form_of(spec).key)

    def outline(self, spec: KernelSpec) -> Outline | None:
        """Layouts and scales hardly change the best tiling, so flags can stand for a model."""
        form, shape = form_of(spec), shape_of_attention(spec)
        try:
            problem = Attention(
                shape.rows,
                shape.keys,
                static(form.depth.size),
                batch=shape.kv_matrices,
                heads=shape.matrices // shape.kv_matrices,
                kv_heads=1,
                dtype=form.q.dtype,
                causal=form.limit is not None,
            )
        except InputError:  # It is larger than flags may ask for.
            return None
        is_plain = not (shape.score_ops or shape.score_loads) and shape.depth == shape.columns
        return Outline(problem, is_plain, None)

    def expand(self, spec: KernelSpec, params: Params) -> Program | None:
        return (
            split_keys(spec, params.split_keys, params.key_step) if params.split_keys > 1 else None
        )

    def build(self, spec: KernelSpec, params: Params | None, name: str) -> ir.Module:
        from xeschedule.kinds.attention.linalg import build_attention

        return build_attention(spec, params, name)

    def plan(self, spec: KernelSpec, params: Params, name: str, target: Target) -> Plan:
        from xeschedule.kinds.attention.schedule import plan_attention

        return plan_attention(spec, params, name, target)

    def tile_of(
        self, spec: KernelSpec, params: Params, group: Triple
    ) -> Mapping[str, slice] | None:
        if params.split_keys > 1:
            return None
        form, (x, y, z), size = form_of(spec), group, params.wg_queries
        block = x if form.limit is None else static(ceil_div(form.row.size, size)) - 1 - x
        indices = static_shape((z, *delinearize(y, shape_of(form.batch[1:]))))
        tile = {axis.name: slice(at, at + 1) for axis, at in zip(form.batch, indices, strict=False)}
        return tile | {form.row.name: slice(block * size, (block + 1) * size)}
