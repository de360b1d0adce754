"""Which subgroup holds what, and in which instruction-sized pieces, at `xegpu-wg`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from xeschedule.params.record import Pair, Params
from xeschedule.schedule.plan import Plan
from xeschedule.targets import DPAS_K, DPAS_M, DPAS_N


@dataclass(frozen=True)
class Layout:
    sg_layout: Pair
    sg_data: Pair
    inst_data: Pair
    order: Pair | None = None  # dimensions from the fastest; None is (1, 0)

    def transposed(self) -> Layout:
        """The same ownership, of the transposed tile."""
        pairs = [(y, x) for x, y in (self.sg_layout, self.sg_data, self.inst_data)]
        return Layout(*pairs, order=None if self.order else (0, 1))  # type: ignore[misc]

    def alone_along(self, axis: int) -> Layout:
        """With one subgroup along `axis`. Subgroup ids wrap around the smaller grid."""
        rows, columns = self.sg_layout
        return replace(self, sg_layout=(rows, 1) if axis else (1, columns))

    def fields(self) -> dict[str, list[int]]:
        return {name: list(value) for name, value in vars(self).items() if value}

    def __str__(self) -> str:
        return f"#xegpu.layout<{', '.join(f'{k} = {v}' for k, v in self.fields().items())}>"


@dataclass(frozen=True)
class OperandLayouts:
    loaded: Layout  # as it lies in memory
    upright: Layout  # after the transpose, if there is one
    dpas: Layout
    prefetch: Layout


def accumulator_layout(params: Params) -> Layout:
    return Layout(params.grid, (params.sg_d0, params.sg_d1), (DPAS_M, DPAS_N))


def operand_layouts(plan: Plan, operand: str, max_columns: int, even: bool) -> OperandLayouts:
    """`max_columns` and `even` are what the LLVM at hand can take: see `versions.Spelling`."""
    params, tiles = plan.params, plan.operand(operand)
    if operand == "a":
        dpas = Layout(params.grid, (params.sg_d0, params.k), (DPAS_M, DPAS_K))
    else:
        dpas = Layout(params.grid, (params.k, params.sg_d1), (DPAS_K, DPAS_N))
        if even and params.k % params.grid[0]:
            dpas = dpas.alone_along(0)  # Columns vary fastest, so ownership stays the same.

    def message(shape: Pair) -> Pair:
        return shape[0], min(shape[1], max_columns)

    upright = Layout(dpas.sg_layout, dpas.sg_data, message(tiles.load))
    loaded = upright.transposed() if plan.transposed(operand) else upright
    prefetch = Layout(tiles.prefetch_layout, tiles.share, message(tiles.prefetch_message))
    return OperandLayouts(loaded, upright, dpas, prefetch)


def shares_a_unevenly(params: Params) -> bool:
    """Whether LLVM 22's verifiers reject A's layout. Unlike B's, it has no equivalent form."""
    return bool(params.k % params.grid[1])
