"""The hardware's rules for the matrices that 2-D block loads and stores address."""

from __future__ import annotations

import math

from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.indices import Size, at_most, divides
from xeschedule.program.spec import View
from xeschedule.targets import BASE_ALIGNMENT, MAX_HEIGHT, MAX_WIDTH, MIN_WIDTH, PITCH_ALIGNMENT

WIDTH_ALIGNMENT = 4


def is_surface(view: View) -> bool:
    """Whether the last two dimensions keep the rules, at every index of the others."""
    item = ITEM_BYTES[view.dtype]
    (*_, height, columns), (*batch_strides, pitch, step) = view.shape, view.strides
    width = columns * item
    return (
        step == 1
        and at_most(MIN_WIDTH, width)
        and at_most(columns, pitch)
        and at_most(pitch * item, MAX_WIDTH)
        and at_most(height, MAX_HEIGHT)
        and divides(WIDTH_ALIGNMENT, width)
        and divides(PITCH_ALIGNMENT, pitch * item)
        and all(divides(BASE_ALIGNMENT, each * item) for each in (view.offset, *batch_strides))
    )


def least_pitch(columns: int, dtype: str, rows_apart: Size = 0) -> int:
    """In elements, for a dense array whose matrices start every `rows_apart` rows."""
    item, apart = ITEM_BYTES[dtype], rows_apart if isinstance(rows_apart, int) else 1
    step = max(PITCH_ALIGNMENT, BASE_ALIGNMENT // math.gcd(apart, BASE_ALIGNMENT))
    row = max(columns * item, MIN_WIDTH)
    return (row + -row % step) // item
