"""Choose the loops of a generic kernel."""

from __future__ import annotations

from xeschedule.kinds.generic.knobs import KIND
from xeschedule.payloads.graph import Computed
from xeschedule.payloads.nest import Nest, join
from xeschedule.payloads.planner import Match, Planner
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.expr import collect
from xeschedule.program.loops import Load, reductions_in
from xeschedule.program.shapes import affine

SHORT_ROW = 64  # elements, below which a row's ragged end is much of its work


def match_generic(root: Computed, planner: Planner) -> Match:
    return planner.match(KIND, _with_ragged_rows_joined(planner.nest(root).simplified()))


def _with_ragged_rows_joined(nest: Nest) -> Nest:
    """Rows that are short, or that start off a word, become one where they lie end to end.

    Only what is broadcast is then loaded element by element.
    """
    while len(nest.axes) > 1 and not reductions_in(*nest.results):
        pair, row = nest.axes[-2:], nest.axes[-1].size
        loads = [
            each for each in collect(Load, *nest.stores, *nest.results) if each.free >= {*pair}
        ]
        item = min((ITEM_BYTES[load.dtype] for load in loads), default=4)
        if not isinstance(row, int) or row % 8 == 0 or (row >= SHORT_ROW and row * item % 4 == 0):
            break
        strides = (affine(nest.address(load), nest.axes) for load in loads)
        if not all(each and each[0][-2:] == (row, 1) for each in strides):
            break
        nest = nest.substitute(join(pair)[1])
    return nest
