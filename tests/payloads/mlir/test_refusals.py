"""What cannot be compiled is refused, with the op, its line and a way out."""

import numpy as np
import pytest
from programs import simulate
from reader_support import integers, read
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


def loop(end, *body):
    constants = "%c0 = arith.constant 0 : index %c1 = arith.constant 1 : index"
    return in_place(constants, end, "scf.for %i = %c0 to %end step %c1 {", *body, "}")


DATA = """%x = affine.load %a[0, 0] : !MH %n = arith.fptosi %x : f16 to i32
    %end = arith.index_cast %n : i32 to index %yes = arith.cmpf ogt, %x, %x : f16"""
SQUARE = "linalg.matmul ins(%a, %b : !MH, !MH) outs(%c : !MH)"
ROWS = """%v = arith.constant dense<0.0> : tensor<32xf32>
    %p, %q = linalg.generic {iterator_types = ["parallel", "reduction"], indexing_maps = [
      affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>]} outs(%z, %v : !F, tensor<32xf32>) {
    ^bb0(%x: f32, %sum: f32):"""
END = "} -> (!F, tensor<32xf32>)"

REFUSED = [
    (memrefs("?x32xf16", "32x32xf16", "?x32xf32"), "func.func", "arg0 is .* dynamic shape"),
    (
        tensors(MATMUL, "%d = tensor.cast %p : !F to tensor<?x32xf32>"),
        "tensor.cast",
        "%cast is .*dyn",
    ),
    (memrefs("0x32xf16", "32x32xf16", "0x32xf32"), "func.func", "from 1 to"),
    (memrefs("32x32xi4", "32x32xi4", "32x32xi32"), "func.func", "arg0 is memref<32x32xi4>"),
    (memrefs("32x32xf16, 3", "32x32xf16", "32x32xf32"), "func.func", "global memory"),
    (memrefs("4x4xf16", "4x4xf16, strided<[?, 1]>", "4x4xf32"), "func.func", "arg1 .* is dynamic"),
    (memrefs("4x4xf16", "4x4xf16, strided<[-4, 1]>", "4x4xf32"), "func.func", "go backwards"),
    (memrefs("4x4xf16", "4x4xf16", "4x4xf32, strided<[2, 1]>"), "func.func", "arg2 .* one address"),
    (
        memrefs("4x4xf16, affine_map<(i, j) -> (i mod 2, j)>", "4x4xf16", "4x4xf32"),
        "func.func",
        "has no strides",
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
    (loop(DATA, SQUARE), "scf.for", "the bound %2 is not known until run time"),
    (in_place(DATA, "scf.if %yes {", SQUARE, "}"), "scf.if", "the condition %3 is not known"),
    (
        in_place(DATA, "scf.while : () -> () { scf.condition(%yes) } do { scf.yield }"),
        "scf.while",
        "the condition %3 is not known",
    ),
    (in_place(DATA, "cf.cond_br %yes, ^end, ^end ^end:"), "cf.cond_br", "on %3 is control flow"),
    (
        in_place(
            "%t = arith.constant true scf.while : () -> () { scf.condition(%t) } do { scf.yield }"
        ),
        "scf.while",
        "up to 1,024 iterations",
    ),
    (tensors("%p = arith.scaling_extf %a, %b : !H, !H to !F"), "arith.scaling_extf", "%arg1 .*f8"),
    (loop(f"%end = arith.constant {2**62} : index", SQUARE), "scf.for", "up to 1,024 iterations"),
    (
        in_place(DATA, "%v = vector.load %a[%end, %end] : !MH, vector<4xf16>"),
        "vector.load",
        "%4 is of the dialect vector",
    ),
    (
        in_place("call @f(%a, %b, %c) : (!MH, !MH, !MH) -> ()").replace("call", "func.call"),
        "func.call",
        "recursive",
    ),
    (
        in_place("func.call @g() : () -> ()") + " func.func private @g()",
        "func.call",
        "@g is an ext",
    ),
    (
        tensors(ROWS, "%t = arith.addf %x, %sum : f32 linalg.yield %t, %t : f32, f32", END),
        "linalg.generic",
        "depends on the order of its loops",
    ),
    (
        tensors(
            ROWS,
            "%ok = arith.cmpf ogt, %sum, %x : f32",
            'cf.assert %ok, "falls" linalg.yield %x, %x : f32, f32',
            END,
        ),
        "cf.assert",
        "running value",
    ),
    (
        tensors("%i = arith.constant dense<(0.0, 1.0)> : tensor<complex<f32>>", MATMUL),
        "arith.constant",
        "complex",
    ),
    (
        tensors("%p = tensor.insert_slice %z into %z[0, 0] [32, 32] [0, 1] : !F into !F"),
        "tensor.insert_slice",
        "strides that overlap",
    ),
    (in_place(), "func.func", "nothing to compile"),
    (
        tensors(MATMUL, "%no = arith.constant false", 'cf.assert %no, "bad sizes"'),
        "cf.assert",
        "always fails.*bad sizes",
    ),
    (in_place("%x = affine.load %a[32, 0] : !MH", SQUARE), "affine.load", "always fails.*outside"),
    (
        in_place(
            "%t = bufferization.to_tensor %c restrict : !MH to !H",
            "%w = bufferization.materialize_in_destination %t in %t : (!H, !H) -> !H",
        ),
        "bufferization.materialize_in_destination",
        "read-only",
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
def test_a_memref_is_never_padded(shapes):
    a, b, c = shapes
    program = read(memrefs(f"{a}xf16", f"{b}xf16", f"{c}xf32"))
    assert not any(buffer.padded_shape for buffer in program.buffers.values())


# Forms that the matmul kind cannot take as they stand, and that other kernels make up for.
AWKWARD = {
    "f32": memrefs("32x32xf32", "32x32xf32", "32x32xf32"),
    "narrowed": memrefs("32x32xf32", "32x32xf32", "32x32xf16"),
    "f16 by bf16": memrefs("32x32xf16", "32x32xbf16", "32x32xf32"),
    "integers": memrefs("32x32xi8", "32x32xi8", "32x32xi32"),
    "odd rows": memrefs("32x36xf16", "36x32xf16", "32x32xf32"),
    "short rows": memrefs("32x32xf16", "32x10xf16", "32x10xf32"),
    "odd matrices": memrefs("2x33x40xf16", "2x40x32xf16", "2x33x32xf32", "batch_matmul"),
    "strided": memrefs(
        "4x4xf16, strided<[1, 9], offset: 3>", "4x4xf16", "4x4xf32, strided<[16, 2]>"
    ),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_a_missed_pattern_is_no_refusal(name):
    program = read(AWKWARD[name])
    a, b, c = (arrays := integers(program)).values()
    np.testing.assert_equal(simulate(program, arrays)["arg2"].astype(float), a @ b + c)


def test_a_memref_may_be_both_an_operand_and_a_result():
    program = read(
        in_place(
            "%old = memref.alloc() : !MH",
            "memref.copy %c, %old : !MH to !MH",
            "linalg.matmul ins(%a, %c : !MH, !MH) outs(%c : !MH)",
            "linalg.matmul ins(%c, %old : !MH, !MH) outs(%b : !MH)",
        )
    )
    a, b, c = (arrays := integers(program)).values()
    expected = {"arg1": (a @ c + c) @ c + b, "arg2": a @ c + c}
    np.testing.assert_equal(simulate(program, arrays), expected)


def test_two_matmuls_may_cut_one_value_into_different_rows():
    program = read(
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
    a, b = (arrays := integers(program)).values()
    np.testing.assert_equal(simulate(program, arrays)["result0"], b @ (a @ b).reshape(10, 32))


def test_a_huge_splat_is_not_spelled_out():
    lines = (
        "%w = arith.constant dense<1.0> : !W",
        "%p = linalg.matmul ins(%a, %w : !V, !W) outs(%a : !V) -> !V",
    )
    text = tensors(*lines, arguments="%a: !V", results="!V").replace("!V", "tensor<1x1000000xf16>")
    buffers = read(text.replace("!W", "tensor<1000000x1000000xf16>")).buffers
    assert all(each.data is None for each in buffers.values())


def test_the_line_is_the_files_own_despite_locations():
    refused = '%n = tosa.abs %a : (!H) -> !H loc(callsite("neg"("net.py":7:1) at #caller))'
    text = '#caller = loc("train.py":99:1)\n' + tensors(refused, MATMUL.replace("%a", "%n"))
    line = text.splitlines().index(refused) + 1
    with pytest.raises(UnsupportedError, match=f"^m.mlir:{line}: tosa.abs"):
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


def test_without_a_matmul_the_function_that_none_calls_is_chosen():
    added = PLAIN.replace("matmul", "add").replace("f32", "f16")
    assert read(added + WRAPPER.replace("f32", "f16")).name == "benchmark"
    printing = WRAPPER.replace("return", "func.call @show() : () -> () return").replace(
        "f32", "f16"
    )
    assert read(f"func.func private @show() {printing} {added}").name == "f"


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
