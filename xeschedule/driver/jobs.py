"""A job: the problems to tune or compile, as a file lists them."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xeschedule.driver.given import KNOBS, require_keys
from xeschedule.driver.loading import load_payload
from xeschedule.errors import InputError, unknown
from xeschedule.kinds.registry import KINDS
from xeschedule.params.documents import as_mapping, read_document
from xeschedule.params.keys import describe, read_values, whole_number
from xeschedule.params.problems import (
    problem_class,
    problems_of,
    read_problem,
    sizes_of,
    traits_of,
    type_of,
)
from xeschedule.payloads.payload import Payload
from xeschedule.program.indices import Symbol
from xeschedule.targets import TARGETS

FORMAT = 1
MOST_PROBLEMS = 1000  # that one entry's lists of sizes may stand for
PROBLEMS = problems_of(KINDS)
TRAITS = ["op", *(trait.name for problem in PROBLEMS.values() for trait in traits_of(problem))]


@dataclass(frozen=True)
class Entry:
    name: str
    payload: Payload
    pinned: Mapping[str, int] = field(default_factory=dict)
    start_from: Mapping[str, int] = field(default_factory=dict)
    values: Mapping[Symbol, int] | None = None  # of the program's symbols
    calls: int = 1  # how often it runs, against the other entries


@dataclass(frozen=True)
class Job:
    entries: tuple[Entry, ...]
    target: str | None = None  # The command line wins over these two.
    trials: int | None = None


def folder_names(job: Job) -> list[str]:
    """A distinct one for each entry: its name, or else its problem or its module's file."""
    names: dict[str, str] = {}
    for entry in job.entries:
        payload = entry.payload
        title = entry.name or (payload.path.stem if payload.path else str(payload.problem))
        stem = re.sub(r"\W+", "_", title.replace("=", ""))[:60].strip("_") or "problem"
        choices = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        name = next(each for each in choices if each.casefold() not in names)
        names[name.casefold()] = name
    return list(names.values())


def read_job(path: Path) -> Job:
    document = read_document(path)
    if not isinstance(document, dict):
        document = {"problems": document}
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
    entries = (
        _entries(fields, defaults, path.parent, f"{path}, problem {number}: ")
        for number, fields in enumerate(problems, 1)
    )
    return Job(tuple(itertools.chain(*entries)), target, trials)


def _entries(fields: Any, defaults: Mapping[str, Any], folder: Path, where: str) -> list[Entry]:
    fields, common = as_mapping(fields, where), ("name", "params", "start_from")
    for key in ("name", "payload", "function"):
        if not isinstance(fields.get(key, ""), str):
            raise InputError(f"{where}{key} must be text, not {describe(fields[key])}")
    if "payload" in fields:
        as_mapping(fields, where, (*common, "payload", "function"))
        payloads = {"": load_payload(folder / fields["payload"], fields.get("function"))}
    else:
        payloads = _problems(fields, defaults, common, where)
    pinned, start_from = (
        read_values(as_mapping(fields.get(key) or {}, f"{where}{key}: ").items(), KNOBS, where)
        for key in common[1:]
    )
    for payload in payloads.values():
        require_keys(pinned | start_from, (each.spec for each in payload.program.dispatches), where)
    words = fields.get("name", "").split()
    return [
        Entry(" ".join(words + sizes.split()) if words else "", payload, pinned, start_from)
        for sizes, payload in payloads.items()
    ]


def _problems(
    fields: Mapping[str, Any], defaults: Mapping[str, Any], common: tuple[str, ...], where: str
) -> dict[str, Payload]:
    """One for each combination of the sizes that are lists, under a name such as `m=16`."""
    problem = problem_class({**defaults, **fields}, PROBLEMS, where)
    names, traits = sizes_of(problem), {each.name: each for each in traits_of(problem)}
    as_mapping(fields, where, (*common, "op", "sizes", *names, *traits))
    own = {k: v for k, v in {**defaults, **fields}.items() if k in ("op", *names, *traits)}
    if "sizes" in fields or not own.keys() & names:
        sizes = fields.get("sizes")
        if not isinstance(sizes, list) or len(sizes) != len(names) or own.keys() & names:
            raise InputError(
                f"{where}give the sizes once, as `sizes: [{', '.join(names).upper()}]`"
            )
        own |= zip(names, sizes, strict=True)
    numbers = [*names, *(name for name, trait in traits.items() if type_of(trait) is int)]
    lists = {name: own[name] for name in numbers if isinstance(own.get(name), list)}
    for name in lists:
        if not lists[name]:
            raise InputError(f"{where}the list for {name} is empty; give it a value")
    if math.prod(map(len, lists.values())) > MOST_PROBLEMS:
        raise InputError(f"{where}its lists make over {MOST_PROBLEMS} problems; shorten them")
    payloads = {}
    for values in itertools.product(*lists.values()):
        found = read_problem(own | dict(zip(lists, values, strict=True)), PROBLEMS, where)
        payloads[" ".join(f"{name}={getattr(found, name)}" for name in lists)] = load_payload(found)
    return payloads
