"""Which subgroup holds what, and in which instruction-sized pieces, at `xegpu-wg`."""

from __future__ import annotations

from dataclasses import dataclass

from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.kinds.matmul.tiling import Pair, Tiling
from xeschedule.schedule.tile_layout import TileLayout
from xeschedule.targets import DPAS_K, DPAS_M, DPAS_N


@dataclass(frozen=True)
class OperandLayouts:
    loaded: TileLayout  # as it lies in memory
    logical: TileLayout  # after the transpose, if there is one
    dpas: TileLayout
    prefetch: TileLayout


def accumulator_layout(params: Tiling) -> TileLayout:
    return TileLayout(params.grid, (params.sg_d0, params.sg_d1), (DPAS_M, DPAS_N))


def operand_layouts(plan: MatmulPlan, operand: str, max_columns: int, even: bool) -> OperandLayouts:
    """`max_columns` and `even` are what the LLVM at hand can take: see `LlvmAdapter`."""
    params, tiles = plan.params, plan.operand(operand)
    if operand == "a":
        dpas = TileLayout(params.grid, (params.sg_d0, params.k), (DPAS_M, DPAS_K))
    else:
        dpas = TileLayout(params.grid, (params.k, params.sg_d1), (DPAS_K, DPAS_N))
        if even and params.k % params.grid[0]:
            dpas = dpas.alone_along(0)  # Columns vary fastest, so ownership stays the same.

    def message(shape: Pair) -> Pair:
        return shape[0], min(shape[1], max_columns)

    logical = TileLayout(dpas.sg_layout, dpas.sg_data, message(tiles.load))
    loaded = logical.transposed() if plan.transposed(operand) else logical
    prefetch = TileLayout(tiles.prefetch_layout, tiles.share, message(tiles.prefetch_message))
    return OperandLayouts(loaded, logical, dpas, prefetch)


def shares_a_unevenly(params: Tiling) -> bool:
    """Whether LLVM 22's verifiers reject A's layout. Unlike B's, it has no equivalent form."""
    return bool(params.k % params.grid[1])
