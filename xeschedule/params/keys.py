"""The spellings of the keys, and the values that each can be given."""

from __future__ import annotations

import difflib
import numbers
import re
from collections.abc import Collection, Iterable
from typing import Any

from xeschedule.errors import InputError
from xeschedule.params.knobs import Knob

MAX_FAULTS = 20  # in one error


def spellings(knobs: Iterable[Knob]) -> dict[str, Knob]:
    return {name: knob for knob in knobs for name in (knob.name, *knob.aliases)}


def switched_off(knobs: Iterable[Knob]) -> dict[str, int]:
    """The values of the knobs that older files and other programs' tables do not know."""
    return {knob.name: knob.off for knob in knobs if knob.off is not None}


def read_values(
    items: Iterable[tuple[Any, Any]], knobs: Iterable[Knob], where: str = ""
) -> dict[str, int]:
    """Keys in any spelling, and numbers or their text, as `auto_*` keys and ints.

    The error has a line for each fault, which starts with `where`.
    """
    known = spellings(knobs)
    values: dict[str, int] = {}
    spelled: dict[str, str] = {}
    faults: list[str] = []
    for name, value in items:
        if len(faults) == MAX_FAULTS:
            break
        knob = known.get(name)
        if knob is None:
            faults.append(_unknown_key(name, known))
        elif knob.name in spelled:
            also = "" if spelled[knob.name] == name else f", once as {spelled[knob.name]}"
            faults.append(f"{name} is given twice{also}; keep one")
        else:
            spelled[knob.name] = name
            number = whole_number(value)
            if number is not None and knob.low <= number <= knob.high:
                values[knob.name] = number
            else:
                wanted = f"a whole number, {knob.low} to {knob.high}"
                faults.append(f"{name} must be {wanted}, not {describe(value)}")
    if faults:
        raise InputError("\n".join(where + fault for fault in faults))
    return values


def whole_number(value: object) -> int | None:
    """Text is always decimal: YAML's reading of 032 as 26 would be a silent change."""
    if isinstance(value, str):
        match = re.fullmatch(r"\s*([+-]?[0-9]{1,18})(\.0{1,2})?\s*", value)
        return int(match[1]) if match else None
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    return int(value) if isinstance(value, float) and value.is_integer() else None


def describe(value: object) -> str:
    """A user's value, short and on one line."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    text = repr(value)
    return "nothing" if text == "''" else text if len(text) <= 60 else text[:57] + "..."


def _unknown_key(name: object, known: Collection[str]) -> str:
    text = str(name)[:60].lower()
    if f"auto_{text}" in known:
        nearest = f"auto_{text}"
    else:
        (nearest,) = difflib.get_close_matches(text, known, n=1, cutoff=0)
    return f"unknown key {describe(name)}; the nearest known one is {nearest}"
