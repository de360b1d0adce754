"""Numbers as words, for the text and the picture."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable

from xeschedule.kinds.kind import Estimate

WIDTH = 80


def wrap(text: str, first: str, rest: str) -> list[str]:
    """A text can quote a file's name, so whatever is not printable ASCII is escaped."""
    plain = "".join(each if " " <= each <= "~" else ascii(each)[1:-1] for each in text)
    return textwrap.wrap(
        plain, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def by(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


def count(number: int, noun: str) -> str:
    """For example `1 prefetch` or `2 prefetches`."""
    ending = "" if number == 1 else "es" if noun.endswith("ch") else "s"
    return f"{number} {noun}{ending}"


def messages(shapes: Iterable[Iterable[int]], noun: str) -> str:
    """For example `2 loads of 32x32 and 1 of 32x16`."""
    (shape, number), *others = Counter(shapes).items()
    rest = "".join(f" and {number} of {by(shape)}" for shape, number in others)
    return f"{count(number, noun)} of {by(shape)}{rest}"


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{float(f'{value:.3g}'):.12f}".rstrip("0").rstrip(".")


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{figure(seconds * scale)} {unit}"


def size(number: int, unit: str) -> str:
    """For example `4.19 MB`."""
    power = min((len(str(number)) - 1) // 3, 4)
    return f"{figure(number / 1000**power)} {('', 'k', 'M', 'G', 'T')[power]}{unit}"


def moves_bytes(estimate: Estimate) -> bool:
    """Whether bytes are the measure of a kernel's speed, and not multiplications."""
    return estimate.bound == "memory" or not estimate.tflops


def rate(estimate: Estimate) -> str:
    if moves_bytes(estimate):
        return f"{figure(estimate.gbps)} GB/s"
    return f"{figure(estimate.tflops)} TFLOP/s"
