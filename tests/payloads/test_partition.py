"""Graphs are cut into the kernels that one would expect, and those compute the graph."""

import numpy as np
import pytest
from graphs import KINDS, RANDOM, Builder, each, matmul, permute
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import run_kernels, simulate

from xeschedule.payloads.graph import Graph, computed, concatenate, constant, reshape
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Constant
from xeschedule.program.indices import Axis, Symbol, as_index
from xeschedule.program.loops import Carry, fold
from xeschedule.program.ops import apply, arith, compare, convert


def test_swiglu_is_three_matmuls_and_runs():
    f = Builder()
    (x, xs), (g, gs), (u, us), (d, ds) = (
        f.argument(*shape) for shape in [(5, 32), (32, 36), (32, 36), (36, 32)]
    )
    hidden = each("mulf", each("negf", matmul(x, g)), matmul(x, u))
    y = each("addf", matmul(hidden, d, "f32"), computed(x.shape, lambda *at: convert(x[at], "f32")))
    expected = (-(xs @ gs) * (xs @ us)) @ ds + xs
    program = f.check([y], [expected], "matmul matmul matmul", run_kernels)
    assert program.buffers["arg1"].padded_shape == (32, 40)


def test_padding_that_a_sum_reads_is_zero():
    f = Builder()
    (x, xs), (v, vs), (w, ws) = (f.argument(*shape) for shape in [(3, 32), (32, 5), (5, 16)])
    first = matmul(x, v)
    shifted = computed(first.shape, lambda *at: arith("divf", Constant(0, "f16"), first[at]))
    fixed = computed(
        first.shape,
        lambda *at: arith(
            "select", compare("uno", shifted[at], shifted[at]), shifted[at], first[at]
        ),
    )
    f.arrays["arg0"], f.arrays["arg1"] = abs(xs) + 1, abs(vs) + 1
    expected = f.arrays["arg0"] @ f.arrays["arg1"] @ ws
    f.check([matmul(fixed, w, "f32")], [expected], "matmul matmul", run_kernels)


def test_equal_matmuls_have_one_spec():
    f = Builder()
    x, _ = f.argument(16, 32)
    for _ in range(4):
        x = matmul(x, f.argument(32, 32)[0])
    assert len({dispatch.spec for dispatch in f.finish(x).dispatches}) == 1


def test_a_batch_that_shares_b_joins_m_and_a_transposed_result_swaps_the_factors():
    f = Builder()
    (x, xs), (w, ws) = f.argument(2, 16, 32), f.argument(32, 64)
    y = permute(reshape(matmul(x, w), (32, 64)), [1, 0])
    program = f.check([y], [(xs @ ws).reshape(32, 64).T], "matmul", run_kernels)
    assert [axis.size for axis in program.dispatches[0].spec.axes] == [64, 32]


def test_work_on_constants_is_done_once_and_a_constant_never_grows():
    f = Builder()
    (x, xs), weights = f.argument(8, 64), RANDOM.integers(-2, 3, (64, 128))
    doubled = each("addf", *[constant(weights.astype(np.float16), "f16")] * 2)
    narrow = constant(weights.astype(np.int8), "i8")
    widened = computed(narrow.shape, lambda *at: apply("arith.sitofp", "f16", narrow[at]))
    program = f.check([matmul(x, doubled), matmul(x, widened)], [2 * xs @ weights, xs @ weights])
    constants = [buffer for buffer in program.buffers.values() if buffer.data is not None]
    assert sorted(buffer.dtype for buffer in constants) == ["f16", "i8"]


def test_an_argument_is_overwritten_only_after_its_last_use():
    f = Builder()
    (x, xs), (y, ys) = f.argument(4, 4, fixed=True), f.argument(4, 4, fixed=True)
    f.graph.outputs |= {"arg0": permute(each("addf", x, y), [1, 0]), "arg1": x}
    found = simulate(f.finish(), f.arrays)
    assert (found["arg0"] == (xs + ys).T).all() and (found["arg1"] == xs).all()


