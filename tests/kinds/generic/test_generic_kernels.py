"""Generic kernels, executed."""

import random
from dataclasses import replace

import numpy as np
import pytest
from generic_cases import (
    CASES,
    add,
    argmax,
    broadcast,
    column_sum,
    concat,
    row_sum,
    total,
    transpose,
)
from graphs import RANDOM, Builder, each
from programs import run_kernels

from xeschedule.codegen.compiler import compile_parts
from xeschedule.driver.configure import choose_for_program, expand
from xeschedule.kinds.generic.kind import GenericKind
from xeschedule.params.request import Request
from xeschedule.payloads.graph import Graph, computed
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Constant
from xeschedule.program.indices import Axis, Symbol, bind
from xeschedule.program.loops import reduce
from xeschedule.program.ops import arith, compare
from xeschedule.runtime.devices import select_device
from xeschedule.runtime.session import Session
from xeschedule.targets import DEFAULT_TARGET

KIND = GenericKind()
M, N = Symbol("m", 1, 2**12), Symbol("n", 1, 2**20)


def program_of(graph, node):
    graph.result(Buffer("result", node.shape, node.dtype), node)
    return partition(graph, [KIND])


def random_knobs(seed):
    """Legal ones, whether or not they suit the kernel."""
    draw = random.Random(seed).choice
    while True:
        params = {f"auto_lane_{name}": draw([1, 2, 4, 8]) for name in ("d0", "d1", "k")}
        if draw([False, False, True]):
            params |= {"auto_lane_d0": 1, "auto_lane_d1": 1, "auto_k_lanes": 16}
        params |= {"auto_k_parts": draw([1, 1, 2, 8]), "auto_wg_lanes": draw([16, 64, 256])}
        if np.prod([n for name, n in params.items() if name.startswith("auto_lane")]) <= 32:
            return params


def check(case, m, n, params=None):
    builder = Builder()
    node, expected = case(builder.argument, m, n)
    found = run_kernels(program_of(builder.graph, node), builder.arrays, params)["result"]
    np.testing.assert_array_equal(found.astype(np.float64), expected, err_msg=f"{m} {n} {params}")


@pytest.mark.parametrize("case", CASES)
def test_default_parameters_on_ragged_sizes(case):
    check(case, 37, 203)


@pytest.mark.parametrize("case", CASES)
def test_random_parameters_and_sizes(case):
    seed = case.__name__
    m, n = random.Random(seed).choices([1, 2, 7, 16, 33, 70, 128], k=2)
    check(case, m, n, random_knobs(seed))


def check_symbols(case, params, sizes):
    """The kernels are compiled once, and launched at each pair of sizes."""
    graph = Graph("f")

    def symbolic(*shape, dtype="f16"):
        buffer = Buffer(f"arg{len(graph.buffers)}", shape, dtype)
        return graph.argument(buffer), np.ones([bind(size, {M: 3, N: 3}) for size in shape])

    program = program_of(graph, case(symbolic, M, N)[0])
    chosen = choose_for_program(program, DEFAULT_TARGET, Request(params), values={M: 64, N: 512})
    program, (parts,) = expand(program, chosen, DEFAULT_TARGET)
    binaries = compile_parts(parts, DEFAULT_TARGET)
    for m, n in sizes:
        builder, values = Builder(), {M: m, N: n}
        expected = case(builder.argument, m, n)[1]
        buffers = {name: buffer.bind(values) for name, buffer in program.buffers.items()}
        session = Session(select_device("cpu"), replace(program, buffers=buffers))
        session.upload(builder.arrays)
        for part in parts:
            dispatch = part.dispatch
            own = zip(dispatch.spec.symbols, dispatch.sizes, strict=True)
            launch = binaries[part.function].launch(
                [buffers[name] for name in dispatch.buffers], {s: bind(x, values) for s, x in own}
            )
            session.launch(session.load(launch))
        found = session.download(["result"])["result"].astype(np.float64)
        np.testing.assert_array_equal(found, expected, err_msg=f"{m} {n} {params}")


@pytest.mark.parametrize(
    ("case", "params"),
    [
        *((case, {}) for case in (add, broadcast, transpose, concat, argmax, row_sum)),
        (total, {"auto_k_parts": 8, "auto_k_lanes": 16, "auto_lane_k": 2}),
        (column_sum, {"auto_k_parts": 4, "auto_lane_d1": 8, "auto_lane_k": 2}),
    ],
)
def test_one_kernel_serves_every_size(case, params):
    check_symbols(case, params, [(1, 1), (19, 267), (40, 64)])


def test_strided_arguments_and_results():
    builder = Builder()
    x, a = builder.argument(9, 21, fixed=True, strides=(45, 2), offset=3)
    y, b = builder.argument(9, 21, fixed=True, strides=(1, 11), offset=1)
    result = Buffer("result", (9, 21), "f16", fixed=True, strides=(23, 1), offset=5)
    builder.graph.result(result, each("subf", x, y))
    found = run_kernels(partition(builder.graph, [KIND]), builder.arrays)["result"]
    np.testing.assert_array_equal(found, a - b)


@pytest.mark.parametrize("params", [{"auto_k_lanes": 16}, {"auto_lane_d1": 4, "auto_k_parts": 2}])
def test_a_sum_into_its_own_argument(params):
    builder, k = Builder(), Axis("k", 75)
    (x, a), (y, b) = builder.argument(30, 75, dtype="f32"), builder.argument(30, dtype="f32")
    node = computed((30,), lambda i: reduce("arith.addf", [k], x[i, k], y[i]))
    builder.graph.result(builder.graph.buffers["arg1"], node)
    found = run_kernels(partition(builder.graph, [KIND]), builder.arrays, params)["arg1"]
    np.testing.assert_array_equal(found, a.sum(1) + b)


def test_a_store_that_is_not_affine():
    """The result's rows are padded, and those of the loops are of another length."""
    builder = Builder()
    x, a = builder.argument(6, 10)
    padded = Buffer("result", (6, 10), "f16", fixed=True).padded(15, 32)
    builder.graph.result(padded, computed((6, 10), lambda i, j: x[5 - i, j]))
    found = run_kernels(partition(builder.graph, [KIND]), builder.arrays)["result"]
    np.testing.assert_array_equal(found, a[::-1])


def test_more_axes_than_a_forall_can_map():
    builder, order = Builder(), range(11, -1, -1)
    x, a = builder.argument(*[2] * 12)
    node = computed(x.shape, lambda *at: x[at[::-1]])
    found = run_kernels(program_of(builder.graph, node), builder.arrays)["result"]
    np.testing.assert_array_equal(found, a.transpose(order))


def test_the_status_names_the_first_check_that_fails():
    graph, i = Graph("f"), Axis("i", 5000)
    x = graph.argument(Buffer("x", (5000,), "i32"))
    graph.require(compare("slt", x[i], Constant(100, "i32")), "too large")
    graph.require(
        compare("ne", arith("remsi", x[i], Constant(2, "i32")), Constant(1, "i32")), "odd"
    )
    program, numbers = partition(graph, [KIND]), 2 * RANDOM.integers(0, 50, 5000)
    statuses = []
    for at, value in ((0, 0), (4999, 3), (77, 100)):
        numbers[at] = value
        statuses.append(
            int(
                run_kernels(replace(program, buffers=_visible(program)), {"x": numbers})["status"][
                    0
                ]
            )
        )
    assert statuses == [0, 2, 1]


def _visible(program):
    """With the status as a plain result."""
    return {**program.buffers, "status": Buffer("status", (1,), "i32", "write")}
