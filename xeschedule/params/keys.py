"""The spellings of the keys, and the values that each can be given."""

from __future__ import annotations

import difflib
import numbers
import re
from collections.abc import Iterable
from typing import Any

from xeschedule.errors import InputError
from xeschedule.params.record import KEYS

MAX_DISTANCE = 8
MAX_VALUE = 2**16
MAX_FAULTS = 20  # in one error
DISTANCES = ("auto_nb_prefetch", "auto_nb_prefetch_b")

LIGHTHOUSE_KEYS = {
    "wg_m": "auto_wg_d0",
    "wg_n": "auto_wg_d1",
    "sg_m": "auto_sg_d0",
    "sg_n": "auto_sg_d1",
    "k_tile": "auto_k",
    "load_a_m": "auto_load_a_d0",
    "load_a_k": "auto_load_a_d1",
    "load_b_k": "auto_load_b_d0",
    "load_b_n": "auto_load_b_d1",
    "prefetch_a_m": "auto_prefetch_a_d0",
    "prefetch_a_k": "auto_prefetch_a_d1",
    "prefetch_b_k": "auto_prefetch_b_d0",
    "prefetch_b_n": "auto_prefetch_b_d1",
    "prefetch_a_nb": "auto_nb_prefetch",
    "prefetch_b_nb": "auto_nb_prefetch_b",
}
# lighthouse's older tables have one distance for both operands.
SPELLINGS = {key: key for key in KEYS} | LIGHTHOUSE_KEYS | {"prefetch_nb": "auto_nb_prefetch"}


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
            low, high = bounds(key)
            if number is not None and low <= number <= high:
                values[key] = number
            else:
                wanted = "128 or 256" if key == "auto_grf" else f"a whole number, {low} to {high}"
                faults.append(f"{name} must be {wanted}, not {describe(value)}")
    if faults:
        raise InputError("\n".join(where + fault for fault in faults))
    return values


def bounds(key: str) -> tuple[int, int]:
    return (0, MAX_DISTANCE) if key in DISTANCES else (1, MAX_VALUE)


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
