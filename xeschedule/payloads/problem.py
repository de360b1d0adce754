"""What the command line's flags describe, such as `Matmul`."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from xeschedule.errors import InputError, unknown

if TYPE_CHECKING:
    from xeschedule.program.dtypes import Array

FUNCTION = "payload"
DEFAULT_OP = "matmul"
PRECISIONS = ("tf32",)  # to which f32 products may be cut, when that is asked for


def check_precision(precision: str | None) -> None:
    if precision not in (None, *PRECISIONS):
        raise unknown("precision", precision, PRECISIONS)


def flag(default: Any, text: str) -> Any:
    """A problem's field, with its line in --help. That of a true default describes --no-FIELD."""
    return dataclasses.field(default=default, metadata={"help": text})


@dataclasses.dataclass(frozen=True)
class Problem:
    """The positional fields are the values of `--sizes`, and each of the others is a flag."""

    op: ClassVar[str]  # the value of --op
    default_sizes: ClassVar[tuple[int, ...]] = ()  # without any, --sizes must be given
    elastic: ClassVar[tuple[str, ...]] = ()  # the fields behind its kind's elastic axes

    def reference(self, inputs: Mapping[str, Array], index: tuple[int, ...]) -> float:
        """One element of the output, from the problem's definition in plain NumPy and f64.

        The check holds every element to the kernel's spec, and the spec to this at a few dozen
        places, so this must share no code with `Kind.program_of`. It need not imitate any rounding.
        """
        raise NotImplementedError(f"{type(self).__name__} must define Problem.reference")

    def flags(self) -> list[str]:
        """The command-line words that ask for this problem."""
        fields = dataclasses.fields(self)
        words = [] if self.op == DEFAULT_OP else ["--op", self.op]
        words += ["--sizes", *(str(getattr(self, f.name)) for f in fields if not f.kw_only)]
        for each in fields:
            value, flag = getattr(self, each.name), each.name.replace("_", "-")
            if each.kw_only and value != each.default:
                switch = {True: [f"--{flag}"], False: [f"--no-{flag}"]}
                words += switch[value] if isinstance(value, bool) else [f"--{flag}", str(value)]
        return words

    def _require_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
                raise InputError(f"{name} must be a whole number from 1 up, not {value!r}")
            object.__setattr__(self, name, operator.index(value))

    def _require_booleans(self, *names: str) -> None:
        for name in names:
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}")
