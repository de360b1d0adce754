"""The schedule under Debian's own mlir-opt 22 and 23."""

import re
from dataclasses import replace

import numpy as np
import pytest
import stock_llvm
from matmuls import B580, assert_correct, compiled, cpu_session, tiles, with_epilogue
from mlir import ir
from stock import apply_stock, bf16_as_half, emit, words_for
from support import CASES, cli

from xeschedule import STAGES, Matmul
from xeschedule.codegen.spirv import serialize
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.linalg import build_matmul
from xeschedule.mlir_support import find, new_context
from xeschedule.program.ops import arith

NARROW = tiles(64, 128, 32, 32, 32, 32, 16, 32, 16, 8, 16, 8, 16, 2)  # needs no joining
WIDE = tiles(64, 128, 32, 32, 32)
ON_MEMREFS = """
func.func @f(%a: memref<64x64xf16>, %b: memref<64x64xf16>, %c: memref<64x64xf32>) {
  linalg.matmul ins(%a, %b : memref<64x64xf16>, memref<64x64xf16>) outs(%c : memref<64x64xf32>)
  return
}"""


@pytest.mark.parametrize(
    ("problem", "last"),
    [
        (Matmul(128, 256, 96, activation="relu"), "xevm"),
        (Matmul(64, 128, 32, dtype="bf16", out_dtype="bf16", activation="silu"), "xevm"),
        (Matmul(128, 256, 96, bias=True, activation="gelu", accumulate=False), "xegpu-wg"),
        (Matmul(128, 256, 96, batch=2, transpose_b=True), "xegpu-wg"),
    ],
    ids=str,
)
def test_llvm_22_gives_our_ir_at_each_stage(mlir_opt_22, tmp_path, problem, last):
    words = words_for(problem, NARROW | tiles(prefetch_b_d0=16))
    for stage in STAGES[: STAGES.index(last) + 1]:
        ours, stock = emit(*words, "--stop-at", stage), apply_stock(tmp_path, 22, words, stage)
        if stage == "xevm":  # Our rewrites reorder the epilogue, and merge the prefetches.
            ours, stock = (
                " ".join(sorted(set(re.findall(r"= ([a-z]+\.\w+)", text))))
                for text in (ours, stock)
            )
        assert stock.strip() == ours.strip(), stage


def test_llvm_22_takes_the_whole_schedule_to_a_kernel_that_is_exact(mlir_opt_22, tmp_path):
    """We only serialize it: stock 22 writes SPIR-V as text, and aborts on large loads."""
    problem = Matmul(128, 256, 64, activation="relu")
    final = apply_stock(tmp_path, 22, words_for(problem, WIDE), "final")
    with new_context():
        module = ir.Module.parse(final)
        spirv = serialize(find(module, "gpu.module")[0])
    assert_correct(problem, replace(compiled(problem, WIDE).launch, spirv=spirv))


@pytest.mark.parametrize(
    ("problem", "given"),
    [
        (Matmul(128, 256, 96), WIDE),
        (Matmul(128, 256, 96, bias=True, activation="relu"), WIDE),
        (Matmul(128, 256, 96, dtype="bf16"), WIDE),
        (Matmul(128, 256, 96, transpose_b=True), WIDE),
        (Matmul(128, 256, 96, transpose_a=True, batch=2, accumulate=False), WIDE),
        (Matmul(64, 128, 32, out_dtype="bf16", bias=True, activation="silu"), WIDE),
        (Matmul(96, 192, 64, out_dtype="f16", bias=True), tiles(48, 96, 16, 32, 32)),
    ],
    ids=lambda value: str(value) if isinstance(value, Matmul) else "",
)
def test_llvm_23_takes_over_at_xegpu_wg_and_is_exact(mlir_opt_23, tmp_path, problem, given):
    text = apply_stock(tmp_path, 23, words_for(problem, given), "xegpu-wg")
    assert "layout_result" not in text
    assert_correct(problem, bf16_as_half(stock_llvm.lower(text, list(program_of(problem).buffers))))


