"""Problems as files and flags spell them. All of it follows from their dataclass fields."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import Field
from typing import Any

from xeschedule.errors import InputError, unknown
from xeschedule.params.documents import as_mapping
from xeschedule.params.keys import describe, whole_number
from xeschedule.params.knobs import Tunable
from xeschedule.payloads.problem import DEFAULT_OP, Problem

Problems = Mapping[str, type[Problem]]  # by their `op`

_TYPES = {"bool": bool, "int": int, "float": float}
_WORDS = {"true": True, "false": False, "null": None, "~": None}


def problems_of(kinds: Iterable[Tunable]) -> Problems:
    """The default op comes first."""
    found = (problem for kind in kinds for problem in kind.problems)
    return {each.op: each for each in sorted(found, key=lambda each: each.op != DEFAULT_OP)}


def sizes_of(problem: type[Problem]) -> list[str]:
    return [field.name for field in dataclasses.fields(problem) if not field.kw_only]


def traits_of(problem: type[Problem]) -> list[Field[Any]]:
    return [field for field in dataclasses.fields(problem) if field.kw_only]


def type_of(field: Field[Any]) -> type:
    """From an annotation such as `int | None`."""
    return _TYPES.get(str(field.type).partition(" ")[0], str)


def problem_class(fields: Any, problems: Problems, where: str) -> type[Problem]:
    op = as_mapping(fields, where).get("op", DEFAULT_OP)
    if not isinstance(op, str):
        raise InputError(f"{where}op must be a name, not {describe(op)}")
    if op not in problems:
        raise InputError(f"{where}{unknown('op', op[:60], problems)}")
    return problems[op]


def read_problem(fields: Any, problems: Problems, where: str) -> Problem:
    """From `op` and a problem's fields, as `read_document` gives them."""
    problem = problem_class(fields, problems, where)
    types = {field.name: type_of(field) for field in dataclasses.fields(problem)}
    as_mapping(fields, where, ("op", *types), needed=sizes_of(problem))
    values = {name: _scalar(fields[name], types[name]) for name in types if name in fields}
    try:
        return problem(**values)
    except InputError as error:
        raise InputError(f"{where}{error}") from error


def problem_fields(problem: Problem) -> dict[str, Any]:
    """What `read_problem` takes back."""
    fields = {name: value for name, value in vars(problem).items() if value is not None}
    return fields if problem.op == DEFAULT_OP else {"op": problem.op, **fields}


def _scalar(value: Any, wanted: type) -> Any:
    """What is not of the wanted type is left for the problem to refuse."""
    if isinstance(value, list | dict):
        return describe(value)
    if wanted is float:
        try:
            return float(value)
        except (TypeError, ValueError):
            pass
    number = whole_number(value)
    return _WORDS.get(str(value).lower(), value) if number is None else number
