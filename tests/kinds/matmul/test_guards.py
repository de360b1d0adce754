"""A schedule that was written without its payload stops on what it cannot lower rightly."""

import subprocess

import pytest
from matmuls import tiles
from mlir import ir

import xeschedule as xs

PARAMS = tiles(16, 16, 16, 16, 16)
MATMUL = "linalg.matmul ins(%a, %b : !A, !B) outs(%c : !C)"
MAPS = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in ("m, k", "n, k", "m, n"))


def on_memrefs(m=64, n=64, k=64, a="", c="", body=MATMUL):
    return f"""!A = memref<{m}x{k}xf16{a}> !B = memref<{k}x{n}xf16> !C = memref<{m}x{n}xf32{c}>
    func.func @f(%a: !A, %b: !B, %c: !C) {{ {body} return }}"""


def built(**fields):
    return str(xs.build_payload(xs.Matmul(64, 64, 64, **fields)))


def with_layout(text, type, layout):
    return text.replace(f"memref<{type}>", f"memref<{type}, {layout}>")


SLICE = """!A = tensor<64x64xf16> !B = tensor<64x64xf16> !C = tensor<64x64xf32>
func.func @f(%wide: tensor<64x65xf16>, %b: !B, %c: !C) -> !C {
  %a = tensor.extract_slice %wide[0, 1] [64, 64] [1, 1] : tensor<64x65xf16> to !A
  %r = linalg.matmul ins(%a, %b : !A, !B) outs(%c : !C) -> !C
  return %r : !C
}"""
ON_HOST = "%t = memref.alloca() : !B " + MATMUL.replace("%b", "%t")
OFFSET = "strided<[64, 1], offset: 4>"
BAD = {
    "narrow A": (on_memrefs(k=16), "at least 64 bytes"),
    "narrow B": (on_memrefs(n=16), "at least 64 bytes"),
    "tall": (on_memrefs(m=2**25), "at most 2^24 rows"),
    "wide": (on_memrefs(n=2**23), "at most 2^24 bytes"),
    "pitch": (on_memrefs(a=", strided<[65, 1]>"), "identity layout"),
    "map": (on_memrefs(a=", affine_map<(i, j) -> (65 * i + j)>"), "identity layout"),
    "offset": (on_memrefs(c=", strided<[64, 1], offset: 2>"), "identity layout"),
    "offset under tensors": (with_layout(built(), "64x64xf16", OFFSET), "identity layout"),
    "offset of the result": (
        with_layout(built(accumulate=False, activation="relu"), "64x64xf32", OFFSET),
        "identity layout",
    ),
    "offset beside a returned tensor": (
        SLICE.replace("tensor<64x65xf16>,", f"memref<64x64xf16, {OFFSET}>,").replace(
            "tensor.extract_slice %wide[0, 1] [64, 64] [1, 1] : tensor<64x65xf16>",
            f"bufferization.to_tensor %wide restrict : memref<64x64xf16, {OFFSET}>",
        ),
        "identity layout",
    ),
    "slice": (SLICE, "whole matrix"),
    "batch": (built(batch=2), "no batch"),
    "transpose": (built(transpose_b=True), "transpose"),
    "indexing": (
        on_memrefs(body=MATMUL.replace(" ins", f" indexing_maps = [{MAPS}] ins")),
        "usual indexing",
    ),
    "host memory": (on_memrefs(body=ON_HOST), "host memory"),
    "bias": (built(bias=True), "a bias"),
    "erf": (built(activation="gelu"), "math.erf"),
}
GOOD = [
    on_memrefs(16, 32, 32),
    on_memrefs(2**24, 32, 32),
    built(activation="relu"),
    built(out_dtype="bf16", accumulate=False),
]


@pytest.fixture(scope="module")
def schedule():
    return xs.get_schedule_module(params=PARAMS)


def apply(schedule, text):
    return xs.apply_schedule(schedule, ir.Module.parse(text, schedule.context))


@pytest.mark.parametrize(("text", "rule"), BAD.values(), ids=BAD)
def test_the_error_names_the_rule(schedule, text, rule):
    with pytest.raises(xs.CompileError) as caught:
        apply(schedule, text)
    caught.value.ir_path.unlink()
    assert rule in str(caught.value)
    assert "payload=" in str(caught.value)


@pytest.mark.parametrize("text", GOOD, ids=range(len(GOOD)))
def test_what_keeps_the_rules_is_lowered(schedule, text):
    assert "spir_kernelcc" in str(apply(schedule, text))


def test_a_tensor_that_is_returned_becomes_an_argument_and_not_host_memory(schedule):
    text = SLICE.replace("%wide: tensor<64x65xf16>", "%a: !A").replace(", %c: !C)", ")")
    lines = text.splitlines()
    lines[2] = """%e = tensor.empty() : !C  %z = arith.constant 0.0 : f32
      %c = linalg.fill ins(%z : f32) outs(%e : !C) -> !C"""
    lowered = str(apply(schedule, "\n".join(lines)))
    assert "gpu.launch_func" in lowered
    assert "malloc" not in lowered


@pytest.mark.parametrize("version", [22, 23])
def test_stock_llvm_names_the_rule_too(request, tmp_path, version):
    tool = request.getfixturevalue(f"mlir_opt_{version}")
    path = tmp_path / "schedule.mlir"
    path.write_text(xs.Schedule(params=PARAMS).text(llvm=version))
    command = [tool, f"--transform-preload-library=transform-library-paths={path}"]

    def run(text):
        words = [*command, "--transform-interpreter"]
        return subprocess.run(words, input=text, capture_output=True, text=True, check=False)

    for text in GOOD:
        assert "spir_kernelcc" in (done := run(text)).stdout, done.stderr
    for name, (text, rule) in BAD.items():
        if (name, version) != ("bias", 23):
            done = run(text)
            assert (done.returncode, rule in done.stderr) == (1, True), (name, done.stderr)
