"""What cannot be compiled is refused, with the op, its line and a way out."""

import pytest
from reader_support import read
from support import cli

from xeschedule.errors import InputError, UnsupportedError

TYPES = """!H = tensor<32x32xf16>
!F = tensor<32x32xf32>
!MH = memref<32x32xf16>
!MF = memref<32x32xf32>
"""
ZERO = "%z = arith.constant dense<0.0> : !F"
MATMUL = "%p = linalg.matmul ins(%a, %b : !H, !H) outs(%z : !F) -> !F"


def tensors(*lines, arguments="%a: !H, %b: !H", results="!F", returned="%p"):
    head = f"func.func @f({arguments}) -> ({results}) {{"
    return "\n".join([TYPES, head, ZERO, *lines, f"return {returned} : {results}", "}"])


def memrefs(a, b, c, op="matmul"):
    a, b, c = (f"memref<{each}>" for each in (a, b, c))
    body = f"linalg.{op} ins(%a, %b : {a}, {b}) outs(%c : {c})"
    return f"func.func @f(%a: {a}, %b: {b}, %c: {c}) {{\n{body}\nreturn }}"


def in_place(*lines):
    return "\n".join([TYPES, "func.func @f(%a: !MH, %b: !MH, %c: !MH) {", *lines, "return }"])


REFUSED = [
    (memrefs("?x32xf16", "32x32xf16", "?x32xf32"), "func.func", "dynamic shape"),
    (memrefs("0x32xf16", "32x32xf16", "0x32xf32"), "func.func", "from 1 to"),
    (memrefs("33554432x32xf16", "32x32xf16", "33554432x32xf32"), "linalg.matmul", "too large"),
    (memrefs("32x32xf32", "32x32xf32", "32x32xf32"), "linalg.matmul", "truly f32"),
    (memrefs("32x32xf32", "32x32xf32", "32x32xf16"), "linalg.matmul", "elementwise work"),
    (memrefs("32x32xf16", "32x32xbf16", "32x32xf32"), "linalg.matmul", "f16 by bf16"),
    (memrefs("32x32xi8", "32x32xi8", "32x32xi32"), "func.func", "arg0 is memref<32x32xi8>"),
    (memrefs("32x32xf16, 3", "32x32xf16", "32x32xf32"), "func.func", "global memory"),
    (memrefs("32x32xf16, strided<[64, 1]>", "32x32xf16", "32x32xf32"), "func.func", "row-major"),
    (memrefs("32x36xf16", "36x32xf16", "32x32xf32"), "func.func", "72 bytes.*16.*K .* is 40"),
    (memrefs("32x32xf16", "32x10xf16", "32x10xf32"), "func.func", "at least 64.*N .* is 32"),
    (
        memrefs("2x33x40xf16", "2x40x32xf16", "2x33x32xf32", "batch_matmul"),
        "func.func",
        "2640 bytes apart.*K .* is 64",
    ),
    (
        in_place("linalg.matmul ins(%a, %b : !MH, !MH) outs(%a : !MH)"),
        "linalg.matmul",
        "overwrites arg0",
    ),
    (
        in_place(
            "%old = memref.alloc() : !MH",
            "memref.copy %c, %old : !MH to !MH",
            "linalg.matmul ins(%a, %b : !MH, !MH) outs(%c : !MH)",
            "linalg.matmul ins(%c, %old : !MH, !MH) outs(%b : !MH)",
        ),
        "linalg.matmul",
        "old contents",
    ),
    (
        tensors("%e = tensor.empty() : !F", MATMUL.replace("%z", "%e")),
        "linalg.matmul",
        "linalg.fill first",
    ),
    (
        tensors(MATMUL, "%e = tensor.empty() : !F", "%r = arith.addf %p, %e : !F", returned="%r"),
        "tensor.empty",
        "nothing has written",
    ),
    (
        tensors("%n = arith.negf %a : !H", MATMUL.replace("%a", "%n")),
        "arith.negf",
        "before a matmul",
    ),
    (
        tensors(MATMUL, "%r = arith.remf %p, %p : !F", returned="%r"),
        "arith.remf",
        "cannot compute",
    ),
    (
        tensors(MATMUL, "%r = arith.truncf %p downward : !F to !H", results="!H", returned="%r"),
        "arith.truncf",
        "nearest even",
    ),
    (
        tensors(MATMUL, "%n = arith.negf %a : !H", results="!F, !H", returned="%p, %n"),
        "arith.negf",
        "result1 does not come",
    ),
    (
        tensors(
            MATMUL,
            "%r = linalg.softmax dimension(1) ins(%p : !F) outs(%z : !F) -> !F",
            returned="%r",
        ),
        "linalg.softmax",
        "softmax",
    ),
    (
        tensors(
            MATMUL,
            "%v = arith.constant dense<0.0> : tensor<32xf32>",
            "%r = linalg.reduce {arith.addf} ins(%p : !F) outs(%v : tensor<32xf32>) "
            "dimensions = [1]",
            results="tensor<32xf32>",
            returned="%r",
        ),
        "linalg.reduce",
        "not a matmul",
    ),
    (
        in_place(
            "affine.for %i = 0 to 2 {",
            "linalg.matmul ins(%a, %b : !MH, !MH) outs(%c : !MH) }",
        ),
        "affine.for",
        "loops",
    ),
    (
        tensors("%i = arith.constant dense<(0.0, 1.0)> : tensor<complex<f32>>", MATMUL),
        "arith.constant",
        "complex",
    ),
    (
        tensors(
            "%w = arith.constant dense<1.0> : !W",
            "%p = linalg.matmul ins(%a, %w : !V, !W) outs(%a : !V) -> !V",
            arguments="%a: !V",
            results="!V",
        )
        .replace("!V", "tensor<1x1000000xf16>")
        .replace("!W", "tensor<1000000x1000000xf16>"),
        "arith.constant",
        "spelled out",
    ),
    (tensors("%p = arith.extf %a : !H to !F"), "func.func", "no matmul"),
    (tensors(MATMUL, returned="%z"), "func.func", "no matmul whose result"),
    (
        tensors(MATMUL, "%no = arith.constant false", 'cf.assert %no, "bad sizes"'),
        "cf.assert",
        "always fails.*bad sizes",
    ),
    (
        tensors("%w = arith.constant dense_resource<__elided__> : !H", MATMUL),
        "arith.constant",
        "not elided",
    ),
]


