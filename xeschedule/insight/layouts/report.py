"""Trials as text and as JSON."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from xeschedule.insight.conversions import Layout
from xeschedule.insight.layouts.trial import Trial
from xeschedule.runtime.devices import Device
from xeschedule.targets import Target

FORMAT = 1
COLUMNS, LABEL = 80, 10
OUTCOMES = {
    "ok": "the data comes through unchanged",
    "wrong": "WRONG",
    "cannot lower": "cannot lower",
}


def as_json(trials: Sequence[Trial], target: Target, device: Device) -> dict[str, Any]:
    header = {"format": FORMAT, "target": target.name, "device": device.kind}
    return header | {"conversions": [_entry(trial) for trial in trials]}


def _entry(trial: Trial) -> dict[str, Any]:
    conversion, movement = trial.conversion, trial.movement
    return {
        "name": conversion.name,
        "type": conversion.type,
        "source": conversion.source.fields(),
        "target": conversion.target.fields(),
        "outcome": trial.outcome,
        "correct": {"ok": True, "wrong": False}.get(trial.outcome),
        "reason": trial.reason,
        "moves_data": movement and movement.moves_data,
        "movement": movement and movement.name.lower(),
        "added_instructions": trial.added("data_instructions"),
        "added_messages": trial.added("messages"),
        "counts": trial.counts and asdict(trial.counts),
        "baseline_counts": trial.baseline_counts and asdict(trial.baseline_counts),
        "seconds": trial.seconds,
        "baseline_seconds": trial.baseline_seconds,
    }


def as_text(trial: Trial) -> str:
    conversion = trial.conversion
    rows = [("from", _fields(conversion.source)), ("to", _fields(conversion.target))]
    if trial.movement:
        rows.append(("kind", trial.movement.value))
    if trial.outcome == "ok":
        rows += [("result", OUTCOMES["ok"]), *[("cost", trial.reason or "")] * bool(trial.reason)]
    else:
        rows.append(("result", f"{OUTCOMES[trial.outcome]}: {trial.reason}"))
    if trial.counts and trial.baseline_counts:
        added = f"{trial.added('data_instructions'):+} instructions on the data"
        rows.append(("cost", f"{added}, {trial.added('messages'):+} messages (counted)"))
        if spilled := max(trial.counts.scratch_bytes, trial.baseline_counts.scratch_bytes):
            rows.append(("", f"spills of {spilled} bytes blur these counts; try a smaller tile"))
    if trial.seconds and trial.baseline_seconds:
        times = (
            f"{trial.seconds * 1e6:.1f} us, and {trial.baseline_seconds * 1e6:.1f} us without it"
        )
        rows.append(("time", f"{times} (measured)"))
    name = "".join(each if each.isprintable() else " " for each in conversion.name)
    lines = [textwrap.fill(f"{name} ({conversion.type})", COLUMNS)]
    for label, text in rows:
        first, rest = f"  {label}".ljust(LABEL), " " * LABEL
        lines.append(textwrap.fill(text, COLUMNS, initial_indent=first, subsequent_indent=rest))
    return "\n".join(lines)


def summary(trials: Sequence[Trial], target: Target, device: Device) -> str:
    counts = Counter(trial.outcome for trial in trials)
    tally = (
        f"{counts['ok']} unchanged, {counts['wrong']} wrong, {counts['cannot lower']} not lowered"
    )
    untimed = "; times take a GPU" * (device.kind != "gpu")
    return textwrap.fill(f"{tally}. Made for {target.name}, run on {device}{untimed}.", COLUMNS)


def _fields(layout: Layout) -> str:
    return " ".join(f"{key}={value}".replace(" ", "") for key, value in layout.fields().items())
