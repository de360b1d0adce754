"""What is clearly wrong with a set of parameters, and a change that mends it.

A check names a flaw. Its remedy is found by letting the model choose some parameters again, the
fewest first, until the result is legal, free of the flaw, and fast enough to be worth saying.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from xeschedule.errors import InputError
from xeschedule.insight.matmul.case import Case
from xeschedule.insight.wording import by, count, figure
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.knobs import KEYS
from xeschedule.kinds.matmul.tiling import Tiling

POOR = 0.8  # of a resource, or less, is put to use
WORTHWHILE = 1.05  # times the estimated speed
HARMLESS = 0.99


@dataclass(frozen=True)
class Advice:
    kind: str
    message: str
    changes: Mapping[str, int]  # to set on top of the given values
    tflops: float | None  # estimated, with the changes


def _spills(case: Case) -> str | None:
    if case.spill_bytes:
        return f"Each subgroup spills {case.spill_bytes} bytes (counted)."
    if case.spill_bytes is None and case.live_registers > case.params.grf:
        return (
            f"The accumulator and one K step take {case.live_registers} registers of "
            f"{case.params.grf} (estimated), so the kernel may spill."
        )
    return None


def _idle_cores(case: Case) -> str | None:
    if not case.idle_cores or case.balance > POOR:
        return None
    workgroups = count(case.workgroups, "workgroup")
    return f"With {workgroups}, {case.idle_cores} of {case.target.cores} cores are idle."


def _last_wave(case: Case) -> str | None:
    cores = case.target.cores
    if case.idle_cores or case.balance > POOR:
        return None
    return f"The last wave has work for only {case.workgroups % cores} of {cores} cores."


def _ragged_edges(case: Case) -> str | None:
    if case.useful > POOR:
        return None
    return f"{1 - case.useful:.0%} of the DPAS work is wasted beyond the problem's edges."


def _no_prefetch(case: Case) -> str | None:
    missing = [name.upper() for name in "ab" if not case.prefetches(name)]
    if not missing or case.params.k_steps(case.problem.k) == 1:
        return None
    return f"Every K step waits for {' and '.join(missing)}, which nothing prefetches."


def _repeated_prefetch(case: Case) -> str | None:
    """Subgroup ids wrap around the prefetch's layout, so no subgroup ever sits out."""
    flaws = []
    for name in filter(case.prefetches, "ab"):
        takers = math.prod(case.operand(name).prefetch_layout) * case.span(name)
        subgroups = math.prod(case.params.grid)
        if subgroups >= 1.5 * takers:
            times = "twice" if subgroups == 2 * takers else f"{subgroups / takers:.3g} times"
            flaws.append(
                f"{name.upper()} is prefetched {times}: {subgroups} subgroups have "
                f"{count(takers, 'prefetch tile')} among them."
            )
    return " ".join(flaws) or None


def _narrow_loads(case: Case) -> str | None:
    flaws = []
    for name in "ab":
        tiles = case.operand(name)
        widest = math.prod(math.gcd(size, 32) for size in tiles.sg_tile)
        if not case.is_transposed(name) and widest >= 4 * math.prod(tiles.load):
            flaws.append(f"{tiles.load_messages} narrow loads of {name.upper()} ({by(tiles.load)})")
    return f"Each K step sends {' and '.join(flaws)}." if flaws else None


def _narrow_prefetches(case: Case) -> str | None:
    flaws = [
        f"{tiles.prefetch_messages} narrow prefetches of {name.upper()}"
        for name in filter(case.prefetches, "ab")
        for tiles in [case.operand(name)]
        if tiles.prefetch_messages >= 4 and math.prod(tiles.prefetch_message) <= 8 * 16
    ]
    return f"Each K step sends {' and '.join(flaws)}." if flaws else None


def _keys(*stems: str) -> frozenset[str]:
    return frozenset(key for key in KEYS if key.removeprefix("auto_").startswith(stems))


_MESSAGES = ("load", "prefetch")
_LOADS = (_keys("load_a"), _keys("load_b"), _keys("load"))
_PREFETCHES = (_keys("prefetch_a"), _keys("prefetch_b"), _keys("prefetch"))
_TILES = (_keys("wg", "prefetch"), _keys("wg", "sg", "k", *_MESSAGES), frozenset(KEYS))


@dataclass(frozen=True)
class _Check:
    kind: str
    flaw: Callable[[Case], str | None]
    freed: tuple[frozenset[str], ...]  # the keys to choose again, in one attempt after another
    gain: float  # the least that a remedy must bring