def test_llvm_23_applies_the_whole_schedule(mlir_opt_23, tmp_path):
    problem = Matmul(128, 256, 96, bias=True, activation="relu", transpose_b=True)
    words = words_for(problem, WIDE)
    final = apply_stock(tmp_path, 23, words, "final")
    serialized = stock_llvm.mlir_opt(23, final, "--gpu-module-to-binary=format=isa")
    text = apply_stock(tmp_path, 23, words, "xegpu-wg")
    assert_correct(problem, stock_llvm.launch_of(text, serialized, ["a", "b", "bias", "c"]))


def test_the_benchmarks_baseline_is_exact_with_our_software_builtins(mlir_opt_23):
    problem = Matmul(128, 256, 96, bias=True, activation="relu")
    kernel = stock_llvm.plain_kernel(problem, choose(problem, B580, WIDE))
    assert_correct(problem, stock_llvm.lower(*kernel))


@pytest.mark.parametrize(
    "sizes", [(1000, 4096, 4096), (768, 3072, 768), (128, 96, 64), (24, 80, 48)]
)
def test_a_schedule_gets_default_tiles_that_stock_llvm_22_can_lower(mlir_opt_22, tmp_path, sizes):
    assert "spir_kernelcc @payload_kernel" in apply_stock(
        tmp_path, 22, ["--sizes", *sizes], "final"
    )


def test_the_two_forms_differ_only_in_the_layouts():
    forms = [emit("--schedule", "--llvm", v, "--stop-at", "xegpu-initial") for v in (22, 23)]
    first, second = (re.sub(r"//.*\n", "", text) for text in forms)
    assert first == second


@pytest.mark.parametrize("version", [22, 23])
@pytest.mark.parametrize("style", ["memrefs", "tensors"])
def test_only_the_named_function_changes(mlir_opt_22, mlir_opt_23, tmp_path, version, style):
    path = CASES / f"two_functions_on_{style}.mlir"
    words = [path, "--function", "second"]
    before = stock_llvm.mlir_opt(version, path.read_text())
    # Beside other tensors the function copies its arguments on the host, where no kernel can go.
    stage = "xegpu-wg" if style == "memrefs" else "bufferized"
    after = apply_stock(tmp_path, version, words, stage)
    for name in ("first", "unrelated"):
        function = re.search(rf"  func.func @{name}\(.*?\n  }}\n", before, re.DOTALL)[0]
        assert function in after
    if style == "memrefs":
        assert after.count("xegpu.dpas") == after.count("gpu.launch_func") == 1
        assert "gpu.module @second_kernel" in after
    else:
        assert after.count("vector.contract") == 1


@pytest.mark.parametrize("name", ["matmul", "bmm"])
def test_llvm_23_lowers_a_plain_export_as_it_is_written(mlir_opt_23, tmp_path, name):
    text = apply_stock(tmp_path, 23, [CASES / "pytorch" / f"{name}.mlir"], "xegpu-wg")
    sizes, batch = ((128, 96, 64), None) if name == "matmul" else ((32, 64, 96), 4)
    problem = Matmul(*sizes, batch=batch, out_dtype="f16", accumulate=False)
    assert_correct(problem, stock_llvm.lower(text, ["a", "b", "c"]))


def test_llvm_23_accumulates_into_a_tensor_argument(mlir_opt_23, tmp_path):
    path = tmp_path / "one.mlir"
    path.write_text((CASES / "two_functions_on_tensors.mlir").read_text().split("\n\n")[0])
    text = apply_stock(tmp_path, 23, [path], "xegpu-wg")
    assert_correct(Matmul(64, 64, 64), stock_llvm.lower(text, ["a", "b", "c"]))


