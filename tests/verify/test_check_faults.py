"""Modules that are easy to misread, and kernels that are wrong in ways that are easy to miss."""

from dataclasses import replace

import numpy as np
import pytest
from programs import run_kernels
from runtime_support import build_for, build_of, cpu, expected_of
from support import CASES

from xeschedule.driver.loading import load_payload, payload_from_text
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.contraction import contraction_of
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.payloads.mlir.source import Source
from xeschedule.program.expr import Constant
from xeschedule.program.ops import apply, arith, compare, convert
from xeschedule.verify.check import Checker
from xeschedule.verify.data import exact_inputs
from xeschedule.verify.reference.module import interpret

FAULTS = CASES / "faults"


def filled(a, b):
    return {"arg0": np.full((32, 32), a, "f2"), "arg1": np.full((32, 32), b, "f2")}


def read(text):
    return payload_from_text(text.encode(), "m.mlir")


def misread(name, old, new):
    """The module, with the program of another that differs from it in one place."""
    text = (FAULTS / name).read_text()
    assert old in text
    with (FAULTS / name).open("rb") as file:
        source = Source.of_file(file, name)
    return replace(read(text.replace(old, new)), source=source)


@pytest.mark.parametrize(
    ("name", "a", "want"), [("unsigned_fold", 1, np.float32(9.6e10)), ("signed_zero", 0, -np.inf)]
)
def test_the_kernel_and_the_reference_give_the_right_value(name, a, want):
    payload = load_payload(FAULTS / f"{name}.mlir")
    assert (run_kernels(payload.program, filled(a, 1))["result0"] == want).all()
    bounds = interpret(payload, filled(a, 1)).values["result0"]
    assert bounds.admits(want).all() and not bounds.admits(-want).any()


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_minus_zero_is_less_than_zero(dtype):
    payload = read(f"""!H = tensor<32x32x{dtype.replace("32", "16")}>
        !T = tensor<32x32x{dtype}>
        func.func @f(%a: !H, %b: !H, %x: !T, %y: !T) -> !T {{
          %z = arith.constant dense<0.0> : !T
          %s = linalg.matmul ins(%a, %b : !H, !H) outs(%z : !T) -> !T
          %n = arith.negf %s : !T
          %least = arith.minimumf %n, %x : !T
          %r = arith.maximumf %least, %y : !T
          return %r : !T
        }}""")
    x, y = np.meshgrid(*[np.resize([0.0, -0.0, -1, np.nan], 32)] * 2)
    got = run_kernels(payload.program, filled(0, 1) | {"arg2": x, "arg3": y})["result0"]
    nan = np.nan
    want = [[0.0, 0.0, 0.0, nan], [-0.0, -0.0, -0.0, nan], [-0.0, -0.0, -1.0, nan], [nan] * 4]
    assert repr(got[:4, :4].tolist()) == repr(want)


@pytest.mark.parametrize(
    "condition",
    [
        "arith.constant dense<false> : !B",
        "arith.cmpf ogt, %y, %nan : !F",
        "arith.xori %positive, %positive : !B",
        "arith.andi %positive, %false : !B",
    ],
)
def test_a_matmul_that_folds_away_gives_zeros(condition):
    payload = read(f"""!H = tensor<32x32xf16>
            !F = tensor<32x32xf32>
            !B = tensor<32x32xi1>
            func.func @f(%a: !H, %b: !H) -> !F {{
              %z = arith.constant dense<0.0> : !F
              %nan = arith.constant dense<0x7FC00000> : !F
              %false = arith.constant dense<false> : !B
              %y = linalg.matmul ins(%a, %b : !H, !H) outs(%z : !F) -> !F
              %positive = arith.cmpf ogt, %y, %z : !F
              %c = {condition}
              %r = arith.select %c, %y, %z : !B, !F
              return %r : !F
            }}""")
    assert not run_kernels(payload.program, filled(1, 1))["result0"].any()


def test_the_reference_rounds_each_product_if_the_module_does():
    old = "%p = arith.mulf %x, %y : f16\n    %e = arith.extf %p : f16 to f32"
    new = """%u = arith.extf %x : f16 to f32
        %v = arith.extf %y : f16 to f32
        %e = arith.mulf %u, %v : f32"""
    payload = misread("product_rounded.mlir", old, new)
    assert (interpret(payload, filled(47, 47)).values["result0"].low == 70656).all()
    assert not Checker(payload, cpu()).check(build_of(payload)).correct


