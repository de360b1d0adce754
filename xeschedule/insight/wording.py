"""Numbers as words, for the text and the picture."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from xeschedule.insight.conversions import Block


def by(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


def count(number: int, noun: str) -> str:
    """For example `1 prefetch` or `2 prefetches`."""
    ending = "" if number == 1 else "es" if noun.endswith("ch") else "s"
    return f"{number} {noun}{ending}"


def messages(blocks: Iterable[Block], noun: str) -> str:
    """For example `2 loads of 32x32 and 1 of 32x16`."""
    (shape, number), *others = Counter(block.shape for block in blocks).items()
    rest = "".join(f" and {number} of {by(shape)}" for shape, number in others)
    return f"{count(number, noun)} of {by(shape)}{rest}"


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{float(f'{value:.3g}'):.12f}".rstrip("0").rstrip(".")


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{figure(seconds * scale)} {unit}"