@pytest.mark.parametrize("version", [22, 23])
def test_a_matmul_on_memrefs_needs_no_normalizing(mlir_opt_22, mlir_opt_23, tmp_path, version):
    path = tmp_path / "memrefs.mlir"
    path.write_text(ON_MEMREFS)
    text = apply_stock(
        tmp_path,
        version,
        [path, *(f"--set={k}={v}" for k, v in tiles(64, 64, k=16).items())],
        "xegpu-wg",
    )
    assert text.count("xegpu.load_nd") == 3
    assert "iter_args" in text
    if version == 23:
        assert_correct(Matmul(64, 64, 64), stock_llvm.lower(text, ["a", "b", "c"]))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            "%h = arith.truncf %x : f32 to bf16 %s = arith.mulf %h, %h : bf16 "
            "%y = arith.extf %s : bf16 to f32",
            "rounding",
        ),
        ("%n = arith.constant 3 : i64 %y = math.fpowi %x, %n : f32, i64", "math.fpowi"),
    ],
)
def test_an_epilogue_that_only_our_reader_makes_right_is_refused(tmp_path, body, cause):
    path = tmp_path / "payload.mlir"
    text = emit("--sizes", 64, 64, 64, "--relu", "--stop-at", "initial")
    new = body.replace("%x", "%in") + " linalg.yield %y : f32"
    path.write_text(re.sub(r"%\w+ = arith.maximumf.*\n.*linalg.yield.*", new, text))
    done = cli("emit", path, "--schedule")
    assert done.returncode == 2
    assert cause in done.stderr
    emit(path, "--schedule", "--normalize")


def test_llvm_23_takes_operands_that_a_batch_shares(mlir_opt_23, tmp_path):
    program = with_epilogue(
        Matmul(32, 64, 32, batch=2),
        lambda total, x, y: arith("addf", arith("mulf", total, x), y),
        [("mn", "f32"), ("bn", "f32")],
    )
    rng, buffers = np.random.default_rng(0), program.buffers
    arrays = {name: rng.integers(-3, 4, each.shape).astype("f4") for name, each in buffers.items()}
    module = build_matmul(program.dispatches[0].spec, None, "payload")
    (tmp_path / "shared.mlir").write_text(str(module))
    text = apply_stock(tmp_path, 23, [tmp_path / "shared.mlir"], "xegpu-wg")

    session = cpu_session(program)
    session.upload(arrays)
    session.launch(session.load(stock_llvm.lower(text, list(buffers))))
    want = arrays["a"] @ arrays["b"] * arrays["x0"] + arrays["x1"][:, None]
    np.testing.assert_array_equal(session.download(["out"])["out"], want)


def test_normalize_is_the_way_out_for_an_export_with_copies(mlir_opt_23, tmp_path):
    path = CASES / "pytorch" / "linear_relu.mlir"
    refused = cli("emit", path, "--schedule", "--llvm", 23, "--stop-at", "xegpu-wg")
    assert refused.returncode == 2
    assert "--normalize" in refused.stderr
    text = apply_stock(tmp_path, 23, [path, "--normalize"], "xegpu-wg")
    fields = {"out_dtype": "f16", "bias": True, "activation": "relu", "transpose_b": True}
    problem = Matmul(64, 96, 128, accumulate=False, **fields)
    assert_correct(problem, stock_llvm.lower(text, ["a", "b", "bias", "c"]))


@pytest.mark.parametrize(
    ("words", "cause", "way"),
    [
        ("--bias", "a bias beyond xegpu-wg", "--llvm 23"),
        ("--transpose-b --stop-at xevm", "a transposed B", "stop at xegpu-wg"),
        ("--batch 2", "a batch", "xs.lower"),
        ("--activation gelu --llvm 23 --stop-at xegpu-wg", "math.erf", "xs.lower"),
        ("--sizes 77 64 64 --llvm 23 --stop-at tiled", "does not divide M=77", "xs.lower"),
        ("--sizes 64 64 16 --llvm 23 --stop-at tiled", "need padding", "rows of 32"),
        ("--set auto_group_m=4 --stop-at xevm", "auto_group_m=4", "set it to 1"),
        (f"{CASES}/pytorch/mlp_bf16.mlir --stop-at tiled", "@main with", "own function"),
        (f"{CASES}/two_functions_on_memrefs.mlir --function first", "of several", "stop at xevm"),
        (f"{CASES}/two_functions_on_tensors.mlir --function first", "host memory", "--normalize"),
    ],
)
def test_what_a_stock_llvm_cannot_lower_is_refused(words, cause, way):
    done = cli("emit", "--schedule", *words.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert way in done.stderr
