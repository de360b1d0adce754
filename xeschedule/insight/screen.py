"""An explanation as one screen of plain ASCII."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterable, Iterator

from xeschedule.insight.explanation import Explanation
from xeschedule.insight.wording import by, count, duration, figure, messages
from xeschedule.targets import REGISTER_BYTES

WIDTH = 80
MARGIN = 23
BOUNDS = {
    "dpas": "the matrix engines",
    "loads": "loads from L1",
    "l2": "L2 bandwidth",
    "latency": "the latency of K steps",
    "stalls": "waits for operands",
    "spills": "spills",
    "memory": "memory bandwidth",
    "launch": "the launch",
}


def render_screen(it: Explanation) -> str:
    lines = [*_wrap(it.title, "", "  "), *_parameters(it)]
    for label, paragraphs in (
        ("Launch (counted)", _launch(it)),
        ("Waves (estimated)", _waves(it)),
        ("K step (counted)", _k_step(it)),
        ("Conversions (counted)", _conversions(it)),
        ("Registers (estimated)", _registers(it)),
        ("ocloc (counted)", _native(it)),
        ("Speed (estimated)", _speed(it)),
    ):
        for paragraph in paragraphs:
            lines += _wrap(paragraph, label.ljust(MARGIN), " " * (MARGIN + 2))
            label = ""
    for note in it.notes:
        lines += _wrap(note, "Note: ", "  ")
    return "\n".join([*lines, *_advice(it)]) + "\n"


def _wrap(text: str, first: str, rest: str) -> list[str]:
    """A note can quote a file's name, so whatever is not printable ASCII is escaped."""
    plain = "".join(each if " " <= each <= "~" else ascii(each)[1:-1] for each in text)
    return textwrap.wrap(
        plain, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _parameters(it: Explanation) -> Iterator[str]:
    params, cells = it.kernel.params, []
    for stem, group in itertools.groupby(params, lambda key: key.partition("_d")[0]):
        keys = list(group)
        origins = ",".join(dict.fromkeys(it.origins[key] for key in keys))
        cells.append((stem + "_d*" * (len(keys) > 1), by(params[key] for key in keys), origins))
    half = (len(cells) + 1) // 2
    columns = [_aligned(cells[:half]), _aligned(cells[half:])]
    rows = ["  " + "    ".join(row) for row in itertools.zip_longest(*columns, fillvalue="")]
    if max(len(row.rstrip()) for row in rows) > WIDTH:
        rows = ["  " + row for row in _aligned(cells)]
    return map(str.rstrip, rows)


def _aligned(cells: list[tuple[str, str, str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [" ".join(map(str.ljust, cell, widths)) for cell in cells]


def _launch(it: Explanation) -> Iterator[str]:
    fill, params = it.fill, it.kernel.params
    grid = fill.grid if it.kernel.layer.problem.batch else fill.grid[1:]
    yield (
        f"{count(fill.workgroups, 'workgroup')} ({by(grid)}) of "
        f"{count(it.ownership.subgroups, 'subgroup')} ({by(params.grid)})"
    )
    if fill.useful < 1:
        yield f"{figure(100 * (1 - fill.useful))}% of their work lies beyond the problem's edges"


def _waves(it: Explanation) -> Iterator[str]:
    fill, cores = it.fill, it.target.cores
    if fill.idle_cores:
        yield f"1, which leaves {fill.idle_cores} of {cores} cores idle"
    else:
        use = f"{fill.balance:.0%} use of the {cores} cores"
        yield f"{fill.waves} of up to {count(fill.wave, 'workgroup')}; {use}"


def _k_step(it: Explanation) -> Iterator[str]:
    owned = it.ownership
    yield f"{count(owned.steps, 'step')}, with {owned.dpas} DPAS a step in each subgroup"
    for name, operand in owned.operands.items():
        loads = messages(
            operand.load.instructions(0), "transpose" if operand.transposed else "load"
        )
        ahead = "no prefetch"
        if operand.prefetch:
            prefetches = messages(operand.prefetch.instructions(0), "prefetch")
            ahead = f"{prefetches}, {operand.distance} ahead"
        yield f"{name.upper()}: {loads}; {ahead}"


def _conversions(it: Explanation) -> Iterable[str]:
    return [
        f"{each.operand.upper()} {by(each.shape)}, {by(each.source.inst_data or ())} to "
        f"{by(each.target.inst_data or ())}: {each.movement.value}"
        for each in it.ownership.conversions
    ] or ["none: A and B are loaded in the layouts of DPAS"]


def _registers(it: Explanation) -> Iterator[str]:
    p = it.kernel.params
    sums = 4 * p.sg_d0 * p.sg_d1 // REGISTER_BYTES
    a, b = (2 * size * p.k // REGISTER_BYTES for size in (p.sg_d0, p.sg_d1))
    rest = it.estimate.registers - sums - a - b
    yield f"wants {it.estimate.registers} of {p.grf}: C {sums}, A {a}, B {b}, others {rest}"


def _native(it: Explanation) -> Iterator[str]:
    if not (stats := it.native):
        yield "none: no ocloc that works; see `xeschedule doctor`"
        return
    scratch = f"{stats.scratch_bytes} bytes of scratch" if stats.scratch_bytes else "no scratch"
    yield f"{stats.instructions} instructions, {stats.registers} registers, {scratch}"
    yield (
        f"{'K loop' if stats.looped else 'whole kernel'}: {stats.messages_per_dpas:.2f} messages "
        f"and {stats.other_per_dpas:.2f} others per DPAS"
    )


def _speed(it: Explanation) -> Iterator[str]:
    guess = it.estimate
    share = 100 * guess.tflops / it.target.peak_tflops
    yield f"{figure(guess.tflops)} TFLOP/s, {figure(share)}% of the peak; {duration(guess.seconds)}"
    runner_up = sorted(guess.terms, key=guess.terms.__getitem__)[-2]
    yield f"bound by {BOUNDS.get(guess.bound, guess.bound)} ({guess.bound}), then by {runner_up}"


def _advice(it: Explanation) -> Iterator[str]:
    if not it.advice:
        yield "Advice".ljust(MARGIN) + "none"
    for index, advice in enumerate(it.advice):
        if any(advice.changes == other.changes != {} for other in it.advice[:index]):
            yield from _wrap(f"{advice.message} The same change mends it.", "Advice: ", "  ")
            continue
        speed = (
            f" For an estimated {figure(advice.tflops)} TFLOP/s, try" if advice.tflops else " Try"
        )
        yield from _wrap(advice.message + speed * bool(advice.changes), "Advice: ", "  ")
        # Each option stays on one line: the tilde stands in for its space while wrapping.
        options = " ".join(f"--set~{key}={value}" for key, value in advice.changes.items())
        yield from (line.replace("~", " ") for line in _wrap(options, "    ", "    "))
