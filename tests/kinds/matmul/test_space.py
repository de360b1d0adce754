"""The legal space, and completion around given values."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from matmuls import tiles

from xeschedule.errors import InputError
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.knobs import KEYS
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.rules import after_copy, violations
from xeschedule.kinds.matmul.space import MAX_POINTS, legal_space
from xeschedule.kinds.matmul.table import operand_prefetch
from xeschedule.kinds.matmul.tiling import Tiling
from xeschedule.params.space import Space
from xeschedule.targets import DEFAULT_TARGET as TARGET

LARGE = Matmul(4096, 4096, 4096)
sizes = st.sampled_from([1, 10, 36, 64, 77, 96, 512, 1000, 4096, 50257])
problems = st.builds(
    Matmul, sizes, sizes, sizes, transpose_a=st.booleans(), transpose_b=st.booleans()
)


@st.composite
def legal_params(draw, problem):
    """Drawn from the rules alone, so mostly far from the space's usual axes."""

    def divisor(whole, choices):
        return draw(st.sampled_from([each for each in choices if whole % each == 0]))

    def share(whole, contiguous):
        return divisor(whole, range(16, whole + 1, 16) if contiguous else range(1, whole + 1))

    sg_d0 = draw(st.integers(1, 7)) * (16 if problem.transpose_a else 8)
    sg_d1 = 16 * draw(st.integers(1, 240 // sg_d0))
    rows = draw(st.integers(1, 13))
    wg_d0, wg_d1 = sg_d0 * rows, sg_d1 * draw(st.integers(1, 64 // rows))
    k = 16 * draw(st.integers(1, 17))
    loads = [divisor(sg_d0, (8, 16, 32))] + [divisor(each, (16, 32)) for each in (k, k, sg_d1)]
    shares = [share(wg_d0, problem.transpose_a), share(k, not problem.transpose_a)]
    shares += [share(k, problem.transpose_b), share(wg_d1, not problem.transpose_b)]
    distances = [draw(st.integers(0, 8)) for _ in "ab"]
    grf = 128 if wg_d0 * wg_d1 > 32 * sg_d0 * sg_d1 else draw(st.sampled_from([256, 128]))
    group = draw(st.integers(1, 5))
    others = draw(st.sampled_from([1, 1, 1, 2, 3])), *(draw(st.integers(0, 1)) for _ in range(3))
    values = *loads, *shares, *distances, grf, group, *others
    params = Tiling(tiles(wg_d0, wg_d1, sg_d0, sg_d1, k, *values))
    assume(not violations(dict(params), problem))
    return params


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data(), problems, st.sets(st.sampled_from(KEYS)))
def test_any_part_of_a_legal_set_is_completed(data, problem, keys):
    whole = data.draw(legal_params(problem))
    if "auto_nb_prefetch" in keys and not whole.nb_prefetch_b:
        keys.add("auto_nb_prefetch_b")  # Left out, it would follow A's and not stay 0.
    part = {key: whole[key] for key in KEYS if key in keys}
    params = choose(problem, TARGET, part)
    assert part.items() <= params.items()
    assert violations(dict(params), problem) == []


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    problems,
    st.dictionaries(
        st.sampled_from(KEYS),
        st.sampled_from([1, 3, 8, 16, 24, 32, 96, 128, 256, 320, 1024, 65521, 65536]),
        max_size=5,
    ),
)
def test_any_values_are_completed_or_refused_with_a_reason(problem, values):
    try:
        params = choose(problem, TARGET, values)
    except InputError as error:
        assert "auto_" in str(error)
        assert not str(error).endswith("At best, ")
    else:
        assert values.items() <= params.items()
        assert violations(params, problem) == []


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.data(), problems)
def test_arrays_count_prefetches_as_the_schedule_does(data, problem):
    params = data.draw(legal_params(problem))
    own = after_copy(problem) if params.copy_a else problem
    for name in "ab":
        messages = operand_prefetch(Space.of(KEYS, [params]).columns, own, name).messages
        assert messages[0] == params.operand(name, problem).prefetch_messages


def test_a_conflict_names_only_the_values_at_fault():
    values = {"auto_k": 32, "auto_wg_d0": 1024, "auto_nb_prefetch": 2, "auto_wg_d1": 1024}
    with pytest.raises(InputError, match=r"go with auto_wg_d0=1024, auto_wg_d1=1024;.* registers"):
        choose(LARGE, TARGET, values)


def test_the_distance_of_b_follows_a():
    assert choose(LARGE, TARGET, {"auto_nb_prefetch": 5}).nb_prefetch_b == 5
    assert choose(LARGE, TARGET, {"auto_nb_prefetch_b": 0}).nb_prefetch > 0


@pytest.mark.parametrize(
    ("problem", "pinned"),
    [
        (LARGE, {}),
        (Matmul(1, 4096, 4096, transpose_b=True), {}),
        (Matmul(77, 3072, 768, transpose_a=True), {"auto_grf": 128}),
        (Matmul(1, 1, 1), {}),
        (LARGE, {"auto_wg_d0": 320, "auto_k": 80, "auto_group_m": 4, "auto_nb_prefetch": 7}),
        (Matmul(64, 64, 64), {"auto_prefetch_a_d0": 7, "auto_load_b_d1": 32}),
    ],
)
def test_the_space_is_legal_distinct_and_holds_the_default(problem, pinned):
    space = legal_space(problem, TARGET, pinned)
    assert 0 < len(space) == len(np.unique(space.table, axis=0)) <= MAX_POINTS
    default = choose(problem, TARGET, pinned)
    assert space[space.index(default)] == default
    for key, value in ({"auto_group_m": 1} | pinned).items():
        assert (space.table[:, KEYS.index(key)] == value).all()
    assert not any(violations(dict(each), problem) for each in space[:: len(space) // 500 + 1])


def test_the_space_varies_every_key_and_fits_the_problem():
    columns = legal_space(LARGE, TARGET, {}).columns
    fixed = [name for name, column in columns.items() if len(set(column)) == 1]
    assert fixed == ["group_m", "split_k", "copy_a"]
    narrow = legal_space(Matmul(16, 64, 512, transpose_a=True), TARGET, {}).columns
    assert (set(narrow["split_k"]), set(narrow["copy_a"])) == ({1, 2, 4, 8}, {0, 1})
    assert {96, 192} <= set(columns["wg_d1"])
    small = legal_space(Matmul(1, 64, 32), TARGET, {}).columns
    assert set(small["wg_d0"]) == {8}
    assert (small["wg_d1"].max(), small["k"].max(), small["nb_prefetch"].max()) == (96, 32, 1)


def test_pinning_every_key_leaves_one_point():
    params = choose(LARGE, TARGET, {})
    assert list(legal_space(LARGE, TARGET, params)) == [params]


def test_an_unused_share_has_one_value():
    space = legal_space(Matmul(64, 64, 64), TARGET, {"auto_nb_prefetch": 0})
    others = [place for place, key in enumerate(KEYS) if not key.startswith("auto_prefetch")]
    assert len(np.unique(space.table[:, others], axis=0)) == len(space)


def test_shares_cover_the_tile_with_one_message_each():
    for rows, columns in itertools.product((128, 256), repeat=2):
        params = choose(LARGE, TARGET, {"wg_m": rows, "wg_n": columns, "sg_m": 64, "sg_n": 32})
        for name in "ab":
            operand = params.operand(name, LARGE)
            span = operand_prefetch(Space.of(KEYS, [params]).columns, LARGE, name).span[0]
            assert (operand.prefetch_messages, operand.share[1]) == (1, 32)
            assert np.prod(operand.share_grid) * span == params.subgroups
