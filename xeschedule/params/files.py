"""The three kinds of parameter file: a flat mapping, a tuned file and lighthouse's table."""

from __future__ import annotations

import dataclasses
import json
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from xeschedule.errors import InputError, unknown
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.outputs import is_stream, naming, updating, write_file
from xeschedule.params.documents import as_mapping, read_document
from xeschedule.params.keys import LIGHTHOUSE_KEYS, describe, read_values, whole_number
from xeschedule.targets import Target

FORMAT = 1
SOURCES = ("measured", "replayed", "estimated")  # from the most trusted
_HEADER = "# Written by `xeschedule tune`. Use it with --params.\n"
_PROBLEM_FIELDS = {each.name: each.default for each in dataclasses.fields(Matmul)}
_TRANSPOSES = ("transpose_a", "transpose_b")
_TABLE_ASSUMES = {"auto_grf": 256, "auto_group_m": 1}  # It has no keys for these.


@dataclass(frozen=True)
class TunedEntry:
    problem: Matmul
    target: Target | str  # always a name when read: a file may know targets that we do not
    params: Mapping[str, int]
    tflops: float | None
    source: str  # where `tflops` comes from: one of SOURCES

    def __post_init__(self) -> None:
        if self.source not in SOURCES:
            raise unknown("source", self.source, SOURCES)

    @property
    def target_name(self) -> str:
        return self.target if isinstance(self.target, str) else self.target.name


@dataclass(frozen=True)
class TableRow:
    """An entry of lighthouse's table. It names no target, and serves every type and epilogue."""

    traits: Mapping[str, int]  # m, n and k, and the transposes where it states them
    params: Mapping[str, int]

    def serves(self, problem: Matmul) -> bool:
        return all(getattr(problem, name) == value for name, value in self.traits.items())

    def fit(self, problem: Matmul) -> tuple[bool, int]:
        """Among the rows that serve a problem, its own wins, and then the one that states most."""
        return table_slot(self.traits) == table_slot(dataclasses.asdict(problem)), len(self.traits)

    def __str__(self) -> str:
        transposes = [name for name in _TRANSPOSES if self.traits.get(name)]
        return " ".join(["{m}x{n}x{k}".format_map(self.traits), *transposes])


Contents = dict[str, int] | list[TunedEntry] | list[TableRow]


def table_slot(traits: Mapping[str, Any]) -> tuple[int, ...]:
    """What a table holds one row for: the sizes, and which operands are transposed."""
    return *(traits[axis] for axis in "mnk"), *(traits.get(name, False) for name in _TRANSPOSES)


def read_file(path: Path) -> Contents:
    document = read_document(path)
    if not document:
        raise InputError(f"{path} holds no parameters; write lines such as `auto_k: 32` in it")
    if _is_tuned(document):
        return _tuned_entries(document, path)
    if isinstance(document, list):
        if rows := _table_rows(document, path):
            return rows
        raise InputError(f'{path} has no entry whose layer_kind is "matmul"')
    if not isinstance(document, dict):
        raise InputError(
            f"{path} must hold lines such as `auto_k: 32`, and holds {describe(document)}"
        )
    return read_mapping(document, path)


def read_mapping(mapping: Mapping[str, Any], name: Path | str = "params") -> Contents:
    """Flat parameters, or one entry taken out of lighthouse's table."""
    if {"m", "n", "k"} <= mapping.keys():
        return _table_rows([dict(mapping)], name)
    return read_values(mapping.items(), f"{name}: ")


def write_tuned(path: Path | str, entries: Iterable[TunedEntry]) -> list[str]:
    """Add entries to a tuned file. Each replaces the one for its problem, target and source.

    Returns a note for each that took the place of faster parameters.
    """
    notes = []

    def rewrite(document: Any) -> str:
        latest: dict[object, TunedEntry] = {}
        for new in [*_entries_to_keep(document, Path(path)), *entries]:
            slot = new.problem, new.target_name, new.source
            old, latest[slot] = latest.get(slot, new), new
            if new.tflops and (old.tflops or 0) > new.tflops and old.params != new.params:
                notes.append(
                    f"{path} held faster parameters for {new.problem}: {old.tflops:g} TFLOP/s, "
                    f"{old.source}, is replaced by {new.tflops:g}"
                )
        body = {"format": FORMAT, "entries": [_entry_fields(each) for each in latest.values()]}
        return _HEADER + yaml.safe_dump(body, sort_keys=False)

    _update(Path(path), rewrite)
    return notes


def write_lighthouse_table(path: Path | str, entries: Iterable[TunedEntry]) -> list[str]:
    """Add entries to a table. Each replaces the row for its sizes and transposes.

    Returns notes on what the table has no keys for.
    """
    rows: dict[tuple[int, ...], dict[str, Any]] = {}
    notes = []
    for entry in entries:
        notes += [
            f"lighthouse's table has no key for {key}={entry.params[key]}, so {entry.problem} may "
            "run at another speed from it; a YAML file keeps every parameter"
            for key, usual in _TABLE_ASSUMES.items()
            if entry.params.get(key, usual) != usual
        ]
        traits = {name: getattr(entry.problem, name) for name in (*"mnk", *_TRANSPOSES)}
        if not any(traits[name] for name in _TRANSPOSES):
            traits = {axis: traits[axis] for axis in "mnk"}
        tiles = {theirs: entry.params[ours] for theirs, ours in LIGHTHOUSE_KEYS.items()}
        row = {"layer_kind": "matmul", **traits, **tiles}
        if rows.setdefault(table_slot(traits), row) != row:
            raise InputError(
                "lighthouse's table holds one entry for each size, and two differ for "
                f"{TableRow(traits, {})}; export them to separate files"
            )

    def rewrite(document: Any) -> str:
        table, added = _rows_to_keep(document, Path(path)), dict(rows)
        for index, fields in enumerate(table):
            for old in _table_rows([fields], path):
                if new := rows.get(slot := table_slot(old.traits)):
                    # The new row states what the old one stated, so it serves the same problems.
                    tiles = {key: new[key] for key in LIGHTHOUSE_KEYS}
                    table[index] = {"layer_kind": "matmul", **old.traits, **tiles}
                    added.pop(slot, None)
        return json.dumps([*table, *added.values()], indent=4) + "\n"

    _update(Path(path), rewrite)
    return notes


