"""A job: the problems to tune, from a file or from the command line."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xeschedule.errors import InputError, unknown
from xeschedule.params.documents import as_mapping, read_document
from xeschedule.params.files import read_problem
from xeschedule.params.keys import describe, read_values, whole_number
from xeschedule.params.request import Request
from xeschedule.driver.loading import load_payload
from xeschedule.payloads.payload import Payload
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.targets import TARGETS, Target
from xeschedule.tuner.evaluator import Subject

FORMAT = 1
TRAITS = [each.name for each in dataclasses.fields(Matmul) if each.kw_only]


@dataclass(frozen=True)
class Entry:
    name: str
    payload: Payload
    pinned: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    entries: tuple[Entry, ...]
    target: str | None = None  # The command line wins over these two.
    trials: int | None = None

    def subjects(self, target: Target, request: Request) -> list[Subject]:
        """Every layer of every entry. Equal ones are tuned once, under all of their names."""
        equals: dict[str, list[Subject]] = {}
        for entry in self.entries:
            layers = entry.payload.program.layers
            for index, layer in enumerate(layers):
                name = f"{entry.name} matmul {index + 1}".strip() if len(layers) > 1 else entry.name
                pinned = {**entry.pinned, **request.given(layer.problem, target)}
                subject = Subject(name, entry.payload, index, target, pinned)
                equals.setdefault(repr(subject.key), []).append(subject)
        return [dataclasses.replace(same[0], name=_names(same)) for same in equals.values()]


def _names(subjects: list[Subject]) -> str:
    names = [each.name for each in subjects if each.name]
    return ", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} like it"


def read_job(path: Path) -> Job:
    document = read_document(path)
    if isinstance(document, list):
        document = {"problems": document}
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold `problems:`, a list such as `- sizes: [64, 64, 64]`")
    if whole_number(version := document.get("format", FORMAT)) != FORMAT:
        raise InputError(
            f"{path} has format {describe(version)}, and this xeschedule reads format {FORMAT}"
        )
    as_mapping(document, f"{path}: ", ("format", "target", "trials", "defaults", "problems"))
    problems, target = document.get("problems"), document.get("target")
    if not isinstance(problems, list) or not problems:
        raise InputError(f"{path} must hold `problems:`, a list such as `- sizes: [64, 64, 64]`")
    if not isinstance(target, str | None):
        raise InputError(f"{path}: target must be a name such as b580, not {describe(target)}")
    if target is not None and target not in TARGETS:
        raise InputError(f"{path}: {unknown('target', target[:60], TARGETS)}")
    trials = whole_number(document.get("trials"))
    if "trials" in document and (trials is None or trials < 1):
        given = describe(document["trials"])
        raise InputError(f"{path}: trials must be a whole number from 1 up, not {given}")
    defaults = as_mapping(document.get("defaults") or {}, f"{path}, defaults: ", TRAITS)
    entries = [
        _entry(fields, defaults, path.parent, f"{path}, problem {number}: ")
        for number, fields in enumerate(problems, 1)
    ]
    return Job(tuple(entries), target, trials)


def _entry(fields: Any, defaults: Mapping[str, Any], folder: Path, where: str) -> Entry:
    is_module = isinstance(fields, dict) and "payload" in fields
    own = ("payload", "function") if is_module else ("sizes", *"mnk", *TRAITS)
    fields = dict(as_mapping(fields, where, ("name", "params", *own)))
    for key in ("name", "payload", "function"):
        if not isinstance(fields.get(key, ""), str):
            raise InputError(f"{where}{key} must be text, not {describe(fields[key])}")
    name = " ".join(fields.pop("name", "").split())
    params = as_mapping(fields.pop("params", None) or {}, f"{where}params: ")
    pinned = read_values(params.items(), where)
    if is_module:
        return Entry(name, load_payload(folder / fields["payload"], fields.get("function")), pinned)
    if "sizes" in fields or not fields.keys() & set("mnk"):
        sizes = fields.pop("sizes", None)
        if not isinstance(sizes, list) or len(sizes) != 3 or fields.keys() & set("mnk"):
            raise InputError(f"{where}give the sizes once, as `sizes: [M, N, K]`")
        fields |= zip("mnk", sizes, strict=True)
    return Entry(name, load_payload(read_problem({**defaults, **fields}, where)), pinned)
