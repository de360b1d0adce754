"""A matmul's own rows of the screen, and its own keys of the JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from xeschedule.insight.conversions import Conversion
from xeschedule.insight.matmul.advice import Advice, advise
from xeschedule.insight.matmul.case import Case
from xeschedule.insight.matmul.ownership import Ownership, read_ownership
from xeschedule.insight.wording import by, count, figure, wrap
from xeschedule.kinds.matmul.contraction import KIND, contraction_of
from xeschedule.kinds.matmul.tiling import Tiling
from xeschedule.params.record import Params
from xeschedule.program.spec import KernelSpec
from xeschedule.targets import Target

NO_DETAILS: dict[str, Any] = {"problem": None, "launch": {}, "k_step": None}
NO_DETAILS |= {"conversions": [], "advice": []}


@dataclass(frozen=True)
class Details:
    case: Case
    ownership: Ownership
    advice: tuple[Advice, ...]

    def rows(self) -> dict[str, list[str]]:
        """Paragraphs, by their labels."""
        return {
            "Launch (counted)": list(_launch(self.case)),
            "Waves (estimated)": [_waves(self.case)],
            "K step (counted)": list(_k_step(self.ownership)),
            "Conversions (counted)": list(map(_conversion, self.ownership.conversions))
            or ["none: A and B are loaded in the layouts of DPAS"],
            "Registers (estimated)": [_registers(self.case)],
        }

    def advice_lines(self) -> Iterator[str]:
        for index, advice in enumerate(self.advice):
            text, changes = advice.message, advice.changes
            if changes and any(changes == other.changes for other in self.advice[:index]):
                text, changes = f"{text} The same change mends it.", {}
            elif changes and advice.tflops:
                text += f" For an estimated {figure(advice.tflops)} TFLOP/s, try"
            elif changes:
                text += " Try"
            yield from wrap(text, "Advice: ", "  ")
            # Each option stays on one line: the tilde stands in for its space while wrapping.
            options = " ".join(f"--set~{key}={value}" for key, value in changes.items())
            yield from (line.replace("~", " ") for line in wrap(options, "    ", "    "))

    def as_json(self) -> dict[str, Any]:
        case, owned = self.case, self.ownership
        keys = ("loads", "prefetches", "distance", "span", "staged")
        operands = {n: {key: getattr(it, key) for key in keys} for n, it in owned.operands.items()}
        return {
            "problem": asdict(case.problem),
            "launch": {key: getattr(case, key) for key in ("useful", "idle_cores", "balance")},
            "k_step": {"steps": owned.steps, "dpas": owned.dpas, **operands},
            "conversions": list(map(_conversion_json, owned.conversions)),
            "advice": list(map(asdict, self.advice)),
        }


def details_of(
    spec: KernelSpec,
    params: Params,
    target: Target,
    given: Mapping[str, int],
    spill_bytes: int | None,
) -> Details | None:
    if spec.kind != KIND:
        return None
    case = Case(contraction_of(spec).problem, Tiling(params), target, spill_bytes)
    return Details(case, read_ownership(spec, params, target), tuple(advise(case, given)))


def _launch(case: Case) -> Iterator[str]:
    grid = case.grid if case.problem.batch else case.grid[1:]
    parts = f", for each of {case.params.split_k} parts of K" if case.params.split_k > 1 else ""
    yield (
        f"{count(case.workgroups, 'workgroup')} ({by(grid)}) of "
        f"{count(case.params.subgroups, 'subgroup')} ({by(case.params.grid)}{parts})"
    )
    if case.useful < 1:
        yield f"{figure(100 * (1 - case.useful))}% of their work lies beyond the problem's edges"


def _waves(case: Case) -> str:
    cores = case.target.cores
    if case.idle_cores:
        return f"1, which leaves {case.idle_cores} of {cores} cores idle"
    use = f"{case.balance:.0%} use of the {cores} cores"
    return f"{case.waves} of up to {count(case.wave, 'workgroup')}; {use}"


def _k_step(owned: Ownership) -> Iterator[str]:
    work = f"{owned.dpas} DPAS a step in each subgroup" if owned.dpas else "multiply-adds in f32"
    yield f"{count(owned.steps, 'step')}, with {work}"
    for name, operand in owned.operands.items():
        yield f"{name.upper()}: {operand.loading}; {operand.prefetching}"
    if merged := [
        f"{it.span} steps of {n.upper()}" for n, it in owned.operands.items() if it.span > 1
    ]:
        yield f"a prefetch serves {' and '.join(merged)}"


def _conversion(it: Conversion) -> str:
    source, target = (by(layout.inst_data or ()) for layout in (it.source, it.target))
    return f"{it.name.upper()} {by(it.shape)}, {source} to {target}: {it.movement.value}"


def _registers(case: Case) -> str:
    wanted, parts = case.estimate.registers, case.registers
    listed = ", ".join(f"{name} {number}" for name, number in parts.items())
    return f"wants {wanted} of {case.params.grf}: {listed}, others {wanted - sum(parts.values())}"


def _conversion_json(conversion: Conversion) -> dict[str, Any]:
    return {
        "operand": conversion.name,
        "type": f"vector<{conversion.type}>",
        "source": str(conversion.source),
        "target": str(conversion.target),
        "moves_data": conversion.movement.moves_data,
        "effect": conversion.movement.value,
    }
