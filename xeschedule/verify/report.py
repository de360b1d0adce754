"""The verdict on a kernel, and how comparisons add up to it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from xeschedule.program.dtypes import Array
from xeschedule.verify.reference.bounds import Bounds

Index = tuple[int, ...]


@dataclass(frozen=True)
class Report:
    correct: bool
    checked: Literal["all", "sample"]
    message: str
    max_error: float  # absolute, over the elements where both sides are finite


@dataclass
class Tally:
    """What a check has seen so far."""

    groups: int = 0
    groups_checked: int = 0
    elements: int = 0
    not_finite: int = 0  # elements of the reference, which therefore test little
    loose: int = 0  # elements whose bounds are too wide to test much
    exact: bool = True
    max_error: float = 0.0
    wrong: int = 0
    first_wrong: str = ""
    faults: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def compare(
        self,
        name: str,
        values: Array,
        expected: Bounds,
        place: Callable[[Index], Index] = lambda index: index,
    ) -> None:
        """`place` gives an element's index in the buffer, from that in `values`."""
        if expected.is_float:
            wide = np.promote_types(expected.dtype, np.float32)
            values, expected = values.astype(wide, copy=False), expected.astype(wide)
        values, expected = np.atleast_1d(values), expected.map(np.atleast_1d)
        middle = expected.middle()
        self.elements += values.size
        self.not_finite += values.size - int(np.count_nonzero(np.isfinite(middle)))
        self.exact &= expected.is_exact
        bits = f"u{values.itemsize}"
        if expected.is_exact and np.array_equal(values.view(bits), middle.view(bits)):
            return
        with np.errstate(all="ignore"):
            wide = np.promote_types(values.dtype, np.float32)
            error = abs(values.astype(wide, copy=False) - middle)
            size = np.nan_to_num(abs(middle), posinf=0) if expected.is_float else np.zeros(())
            width = expected.high.astype(wide, copy=False) - expected.low
            self.loose += int(np.count_nonzero(width > size + size.mean()))
        self.max_error = float(error.max(initial=self.max_error, where=np.isfinite(error)))
        wrong = ~expected.admits(values)
        if wrong.any() and not self.wrong:
            at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            low, high = expected.low[at], expected.high[at]
            self.first_wrong = f"{name}{list(place(at))} is {values[at]!s}, not {low!s}"
            if low < high:
                self.first_wrong += f" to {high!s}"
            if np.isnan(values[at]):
                self.first_wrong += " (outputs start as NaN: was it stored?)"
        self.wrong += int(np.count_nonzero(wrong))

    def failures(self) -> list[str]:
        count = f"{self.wrong} of {self.elements} elements are wrong; {self.first_wrong}"
        return [*self.faults, count] if self.wrong else self.faults

    def report(self) -> Report:
        whole = self.groups_checked == self.groups
        checked: Literal["all", "sample"] = "all" if whole else "sample"
        if failures := self.failures():
            return Report(False, checked, "\n".join(failures), self.max_error)
        message = "exact" if self.exact else f"within rounding error (at most {self.max_error:.2g})"
        if whole:
            message += f" on all {self.elements} elements"
        else:
            message += (
                f" on a sample of {self.groups_checked} of {self.groups} workgroups, "
                "including the first and the last"
            )
        if self.not_finite:
            message += f"; {self.not_finite} elements are NaN or infinite in the reference"
        if self.loose:
            message += f"; for {self.loose} elements, rounding allows errors as large as the values"
        return Report(True, checked, "; ".join([message, *self.remarks]), self.max_error)