@pytest.mark.parametrize(("text", "op", "cause"), REFUSED, ids=[case[2] for case in REFUSED])
def test_refused(text, op, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(text)
    line, named, _ = str(refusal.value).removeprefix("m.mlir:").split(": ", 2)
    assert named == op
    assert op in text.splitlines()[int(line) - 1]


@pytest.mark.parametrize("shapes", [("32x40", "40x32", "32x32"), ("1x32", "32x32", "1x32")])
def test_the_size_that_is_offered_works(shapes):
    a, b, c = shapes
    program = read(memrefs(f"{a}xf16", f"{b}xf16", f"{c}xf32"))
    assert not any(buffer.padded_shape for buffer in program.buffers.values())


def test_rows_that_two_layers_cut_differently_cannot_be_padded():
    with pytest.raises(UnsupportedError, match="both as 32x10 and as 10x32"):
        read(
            tensors(
                "%y = arith.constant dense<0.0> : !N",
                "%h = linalg.matmul ins(%a, %b : !H, !N) outs(%y : !N) -> !N",
                "%flat = tensor.collapse_shape %h [[0, 1]] : !N into tensor<320xf16>",
                "%t = tensor.expand_shape %flat [[0, 1]] output_shape [10, 32] "
                ": tensor<320xf16> into tensor<10x32xf16>",
                "%p = linalg.matmul ins(%b, %t : !N, tensor<10x32xf16>) outs(%z : !F) -> !F",
                arguments="%a: !H, %b: !N",
            ).replace("!N", "tensor<32x10xf16>")
        )


def test_the_line_is_the_files_own_despite_locations():
    refused = '%n = arith.negf %a : !H loc(callsite("neg"("net.py":7:1) at #caller))'
    text = '#caller = loc("train.py":99:1)\n' + tensors(refused, MATMUL.replace("%a", "%n"))
    line = text.splitlines().index(refused) + 1
    with pytest.raises(UnsupportedError, match=f"^m.mlir:{line}: arith.negf"):
        read(text)


PLAIN = memrefs("32x32xf16", "32x32xf16", "32x32xf32")
WRAPPER = """
func.func @benchmark(%a: memref<32x32xf16>, %c: memref<32x32xf32>) {
  affine.for %i = 0 to 10 {
    func.call @f(%a, %a, %c) : (memref<32x32xf16>, memref<32x32xf16>, memref<32x32xf32>) -> ()
  }
  return
}
"""


@pytest.mark.parametrize("visibility", ["", "private "])
def test_the_only_function_with_a_matmul_is_chosen(visibility):
    assert read(WRAPPER + PLAIN.replace("@f", f"{visibility}@f")).name == "f"


def test_several_functions_need_a_name():
    text = PLAIN + "\n" + PLAIN.replace("@f", '@"g h"')
    with pytest.raises(InputError, match=r"f \(m.mlir:1\), g h \(m.mlir:4\).*--function"):
        read(text)
    assert [read(text, name).name for name in ("g h", "@f")] == ["g h", "f"]
    with pytest.raises(InputError, match="did you mean g h"):
        read(text, "gh")


def test_a_refusal_is_exit_status_2(tmp_path):
    (path := tmp_path / "dynamic.mlir").write_text(REFUSED[0][0])
    done = cli("run", path)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{path}:1: func.func: " in done.stderr
