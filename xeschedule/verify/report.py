"""The verdict on a kernel, and how comparisons add up to it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from xeschedule.program.dtypes import Array
from xeschedule.verify.reference.bounds import Bounds
from xeschedule.verify.reference.problem import Region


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

    def compare(self, name: str, region: Region, values: Array, expected: Bounds) -> None:
        values, expected = values.astype(np.float32, copy=False), expected.astype(np.float32)
        middle = expected.middle()
        self.elements += values.size
        self.not_finite += values.size - int(np.count_nonzero(np.isfinite(middle)))
        self.exact &= expected.is_exact
        if expected.is_exact and np.array_equal(values.view(np.uint32), middle.view(np.uint32)):
            return
        with np.errstate(all="ignore"):
            error = abs(values - middle)
            size = np.nan_to_num(abs(middle), posinf=0)
            self.loose += int(np.count_nonzero(expected.high - expected.low > size + size.mean()))
        self.max_error = float(error.max(initial=self.max_error, where=np.isfinite(error)))
        wrong = ~expected.admits(values)
        if wrong.any() and not self.wrong:
            at = np.unravel_index(wrong.argmax(), wrong.shape)
            batch, row, column = (part.start + i for part, i in zip(region, at, strict=True))
            low, high = expected.low[at], expected.high[at]
            self.first_wrong = (
                f"{name} has {values[at]!s} at row {row}, column {column}"
                + (f" of matrix {batch}" if batch else "")
                + (f", not {low!s} to {high!s}" if low < high else f", not {low!s}")
                + (" (outputs start as NaN: was it stored?)" if np.isnan(values[at]) else "")
            )
        self.wrong += int(np.count_nonzero(wrong))

    def report(self) -> Report:
        whole = self.groups_checked == self.groups
        checked: Literal["all", "sample"] = "all" if whole else "sample"
        faults = list(self.faults)
        if self.wrong:
            faults.append(f"{self.wrong} of {self.elements} elements are wrong; {self.first_wrong}")
        if faults:
            return Report(False, checked, "\n".join(faults), self.max_error)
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
        return Report(True, checked, message, self.max_error)
