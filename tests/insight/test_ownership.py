"""What explain counts and draws, against the messages that a kernel sends on the CPU."""

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matmuls import B580, cpu_session, tiles

from xeschedule.codegen.compiler import build_program
from xeschedule.insight.conversions import Block, Movement
from xeschedule.insight.matmul.case import Case
from xeschedule.insight.matmul.ownership import read_ownership
from xeschedule.insight.matmul.picture import owners
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.rules import dpas_per_step
from xeschedule.kinds.registry import kind_of
from xeschedule.program.dtypes import ITEM_BYTES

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
    "split K": (Matmul(32, 32, 256), tiles(32, 32, 16, 16, 32, split_k=2)),
    "two rows": (Matmul(2, 32, 64), tiles(8, 32, 8, 16, 32)),
    "merged prefetches": (Matmul(32, 64, 256), tiles(32, 64, 16, 16, 32, 16, 32, 32, 16, 16, 32)),
    "one step": (Matmul(64, 64, 32), tiles(32, 32, 16, 16, 32)),
    "no prefetch of A": (
        Matmul(64, 64, 64),
        tiles(32, 32, 16, 16, 16, nb_prefetch=0, nb_prefetch_b=2),
    ),
}


def lowered(problem, values):
    program, params = program_of(problem), choose(problem, B580, values)
    return program, params, read_ownership(program.dispatches[0].spec, params, B580)


def traced(program, kernel, groups):
    """The blocks of each (workgroup, subgroup, buffer, access), in the buffer's elements."""
    session, sent = cpu_session(program), defaultdict(Counter)
    for message in session.trace(session.load(kernel), groups):
        scale = message.element_bytes // ITEM_BYTES[program.buffers[message.buffer].dtype]
        block = Block((message.y, message.x * scale), (message.rows, message.columns * scale))
        access = message.kind.partition("_")[0]
        sent[message.group, message.subgroup, message.buffer, access][block] += 1
    return sent


def corner(kernel, group):
    spec = kernel.dispatch.spec
    tile = kind_of(spec).tile_of(spec, kernel.params, group)
    return tile["m"].start, tile["n"].start


def predicted(owned, kernel, groups):
    """By the layouts alone, which leave out an A that goes through SLM."""

    def add(key, tile, origin):
        for block in tile.blocks(key[1]):
            offset = tuple(map(sum, zip(origin, block.offset, strict=True)))
            sent[key][Block(offset, block.shape)] += 1

    sent, params = defaultdict(Counter), kernel.params
    for group, subgroup in itertools.product(groups, range(params.subgroups)):
        (row, column), (part, place) = corner(kernel, group), divmod(subgroup, owned.subgroups)
        for access in ("read", "write") if part == 0 else ():
            add((group, subgroup, "c", access), owned.c, (row, column))
        for name, operand in owned.operands.items():
            turn = place // operand.prefetch.layout.subgroups if operand.prefetch else 0
            for step in range(owned.steps + operand.distance):
                k = (part * owned.steps + step) * params.k
                origin = (row, k) if name == "a" else (k, column)
                origin = origin[::-1] if operand.transposed else origin
                if step < owned.steps and not operand.staged:
                    add((group, subgroup, name, "read"), operand.load, origin)
                is_its_turn = (step - operand.distance - turn) % operand.span == 0
                if operand.prefetch and (step < operand.distance or is_its_turn):
                    add((group, subgroup, name, "prefetch"), operand.prefetch, origin)
    return sent


def elements(blocks, rows=math.inf):
    """How often each run of 16 columns is touched, whatever the messages."""
    runs = (run for block in blocks.elements() for run in block.split((1, 16)))
    return Counter(run for run in runs if run.offset[0] < rows)


def agree(sent, want, rows=math.inf):
    """In the first so many rows of A, since those past a small M are not loaded."""
    limits = {key: rows if key[2:] == ("a", "read") else math.inf for key in want}
    return all(
        elements(sent[key], most) == elements(want[key], most) for key, most in limits.items()
    )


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
    kernel = build_program(program, [params], B580).kernels[0]
    sent, want = traced(program, kernel, sample(kernel)), predicted(owned, kernel, sample(kernel))
    assert agree(sent, want, problem.m if problem.m <= 4 and not problem.transpose_a else math.inf)
    others = {key[2:] for key in sent.keys() - want.keys()}
    assert others <= {("c", "read"), ("a", "read") if owned.a.staged else None}

    for group, subgroup, name, access in sent:
        shapes = Counter(block.shape for block in sent[group, subgroup, name, access].elements())
        operand = owned.operands.get(name)
        if operand and access == "read":  # SLM is filled one step ahead.
            assert shapes == Counter(operand.loads * (owned.steps + operand.staged))
        elif operand:  # Before the loop, one message may take the prefetches of two steps.
            in_loop = Counter(operand.prefetches * (owned.steps // operand.span))
            before = sum(math.prod(each) for each in (shapes - in_loop).elements())
            assert shapes >= in_loop
            assert before == operand.distance * sum(map(math.prod, operand.prefetches))
    assert owned.dpas == dpas_per_step(params.sg_d0, params.sg_d1, params.k)
    assert all(each.movement is Movement.NONE for each in owned.conversions)
    columns, rows, batch = kernel.launch.groups
    assert Case(problem, params, B580).grid == (batch, rows, columns)
    for turn in range(rows * columns):
        row, column = corner(kernel, (turn % columns, turn // columns, 0))
        assert params.turn_of(row // params.wg_d0, column // params.wg_d1, rows, columns) == turn


@pytest.mark.parametrize("case", ["prefetched twice", "transposed", "not powers of two"])
def test_the_pictures_labels_name_the_subgroups_that_touch_each_block(case):
    program, params, owned = lowered(*CASES[case])
    sent = traced(program, build_program(program, [params], B580).kernels[0], [(0, 0, 0)])
    drawn = [("c", "write", owned.c, False)]
    for name, each in owned.operands.items():
        drawn += [] if each.staged else [(name, "read", each.load, each.transposed)]
        drawn += [(name, "prefetch", each.prefetch, each.transposed)]
    for name, access, tile, transposed in drawn:
        touched = [elements(sent[(0, 0, 0), n, name, access]) for n in range(owned.subgroups)]
        for block, ids in owners(tile, owned.subgroups, transposed).items():
            stored = Block(block.offset[::-1], block.shape[::-1]) if transposed else block
            for run in stored.split((1, 16)):
                assert ids == [n for n, runs in enumerate(touched) if run in runs]


def test_the_comparison_notices_a_wrong_order():
    program, params, owned = lowered(*CASES["small"])
    kernel = build_program(program, [params], B580).kernels[0]
    wrong = replace(owned, c=replace(owned.c, layout=replace(owned.c.layout, order=(0, 1))))
    sent = traced(program, kernel, [(0, 0, 0)])
    assert agree(sent, predicted(owned, kernel, [(0, 0, 0)]))
    assert not agree(sent, predicted(wrong, kernel, [(0, 0, 0)]))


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
    assert "".join(each.name for each in lowered(problem, values)[2].conversions) == operands
