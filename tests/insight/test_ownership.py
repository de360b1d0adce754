"""What explain counts and draws, against the messages that a kernel sends on the CPU."""

from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matmuls import B580, cpu_session, tiles

from xeschedule.codegen.compiler import compile_layer
from xeschedule.insight.conversions import Block, Movement
from xeschedule.insight.fill import Fill
from xeschedule.insight.ownership import read_ownership
from xeschedule.insight.picture import owners
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.problem import ITEM_BYTES, Matmul
from xeschedule.kinds.matmul.rules import dpas_per_step

CASES = {
    "small": (Matmul(64, 64, 64), tiles(32, 64, 16, 32, 32)),
    "large": (Matmul(4096, 4096, 256), tiles(256, 256, 64, 32, 32, 32, 32, 32, 32, 16, 16, 16, 16)),
    "prefetched twice": (
        Matmul(512, 512, 64),
        tiles(256, 256, 32, 32, 32, 32, 16, 32, 16, 8, 32, 8, 16, 1, grf=128),
    ),
    "ragged": (Matmul(100, 200, 72, bias=True, out_dtype="bf16"), tiles(64, 64, 16, 32, 32)),
    "padded": (Matmul(5, 7, 9), tiles(8, 16, 8, 16, 16)),
    "transposed": (
        Matmul(128, 128, 96, transpose_a=True, transpose_b=True, batch=2),
        tiles(64, 128, 32, 32, 32, nb_prefetch=2, nb_prefetch_b=1),
    ),
    "not powers of two": (Matmul(200, 300, 144), tiles(96, 192, 24, 48, 48)),
    "a row that does not divide k": (Matmul(96, 96, 64), tiles(48, 96, 24, 32, 32)),
    "grouped": (Matmul(160, 96, 64), tiles(32, 32, 16, 16, 32, group_m=3)),
    "shares in rounds": (
        Matmul(64, 64, 128),
        tiles(32, 64, 16, 64, 64, 8, 16, 16, 16, 8, 16, 8, 32),
    ),
    "neighbouring shares": (
        Matmul(32, 32, 64),
        tiles(16, 32, 16, 32, 32, 8, 16, 16, 16, 8, 16, 8, 32),
    ),
    "one step": (Matmul(64, 64, 32), tiles(32, 32, 16, 16, 32)),
    "no prefetch of A": (
        Matmul(64, 64, 64),
        tiles(32, 32, 16, 16, 16, nb_prefetch=0, nb_prefetch_b=2),
    ),
}


def lowered(problem, values):
    program, params = program_of(problem), choose(problem, B580, values)
    return program, params, read_ownership(program, 0, params, B580)


def traced(program, kernel, groups):
    """The blocks of each (workgroup, subgroup, buffer, access), in the buffer's elements."""
    session, sent = cpu_session(program), defaultdict(Counter)
    for message in session.trace(session.load(kernel), groups):
        scale = message.element_bytes // ITEM_BYTES[program.buffers[message.buffer].dtype]
        block = Block((message.y, message.x * scale), (message.rows, message.columns * scale))
        access = message.kind.partition("_")[0]
        sent[message.group, message.subgroup, message.buffer, access][block] += 1
    return sent


def predicted(owned, kernel, groups):
    def add(key, tile, origin):
        for block in tile.instructions(key[1]):
            offset = tuple(map(sum, zip(origin, block.offset, strict=True)))
            sent[key][Block(offset, block.shape)] += 1

    sent = defaultdict(Counter)
    for group in groups:
        _, row, column = kernel.tile_of(group)
        for subgroup in range(owned.subgroups):
            for access in ("read", "write"):
                add((group, subgroup, "c", access), owned.c, (row, column))
            for name, operand in owned.operands.items():
                for step in range(owned.steps + operand.distance):
                    k = step * kernel.params.k
                    origin = (row, k) if name == "a" else (k, column)
                    origin = origin[::-1] if operand.transposed else origin
                    if step < owned.steps:
                        add((group, subgroup, name, "read"), operand.load, origin)
                    if operand.prefetch:
                        add((group, subgroup, name, "prefetch"), operand.prefetch, origin)
    return sent


def elements(blocks):
    """How often each run of 16 columns is touched, whatever the messages."""
    return Counter(run for block in blocks.elements() for run in block.split((1, 16)))


