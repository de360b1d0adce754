"""Modules as people write them, against NumPy."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import run_kernels, simulate
from reader_support import integers, matmuls, read

from xeschedule.driver.loading import load_payload
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.problem import ACTIVATIONS, FLOAT_TYPES, HALF_TYPES, Matmul
from xeschedule.program.expr import Constant, collect
from xeschedule.program.ops import Op

TYPES = """
!H = tensor<32x32xf16>
!F = tensor<32x32xf32>
!MH = memref<32x32xf16>
!MF = memref<32x32xf32>
#id = affine_map<(i, j) -> (i, j)>
"""
ZERO = "%zero = arith.constant dense<0.0> : !F"
AB = f"{ZERO} %ab = linalg.matmul ins(%a, %b : !H, !H) outs(%zero : !F) -> !F"

# By name: the function, the number of kernels, and the written buffers from the read ones.
FORMS = {
    "in place, with a temporary and a global": (
        """
        memref.global "private" constant @twos : memref<32xf32> = dense<2.0>
        func.func @f(%a: !MH, %b: !MH, %c: !MF) {
          %t = memref.alloc() : !MF
          %twos = memref.get_global @twos : memref<32xf32>
          linalg.broadcast ins(%twos : memref<32xf32>) outs(%t : !MF) dimensions = [0]
          linalg.matmul ins(%a, %b : !MH, !MH) outs(%t : !MF)
          linalg.mul ins(%t, %c : !MF, !MF) outs(%c : !MF)
          memref.dealloc %t : !MF
          return
        }""",
        1,
        lambda a, b, c: {"arg2": (a @ b + 2) * c},
    ),
    "overwrites what a later matmul reads": (
        """
        func.func @f(%a: !MH, %b: !MH, %c: !MF, %d: !MF) {
          %old = memref.alloc() : !MF
          memref.copy %c, %old : !MF to !MF
          linalg.matmul ins(%a, %b : !MH, !MH) outs(%c : !MF)
          linalg.matmul ins(%b, %a : !MH, !MH) outs(%old : !MF)
          memref.copy %old, %d : !MF to !MF
          return
        }""",
        2,
        lambda a, b, c: {"arg2": a @ b + c, "arg3": b @ a + c},
    ),
    "accumulates twice": (
        """
        func.func @f(%a: !MH, %b: !MH, %c: !MF) {
          linalg.matmul ins(%a, %b : !MH, !MH) outs(%c : !MF)
          linalg.matmul ins(%b, %b : !MH, !MH) outs(%c : !MF)
          return
        }""",
        2,
        lambda a, b, c: {"arg2": c + a @ b + b @ b},
    ),
    "a 16-bit accumulator": (
        """
        func.func @f(%a: !MH, %b: !MH, %c: !MH) {
          linalg.matmul ins(%a, %b : !MH, !MH) outs(%c : !MH)
          return
        }""",
        1,
        lambda a, b, c: {"arg2": a @ b + c},
    ),
    "a tensor argument as outs is not written": (
        """
        func.func @f(%a: !H, %unused: tensor<3xbf16>, %c: !F) -> !F {
          %r = linalg.matmul ins(%a, %a : !H, !H) outs(%c : !F) -> !F
          return %r : !F
        }""",
        1,
        lambda a, _, c: {"result0": a @ a + c},
    ),
    "a scalar argument, map and elementwise": (
        f"""
        func.func @f(%a: !H, %b: !H, %alpha: f32, %v: tensor<32xf32>) -> !F {{
          {AB}
          %s = linalg.map ins(%ab : !F) outs(%zero : !F) (%x: f32, %out: f32) {{
            %y = arith.mulf %x, %alpha : f32
            linalg.yield %y : f32
          }}
          %r = linalg.elementwise kind=#linalg.elementwise_kind<sub>
              indexing_maps = [affine_map<(i, j) -> (i)>, #id, #id]
              ins(%v, %s : tensor<32xf32>, !F) outs(%zero : !F) -> !F
          return %r : !F
        }}""",
        1,
        lambda a, b, alpha, v: {"result0": v[:, None] - a @ b * alpha},
    ),
    "matvec on memrefs": (
        """
        func.func @f(%a: memref<48x32xf16>, %x: memref<32xf16>, %y: memref<48xf32>) {
          linalg.matvec ins(%a, %x : memref<48x32xf16>, memref<32xf16>) outs(%y : memref<48xf32>)
          return
        }""",
        1,
        lambda a, x, y: {"arg2": a @ x + y},
    ),
    "a value and its activation are both returned": (
        f"""
        func.func @f(%a: !H, %b: !H) -> (!F, !F, !F) {{
          {AB}
          %r = arith.maximumf %ab, %zero : !F
          return %ab, %r, %r : !F, !F, !F
        }}""",
        3,
        lambda a, b: {f"result{i}": np.maximum(a @ b, 0 if i else -np.inf) for i in range(3)},
    ),
    "a gate from a later, smaller matmul": (
        f"""
        func.func @f(%a: !H, %b: !H, %v: tensor<32xf16>) -> !F {{
          {AB}
          %z = arith.constant dense<0.0> : tensor<32xf32>
          %g = linalg.matvec ins(%b, %v : !H, tensor<32xf16>) outs(%z : tensor<32xf32>)
              -> tensor<32xf32>
          %gs = linalg.broadcast ins(%g : tensor<32xf32>) outs(%zero : !F) dimensions = [1]
          %r = arith.mulf %ab, %gs : !F
          return %r : !F
        }}""",
        2,
        lambda a, b, v: {"result0": a @ b * (b @ v)[:, None]},
    ),
    "weights that are a splat, or computed from constants": (
        """
        func.func @f(%a: tensor<3x2xbf16>) -> tensor<3x4xf32> {
          %q = arith.constant dense<[[1, -2], [3, 4]]> : tensor<2x2xi8>
          %w = arith.sitofp %q : tensor<2x2xi8> to tensor<2x2xbf16>
          %z = arith.constant dense<0.0> : tensor<3x2xbf16>
          %h = linalg.matmul ins(%a, %w : tensor<3x2xbf16>, tensor<2x2xbf16>)
              outs(%z : tensor<3x2xbf16>) -> tensor<3x2xbf16>
          %v = arith.constant dense<0.5> : tensor<2x4xbf16>
          %c = arith.constant dense<1.0> : tensor<3x4xf32>
          %r = linalg.matmul ins(%h, %v : tensor<3x2xbf16>, tensor<2x4xbf16>)
              outs(%c : tensor<3x4xf32>) -> tensor<3x4xf32>
          return %r : tensor<3x4xf32>
        }""",
        2,
        lambda a: {"result0": a @ [[1, -2], [3, 4]] @ np.full((2, 4), 0.5) + 1},
    ),
    "junk in the padding stays out of the next sum": (
        """
        !S = tensor<3x5xf16>
        func.func @f(%a: tensor<3x2x2xf16>, %b: tensor<4x5xf16>, %c: tensor<5x5xf16>) -> !S {
          %flat = tensor.collapse_shape %a [[0], [1, 2]] : tensor<3x2x2xf16> into tensor<3x4xf16>
          %z = arith.constant dense<0.0> : !S
          %h = linalg.matmul ins(%flat, %b : tensor<3x4xf16>, tensor<4x5xf16>) outs(%z : !S) -> !S
          %v = arith.constant dense<[1.0, 2.0, 4.0, 2.0, 1.0]> : tensor<5xf16>
          %vs = linalg.broadcast ins(%v : tensor<5xf16>) outs(%z : !S) dimensions = [0]
          %d = arith.divf %h, %vs : !S
          %r = linalg.matmul ins(%d, %c : !S, tensor<5x5xf16>) outs(%z : !S) -> !S
          return %r : !S
        }""",
        2,
        lambda a, b, c: {"result0": a.reshape(3, 4) @ b / [1, 2, 4, 2, 1] @ c},
    ),
    "a private helper is part of its caller": (
        f"""
        func.func private @product(%a: !H, %b: !H) -> !F {{ {AB} return %ab : !F }}
        func.func @"my net/1"(%a: !H, %b: !H) -> !F {{
          %p = call @product(%a, %b) : (!H, !H) -> !F
          %q = call @product(%b, %a) : (!H, !H) -> !F
          %r = arith.subf %p, %q : !F
          return %r : !F
        }}""",
        2,
        lambda a, b: {"result0": a @ b - b @ a},
    ),
}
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
    assert len(program.dispatches) == 1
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
    program = load_payload(problem.module()).program
    names = dict(zip(built.buffers, program.buffers, strict=True))
    (dispatch,), (expected,) = program.dispatches, built.dispatches
    assert dispatch == replace(expected, buffers=tuple(map(names.get, expected.buffers)))
    for name, buffer in built.buffers.items():
        assert program.buffers[names[name]] == replace(buffer, name=names[name], fixed=True)


def test_a_batch_of_one_is_the_plain_matmul():
    program = load_payload(Matmul(32, 64, 128, batch=1).module()).program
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
