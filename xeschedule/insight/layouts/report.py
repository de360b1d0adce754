"""Findings as text and as JSON."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from xeschedule.insight.conversions import Layout
from xeschedule.insight.layouts.findings import Finding
from xeschedule.runtime.devices import Device
from xeschedule.targets import Target

FORMAT = 1
COLUMNS, LABEL = 80, 10
OUTCOMES = {
    "ok": "the data comes through unchanged",
    "wrong": "WRONG",
    "cannot lower": "cannot lower",
}


def as_json(findings: Sequence[Finding], target: Target, device: Device) -> dict[str, Any]:
    header = {"format": FORMAT, "target": target.name, "device": device.kind}
    return header | {"conversions": [_entry(finding) for finding in findings]}


def _entry(finding: Finding) -> dict[str, Any]:
    conversion, movement = finding.conversion, finding.movement
    return {
        "name": conversion.name,
        "type": conversion.type,
        "source": conversion.source.fields(),
        "target": conversion.target.fields(),
        "outcome": finding.outcome,
        "correct": {"ok": True, "wrong": False}.get(finding.outcome),
        "reason": finding.reason,
        "moves_data": movement and movement.moves_data,
        "movement": movement and movement.name.lower(),
        "added_instructions": finding.added("data_instructions"),
        "added_messages": finding.added("messages"),
        "counts": finding.counts and asdict(finding.counts),
        "baseline_counts": finding.baseline_counts and asdict(finding.baseline_counts),
        "seconds": finding.seconds,
        "baseline_seconds": finding.baseline_seconds,
    }


def as_text(finding: Finding) -> str:
    conversion = finding.conversion
    rows = [("from", _fields(conversion.source)), ("to", _fields(conversion.target))]
    if finding.movement:
        rows.append(("kind", finding.movement.value))
    if finding.outcome == "ok":
        rows.append(("result", OUTCOMES["ok"]))
        if finding.reason:
            rows.append(("cost", finding.reason))
    else:
        rows.append(("result", f"{OUTCOMES[finding.outcome]}: {finding.reason}"))
    if finding.counts and finding.baseline_counts:
        added = f"{finding.added('data_instructions'):+} instructions on the data"
        rows.append(("cost", f"{added}, {finding.added('messages'):+} messages (counted)"))
        if spilled := max(finding.counts.scratch_bytes, finding.baseline_counts.scratch_bytes):
            rows.append(("", f"spills of {spilled} bytes blur these counts; try a smaller tile"))
    if finding.seconds and finding.baseline_seconds:
        took, baseline = (1e6 * each for each in (finding.seconds, finding.baseline_seconds))
        rows.append(("time", f"{took:.1f} us, and {baseline:.1f} us without it (measured)"))
    name = "".join(each if each.isprintable() else " " for each in conversion.name)
    lines = [textwrap.fill(f"{name} ({conversion.type})", COLUMNS)]
    for label, text in rows:
        first, rest = f"  {label}".ljust(LABEL), " " * LABEL
        lines.append(textwrap.fill(text, COLUMNS, initial_indent=first, subsequent_indent=rest))
    return "\n".join(lines)


def summary(findings: Sequence[Finding], target: Target, device: Device) -> str:
    counts = Counter(finding.outcome for finding in findings)
    tally = (
        f"{counts['ok']} unchanged, {counts['wrong']} wrong, {counts['cannot lower']} not lowered"
    )
    untimed = "" if device.kind == "gpu" else "; times take a GPU"
    return textwrap.fill(f"{tally}. Made for {target.name}, run on {device}{untimed}.", COLUMNS)


def _fields(layout: Layout) -> str:
    return " ".join(f"{key}={value}".replace(" ", "") for key, value in layout.fields().items())