def test_the_reference_writes_through_a_tensor_to_its_memref():
    old = "bufferization.materialize_in_destination %y in %c : (!F, !F) -> !F"
    payload = misread("write_dropped.mlir", old, "tensor.cast %y : !F to !F")
    values = interpret(payload, filled(1, 1) | {"arg2": np.ones((32, 32), "f4")}).values
    assert (values["arg2"].low == 33).all() and (values["result0"].low == -33).all()
    assert "disagree on writing arg2" in Checker(payload, cpu()).check(build_of(payload)).message


def test_an_input_that_is_taken_for_an_output_is_caught():
    text = """!H = memref<32x32xf16>
        func.func @f(%a: !H, %b: !H, %c: memref<32x32xf32>) {
          %zero = arith.constant 0.0 : f32
          // linalg.fill ins(%zero : f32) outs(%c : memref<32x32xf32>)
          linalg.matmul ins(%a, %b : !H, !H) outs(%c : memref<32x32xf32>)
          return
        }"""
    payload = replace(read(text), program=read(text.replace("//", "")).program)
    assert not Checker(payload, cpu()).check(build_of(payload)).correct


def number(value):
    return Constant(value, "f32")


def through(x, dtype):
    return apply("arith.extf", "f32", convert(x, dtype))


def relu(x):
    return arith("maximumf", x, number(0))


def add(x, y):
    return arith("addf", x, y)


def selected(x, predicate, zero=0.0):
    return arith("select", compare(predicate, x, number(0)), x, number(zero))


def masked(x):
    mask = arith("select", compare("ugt", x, number(0)), number(1), number(0))
    return apply("math.absf", "f32", arith("mulf", x, mask))


def clipped(x):
    return arith("minimumf", x, number(65504))


# Each stands for relu(sum + bias).
WRONG = {
    "the sum in f16": lambda s, b: relu(add(through(s, "f16"), b)),
    "the sum in bf16": lambda s, b: relu(add(through(s, "bf16"), b)),
    "the bias in f16": lambda s, b: relu(add(s, through(b, "f16"))),
    "the result in f16": lambda s, b: through(relu(add(s, b)), "f16"),
    "one unit too much": lambda s, b: relu(arith("mulf", add(s, b), number(1 + 2**-23))),
    "the bias after the ReLU": lambda s, b: add(relu(s), b),
    "maxnum drops NaN": lambda s, b: arith("maxnumf", add(s, b), number(0)),
    "an ordered comparison drops NaN": lambda s, b: selected(add(s, b), "ogt"),
    "minus zero for negatives": lambda s, b: selected(add(s, b), "ugt", -0.0),
    "a mask makes NaN of minus infinity": lambda s, b: masked(add(s, b)),
    "the result saturates": lambda s, b: clipped(relu(add(s, b))),
    "the bias saturates": lambda s, b: relu(add(s, clipped(b))),
    "a NaN in the bias is dropped": lambda s, b: relu(add(s, arith("maxnumf", b, number(-65504)))),
}


@pytest.fixture(scope="module")
def checker():
    problem = Matmul(32, 32, 64, bias=True, activation="relu", accumulate=False)
    return Checker(load_payload(problem), cpu())


def check_epilogue(checker, epilogue):
    (dispatch,) = checker.program.dispatches
    matmul = contraction_of(dispatch.spec)
    spec = replace(dispatch.spec, results=(epilogue(matmul.total, *matmul.inputs),))
    build = build_for(replace(checker.program, dispatches=(replace(dispatch, spec=spec),)))
    return checker.check(build)


def test_another_spelling_of_the_right_kernel_is_exact(checker):
    report = check_epilogue(checker, lambda s, b: selected(add(b, s), "ugt"))
    assert report.message == "exact on all 1024 elements"


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_kernel_is_caught(checker, fault):
    report = check_epilogue(checker, WRONG[fault])
    assert not report.correct and "elements are wrong" in report.message


@pytest.mark.parametrize("sizes", [(1, 1, 1), (1, 64, 64), (64, 1, 64), (5, 3, 7), (64, 64, 2)])
def test_a_nan_reaches_the_result_at_any_size(sizes):
    problem = Matmul(*sizes, accumulate=False)
    inputs = exact_inputs(program_of(problem), 0, special=True)
    assert np.isnan(expected_of(problem, inputs).low).any()


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize("k", [8, 100, 4096, 65536])
def test_the_data_is_exact_but_fits_no_narrower_type(dtype, k):
    problem = Matmul(16, 16, k, dtype=dtype, accumulate=False)
    for special, factor in ((False, "a"), (True, "b")):
        inputs = exact_inputs(program_of(problem), 0, special)
        total = expected_of(problem, inputs)
        assert total.is_exact and np.isnan(total.low).any() == special
        assert not total.admits(total.low.astype("f2")).all()
        assert k > 4096 or (inputs[factor].view("u2") & 1).any()
