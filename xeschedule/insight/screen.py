"""An explanation as one screen of plain ASCII."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator

from xeschedule.insight.explanation import Explanation
from xeschedule.insight.wording import WIDTH, by, count, duration, figure, moves_bytes, size, wrap
from xeschedule.targets import calibration_file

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
    lines = [*wrap(it.title, "", "  "), *_parameters(it), *wrap(it.given.entry, "  From ", "    ")]
    rows = it.details.rows() if it.details else {"Launch (counted)": [_launch(it)]}
    if added := [each.kind for each in it.kernel.launches if each is not it.kernel.launch]:
        rows["Launch (counted)"].append(f"the parameters add a launch: {', '.join(added)}")
    rows |= {"ocloc (counted)": list(_native(it)), "Speed (estimated)": list(_speed(it))}
    for label, paragraphs in rows.items():
        for paragraph in paragraphs:
            lines += wrap(paragraph, label.ljust(MARGIN), " " * (MARGIN + 2))
            label = ""
    for note in it.notes:
        lines += wrap(note, "Note: ", "  ")
    if it.details:
        lines += list(it.details.advice_lines()) or ["Advice".ljust(MARGIN) + "none"]
    return "\n".join(lines) + "\n"


def _parameters(it: Explanation) -> Iterator[str]:
    params, cells = it.kernel.params, []
    for stem, group in itertools.groupby(params, lambda key: re.sub(r"_d\d$", "_d*", key)):
        keys = list(group)
        origins = ",".join(dict.fromkeys(it.origins[key] for key in keys))
        cells.append((stem if len(keys) > 1 else keys[0], by(params[key] for key in keys), origins))
    half = (len(cells) + 1) // 2
    columns = [_aligned(cells[:half]), _aligned(cells[half:])]
    rows = ["  " + "    ".join(row) for row in itertools.zip_longest(*columns, fillvalue="")]
    if max(len(row.rstrip()) for row in rows) > WIDTH:
        rows = ["  " + row for row in _aligned(cells)]
    return map(str.rstrip, rows)


def _aligned(cells: list[tuple[str, str, str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [" ".join(map(str.ljust, cell, widths)) for cell in cells]


def _launch(it: Explanation) -> str:
    workgroups = count(math.prod(groups := it.kernel.launch.groups), "workgroup")
    return f"{workgroups} ({by(groups[::-1])}) of {count(it.subgroups, 'subgroup')}"


def _native(it: Explanation) -> Iterator[str]:
    if not (stats := it.native):
        yield "none: no ocloc that works; see `xeschedule doctor`"
        return
    spills = f"{stats.scratch_bytes} bytes of spills" if stats.scratch_bytes else "no spills"
    yield f"{stats.instructions} instructions, {stats.registers} registers, {spills}"
    if stats.dpas:
        loop = "K loop" if it.details else "main loop"
        yield (
            f"{loop if stats.looped else 'whole kernel'}: {stats.messages_per_dpas:.2f} messages "
            f"and {stats.other_per_dpas:.2f} others per DPAS"
        )


def _speed(it: Explanation) -> Iterator[str]:
    guess, target, time = it.estimate, it.target, duration(it.estimate.seconds)
    if guess.tflops:
        share = figure(100 * guess.tflops / target.peak_tflops)
        yield f"{figure(guess.tflops)} TFLOP/s, {share}% of the peak; {time}"
    if moves_bytes(guess):
        share, moved = figure(100 * guess.gbps / target.bandwidth_gbs), it.usage.spec.bytes_moved
        yield f"{figure(guess.gbps)} GB/s, {share}% of the peak; {size(moved, 'B')} in {time}"
    runner_up = sorted(guess.terms, key=guess.terms.__getitem__)[-2]
    bound = f"{BOUNDS[guess.bound]} ({guess.bound})" if guess.bound in BOUNDS else guess.bound
    yield f"bound by {bound}, then by {runner_up}"
    if target.calibration:
        yield f"by the calibration in {calibration_file(target.name)}"