def test_a_gather_stays_inside_its_buffer_and_reports_the_first_failed_check():
    f = Builder()
    (table, rows), (ids, _) = f.argument(5, 3), f.argument(4, dtype="i64")
    f.arrays["arg1"] = np.array([1, -7, 4, 99])
    (at,) = ids.axes
    f.graph.require(compare("sgt", ids[at], Constant(-9, "i64")), "passes")
    f.graph.require(compare("slt", ids[at], Constant(5, "i64")), "too large")
    f.graph.require(compare("sge", ids[at], Constant(0, "i64")), "negative")
    y = computed(
        (4, 3), lambda i, j: table[as_index(apply("arith.index_cast", "index", ids[i])), j]
    )
    program = f.check([y], [rows[[1, 0, 4, 4]]], "any any")
    (code,) = simulate(program, f.arrays)["status"]
    assert program.buffers["status"].messages[code - 1] == "too large"


def test_a_maximum_beside_an_argmax_is_a_plain_reduction():
    f = Builder()
    (x, xs), j = f.argument(3, 7, dtype="f32"), Axis("j", 7)

    def best(i, result):
        top, place = Carry(0, "f32"), Carry(1, "i64")
        here = arith(
            "select", compare("ogt", x[i, j], top), apply("arith.index_cast", "i64", j), place
        )
        inits = [Constant(-np.inf, "f32"), Constant(0, "i64")]
        return fold([j], inits, [arith("maximumf", x[i, j], top), here], result)

    top, place = (computed((3,), lambda i, n=n: best(i, n)) for n in (0, 1))
    assert top.body.combiner == "arith.maximumf"
    f.check([top, place], [xs.max(1), xs.argmax(1)], "any any")


@pytest.mark.parametrize("tokens", [1, 5])
def test_sizes_may_be_symbols(tokens):
    graph, past, new = Graph("f"), Symbol("past", 1, 64), Symbol("new", 1, 64)
    cache = graph.argument(Buffer("arg0", (2, past, 4), "f32", fixed=True))
    x = graph.argument(Buffer("arg1", (new, 8), "f32", fixed=True))
    whole = concatenate([cache, permute(reshape(x, (new, 2, 4)), [1, 0, 2])], 1)
    graph.result(
        Buffer("result0", (2 * (past + new), 4), "f32"), reshape(whole, (2 * (past + new), 4))
    )
    arrays = {"arg0": RANDOM.random((2, 3, 4), "f4"), "arg1": RANDOM.random((tokens, 8), "f4")}
    found = simulate(partition(graph, KINDS), arrays, {past: 3, new: tokens})["result0"]
    heads = arrays["arg1"].reshape(tokens, 2, 4).swapaxes(0, 1)
    assert (found == np.concatenate([arrays["arg0"], heads], 1).reshape(-1, 4)).all()


@settings(max_examples=60)
@given(st.data())
def test_any_chain_of_views_and_matmuls_is_computed_right(data):
    f = Builder()
    values = [f.argument(*data.draw(st.sampled_from([(6, 4), (2, 3, 4), (2, 32), (2, 2, 32)])))]
    for _ in range(data.draw(st.integers(1, 5))):
        node, array = values[data.draw(st.sampled_from([-1, -1, 0]))]
        step = data.draw(st.sampled_from(["permute", "reshape", "slice", "join", "add", "matmul"]))
        if step == "permute":
            order = data.draw(st.permutations(range(array.ndim)))
            values.append((permute(node, order), array.transpose(order)))
        elif step == "reshape":
            rows = data.draw(st.sampled_from([n for n in (1, 2, 3, 4) if array.size % n == 0]))
            values.append((reshape(node, (rows, array.size // rows)), array.reshape(rows, -1)))
        elif step == "slice" and array.shape[-1] > 1:
            part = array[..., 1::2]
            values.append(
                (computed(part.shape, lambda *at, x=node: x[(*at[:-1], 2 * at[-1] + 1)]), part)
            )
        elif step == "join":
            axis = data.draw(st.integers(0, array.ndim - 1))
            both = concatenate([node, each("negf", node)], axis)
            values.append((both, np.concatenate([array, -array], axis)))
        elif step == "add":
            values.append((each("addf", node, node), 2 * array))
        else:
            batch = array.shape[:-2] if data.draw(st.booleans()) else ()
            other, weights = f.argument(
                *batch, array.shape[-1], data.draw(st.sampled_from([3, 32]))
            )
            values.append((matmul(node, other), (array @ weights).astype(np.float16).astype(float)))
    results = [values[-1], *data.draw(st.lists(st.sampled_from(values), max_size=1))]
    f.check(*zip(*results, strict=True))
