"""Modules as people write them, against NumPy."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from forms import AB, FORMS, TYPES
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import run_kernels, simulate
from reader_support import integers, matmuls, read

from xeschedule import build_payload
from xeschedule.driver.loading import load_payload
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.problem import ACTIVATIONS, FLOAT_TYPES, HALF_TYPES, Matmul
from xeschedule.program.expr import Constant, collect
from xeschedule.program.ops import Op

ON_THE_DEVICE = [
    "a scalar argument, map and elementwise",
    "junk in the padding stays out of the next sum",
    "overwrites what a later matmul reads",
]


def assert_computes(run, program, reference):
    arrays = integers(program)
    results = {name: x.astype(float) for name, x in run(program, arrays).items()}
    np.testing.assert_equal(results, reference(*arrays.values()))


@pytest.mark.parametrize("name", FORMS)
def test_the_program_means_what_the_module_does(name):
    text, kernels, reference = FORMS[name]
    program = read(TYPES + text)
    assert len(program.dispatches) == kernels
    assert_computes(simulate, program, reference)


@pytest.mark.parametrize("name", ON_THE_DEVICE)
def test_the_kernels_mean_what_the_module_does(name):
    text, _, reference = FORMS[name]
    assert_computes(run_kernels, read(TYPES + text), reference)


def test_buffers_come_in_order_with_their_access():
    program = read(TYPES + FORMS["overwrites what a later matmul reads"][0])
    assert [(each.access, each.fixed) for each in program.buffers.values()] == [
        (access, True) for access in ("read", "read", "readwrite", "write")
    ]
    buffers = read(TYPES + FORMS["junk in the padding stays out of the next sum"][0]).buffers
    assert list(buffers)[:4] == ["arg0", "arg1", "arg2", "result0"]
    first = buffers["arg0"]
    assert (first.declared_shape, first.shape, first.padded_shape) == ((3, 2, 2), (3, 4), (3, 32))


def tensor(shape, dtype):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{dtype}>"


@settings(max_examples=80)
@given(st.data())
def test_a_generic_matmul_in_any_order_and_at_any_size(data):
    sizes = {axis: data.draw(st.sampled_from([1, 2, 3, 5])) for axis in "bmnk"}
    loops = ", ".join(data.draw(st.permutations("bmnk")))
    batches = data.draw(st.sampled_from([("b", "b"), ("b", ""), ("", "b")]))
    a, b, c = (
        batch + data.draw(st.sampled_from([axes, axes[::-1]]))
        for batch, axes in zip([*batches, "b"], ["mk", "kn", "mn"], strict=True)
    )
    extra = "".join(axis for axis in c if data.draw(st.booleans()))
    A, B, C, E = (
        tensor([sizes[axis] for axis in axes], dtype)
        for axes, dtype in ((a, "f16"), (b, "f16"), (c, "f32"), (extra, "f32"))
    )
    maps = ", ".join(f"affine_map<({loops}) -> ({', '.join(axes)})>" for axes in (a, b, c))
    kinds = ", ".join('"reduction"' if x == "k" else '"parallel"' for x in loops.split(", "))
    added = [position for position, axis in enumerate(c) if axis not in extra]
    program = read(f"""
        func.func @f(%a: {A}, %b: {B}, %e: {E}) -> {C} {{
          %empty = tensor.empty() : {C}
          %c = linalg.broadcast ins(%e : {E}) outs(%empty : {C}) dimensions = {added}
          %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
              ins(%a, %b : {A}, {B}) outs(%c : {C}) {{
          ^bb0(%x: f16, %y: f16, %total: f32):
            %wide_x = arith.extf %x : f16 to f32
            %wide_y = arith.extf %y : f16 to f32
            %product = arith.mulf %wide_y, %wide_x : f32
            %next = arith.addf %product, %total : f32
            linalg.yield %next : f32
          }} -> {C}
          return %r : {C}
        }}""")
    # Tiny matrices that share an operand are joined into one, which may take a copy or an add.
    assert len(program.dispatches) <= (3 if "" in batches else 1)
    assert_computes(
        simulate,
        program,
        lambda x, y, e: {"result0": np.einsum(f"{a},{b}->{c}", x, y) + np.expand_dims(e, added)},
    )


@settings(max_examples=50)
@given(
    st.builds(
        Matmul,
        st.sampled_from([1, 32, 96]),
        st.sampled_from([32, 64]),
        st.sampled_from([32, 128]),
        dtype=st.sampled_from(HALF_TYPES),
        out_dtype=st.sampled_from(FLOAT_TYPES),
        activation=st.sampled_from([None, *ACTIVATIONS]),
        batch=st.sampled_from([None, 3]),
        **dict.fromkeys(["bias", "accumulate", "transpose_a", "transpose_b"], st.booleans()),
    ).filter(lambda problem: problem.m > 1 or not problem.transpose_a)
)
def test_our_own_modules_read_back_as_they_were(problem):
    built = program_of(problem)
    program = load_payload(build_payload(problem)).program
    names = dict(zip(built.buffers, program.buffers, strict=True))
    (dispatch,), (expected,) = program.dispatches, built.dispatches
    assert dispatch == replace(expected, buffers=tuple(map(names.get, expected.buffers)))
    for name, buffer in built.buffers.items():
        assert program.buffers[names[name]] == replace(buffer, name=names[name], fixed=True)


def test_a_batch_of_one_is_the_plain_matmul():
    program = load_payload(build_payload(Matmul(32, 64, 128, batch=1))).program
    assert [each.problem for each in matmuls(program)] == [Matmul(32, 64, 128)]


def test_a_deep_residual_stream_keeps_its_epilogues_short():
    layers = [
        f"""%s{i} = linalg.matmul ins(%x{i}, %w : !H, !H) outs(%zero : !H) -> !H
        %x{i + 1} = arith.addf %x{i}, %s{i} : !H"""
        for i in range(400)
    ]
    program = read(f"""{TYPES}
        func.func @f(%x0: !H, %w: !H) -> !H {{
          %zero = arith.constant dense<0.0> : !H
          {" ".join(layers)}
          return %x400 : !H
        }}""")
    assert len(program.dispatches) == 400
    assert len({each.spec for each in program.dispatches}) == 1
    assert all(x.writes[0] in y.reads for x, y in itertools.pairwise(program.dispatches))


def test_shared_values_are_computed_once():
    doublings = " ".join(f"%x{i + 1} = arith.addf %x{i}, %x{i} : !F" for i in range(60))
    body = f"{AB.replace('%ab', '%x0')} {doublings} return %x60 : !F"
    program = read(f"{TYPES} func.func @f(%a: !H, %b: !H) -> !F {{ {body} }}")
    ops = collect(Op, matmuls(program)[0].result)
    assert sum(op.name == "arith.addf" for op in ops) == 60


def test_a_constant_is_rounded_once():
    just_over_a_tie = 1 + 2**-8 + 2**-40
    program = read(f"""
        !B = tensor<32x32xbf16>
        func.func @f(%a: !B) -> !B {{
          %wide = arith.constant dense<{just_over_a_tie!r}> : tensor<32x32xf64>
          %narrow = arith.truncf %wide : tensor<32x32xf64> to !B
          %p = linalg.matmul ins(%a, %a : !B, !B) outs(%a : !B) -> !B
          %r = arith.mulf %p, %narrow : !B
          return %r : !B
        }}""")
    assert Constant(1 + 2**-7, "bf16") in collect(Constant, matmuls(program)[0].result)


@pytest.mark.parametrize("bound", [2 - 1e-12, 2.0, 2 + 1e-12])
@pytest.mark.parametrize(
    ("predicate", "relation"),
    [
        ("ogt", np.greater),
        ("uge", np.greater_equal),
        ("olt", np.less),
        ("ule", np.less_equal),
        ("oeq", np.equal),
        ("une", np.not_equal),
    ],
)
def test_a_comparison_in_f64_draws_the_same_line(predicate, relation, bound):
    program = read(f"""{TYPES}
        func.func @f(%a: !H, %b: !H) -> !F {{
          {AB}
          %wide = arith.extf %ab : !F to tensor<32x32xf64>
          %bound = arith.constant dense<{bound!r}> : tensor<32x32xf64>
          %holds = arith.cmpf {predicate}, %wide, %bound : tensor<32x32xf64>
          %step = arith.uitofp %holds : tensor<32x32xi1> to !F
          %r = arith.addf %ab, %step : !F
          return %r : !F
        }}""")
    assert_computes(simulate, program, lambda a, b: {"result0": a @ b + relation(a @ b, bound)})
