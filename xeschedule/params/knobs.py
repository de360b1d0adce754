"""A parameter of a schedule, described well enough that nothing else needs to know it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

from xeschedule.payloads.problem import Problem


@dataclass(frozen=True)
class Knob:
    """A whole number from `low` to `high`. A kind's rules say which values go together.

    Kinds that share a name give it the same meaning, since a flat file sets it for all of them.
    """

    name: str  # starts with auto_
    summary: str
    low: int = 1
    high: int = 2**16
    aliases: tuple[str, ...] = ()  # other spellings that files may use
    weight: float = 1.0  # how far apart the tuner takes two values to be, for each doubling
    off: int | None = None  # its value in a stored entry that was written without it
    column: str = ""  # its heading in the tuner's tables, if not its name; knobs may share one


class Tunable(Protocol):
    """What files need to know of a kind of kernel."""

    name: ClassVar[str]
    knobs: ClassVar[tuple[Knob, ...]]
    problems: ClassVar[tuple[type[Problem], ...]]


def powers_of_two(low: int, high: int) -> tuple[int, ...]:
    return tuple(2**n for n in range(max(high, 1).bit_length()) if 2**n >= low)


def not_a_power(knob: Knob, given: Mapping[str, int]) -> str | None:
    """The broken rule, if the knob is given and is no power of two within its range."""
    allowed = powers_of_two(knob.low, knob.high)
    if (value := given.get(knob.name, allowed[0])) in allowed:
        return None
    near = sorted(sorted(allowed, key=lambda each: abs(each - value))[:2])
    return (
        f"{knob.name}={value} is not a power of two from {knob.low} to {knob.high} "
        f"(try {near[0]} or {near[1]})"
    )
