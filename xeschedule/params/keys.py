"""The spellings of the keys, and the values that each can be given."""

from __future__ import annotations

import difflib
import numbers
import re
from collections.abc import Iterable
from typing import Any

from xeschedule.errors import InputError
from xeschedule.kinds.registry import KINDS

MAX_FAULTS = 20  # in one error
KNOBS = {knob.name: knob for kind in KINDS for knob in kind.knobs}
KEYS = tuple(KNOBS)
LIGHTHOUSE_KEYS = {knob.aliases[0]: name for name, knob in KNOBS.items() if knob.aliases}
SPELLINGS = {each: name for name, knob in KNOBS.items() for each in (name, *knob.aliases)}


def read_values(items: Iterable[tuple[Any, Any]], where: str = "") -> dict[str, int]:
    """Keys in any spelling, and numbers or their text, as `auto_*` keys and ints.

    The error has a line for each fault, which starts with `where`.
    """
    values: dict[str, int] = {}
    spelled: dict[str, str] = {}
    faults: list[str] = []
    for name, value in items:
        if len(faults) == MAX_FAULTS:
            break
        key = SPELLINGS.get(name)
        if key is None:
            faults.append(_unknown_key(name))
        elif key in spelled:
            also = "" if spelled[key] == name else f", once as {spelled[key]}"
            faults.append(f"{name} is given twice{also}; keep one")
        else:
            spelled[key] = name
            number = whole_number(value)
            low, high = KNOBS[key].low, KNOBS[key].high
            if number is not None and low <= number <= high:
                values[key] = number
            else:
                wanted = "128 or 256" if key == "auto_grf" else f"a whole number, {low} to {high}"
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


def _unknown_key(name: object) -> str:
    text = str(name)[:60].lower()
    if f"auto_{text}" in KEYS:
        nearest = f"auto_{text}"
    else:
        (nearest,) = difflib.get_close_matches(text, SPELLINGS, n=1, cutoff=0)
    return f"unknown key {describe(name)}; the nearest known one is {nearest}"
