"""Index arithmetic simplifies, and never changes a value."""

import itertools
import operator
import pickle

from hypothesis import given, settings
from hypothesis import strategies as st

from xeschedule.program.expr import Constant, substitute
from xeschedule.program.indices import (
    Axis,
    Symbol,
    as_expr,
    as_index,
    at_most,
    least,
    limits,
    most,
)
from xeschedule.program.ops import apply, arith, compare
from xeschedule.program.shapes import affine, clamp, delinearize, linearize

S = Symbol("s", 1, 4)
I, J, K = Axis("i", 6), Axis("j", 4), Axis("k", S + 1)  # noqa: E741
POINTS = [(s, i, j, k) for s in (1, 2, 4) for i in range(6) for j in range(4) for k in range(s + 1)]
BINARY = {
    "add": (operator.add, operator.add),
    "sub": (operator.sub, operator.sub),
    "min": (least, min),
    "max": (most, max),
}
BY_SIZE = {"mul": operator.mul, "div": operator.floordiv, "mod": operator.mod}
SIZES = st.sampled_from([1, 2, 3, 4, 6, 8, 12, "s", "s+1", "2s"])
TREES = st.recursive(
    st.sampled_from("ijk") | st.integers(-5, 9),
    lambda tree: (
        st.tuples(st.sampled_from(list(BINARY)), tree, tree)
        | st.tuples(st.sampled_from(list(BY_SIZE)), tree, SIZES)
    ),
    max_leaves=6,
)


def value_of(tree, s, i, j, k):
    """With numbers for the variables, this is plain Python."""
    if not isinstance(tree, tuple):
        return {"i": i, "j": j, "k": k, "s": s, "s+1": s + 1, "2s": 2 * s}.get(tree, tree)
    function = BY_SIZE.get(tree[0]) or BINARY[tree[0]][isinstance(s, int)]
    return function(*(value_of(each, s, i, j, k) for each in tree[1:]))


def at(index, point):
    return as_index(
        substitute(as_expr(index), dict(zip((S, I, J, K), map(as_expr, point), strict=True)))
    )


@settings(max_examples=150)
@given(TREES, TREES)
def test_simplifying_keeps_values_and_bounds_hold(tree, other):
    index, second = value_of(tree, S, I, J, K), value_of(other, S, I, J, K)
    (low, high), is_ordered = limits(index), at_most(index, second)
    for point in POINTS[::7]:
        assert at(index, point) == value_of(tree, *point)
    for point in POINTS:
        assert low <= value_of(tree, *point) <= high
        assert not is_ordered or value_of(tree, *point) <= value_of(other, *point)


def test_a_reshape_and_its_inverse_cancel():
    for shape in [(2, 3, 4), (S, 3, 4), (3, S + 1, 4), (S, S + 2)]:
        flat = Axis("flat", linearize([size - 1 for size in shape], shape) + 1)
        digits = delinearize(flat, shape)
        assert linearize(digits, shape) == flat
        assert [clamp(x, size) for x, size in zip(digits, shape, strict=True)] == list(digits)
        axes = [Axis(f"d{n}", size) for n, size in enumerate(shape)]
        assert list(delinearize(linearize(axes, shape), shape)) == axes


def test_affine_gives_strides_and_offset():
    assert affine(I * (4 * S) + K * 2 + S + 3, [I, J, K]) == ((4 * S, 0, 2), S + 3)
    assert affine(I // 2, [I]) is affine(5 - I, [I]) is affine(I + J, [I]) is None


def test_integer_ops_on_indices_are_index_arithmetic():
    i, j = (apply("arith.index_cast", "i64", each) for each in (I, J))
    wrapped = arith("select", compare("slt", i, Constant(0, "i64")), arith("addi", i, j), i)
    assert apply("arith.index_cast", "index", wrapped) == I
    assert compare("sge", j, i) == compare("sle", I, J)
    overflowing = arith("muli", apply("arith.index_cast", "i8", I), Constant(100, "i8"))
    assert substitute(overflowing, {I: as_expr(3)}) == Constant(44, "i8")


def test_a_deep_expression_pickles():
    steps = itertools.repeat(
        apply("arith.sitofp", "f32", apply("arith.index_cast", "i32", K)), 3000
    )
    *_, deep = itertools.accumulate(steps, lambda x, y: arith("addf", x, y))
    assert pickle.loads(pickle.dumps(deep)) == deep
