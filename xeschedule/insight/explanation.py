"""All that `explain` knows about one kernel, of any kind."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import Any

from xeschedule.codegen.build import Kernel
from xeschedule.codegen.compiler import build_program
from xeschedule.codegen.counts import NativeStats
from xeschedule.codegen.native import build_native
from xeschedule.driver.given import Given, given_for
from xeschedule.errors import CompileError
from xeschedule.insight.matmul.details import NO_DETAILS, Details, details_of
from xeschedule.insight.overview import Usage
from xeschedule.isolation.workers import cores
from xeschedule.kinds.kind import Estimate
from xeschedule.kinds.registry import kind_of
from xeschedule.params.record import Params
from xeschedule.params.request import Request
from xeschedule.program.program import Program
from xeschedule.targets import LANES, Target
from xeschedule.tools import find_tool

FORMAT = 1


@dataclass(frozen=True)
class Explanation:
    kernel: Kernel
    target: Target
    usage: Usage  # with an estimate that heeds the counted spills
    total: int  # the program's kernels
    given: Given
    native: NativeStats | None
    details: Details | None  # of a matmul
    notes: tuple[str, ...]

    @property
    def estimate(self) -> Estimate:
        return self.usage.estimate

    @property
    def description(self) -> str:
        return kind_of(self.usage.spec).describe(self.usage.spec)

    @property
    def origins(self) -> dict[str, str]:
        """Of every parameter: given, tuned or default."""
        return {key: self.given.origins.get(key, "default") for key in self.kernel.params}

    @property
    def subgroups(self) -> int:
        return math.prod(self.kernel.launch.local_size) // LANES

    @property
    def title(self) -> str:
        (first, *rest), place = self.usage.numbers, ""
        if self.total > 1:
            others = f", and {len(rest)} more" if rest else ""
            place = f" (kernel {first} of {self.total}{others})"
        return f"{self.kernel.launch.name}{place}: {self.description}, on {self.target.product}"


def explain(
    program: Program,
    params: Sequence[Params],
    target: Target,
    request: Request,
    usages: Sequence[Usage],
) -> list[Explanation]:
    """Compiles the kernels of these usages."""
    places = [each.numbers[0] - 1 for each in usages]
    # The other dispatches repeat one of these, since a lone kernel would get another name.
    wanted = [at if at in places else places[0] for at in range(len(params))]
    chosen = replace(program, dispatches=tuple(program.dispatches[at] for at in wanted))
    build = build_program(chosen, [params[at] for at in wanted], target)
    kernels = [build.kernels[at] for at in places]
    with ThreadPoolExecutor(cores()) as threads:
        counts = list(threads.map(lambda kernel: _counted(kernel, target), kernels))
    explanations = []
    for usage, kernel, (native, notes) in zip(usages, kernels, counts, strict=True):
        spec, spill_bytes = usage.spec, native.scratch_bytes if native else None
        given = given_for(spec, target, request)
        estimate = kind_of(spec).estimate(spec, kernel.params, target, spill_bytes)
        details = details_of(spec, kernel.params, target, given.values, spill_bytes)
        if usage.warning:
            notes.append(f"this {usage.warning}")
        usage, all_notes = replace(usage, estimate=estimate), (*given.notes, *notes)
        explanations.append(
            Explanation(kernel, target, usage, len(params), given, native, details, all_notes)
        )
    return explanations


def _counted(kernel: Kernel, target: Target) -> tuple[NativeStats | None, list[str]]:
    try:
        return build_native(kernel.launch, target).stats if find_tool("ocloc") else None, []
    except (CompileError, OSError) as error:  # All the rest is still worth saying.
        return None, [" ".join(f"no counts from ocloc: {error}".split())]


def slowest(explanations: Sequence[Explanation]) -> Explanation:
    return max(explanations, key=lambda each: each.estimate.seconds)


def as_json(explanations: Sequence[Explanation], matmuls: Mapping[int, int]) -> dict[str, Any]:
    """The slowest kernel's keys stand at the top, and `kernels` has those of every dispatch.

    `matmuls` gives a dispatch's number among the matmuls.
    """
    runs = {number: each for each in explanations for number in each.usage.numbers}
    kernels = [_kernel(runs[number], number, matmuls.get(number)) for number in sorted(runs)]
    top = max(kernels, key=lambda each: each["estimate"]["seconds"], default={})
    return {"format": FORMAT, **top, "kernels": kernels}


def _kernel(it: Explanation, number: int, matmul: int | None) -> dict[str, Any]:
    ratios = ("other_per_dpas", "messages_per_dpas")
    details = it.details.as_json() if it.details else NO_DETAILS
    launch = {"grid": it.kernel.launch.groups[::-1], "subgroups": it.subgroups}
    return {
        "kernel": it.kernel.launch.name,
        "number": number,
        "matmul": matmul,
        "kind": it.usage.spec.kind,
        "description": it.description,
        "target": it.target.name,
        "calibrated": bool(it.target.calibration),
        "params": dict(it.kernel.params),
        "origins": it.origins,
        "entry": it.given.entry or None,
        **details,
        "launch": launch | details["launch"],
        "bytes": it.usage.spec.bytes_moved,
        "gbps": it.estimate.gbps,
        "estimate": asdict(it.estimate),
        "native": it.native and asdict(it.native) | {n: getattr(it.native, n) for n in ratios},
        "notes": it.notes,
    }
