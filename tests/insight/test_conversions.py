"""Layouts, the blocks that they deal out, and what converting between them moves."""

import itertools
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xeschedule.errors import InputError
from xeschedule.insight.conversions import Block, Layout, Movement, blocks_of, classify

SIZES = st.tuples(*[st.sampled_from([1, 2, 3, 4])] * 2)
ORDERS = st.sampled_from([None, (0, 1), (1, 0)])
GRID = Layout((2, 4), (32, 32), (32, 16))
COLUMNS, PACKED, ROWS = (
    Layout(lane_layout=lanes, lane_data=data)
    for lanes, data in (((1, 16), (1, 1)), ((1, 16), (2, 1)), ((16, 1), (1, 1)))
)


@given(st.builds(Layout, SIZES, *[st.none() | SIZES] * 4, ORDERS))
def test_a_layout_survives_printing(layout):
    assert Layout.parse(str(layout)) == layout


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("#xegpu.layout<>", "is not a layout"),
        ("#xegpu.layout<sg_data = [-1, 2]>", "is not a layout"),
        ("#xegpu.layout<sg_dta = [1, 2]>", "did you mean sg_data"),
        ("#xegpu.layout<order = [0, 1], order = [1, 0]>", "order twice"),
    ],
)
def test_other_text_is_refused(text, complaint):
    with pytest.raises(InputError, match=complaint):
        Layout.parse(text)


@given(SIZES, SIZES, SIZES, ORDERS)
def test_rounds_cover_a_tile_once_and_further_ids_wrap(grid, data, rounds, order):
    shape = tuple(a * b * c for a, b, c in zip(grid, data, rounds, strict=True))
    layout = Layout(grid, data, order=order)
    dealt = [blocks_of(layout, shape, n) for n in range(layout.subgroups)]
    assert Counter(itertools.chain(*dealt)) == Counter(Block((0, 0), shape).split(data))
    assert dealt == [blocks_of(layout, shape, layout.subgroups + n) for n in range(len(dealt))]


def test_order_and_wrapping_offsets():
    assert blocks_of(GRID, (64, 128), 1) == [Block((0, 32), (32, 32))]
    assert blocks_of(Layout((2, 4), (32, 32), order=(0, 1)), (64, 128), 1)[0].offset == (32, 0)
    assert blocks_of(GRID, (64, 32), 7) == [Block((32, 0), (32, 32))]
    assert [block.offset for block in blocks_of(GRID, (128, 32), 4)] == [(32, 0), (96, 0)]


@pytest.mark.parametrize(
    ("source", "target", "movement"),
    [
        (GRID, Layout((2, 4), (32, 32), (8, 16)), Movement.NONE),
        (Layout((2, 4), (32, 128)), GRID, Movement.NONE),  # Each keeps a part of what it has.
        (GRID, Layout((2, 4), (32, 128)), Movement.SUBGROUPS),
        (GRID, Layout((4, 2), (16, 64)), Movement.SUBGROUPS),
        (GRID, Layout((2, 4), (32, 32), order=(0, 1)), Movement.SUBGROUPS),
        (GRID, Layout((2, 4), (32, 32), (8, 32), (1, 16), (1, 2)), Movement.LANES),
        (COLUMNS, ROWS, Movement.LANES),
        (COLUMNS, PACKED, Movement.PACKING),
    ],
)
def test_what_a_conversion_moves(source, target, movement):
    assert classify((64, 128), source, target) is movement