def check_output(path: Path | str, *, lighthouse: bool = False) -> None:
    """Raise now, before a long search, if the file holds what a writer would refuse to replace."""
    path = Path(path)
    (_rows_to_keep if lighthouse else _entries_to_keep)(_old_document(path), path)


def _update(path: Path, rewrite: Callable[[Any], str]) -> None:
    with updating(path):
        write_file(path, rewrite(_old_document(path)).encode())


def _old_document(path: Path) -> Any:
    with naming(path):
        return read_document(path) if path.exists() and not is_stream(path) else None


def _entries_to_keep(document: Any, path: Path) -> list[TunedEntry]:
    if document and not _is_tuned(document):
        raise InputError(f"{path} is not a tuned file, and would be lost; choose another name")
    return _tuned_entries(document, path) if document else []


def _rows_to_keep(document: Any, path: Path) -> list[dict[str, Any]]:
    if not document:
        return []
    try:
        rows = json.loads(path.read_bytes())
    except ValueError:
        rows = None
    if not isinstance(rows, list):
        raise InputError(f"{path} is not a JSON table, and would be lost; choose another name")
    _table_rows(rows, path)
    return rows


def _is_tuned(document: Any) -> bool:
    return isinstance(document, dict) and ("format" in document or "entries" in document)


def _entry_fields(entry: TunedEntry) -> dict[str, Any]:
    problem = dataclasses.asdict(entry.problem)
    return {
        "problem": {name: value for name, value in problem.items() if value is not None},
        "target": entry.target_name,
        "source": entry.source,
        "tflops": None if entry.tflops is None else float(f"{entry.tflops:.6g}"),
        "params": {key: int(value) for key, value in entry.params.items()},
    }


def _tuned_entries(document: dict[str, Any], path: Path) -> list[TunedEntry]:
    version = whole_number(document.get("format"))
    if version is not None and version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this xeschedule reads up to {FORMAT}; upgrade it"
        )
    if version != FORMAT or not isinstance(document.get("entries"), list):
        raise InputError(f"{path}: a tuned file has `format: {FORMAT}` and a list of `entries`")
    as_mapping(document, f"{path}: ", ("format", "entries"))
    entries: dict[object, TunedEntry] = {}
    for number, fields in enumerate(document["entries"], 1):
        where = f"{path}, entry {number}: "
        as_mapping(fields, where, ("tflops",), needed=("problem", "target", "source", "params"))
        params = read_values(as_mapping(fields["params"], f"{where}params: ").items(), where)
        problem = read_problem(fields["problem"], where)
        tflops = fields.get("tflops", "null")
        try:
            speed = None if tflops in ("null", "~", "") else float(tflops)
        except (TypeError, ValueError) as error:
            raise InputError(f"{where}tflops must be a number, not {describe(tflops)}") from error
        target, source = fields["target"], fields["source"]
        if not isinstance(target, str):
            raise InputError(f"{where}target must be a name, not {describe(target)}")
        if source not in SOURCES:
            raise InputError(f"{where}source {describe(source)} is none of {', '.join(SOURCES)}")
        if (problem, target, source) in entries:
            raise InputError(f"{where}{problem} on {target} is given twice; keep one")
        entries[problem, target, source] = TunedEntry(problem, target, params, speed, source)
    return list(entries.values())


def read_problem(fields: Any, where: str) -> Matmul:
    """A mapping of Matmul's fields, as `read_document` gives it."""
    as_mapping(fields, where, _PROBLEM_FIELDS, needed=("m", "n", "k"))
    try:
        return Matmul(**{name: _scalar(value) for name, value in fields.items()})
    except InputError as error:
        raise InputError(f"{where}{error}") from error


def _table_rows(document: list[Any], path: Path | str) -> list[TableRow]:
    rows = []
    for number, fields in enumerate(document, 1):
        where = f"{path}, entry {number}: "
        kind = as_mapping(fields, where).get("layer_kind", "matmul")
        if not isinstance(kind, str) or kind.strip() in ("", "null"):
            raise InputError(f"{where}layer_kind must be a name, not {describe(kind)}")
        if not _is_matmul(fields):
            continue
        stated = {name: fields[name] for name in (*"mnk", *_TRANSPOSES) if name in fields}
        problem = read_problem(stated, where)
        tiles = [item for item in fields.items() if item[0] not in (*stated, "layer_kind")]
        traits = {name: getattr(problem, name) for name in stated}
        rows.append(TableRow(traits, read_values(tiles, where)))
    return rows


def _is_matmul(row: dict[str, Any]) -> bool:
    kind = unicodedata.normalize("NFKC", str(row.get("layer_kind", "matmul")))
    return kind.strip().rstrip(".").lower() == "matmul"


def _scalar(value: Any) -> Any:
    if isinstance(value, list | dict):
        return describe(value)
    words = {"true": True, "false": False, "null": None, "~": None}
    number = whole_number(value)
    return words.get(str(value).lower(), value) if number is None else number
