"""All that `explain` knows about one kernel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from xeschedule.errors import CompileError
from xeschedule.insight.advice import Advice, Case, advise
from xeschedule.insight.fill import Fill
from xeschedule.insight.ownership import Conversion, Operand, Ownership, read_ownership
from xeschedule.codegen.build import Kernel
from xeschedule.codegen.compiler import compile_layer
from xeschedule.codegen.counts import NativeStats
from xeschedule.codegen.native import build_native
from xeschedule.kinds.matmul.cost import Estimate, estimate
from xeschedule.kinds.matmul.tiling import Tiling
from xeschedule.params.request import Request
from xeschedule.program.program import Program
from xeschedule.targets import Target
from xeschedule.tools import find_tool

FORMAT = 1


@dataclass(frozen=True)
class Explanation:
    kernel: Kernel
    target: Target
    matmul: tuple[int, int]  # its number from 1, and how many the program has
    origins: Mapping[str, str]  # of every parameter: given, tuned or default
    ownership: Ownership
    estimate: Estimate
    native: NativeStats | None
    advice: tuple[Advice, ...]
    notes: tuple[str, ...]

    @property
    def fill(self) -> Fill:
        return Fill(self.kernel.layer.problem, self.kernel.params, self.target)

    @property
    def title(self) -> str:
        number, total = self.matmul
        place = f" (matmul {number} of {total})" if total > 1 else ""
        name, problem = self.kernel.launch.name, self.kernel.layer.problem
        return f"{name}{place}: {problem}, on {self.target.product}"


def explain_layer(
    program: Program, index: int, params: Tiling, target: Target, request: Request
) -> Explanation:
    problem = program.layers[index].problem
    kernel = compile_layer(program, index, params, target)
    notes, native = request.notes(problem, target), None
    if find_tool("ocloc"):
        try:
            native = build_native(kernel.launch, target).stats
        except (CompileError, OSError) as error:  # All the rest is still worth saying.
            notes.append(" ".join(f"no counts from ocloc: {error}".split()))
    scratch_bytes = native.scratch_bytes if native else None
    advice = advise(Case(problem, params, target, scratch_bytes), request.given(problem, target))
    origins = request.origins(problem, target)
    return Explanation(
        kernel=kernel,
        target=target,
        matmul=(index + 1, len(program.layers)),
        origins={key: origins.get(key, "default") for key in params},
        ownership=read_ownership(program, index, params, target),
        estimate=estimate(problem, params, target, scratch_bytes),
        native=native,
        advice=tuple(advice),
        notes=tuple(notes),
    )


def slowest(explanations: list[Explanation]) -> Explanation:
    return max(explanations, key=lambda each: each.estimate.seconds)


def as_json(explanations: list[Explanation]) -> dict[str, Any]:
    """The slowest kernel's keys stand at the top, and `kernels` has every kernel's."""
    kernels = [_kernel(each) for each in explanations]
    return {"format": FORMAT, **_kernel(slowest(explanations)), "kernels": kernels}


def _kernel(it: Explanation) -> dict[str, Any]:
    fill, owned = it.fill, it.ownership
    ratios = ("other_per_dpas", "messages_per_dpas")
    return {
        "kernel": it.kernel.launch.name,
        "matmul": it.matmul[0],
        "problem": asdict(it.kernel.layer.problem),
        "target": it.target.name,
        "params": dict(it.kernel.params),
        "origins": dict(it.origins),
        "launch": {
            "grid": fill.grid,
            "subgroups": owned.subgroups,
            "useful": fill.useful,
            "idle_cores": fill.idle_cores,
            "balance": fill.balance,
        },
        "k_step": {
            "steps": owned.steps,
            "dpas": owned.dpas,
            **{name: _operand(operand) for name, operand in owned.operands.items()},
        },
        "conversions": [_conversion(each) for each in owned.conversions],
        "estimate": asdict(it.estimate),
        "native": it.native and asdict(it.native) | {n: getattr(it.native, n) for n in ratios},
        "advice": [asdict(each) for each in it.advice],
        "notes": it.notes,
    }


def _operand(operand: Operand) -> dict[str, Any]:
    prefetches = operand.prefetch.instructions(0) if operand.prefetch else []
    return {
        "loads": [block.shape for block in operand.load.instructions(0)],
        "prefetches": [block.shape for block in prefetches],
        "distance": operand.distance,
    }


def _conversion(conversion: Conversion) -> dict[str, Any]:
    return {
        "operand": conversion.operand,
        "type": f"vector<{'x'.join(map(str, conversion.shape))}x{conversion.dtype}>",
        "source": str(conversion.source),
        "target": str(conversion.target),
        "moves_data": conversion.movement.moves_data,
        "effect": conversion.movement.value,
    }
