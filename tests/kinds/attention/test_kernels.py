"""Kernels run on the CPU device, against f64."""

import random

import numpy as np
import pytest
from attention_code import stock_launch
from attentions import (
    Model,
    assert_close,
    cast,
    causal,
    expected,
    kinds_of,
    mapped,
    op,
    positions,
    products,
    softmax,
    weighted,
)
from graphs import matmul, permute
from programs import run_kernels
from runtime_support import cpu

from xeschedule import Attention
from xeschedule.codegen.compiler import build_program
from xeschedule.driver.configure import choose_for_program
from xeschedule.kinds.attention import rules
from xeschedule.kinds.attention.builders import program_of
from xeschedule.kinds.attention.shape import shape_of_attention
from xeschedule.params.record import Params
from xeschedule.params.request import Request
from xeschedule.payloads.attention import attention
from xeschedule.payloads.graph import computed, reshape
from xeschedule.program.buffers import Buffer
from xeschedule.program.indices import Symbol
from xeschedule.program.ops import apply
from xeschedule.runtime.runner import Runner
from xeschedule.runtime.session import Session
from xeschedule.targets import TARGETS

B580 = TARGETS["b580"]
SMALL = {"auto_wg_queries": 16, "auto_sg_queries": 8, "auto_key_step": 32}


def data_for(problem):
    model, buffers = Model(problem.dtype), program_of(problem).buffers
    for name in "qkv":
        model.argument(name, *buffers[name].shape)
    return model


def check(problem, model, params=None):
    found = run_kernels(program_of(problem), model.arrays, params)["o"]
    diagonal = problem.keys - problem.queries if problem.causal else problem.keys
    visible = causal(problem.queries, problem.keys, diagonal)
    assert_close(found, expected(*model.wide(*"qkv"), problem.scale, visible), problem.dtype)


@pytest.mark.parametrize(
    "problem",
    [
        Attention(70, 150, 128, heads=2, causal=True),
        Attention(33, 21, 80, batch=2, heads=3, dtype="bf16", causal=True),
        Attention(3, 45, 96, heads=6, kv_heads=2, causal=True, scale=-0.1),
        Attention(1, 1, 256, dtype="bf16"),
    ],
    ids=str,
)
def test_default_parameters(problem):
    check(problem, data_for(problem))


@pytest.mark.parametrize("seed", range(4))
def test_random_problems_and_tilings(seed):
    pick = random.Random(seed)
    kv_heads = pick.choice([1, 2])
    problem = Attention(
        pick.randint(1, pick.choice([6, 90])),
        pick.randint(1, 200),
        pick.randrange(32, 97, 8),
        batch=pick.choice([1, 2]),
        heads=kv_heads * pick.choice([1, 3]),
        kv_heads=kv_heads,
        dtype=pick.choice(["f16", "bf16"]),
        causal=pick.random() < 0.6,
    )
    shape = shape_of_attention(program_of(problem).dispatches[0].spec)
    pinned = {"auto_split_keys": pick.choice([1, 1, 2, 5])}
    check(problem, data_for(problem), dict(pick.choice(rules.completions(shape, pinned))))


def test_a_long_cache_is_split_by_default():
    problem = Attention(1, 8200, 32, heads=4, kv_heads=1)
    (params,) = choose_for_program(program_of(problem), B580, Request({}))
    assert params.split_keys > 1
    check(problem, data_for(problem))


@pytest.mark.parametrize(("dtype", "parts"), [("f16", 3), ("bf16", 1)])
def test_large_logits_infinities_and_nan(dtype, parts):
    model = data_for(problem := Attention(10, 75, 32, heads=8, dtype=dtype, scale=2))
    q, k, v = (model.arrays[name][0] for name in "qkv")
    q[:2], k[:2] = (np.round(x[:2].astype("f4") * 30) for x in (q, k))  # exact logits near 10^4
    k[1, :, 0], q[1, :, 0] = 2000, -2000  # and all far below zero
    q[2, 3, 5] = k[3, 70, 1] = v[4, 40, 7] = np.nan
    v[5, 74, 0], v[5, 0, 1] = np.inf, -np.inf
    q[5] /= 16  # No weight of an infinity underflows.
    k[6, 50, 0] = np.inf  # +inf for some queries, and -inf for the others
    k[7, :64, 0], q[7, :, 0] = -np.inf, 1  # whole steps and parts of -inf
    check(problem, model, SMALL | {"auto_split_keys": parts})


@pytest.mark.parametrize(
    ("shape", "dtype", "parts"),
    [((2, 1, 20, 37), "i1", 2), ((2, 1, 1, 37), "f32", 1), ((4, 20, 1), "bf16", 1)],
)
def test_masks_broadcast_and_a_masked_row_is_zero(shape, dtype, parts):
    qkv = (model := Model("bf16")).qkv(batch=(2, 4), kv_batch=(2, 2))
    mask = model.argument("mask", *shape, dtype=dtype)
    values = model.arrays["mask"]
    values.reshape(-1, shape[-1])[1] = False if dtype == "i1" else -np.inf
    program = model.program(attention(*qkv, mask=mask, diagonal=9))
    assert kinds_of(program) == ["attention"]
    visible, bias = (values, 0) if dtype == "i1" else (True, *model.wide("mask"))
    wanted = expected(*model.wide(*"qkv"), None, visible & causal(20, 37, 9), bias)
    found = run_kernels(program, model.arrays, SMALL | {"auto_split_keys": parts})
    assert_close(found["o"], wanted, "bf16")


