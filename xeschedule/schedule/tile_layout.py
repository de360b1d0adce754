"""Which subgroup holds what of a workgroup's tile, and in which instruction-sized pieces."""

from __future__ import annotations

from dataclasses import dataclass, replace

Pair = tuple[int, int]


@dataclass(frozen=True)
class TileLayout:
    sg_layout: Pair
    sg_data: Pair
    inst_data: Pair
    order: Pair | None = None  # dimensions from the fastest; None is (1, 0)

    def transposed(self) -> TileLayout:
        """The same ownership, of the transposed tile."""
        pairs = [(y, x) for x, y in (self.sg_layout, self.sg_data, self.inst_data)]
        return TileLayout(*pairs, order=None if self.order else (0, 1))  # type: ignore[misc]

    def alone_along(self, axis: int) -> TileLayout:
        """With one subgroup along `axis`. Subgroup ids wrap around the smaller grid."""
        rows, columns = self.sg_layout
        return replace(self, sg_layout=(rows, 1) if axis else (1, columns))

    def fields(self) -> dict[str, list[int]]:
        return {name: list(value) for name, value in vars(self).items() if value}

    def __str__(self) -> str:
        return f"#xegpu.layout<{', '.join(f'{k} = {v}' for k, v in self.fields().items())}>"