def sample(kernel):
    x, y, z = kernel.launch.groups
    return sorted({(0, 0, 0), (x // 2, y // 2, 0), (0, y - 1, 0), (x - 1, y - 1, z - 1)})


@pytest.mark.parametrize("case", CASES)
def test_ownership_agrees_with_the_messages_sent(case):
    assert_agrees(*CASES[case])


@settings(max_examples=5)
@given(
    st.builds(
        Matmul, *[st.integers(1, 150)] * 3, transpose_a=st.booleans(), transpose_b=st.booleans()
    ),
    st.tuples(*[st.sampled_from([16, 32, 48])] * 3),
    st.tuples(*[st.integers(1, 3)] * 2),
)
def test_ownership_agrees_on_drawn_tiles(problem, subgroup, grid):
    assert_agrees(problem, tiles(subgroup[0] * grid[0], subgroup[1] * grid[1], *subgroup))


def assert_agrees(problem, values):
    program, params, owned = lowered(problem, values)
    kernel = compile_layer(program, 0, params, B580)
    sent, want = traced(program, kernel, sample(kernel)), predicted(owned, kernel, sample(kernel))
    assert sent.keys() == want.keys()
    for key in want:
        assert elements(sent[key]) == elements(want[key]), key
        # Before the loop, one message may take the prefetches of two steps.
        if key[3] != "prefetch" or owned.operands[key[2]].distance == 1:
            assert sent[key] == want[key], key

    for name, operand in owned.operands.items():
        planned = params.operand(name, operand.transposed)
        loads = [block.shape for block in operand.load.instructions(0)]
        assert loads == [planned.load] * planned.load_messages
        if operand.prefetch:  # Neighbouring shares of one subgroup may be joined as well.
            assert len(operand.prefetch.instructions(0)) <= planned.prefetch_messages
    assert owned.dpas == dpas_per_step(params.sg_d0, params.sg_d1, params.k)
    assert all(each.movement is Movement.NONE for each in owned.conversions)
    fill, (columns, rows, batch) = Fill(problem, params, B580), kernel.launch.groups
    assert fill.grid == (batch, rows, columns)
    for turn in range(rows * columns):
        _, row, column = kernel.tile_of((turn % columns, turn // columns, 0))
        assert fill.turn(row // params.wg_d0, column // params.wg_d1) == turn


@pytest.mark.parametrize("case", ["prefetched twice", "transposed", "not powers of two"])
def test_the_pictures_labels_name_the_subgroups_that_touch_each_block(case):
    program, params, owned = lowered(*CASES[case])
    sent = traced(program, compile_layer(program, 0, params, B580), [(0, 0, 0)])
    drawn = [("c", "write", owned.c, False)]
    for name, each in owned.operands.items():
        drawn += [(name, "read", each.load, each.transposed)]
        drawn += [(name, "prefetch", each.prefetch, each.transposed)]
    for name, access, tile, transposed in drawn:
        touched = [elements(sent[(0, 0, 0), n, name, access]) for n in range(owned.subgroups)]
        for block, ids in owners(tile, owned.subgroups, transposed).items():
            stored = Block(block.offset[::-1], block.shape[::-1]) if transposed else block
            for run in stored.split((1, 16)):
                assert ids == [n for n, runs in enumerate(touched) if run in runs]


def test_the_comparison_notices_a_wrong_order():
    program, params, owned = lowered(*CASES["small"])
    kernel = compile_layer(program, 0, params, B580)
    wrong = replace(owned, c=replace(owned.c, layout=replace(owned.c.layout, order=(0, 1))))
    sent = traced(program, kernel, [(0, 0, 0)])
    assert sent == predicted(owned, kernel, [(0, 0, 0)])
    assert sent != predicted(wrong, kernel, [(0, 0, 0)])


@pytest.mark.parametrize(
    ("problem", "values", "operands"),
    [
        (Matmul(64, 64, 64), tiles(32, 32, 32, 32, 32, 32, 32, 32, 32), "ab"),
        (Matmul(64, 64, 64), tiles(32, 32, 32, 32, 32, 8, 32, 16, 16), ""),
        (Matmul(64, 64, 64, transpose_a=True, transpose_b=True), tiles(32, 32, 32, 32, 32), "a"),
        (Matmul(96, 96, 64), tiles(32, 96, 16, 32, 32, 16, 16, 16, 16), "a"),
    ],
)
def test_each_live_conversion_is_listed_once(problem, values, operands):
    assert "".join(each.operand for each in lowered(problem, values)[2].conversions) == operands
