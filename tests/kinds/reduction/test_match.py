"""Chains along rows become one kernel, however they are spelled."""

import numpy as np
import pytest
from graphs import Builder
from programs import run_kernels
from support import CASES

import xeschedule as xs
from xeschedule.driver.loading import load_payload
from xeschedule.kinds.registry import KINDS
from xeschedule.payloads.graph import computed
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Constant, walk
from xeschedule.program.indices import Axis
from xeschedule.program.loops import neutral, reduce
from xeschedule.program.ops import apply, arith


def kinds_of(program):
    return [each.spec.kind for each in program.dispatches]


def along_rows(name, node):
    axis, start = Axis("r", node.shape[-1]), neutral(f"arith.{name}", "f32")
    return computed(
        node.shape[:-1], lambda *at: reduce(f"arith.{name}", [axis], node[(*at, axis)], start)
    )


def with_row(name, node, statistic):
    return computed(node.shape, lambda *at: arith(name, node[at], statistic[at[:-1]]))


def function(name, node):
    return computed(node.shape, lambda *at: apply(f"math.{name}", "f32", node[at]))


def check(builder, results, wanted, kinds, params=None):
    for number, node in enumerate(results):
        builder.graph.result(Buffer(f"result{number}", node.shape, node.dtype), node)
    program = partition(builder.graph, KINDS)
    assert kinds_of(program) == kinds.split()
    found = run_kernels(program, {n: x.astype("f4") for n, x in builder.arrays.items()}, params)
    for number, array in enumerate(wanted):
        np.testing.assert_allclose(found[f"result{number}"], array, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "rms_norm"])
def test_torch_mlirs_spelling_is_one_kernel_in_f32(name):
    (dispatch,) = load_payload(CASES / "transformers" / f"{name}.mlir").program.dispatches
    assert dispatch.spec.kind == "reduction"
    assert "f64" not in {each.dtype for each in walk(dispatch.spec.results)}


def test_a_llama_block_takes_at_most_13_kernels():
    kinds = kinds_of(load_payload(CASES / "transformers" / "llama.mlir").program)
    first, second, *_ = (at for at, kind in enumerate(kinds) if kind == "attention")
    assert second - first <= 13


@pytest.mark.parametrize("problem", [xs.Softmax(5, 40), xs.LayerNorm(5, 40), xs.RMSNorm(5, 40)])
def test_our_own_module_is_read_back_as_the_same_kernel(problem):
    ours, read = (load_payload(each).program for each in (problem, xs.build_payload(problem)))
    assert read.dispatches[0].spec == ours.dispatches[0].spec


@pytest.mark.parametrize("params", [{}, {"auto_row_lanes": 2}, {"auto_row_parts": 4}])
def test_log_softmax_also_stores_its_residual_sum_and_its_statistic(params):
    builder = Builder()
    (x, a), (y, b) = (builder.argument(2, 3, 203, dtype="f32") for _ in "xy")
    total = computed(x.shape, lambda *at: arith("addf", x[at], y[at]))
    shifted = with_row("subf", total, along_rows("maximumf", total))
    logarithm = function("log", along_rows("addf", function("exp", shifted)))
    s = a + b - (a + b).max(-1, keepdims=True)
    log = np.log(np.exp(s).sum(-1))
    results = [with_row("subf", shifted, logarithm), total, logarithm]
    check(builder, results, [s - log[..., None], a + b, log], "reduction", params)


def test_reductions_that_cannot_share_a_pass_take_one_each():
    builder = Builder()
    x, a = builder.argument(3, 301, dtype="f32")
    distance = function("absf", with_row("subf", x, along_rows("minimumf", x)))
    wanted = abs(a - a.min(1, keepdims=True)).sum(1)
    check(builder, [along_rows("addf", distance)], [wanted], "reduction", {"auto_row_lanes": 2})
    with pytest.raises(xs.InputError, match="share one pass"):
        run_kernels(partition(builder.graph, KINDS), {}, {"auto_row_parts": 2})


def test_a_group_norm_has_rows_of_several_channels():
    builder = Builder()
    (x, a), (weight, w) = builder.argument(2, 6, 10, dtype="f32"), builder.argument(6, dtype="f32")
    c, i = Axis("c", 3), Axis("i", 10)
    sums = computed(
        (2, 2), lambda n, g: reduce("arith.addf", [c, i], x[n, 3 * g + c, i], Constant(0, "f32"))
    )
    y = computed(
        x.shape,
        lambda n, c, i: arith("mulf", arith("subf", x[n, c, i], sums[n, c // 3]), weight[c]),
    )
    groups = a.reshape(2, 2, 30)
    wanted = (groups - groups.sum(-1, keepdims=True)).reshape(a.shape) * w[:, None]
    check(builder, [y], [wanted], "reduction")


def test_a_sum_down_the_columns_is_left_to_the_generic_kind():
    builder = Builder()
    x, a = builder.argument(20, 30, dtype="f32")
    turned = computed((30, 20), lambda i, j: x[j, i])
    check(builder, [along_rows("addf", turned)], [a.sum(0)], "generic")
