"""Writing results to files, and making sure beforehand that it will work."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from xeschedule.errors import InputError
from xeschedule.params import files, rules
from xeschedule.tuner.records import ProblemResult, TuneResult
from xeschedule.tuner.storage import parse_place


def check_outputs(
    output: Path | None,
    report: Path | None,
    study: str | os.PathLike[str] | None,
    inputs: Iterable[Path | None],
) -> None:
    uses = {path.resolve(): "an input" for path in inputs if path}
    url = parse_place(study) if study is not None else None
    database = Path(str(url.database)) if url and url.drivername == "sqlite" else None
    for path, use in ((database, "--study"), (output, "-o"), (report, "--report")):
        if path is None or (path.exists() and not path.is_file() and not path.is_dir()):
            continue  # such as /dev/null
        if (other := uses.setdefault(path.resolve(), use)) != use:
            raise InputError(f"{path} is both {other} and {use}; choose another name")
        _check_writable(path, use)
    if output:
        files.check_output(output, lighthouse=_is_lighthouse(output))


def _check_writable(path: Path, use: str) -> None:
    folder = next(each for each in path.resolve().parents if each.exists())
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder; name a file")
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: {folder} is not a folder")
    try:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        existed = path.exists()
        path.open("a").close()
        if not existed:
            path.resolve().unlink()
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}; name another file for {use}"
        ) from None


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
        slot = (problem.m, problem.n, problem.k) if lighthouse else problem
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

    page = render(result)
    try:
        Path(path).write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _is_lighthouse(path: Path) -> bool:
    return path.suffix.lower() == ".json"