_SPILL_KEYS = (_keys("grf"), _keys("k", *_MESSAGES), _keys("sg", "grf", *_MESSAGES), *_TILES[1:])
_CHECKS = (
    _Check("spills", _spills, _SPILL_KEYS, 0),
    _Check("idle_cores", _idle_cores, _TILES, WORTHWHILE),
    _Check("last_wave", _last_wave, _TILES, WORTHWHILE),
    _Check("ragged_edges", _ragged_edges, _TILES, WORTHWHILE),
    _Check("no_prefetch", _no_prefetch, (_keys("nb", "prefetch"),), WORTHWHILE),
    _Check("repeated_prefetch", _repeated_prefetch, _PREFETCHES, HARMLESS),
    _Check("narrow_loads", _narrow_loads, _LOADS, HARMLESS),
    _Check("narrow_prefetches", _narrow_prefetches, _PREFETCHES, HARMLESS),
)


def advise(case: Case, given: Mapping[str, int]) -> list[Advice]:
    """A flaw that no parameter can mend, such as a small problem's idle cores, is left out."""
    found = []
    for check in _CHECKS:
        if message := check.flaw(case):
            remedy = next(_remedies(case, given, check), None)
            if remedy:
                found.append(Advice(check.kind, message, *remedy))
            elif check.kind == "spills":
                found.append(Advice(check.kind, message, _smaller(case, given), None))
    return found + list(_transposed_a(case, given))


def _remedies(
    case: Case, given: Mapping[str, int], check: _Check
) -> Iterator[tuple[dict[str, int], float]]:
    for freed in check.freed:
        kept = {key: value for key, value in case.params.items() if key not in freed}
        if not (better := _completed(case, kept)):
            continue
        changes = _changes(case, given, better.params)
        result = _completed(case, {**given, **changes}) if changes else None
        if not result or check.flaw(result) or (_spills(result) and _grows(case, result)):
            continue
        if check.flaw is _spills and not _grows(result, case):
            continue
        if not _grows(case, result) and case.spill_bytes == 0:
            result = replace(result, spill_bytes=0)  # The guess at spills has been proved wrong.
        if result.tflops >= check.gain * case.tflops:
            yield changes, result.tflops


def _grows(case: Case, other: Case) -> bool:
    """Whether `other` has fewer registers to spare."""
    return other.live_registers - other.params.grf > case.live_registers - case.params.grf


def _completed(case: Case, values: Mapping[str, int]) -> Case | None:
    try:
        return Case(case.problem, choose(case.problem, case.target, values), case.target)
    except InputError:
        return None


def _changes(case: Case, given: Mapping[str, int], better: Tiling) -> dict[str, int]:
    """What to set to get `better`. Messages that nobody gave follow the tiles by themselves."""
    changes = {key: value for key, value in better.items() if value != case.params[key]}
    follow = _keys(*_MESSAGES) - given.keys()
    return {key: value for key, value in changes.items() if key not in follow} or changes


def _smaller(case: Case, given: Mapping[str, int]) -> dict[str, int]:
    """For a spill that the model did not foresee: halve the K tile, or else the subgroup's."""
    for key in ("auto_k", "auto_sg_d0", "auto_sg_d1"):
        if smaller := _completed(case, {key: case.params[key] // 2}):
            forced = {name: smaller.params[name] for name in (key, *given)}
            return {name: value for name, value in forced.items() if value != case.params[name]}
    return {}


def _transposed_a(case: Case, given: Mapping[str, int]) -> Iterator[Advice]:
    """No 2-D block load transposes 16-bit data into DPAS's A, so that is work of its own."""
    if not case.problem.transpose_a:
        return
    try:
        problem = replace(case.problem, transpose_a=False)
        plain = Case(problem, choose(problem, case.target, {}), case.target)
    except InputError:  # A row of A would be too long.
        return
    best = _completed(case, {})
    if not best or plain.tflops < WORTHWHILE * best.tflops:
        return
    message = (
        "A transposed A has to be turned before DPAS can take it. Stored as MxK (no "
        f"--transpose-a), it would reach {figure(plain.tflops)} TFLOP/s (estimated)."
    )
    changes = _changes(case, given, best.params)
    best = _completed(case, {**given, **changes}) or case
    if best.params.sg_d1 > case.params.sg_d1 and best.tflops >= WORTHWHILE * case.tflops:
        message += " A wider subgroup tile has more DPAS for each turn."
        yield Advice("transposed_a", message, changes, best.tflops)
    else:
        yield Advice("transposed_a", message, {}, None)
