"""How the reader says no: with the op at fault, which becomes FILE:LINE in the end."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from mlir import ir

from xeschedule.errors import InputError, UnsupportedError


class Refusal(Exception):
    """`error` is about `op`."""

    def __init__(self, op: ir.Operation, error: InputError | str) -> None:
        super().__init__(error)
        self.op = op
        self.error = UnsupportedError(error) if isinstance(error, str) else error


@contextmanager
def blaming(op: ir.Operation) -> Iterator[None]:
    """Lay any input error that does not yet name an op at this one's door."""
    try:
        yield
    except InputError as error:
        raise Refusal(op, error) from None


def name_of(value: ir.Value) -> str:
    """As MLIR prints it, such as %3 or %arg0."""
    return str(value.get_name())