def test_a_soft_cap_a_relative_bias_and_a_gate():
    q, k, v = (model := Model()).qkv()
    table, slopes = model.argument("table", 2, 56), model.argument("slopes", 2, 1, 1, dtype="f32")
    gate = model.argument(
        "gate", 2, 20, 32, dtype="f32", values=np.arange(1280).reshape(2, 20, 32) % 2
    )
    distances = op("subi", positions(37), positions(20, 1))
    bias = computed((2, 20, 37), lambda h, i, j: table[h, j - i + 19])
    alibi = op("mulf", slopes, mapped(lambda x: apply("arith.sitofp", "f32", x), distances))
    capped = op("mulf", op("math.tanh", op("divf", products(q, k), 5)), 5)
    scores = op("addf", op("addf", capped, cast(bias, "f32")), alibi)
    program = model.program(op("mulf", matmul(softmax(scores), v, "f32"), gate))
    assert kinds_of(program) == ["attention"]

    q, k, v, table, slopes, gate = model.wide("q", "k", "v", "table", "slopes", "gate")
    distances = np.arange(37) - np.arange(20)[:, None]
    scores = 5 * np.tanh(q @ k.swapaxes(1, 2) / 5) + table[:, distances + 19] + slopes * distances
    value, size = weighted(scores, v)
    assert_close(run_kernels(program, model.arrays, SMALL)["o"], (value * gate, size), "f16")


def test_without_a_guard_a_masked_row_is_nan():
    q, k, v = (model := Model()).qkv()
    mask = model.argument("mask", 20, 37, dtype="f32")
    model.arrays["mask"][3], model.arrays["mask"][4] = -np.inf, np.finfo("f4").min
    program = model.program(matmul(softmax(op("addf", products(q, k), mask)), v))
    wanted = expected(*model.wide(*"qkv"), 1, True, *model.wide("mask"), masked_row=np.nan)
    assert np.isnan(wanted[0][:, 3]).all()
    assert_close(run_kernels(program, model.arrays, SMALL)["o"], wanted, "f16")


def test_a_fused_projection_is_read_in_place_and_the_heads_are_merged():
    model = Model()
    fused = model.argument("qkv", 2, 19, 3, 3, 80)
    q, k, v = (
        computed((2, 3, 19, 80), lambda b, h, i, d, n=n: fused[b, i, n, h, d]) for n in range(3)
    )
    program = model.program(reshape(permute(attention(q, k, v), (0, 2, 1, 3)), (2, 19, 240)))
    assert [each.buffers for each in program.dispatches] == [("qkv", "qkv", "qkv", "o")]
    found = run_kernels(program, model.arrays, SMALL)["o"].reshape(2, 19, 3, 80).swapaxes(1, 2)
    assert_close(found, expected(*model.wide("qkv")[0].transpose(2, 0, 3, 1, 4)), "f16")


@pytest.mark.parametrize(("is_decode", "parts"), [(False, 1), (True, 3)])
def test_one_kernel_serves_every_batch_and_length(is_decode, parts):
    batch, tokens, cached = Symbol("b", 1, 64), Symbol("t", 1, 4096), Symbol("c", 0, 2**17)
    queries, model = 1 if is_decode else tokens, Model()
    keys = cached + queries
    shapes = {"q": (batch, 4, queries, 80), "k": (batch, 2, keys, 80), "v": (batch, 2, keys, 80)}
    qkv = [model.graph.argument(Buffer(name, shape, "f16")) for name, shape in shapes.items()]
    mask = model.graph.argument(Buffer("mask", (batch, 1, queries, keys), "i1"))
    program = model.program(permute(attention(*qkv, mask=mask, diagonal=cached), (0, 2, 1, 3)))
    assert kinds_of(program) == ["attention"]
    tiling = SMALL | {"auto_split_keys": parts, "auto_nb_prefetch": 2, "auto_grf": 128}
    runner = Runner(cpu(), build_program(program, [Params(tiling)], B580))
    for b, t, c in [(1, 1, 0), (3, 21, 0), (2, 5, 130)]:
        t, data = 1 if is_decode else t, Model()
        data.qkv(t, c + t, 80, (b, 4), (b, 2))
        data.argument("mask", b, 1, t, c + t, dtype="i1")
        found = runner(data.arrays, {batch: b, tokens: t, cached: c})["o"].numpy()
        visible = data.arrays["mask"] & causal(t, c + t, c)
        assert_close(found.swapaxes(1, 2), expected(*data.wide(*"qkv"), None, visible), "f16")


@pytest.mark.parametrize(
    "problem",
    [Attention(20, 70, 32, heads=2, causal=True), Attention(32, 64, 64, heads=2)],
    ids=str,
)
def test_llvm_23_takes_over_at_the_workgroup_level(problem, mlir_opt_23):
    model, session = data_for(problem), Session(cpu(), program_of(problem))
    session.upload(model.arrays)
    session.launch(session.load(stock_launch(problem, SMALL)))
    visible = causal(20, 70, 50) if problem.causal else True
    found = session.download(program_of(problem).outputs)["o"]
    assert_close(found, expected(*model.wide(*"qkv"), None, visible), "f16")
