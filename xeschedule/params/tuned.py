"""The file that `tune -o` writes: an entry for each kernel, target and source of its figure."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from xeschedule.errors import InputError
from xeschedule.params.documents import as_mapping, old_document, update_document
from xeschedule.params.keys import describe, read_values, switched_off, whole_number
from xeschedule.params.knobs import Tunable
from xeschedule.params.problems import problem_fields, problems_of, read_problem
from xeschedule.params.ranges import Identity
from xeschedule.payloads.problem import Problem
from xeschedule.program.expr import digest_of

FORMAT = 2
SOURCES = ("measured", "replayed", "estimated")  # from the most trusted
_HEADER = "# Written by `xeschedule tune`. Use it with --params.\n"
_NEEDED = ("target", "source", "params")
_OPTIONAL = ("description", "kind", "identity", "sizes", "problem", "seconds", "tflops")


@dataclass(frozen=True)
class Outline:
    """The problem that format 1 took a kernel for."""

    problem: Problem
    is_whole: bool  # whether the problem names all that the kernel does
    # The epilogue's ops and constants, sorted and without casts, if the problem leaves them open.
    ops: tuple[str, ...] | None


@dataclass(frozen=True, kw_only=True)
class TunedEntry:
    """One of format 1 has no identity. One of format 2 has a problem only if that is whole."""

    kind: str
    description: str
    identity: Identity | None
    problem: Problem | None
    target: str  # A file may know targets that we do not.
    source: str  # where the figures come from: one of SOURCES
    seconds: float | None
    tflops: float | None
    params: Mapping[str, int]

    @property
    def slot(self) -> object:
        """What a file holds one entry for."""
        return self.identity or self.problem, self.target, self.source


def identity_of_problem(problem: Problem) -> Identity:
    fields = dict(vars(problem))
    sizes = sorted((name, fields.pop(name) or 1) for name in problem.elastic)
    given = {name: value for name, value in fields.items() if value is not None}
    return Identity(digest_of(problem.op, given), tuple(sizes))


def is_tuned(document: Any) -> bool:
    return isinstance(document, dict) and ("format" in document or "entries" in document)


def read_entries(document: Any, name: str, kinds: Sequence[Tunable]) -> list[TunedEntry]:
    version = whole_number(document.get("format"))
    if version is not None and version > FORMAT:
        raise InputError(
            f"{name} has format {version}, and this xeschedule reads up to {FORMAT}; upgrade it"
        )
    if version not in (1, FORMAT) or not isinstance(document.get("entries"), list):
        raise InputError(f"{name}: a tuned file has `format: {FORMAT}` and a list of `entries`")
    as_mapping(document, f"{name}: ", ("format", "entries"))
    entries: dict[object, TunedEntry] = {}
    for number, fields in enumerate(document["entries"], 1):
        where = f"{name}, entry {number}: "
        entry = _read_entry(fields, kinds, where)
        if entries.setdefault(entry.slot, entry) is not entry:
            raise InputError(
                f"{where}{entry.description} on {entry.target} is given twice; keep one"
            )
    return list(entries.values())


def _read_entry(fields: Any, kinds: Sequence[Tunable], where: str) -> TunedEntry:
    """An entry without an identity is one of format 1, whichever file it stands in now."""
    has_identity = "identity" in as_mapping(fields, where)
    needed = ("kind", "sizes", *_NEEDED) if has_identity else ("problem", *_NEEDED)
    as_mapping(fields, where, _OPTIONAL, needed)
    for key in ("description", "kind", "identity", "target", "source"):
        if not isinstance(fields.get(key, ""), str):
            raise InputError(f"{where}{key} must be text, not {describe(fields[key])}")
    problem = identity = None
    if "problem" in fields:
        problem = read_problem(fields["problem"], problems_of(kinds), where)
    if has_identity:
        identity = Identity(fields["identity"], _sizes(fields["sizes"], f"{where}sizes: "))
        named = {each.name: each for each in kinds}
        kind = named[_one_of(fields, "kind", named, where)]
    else:
        kind = next(each for each in kinds if type(problem) in each.problems)
    items = as_mapping(fields["params"], f"{where}params: ").items()
    params = read_values(items, kind.knobs, where)
    return TunedEntry(
        kind=kind.name,
        description=" ".join(fields.get("description", str(problem or kind.name)).split()),
        identity=identity,
        problem=problem,
        target=fields["target"],
        source=_one_of(fields, "source", SOURCES, where),
        seconds=_figure(fields, "seconds", where),
        tflops=_figure(fields, "tflops", where),
        params=params if has_identity else switched_off(kind.knobs) | params,
    )


def _one_of(fields: Mapping[str, str], key: str, choices: Iterable[str], where: str) -> str:
    if fields[key] not in choices:
        raise InputError(f"{where}{key} {describe(fields[key])} is none of {', '.join(choices)}")
    return fields[key]


def _sizes(fields: Any, where: str) -> tuple[tuple[str, int], ...]:
    sizes = {name: whole_number(value) or 0 for name, value in as_mapping(fields, where).items()}
    for name, size in sizes.items():
        if size < 1:
            given = describe(fields[name])
            raise InputError(f"{where}{name} must be a whole number from 1 up, not {given}")
    return tuple(sorted(sizes.items()))


def _figure(fields: Mapping[str, Any], key: str, where: str) -> float | None:
    value = fields.get(key)
    try:
        return None if value in (None, "null", "~", "") else float(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{where}{key} must be a number, not {describe(value)}") from error


def check_tuned(path: Path, kinds: Sequence[Tunable]) -> None:
    """Raise now, before a long search, if the file holds what `write_tuned` would not replace."""
    _entries_to_keep(old_document(path), path, kinds)


def write_tuned(path: Path, entries: Iterable[TunedEntry], kinds: Sequence[Tunable]) -> list[str]:
    """Add entries. Each replaces the one for its kernel, target and source, of either format.

    Returns a note for each that took the place of faster parameters.
    """
    notes = []

    def rewrite(document: Any) -> str:
        latest = {each.slot: each for each in _entries_to_keep(document, path, kinds)}
        for new in entries:
            migrated = latest.pop((new.problem, new.target, new.source), None)
            old, latest[new.slot] = latest.get(new.slot, migrated), new
            if old and old.params != new.params and (loss := _loss(old, new)):
                notes.append(f"{path} held faster parameters for {new.description}: {loss}")
        body = {"format": FORMAT, "entries": [_entry_fields(each) for each in latest.values()]}
        return _HEADER + yaml.safe_dump(body, sort_keys=False, width=math.inf)

    update_document(path, rewrite)
    return notes


def _loss(old: TunedEntry, new: TunedEntry) -> str:
    if old.tflops and new.tflops:
        if old.tflops > new.tflops:
            return f"{old.tflops:g} TFLOP/s, {old.source}, is replaced by {new.tflops:g}"
    elif old.seconds and new.seconds and old.seconds < new.seconds:
        return f"{old.seconds * 1e6:g} us, {old.source}, is replaced by {new.seconds * 1e6:g}"
    return ""


def _entries_to_keep(document: Any, path: Path, kinds: Sequence[Tunable]) -> list[TunedEntry]:
    if document and not is_tuned(document):
        raise InputError(f"{path} is not a tuned file, and would be lost; choose another name")
    return read_entries(document, str(path), kinds) if document else []


def _entry_fields(entry: TunedEntry) -> dict[str, Any]:
    fields: dict[str, Any] = {"description": entry.description, "kind": entry.kind}
    if entry.identity:
        fields |= {"identity": entry.identity.digest, "sizes": dict(entry.identity.sizes)}
    if entry.problem:
        fields["problem"] = problem_fields(entry.problem)
    fields |= {"target": entry.target, "source": entry.source}
    figures = {"seconds": entry.seconds, "tflops": entry.tflops}
    fields |= {key: float(f"{value:.6g}") for key, value in figures.items() if value}
    return fields | {"params": {key: int(value) for key, value in entry.params.items()}}
