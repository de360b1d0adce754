"""Read a list of layout conversions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from xeschedule.errors import InputError, unknown
from xeschedule.insight.conversions import Conversion, Layout, Shape
from xeschedule.params.documents import read_document
from xeschedule.params.keys import describe, whole_number

FORMAT = 1
LARGEST = 2**24  # of any number
# From each accepted spelling to the key that it stands for.
FILE_KEYS = {"conversions": "conversions", "format": "format"}
ENTRY_KEYS = {"name": "name", "type": "type", "source": "source", "target": "target"}
ENTRY_KEYS |= {"tile": "type", "tile_type": "type", "from": "source", "to": "target"}
ENTRY_KEYS |= {"source_layout": "source", "input_layout": "source", "target_layout": "target"}
ENTRY_KEYS |= {"operand": "name"}
FINDINGS = ("moves_data", "effect")  # that `explain --json` adds to an entry
LAYOUT_KEYS = {each.name: each.name for each in fields(Layout)}
_TYPE = re.compile(r"((?:[0-9]{1,9}[x×])+)([a-z]{1,4}[0-9]{1,2})")


def read_conversions(path: Path) -> list[Conversion]:
    """Raises InputError if the file is malformed. Whether its layouts can work is not asked."""
    document = read_document(path)
    with _within(str(path)):
        if isinstance(document, dict) and {"kernel", "conversions"} <= document.keys():
            document = document["conversions"]  # of `explain --json`
        if isinstance(document, dict) and document.keys() & ENTRY_KEYS.keys() - {"name"}:
            document = document if "conversions" in document else [document]
        if isinstance(document, dict):
            top = _by_key(document, FILE_KEYS)
            if whole_number(top.get("format", FORMAT)) != FORMAT:
                found = describe(top["format"])
                raise InputError(f"its format is {found}, but this release reads format {FORMAT}")
            document = top.get("conversions")
        if not isinstance(document, list) or not document:
            raise InputError("expected a list of conversions, each with a type, source and target")
        return [_conversion(entry, number) for number, entry in enumerate(document, 1)]


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _by_key(mapping: Mapping[str, Any], spellings: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for spelling, value in mapping.items():
        if spelling not in spellings:
            raise unknown("key", spelling[:60], spellings)
        if spellings[spelling] in values:
            raise InputError(f"{spelling} gives the {spellings[spelling]} a second time; keep one")
        values[spellings[spelling]] = value
    return values


def _conversion(entry: object, number: int) -> Conversion:
    with _within(f"conversion {number}"):
        if not isinstance(entry, dict):
            raise InputError(f"expected a type, a source and a target, not {describe(entry)}")
        values = _by_key({k: v for k, v in entry.items() if k not in FINDINGS}, ENTRY_KEYS)
        if absent := [key for key in ("type", "source", "target") if key not in values]:
            raise InputError(f"{absent[0]} is missing")
        name = values.get("name") or f"conversion {number}"
        if not isinstance(name, str):
            raise InputError(f"the name must be text, not {describe(name)}")
        # JSON escapes some characters as two halves, which YAML's reader leaves apart.
        name = name.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()
        shape, dtype = _tile_type(values["type"])
        layouts = []
        for side in ("source", "target"):
            with _within(side):
                layouts.append(_layout(values[side], len(shape)))
        return Conversion(name, shape, dtype, *layouts)


def _tile_type(value: object) -> tuple[Shape, str]:
    text = "".join(value.split()) if isinstance(value, str) else ""
    match = _TYPE.fullmatch(re.sub(r"^vector<(.*)>$", r"\1", text))
    if not match:
        raise InputError(f"the type must be like 64x32xf16, not {describe(value)}")
    return _numbers("the type's sizes", re.findall("[0-9]+", match[1]), 1), match[2]


def _layout(value: object, rank: int) -> Layout:
    if value == "":
        raise InputError("it is empty; put quotes around #xegpu.layout<...>, or # starts a comment")
    if not isinstance(value, str | dict) or not value:
        raise InputError("expected the fields of a layout, such as inst_data, or its text")
    given = Layout.parse(value).fields() if isinstance(value, str) else _by_key(value, LAYOUT_KEYS)
    values = {key: _numbers(key, each, int(key != "order")) for key, each in given.items()}
    for key, numbers in values.items():
        if len(numbers) != rank:
            raise InputError(f"{key} needs a number for each of the tile's {rank} dimensions")
    if sorted(values.get("order", range(rank))) != list(range(rank)):
        raise InputError(f"order must list each dimension once, as {list(range(rank))[::-1]} does")
    for level in ("sg", "lane"):
        if f"{level}_data" in values and f"{level}_layout" not in values:
            raise InputError(f"{level}_data needs {level}_layout too")
    return Layout(**values)


def _numbers(key: str, value: object, least: int) -> Shape:
    if not isinstance(value, list):
        raise InputError(f"{key} must be a list such as [8, 16], not {describe(value)}")
    numbers = []
    for each in value:
        number = whole_number(each)
        if number is None or not least <= number <= LARGEST:
            allowed = f"whole numbers from {least} to {LARGEST}"
            raise InputError(f"{key} must be {allowed}, not {describe(each)}")
        numbers.append(number)
    return tuple(numbers)
