"""Writing results to files, and making sure beforehand that it will work."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from xeschedule.outputs import check_outputs, write_file
from xeschedule.params import files, rules
from xeschedule.tuner.records import ProblemResult, TuneResult
from xeschedule.tuner.storage import parse_place


def check_results(
    output: Path | None,
    report: Path | None,
    study: str | os.PathLike[str] | None,
    inputs: Sequence[Path | None],
    params: Path | None,
) -> None:
    """`output` may be the input `params`, since a tuned file keeps its other entries."""
    url = parse_place(study) if study is not None else None
    database = Path(str(url.database)) if url and url.drivername == "sqlite" else None
    others = list(inputs)
    if params:
        others.remove(params)
    check_outputs(
        {"--study": database, "-o": output, "--report": report}, others, make_folders=True
    )
    check_outputs({"--study": database, "--report": report}, inputs)
    if output:
        files.check_output(output, lighthouse=_is_lighthouse(output))


def write_params(result: TuneResult, path: str | os.PathLike[str]) -> list[str]:
    """Add each problem's winner to a tuned file, or to lighthouse's table if it is *.json.

    Returns what the user should know about it.
    """
    lighthouse = _is_lighthouse(Path(path))
    chosen: dict[object, ProblemResult] = {}
    remarks = []
    winners = [each for each in result.problems if each.ranking]
    for each in sorted(winners, key=lambda each: each.best.speed / each.problem.flops):
        problem = each.problem
        slot = files.table_slot(asdict(problem)) if lighthouse else problem
        if (kept := chosen.setdefault(slot, each)) is not each:
            remarks.append(f"{each.title} shares its entry with the slower {kept.title}")
        elif faults := rules.violations(each.best.params, problem):
            remarks.append(f"the best for {each.title} cannot be compiled here: {faults[0]}")
    entries = [
        files.TunedEntry(each.problem, each.target, each.best.params, each.best.tflops, each.source)
        for each in winners
        if any(each is kept for kept in chosen.values())
    ]
    write = files.write_lighthouse_table if lighthouse else files.write_tuned
    return remarks + write(Path(path), entries)


def write_report(result: TuneResult, path: str | os.PathLike[str]) -> None:
    from xeschedule.tuner.report import render  # Matplotlib takes a second to load.

    write_file(Path(path), render(result).encode(errors="replace"))


def _is_lighthouse(path: Path) -> bool:
    return path.suffix.lower() == ".json"
