"""A value for each of a kind's knobs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

PREFIX = "auto_"


class Params(Mapping[str, int]):
    """A frozen mapping. `params.k` is short for `params["auto_k"]`."""

    def __init__(self, values: Mapping[str, int]) -> None:
        self._values = {key: int(value) for key, value in values.items()}

    def __getitem__(self, key: str) -> int:
        return self._values[key]

    def __getattr__(self, name: str) -> int:
        try:
            return vars(self)["_values"][PREFIX + name]
        except KeyError:
            raise AttributeError(name) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:  # Equality is a mapping's, so a dict can equal a Params.
        return hash(frozenset(self._values.items()))

    def __repr__(self) -> str:
        return repr(self._values)
