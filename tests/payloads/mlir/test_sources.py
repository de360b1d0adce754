"""The ways in which a module arrives, and the constants in it."""

import io
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlir import ir
from reader_support import matmuls
from support import CASES

from xeschedule.driver.loading import load_payload, payload_from_text
from xeschedule.errors import InputError
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.mlir_support import find
from xeschedule.program.dtypes import numpy_type

PATH = CASES / "pytorch" / "sequential_with_weights.mlir"
TEXT = PATH.read_bytes()


def contents(payload):
    buffers = payload.program.buffers.values()
    return payload.program, [each.data.tobytes() for each in buffers if each.data is not None]


def bytecode():
    with ir.Context():
        ir.Module.parse(TEXT).operation.write_bytecode(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        lambda: b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n"),
        lambda: "// größe\n".encode("latin-1") + TEXT,
        lambda: TEXT.replace(b"module {", b"module attributes {torch.name = #torch.x<1>} {"),
        bytecode,
    ],
    ids=["Windows", "Latin-1", "foreign attribute", "bytecode"],
)
def test_other_spellings_read_as_the_clean_file(saved):
    assert contents(payload_from_text(saved(), "m")) == contents(load_payload(PATH))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b" \n", "m is empty"),
        (b"// nothing", "m has no func.func"),
        (b"\x93NUMPY\x01\x00", "neither MLIR text"),
        (TEXT.decode().encode("utf-16"), "UTF-8"),
        (b"\xff\xfe\xfd", "^m:1: invalid MLIR"),
        (b"module {\n\n  func.func @f( }", "^m:3: invalid MLIR"),
        (b"%0 = torch.aten.mm", "linalg-on-tensors"),
        (b'"torch.aten.mm"() : () -> ()', "linalg-on-tensors"),
        (b"util.func @f()", "^m:1: .* dialect util is not supported: it is IREE's own"),
        (b'"hal.executable"() : () -> ()', "IREE's own"),
        (b"%0 = stablehlo.dot", "stablehlo-legalize-to-linalg"),
        (b"%0 = tm_tensor.attention", "what linalg lacks"),
        (b"%0 = onnx.Gemm", "dialect onnx is not supported: lower the module to"),
        (b"ML\xefR\x0d", "damaged, or is newer"),
        (b"ML\xefR\x0dMLIR23.0.0git\0\x01", "newer bytecode, from LLVM 23.*Text works"),
        (b"#deep = " + b"[" * 10**6, "crashes the parser"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_module(data, message):
    with pytest.raises(InputError, match=message):
        payload_from_text(data, "m")


@pytest.mark.parametrize("operand", "ab")
@pytest.mark.parametrize("batch", ["", "batch_"])
def test_the_advice_for_a_removed_op_gives_that_op(batch, operand):
    lead = "2x" if batch else ""
    a, b = ("64x16", "64x32") if operand == "a" else ("16x64", "32x64")
    A, B, C = f"tensor<{lead}{a}xf16>", f"tensor<{lead}{b}xf16>", f"tensor<{lead}16x32xf32>"
    old = f"linalg.{batch}matmul_transpose_{operand}"
    text = f"""func.func @f(%a: {A}, %b: {B}, %c: {C}) -> {C} {{
          %r = {old} ins(%a, %b : {A}, {B}) outs(%c : {C}) -> {C}
          return %r : {C}
        }}"""
    with pytest.raises(InputError, match=r"^m:2: .*indexing_maps") as error:
        payload_from_text(text.encode(), "m")
    text = text.replace(old, str(error.value).split("`")[1])
    (matmul,) = matmuls(payload_from_text(text.encode(), "m").program)
    wanted = {f"transpose_{operand}": True, "batch": 2 if batch else None}
    assert matmul.problem == Matmul(16, 32, 64, **wanted)


def test_a_module_of_other_bindings_is_read_through_its_text():
    foreign = type("Module", (), {"operation": None, "__str__": lambda _: TEXT.decode()})
    assert contents(load_payload(foreign())) == contents(load_payload(PATH))


def test_a_source_that_is_no_file(tmp_path):
    for source, message in [
        (tmp_path / "absent.mlir", "No such file"),
        (tmp_path, "directory"),
        ("module {\n}", r"Module.parse\(text, mlir.ir.Context\(\)\)"),
        (7, "not int"),
    ]:
        with pytest.raises(InputError, match=message):
            load_payload(source)


@settings(max_examples=40)
@given(st.data())
def test_a_damaged_file_is_read_or_refused(data):
    words = (CASES / "pytorch" / "linear_gelu.mlir").read_text().split(" ")
    place = data.draw(st.sampled_from([i for i, word in enumerate(words) if word]))
    words[place] = data.draw(st.sampled_from(words))
    try:
        assert payload_from_text(" ".join(words).encode(), "m").program.dispatches
    except InputError as error:
        assert str(error).startswith("m:")


def test_a_callers_module_is_left_alone_and_may_change_later():
    with ir.Context() as context:
        module = ir.Module.parse(TEXT)
    before = str(module)
    payload = load_payload(module)
    assert str(module) == before
    module.body.operations[0].erase()
    assert payload.whole_module().context is context
    assert str(payload.whole_module()) == before
    assert contents(payload) == contents(load_payload(PATH))
    assert contents(pickle.loads(pickle.dumps(payload))) == contents(payload)


def test_a_problem_pickles_and_has_a_module():
    payload = load_payload(Matmul(32, 32, 32))
    assert pickle.loads(pickle.dumps(payload)) == payload
    assert len(find(payload.whole_module(), "linalg.matmul")) == 1


@pytest.mark.parametrize("n", [8, 1000], ids=["short", "kept from the parser"])
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize("form", ["dense", "dense_resource"])
def test_weights_arrive_bit_for_bit(form, dtype, n):
    weights = np.random.default_rng(0).normal(size=(64, n)).astype(numpy_type(dtype))
    digits = weights.tobytes().hex().upper()
    A, B, C = f"tensor<4x64x{dtype}>", f"tensor<64x{n}x{dtype}>", f"tensor<4x{n}xf32>"
    literal = f'"0x{digits}"' if form == "dense" else "w.0"
    text = f"""func.func @f(%a: {A}, %c: {C}) -> {C} {{
          %w = arith.constant {form}<{literal}> : {B}
          %r = linalg.matmul ins(%a, %w : {A}, {B}) outs(%c : {C}) -> {C}
          return %r : {C}
        }}"""
    if form == "dense_resource":
        text += '\n{-#\n dialect_resources: {\n builtin: {\n w.0: "0x02000000' + digits + '"}}#-}'

    payload = payload_from_text(text.encode(), "m")
    assert bool(payload.source.blobs) == (n == 1000)
    (constant,) = find(payload.module, "arith.constant")
    assert payload.read_constant(constant.attributes["value"]).tobytes() == weights.tobytes()
    assert contents(pickle.loads(pickle.dumps(payload)))[1] == [weights.tobytes()]
    assert digits in str(payload.whole_module())
    for damaged in (text.replace(digits, digits[:-4]), text[: text.index(digits) + len(digits)]):
        with pytest.raises(InputError, match=r"^m:"):
            payload_from_text(damaged.encode(), "m")
