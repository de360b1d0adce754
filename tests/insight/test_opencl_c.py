"""The OpenCL C gives the SPIR-V's bits. XESCHEDULE_DRAWS=200 runs the long version."""

import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest
from graphs import Builder, matmul
from matmuls import B580, TYPES, cpu_session, draw, tiles, with_epilogue
from support import CASES, ROOT, cli, need_tool

from xeschedule import Matmul
from xeschedule.codegen.compiler import build_program
from xeschedule.codegen.native import build_native
from xeschedule.driver.configure import choose_for_program
from xeschedule.driver.loading import load_payload
from xeschedule.errors import CompileError, UnsupportedError
from xeschedule.insight.opencl_c import render_build, table
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.epilogue import SCALAR_OPS
from xeschedule.params.request import Request
from xeschedule.program.expr import collect
from xeschedule.program.ops import PREDICATES, Op, apply, arith, compare, convert, number
from xeschedule.verify.data import realistic_inputs

DRAWS = int(os.environ.get("XESCHEDULE_DRAWS", "6"))
SMALL = tiles(16, 32, 8, 16, 32)
SPECIAL = [0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, np.nan, 6e-8, 6e4]
PROBLEMS = {
    "bias and relu": (Matmul(64, 64, 96, bias=True, activation="relu"), tiles(32, 64, 16, 32, 32)),
    "padded gelu": (Matmul(19, 21, 37, bias=True, activation="gelu", out_dtype="f16"), SMALL),
    "bf16 silu": (Matmul(24, 32, 64, dtype="bf16", out_dtype="bf16", activation="silu"), SMALL),
    "transposed batch": (
        Matmul(40, 48, 64, transpose_a=True, transpose_b=True, batch=2),
        tiles(32, 32, 16, 16, 32),
    ),
    "grouped": (Matmul(120, 100, 32, accumulate=False), tiles(24, 48, 24, 48, 32, group_m=2)),
    "split K": (Matmul(16, 32, 256, bias=True), SMALL | tiles(split_k=2)),
    "split K, one step": (Matmul(16, 32, 32), SMALL | tiles(split_k=2)),
    "one row": (Matmul(1, 64, 256, bias=True), tiles(8, 32, 8, 16, 32, split_k=2)),
    "three rows": (Matmul(3, 32, 64, dtype="bf16"), tiles(8, 32, 8, 16, 32)),
    "merged prefetches": (Matmul(32, 64, 256), tiles(32, 64, 16, 16, 32, 16, 32, 32, 16, 16, 32)),
    "i8": (Matmul(24, 40, 192, dtype="i8", out_dtype="i32", bias=True), {}),
    "tf32": (Matmul(24, 40, 48, dtype="f32", precision="tf32"), {}),
    "in step": (Matmul(32, 32, 128), SMALL | tiles(barrier=1, keep_descriptors=1)),
}
MODULES = ["pytorch/mlp_bf16", "exports/vectors", "exports/tril", "exports/clamp_bf16"]
if DRAWS > 30:
    MODULES = [f"{path.parent.name}/{path.stem}" for path in sorted(CASES.glob("*/*.npz"))]


def built(program, given=None):
    return build_program(program, choose_for_program(program, B580, Request.of(given)), B580)


def source_of(problem, given=None):
    (source,) = render_build(built(program_of(problem), given)).values()
    return source


def assert_same_bits(build, special=(), any_nan=False):
    """On normal numbers, where a change in the order or the rounding of any op would show."""
    program, sources = build.program, render_build(build)
    session = cpu_session(program)
    names = [name for name, each in program.buffers.items() if each.data is None]
    inputs = {name: x.copy() for name, x in realistic_inputs(program, names, 0).items()}
    for name in special:
        half = inputs[name][:, ::2]
        half[...] = np.random.default_rng(list(name.encode())).choice(SPECIAL, half.shape)
    results = []
    for texts in ({}, sources):
        session.upload(inputs)
        for launch in build.launches:
            session.launch(session.load(launch, texts.get(launch.name)))
        results.append(session.download(n for each in program.dispatches for n in each.writes))
    for name, want in results[0].items():
        got, bits = results[1][name], f"u{want.itemsize}"
        assert want.tobytes() != inputs[name].tobytes()
        if any_nan:
            got[np.isnan(got)] = want[np.isnan(want)] = np.nan
        np.testing.assert_array_equal(got.view(bits), want.view(bits), name)
    return sources


def assert_no_scratch(build, sources):
    for launch in (each for each in build.launches if each.kind == "matmul"):
        stats = build_native(launch, B580, sources[launch.name]).stats
        assert stats.dpas > 0
        assert stats.scratch_bytes == 0


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_problem_has_the_same_bits_and_no_scratch(name, ocloc):
    problem, given = PROBLEMS[name]
    build = built(program_of(problem), given)
    assert_no_scratch(build, assert_same_bits(build))


def test_quantized_weights_are_refused():
    with pytest.raises(UnsupportedError, match="quantized weights"):
        source_of(Matmul(1, 48, 256, weights="u4"))


def test_true_f32_has_the_same_bits():
    assert_same_bits(built(program_of(Matmul(9, 20, 32, dtype="f32"))))


@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_drawn_kernel_has_the_same_bits(seed):
    problem, given = draw(seed)
    assert_same_bits(built(program_of(problem), given))


@pytest.mark.parametrize("name", MODULES)
def test_a_module_has_the_same_bits_and_no_scratch(name, ocloc):
    build = built(load_payload(CASES / f"{name}.mlir").program)
    assert_no_scratch(build, assert_same_bits(build))


@pytest.mark.parametrize("path", sorted(ROOT.glob("payloads/*.mlir")), ids=lambda path: path.stem)
def test_a_ready_payload_builds_without_scratch(path, ocloc):
    build = built(load_payload(path).program)
    assert_no_scratch(build, render_build(build))


@pytest.mark.parametrize("sizes", [(512, 512, 512), (4096, 2048, 4096)])
def test_the_loop_is_not_unrolled_until_it_spills(sizes, ocloc):
    build = built(program_of(Matmul(*sizes, bias=True, activation="relu")))
    assert_no_scratch(build, render_build(build))


def with_steps(dtype, steps, rows):
    """Row r of the output is the r-th of `steps(sum, x, y)`, on matrices x and y."""

    def epilogue(total, x, y):
        row, result = (
            apply("arith.sitofp", "f32", apply("arith.index_cast", "i32", x.indices[0])),
            total,
        )
        for index, value in enumerate(steps(total, x, y)):
            is_its_row = compare("oeq", row, number(index, "f32"))
            result = arith("select", is_its_row, convert(value, "f32"), result)
            assert index < rows
        return result

    return built(with_epilogue(Matmul(rows, 128, 32), epilogue, [("mn", dtype)] * 2), SMALL)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_scalar_op_has_the_same_bits(dtype):
    binary = r"arith\.(add|sub|mul|div|m\w+)f|math\.(powf|atan2|copysign)"

    def steps(total, x, y):
        for op in sorted(SCALAR_OPS):
            if re.fullmatch(binary, op):
                yield apply(op, dtype, x, y)
            elif op.startswith("math.") or op == "arith.negf":
                yield apply(op, dtype, *([x, y, x] if op == "math.fma" else [x]))
        wide = compare("ogt", total, number(0.25, "f32"))
        tests = [compare(predicate, x, y) for predicate in PREDICATES["arith.cmpf"]]
        tests += [arith(op, tests[2], wide) for op in ("andi", "ori")]
        tests += [arith("xori", wide, each) for each in (tests[4], number(1, "i1"))]
        tests.append(arith("select", wide, tests[2], tests[12]))
        for test in tests:
            yield arith("select", test, x, number(7, dtype))
        for value in (-np.inf, np.nan, -0.0, 1e-7, 0.1):
            yield arith("subf", number(value, dtype), x)
        # A compiler may have shortcuts for these, which round otherwise than pow.
        for value in (2, 3, 0.5, -0.5, -1, 0.25, 8, 10):
            yield apply("math.powf", dtype, x, number(value, dtype))
            yield apply("math.powf", dtype, number(value, dtype), x)
        for narrow in ("f16", "bf16"):
            yield convert(total, narrow)

    build = with_steps(dtype, steps, 96)
    (kernel,) = build.kernels
    assert {op.name for op in collect(Op, *kernel.dispatch.spec.results)} >= SCALAR_OPS
    sources = assert_same_bits(build, special=("x0", "x1"), any_nan=True)
    if dtype == "f16":  # which has masks of both widths
        need_tool("ocloc")
        assert build_native(build.kernels[0].launch, B580, *sources.values()).stats.dpas


def test_a_long_epilogue_that_uses_each_value_twice_is_written_once():
    def steps(total, x, y):
        for _ in range(400):
            x = arith("mulf", x, arith("addf", x, y))
        yield x

    (source,) = render_build(with_steps("f32", steps, 16)).values()
    assert source.count(" * (") == 400


def test_a_vector_that_is_also_the_output_is_read_before_it_is_stored():
    program = program_of(Matmul(1, 32, 32, bias=True, accumulate=False))
    (dispatch,) = program.dispatches
    aliased = replace(
        dispatch, buffers=tuple(name.replace("bias", "c") for name in dispatch.buffers)
    )
    buffers = {name: program.buffers[name] for name in "abc"}
    build = built(replace(program, buffers=buffers, dispatches=(aliased,)), tiles(8, 32, 8, 32, 32))
    assert len(assert_same_bits(build)) == 1


def test_equal_kernels_share_one_source_that_names_no_buffer():
    builder = Builder()
    x, w = builder.argument(32, 32)[0], builder.argument(32, 32)[0]
    (source,) = assert_same_bits(built(builder.finish(matmul(matmul(x, w), w)))).values()
    assert "global half* b," in source and "arg" not in source.replace("large", "")


def test_other_kinds_have_no_c_and_that_is_said(tmp_path):
    done = cli("compile", "--op", "attention", "--sizes", 64, 64, 64, "--opencl-c", "-o", tmp_path)
    assert done.returncode == 2 and "for matmuls only" in done.stderr


def test_offsets_beyond_32_bits_are_wide():
    assert "c + (ulong)group_z * 16777216;" in source_of(Matmul(4096, 4096, 32, batch=80), SMALL)


def test_the_text_reads_as_a_person_would_write_it():
    source = source_of(*PROBLEMS["bias and relu"])
    for line in (
        "#pragma OPENCL FP_CONTRACT OFF",
        "__attribute__((intel_reqd_sub_group_size(16)))",
        "__attribute__((reqd_work_group_size(64, 1, 1)))",
        "const uint row = group_y * 32 + subgroup / 2 * 16;",
        "for (uint k = 0; k < 96; k += 32) {",
        "out_1_1 = epilogue(acc_1_1, bias_value_1);",
        "(c, 256, 64, 256, (int2)(column + 16, row + 8),",
    ):
        assert line in source
    assert source.count("matrix_mad_k16(") == 8
    assert "ulong" not in source
    assert max(map(len, source.splitlines())) <= 120


def test_an_op_that_the_table_lacks_is_named_and_nothing_is_written(monkeypatch, tmp_path):
    monkeypatch.delitem(table.TABLE, "math.exp")
    words = "--sizes", 32, 32, 32, "--activation", "silu", "--opencl-c", "-o", tmp_path / "out"
    done = cli("compile", *words)
    assert done.returncode == CompileError.exit_status
    assert "cannot write math.exp as OpenCL C" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_name_that_is_a_keyword_is_refused():
    with pytest.raises(UnsupportedError, match="rename the function"):
        render_build(built(replace(program_of(Matmul(16, 32, 32)), name="_"), SMALL))


def test_compile_writes_a_file_for_each_kernel(tmp_path):
    done = cli("compile", CASES / "pytorch/mlp_bf16.mlir", "--opencl-c", "-o", tmp_path)
    assert done.returncode == 0, done.stderr
    kernels = json.loads((tmp_path / "launch.json").read_text())["kernels"]
    assert len(kernels) > 1
    for kernel in kernels:
        source = (tmp_path / f"{kernel['name']}.cl").read_text()
        signature = re.search(rf"kernel void {kernel['name']}\((.*?)\)", source, re.DOTALL)[1]
        kinds = ["buffer" if "*" in each else "i64" for each in signature.split(",")]
        assert kinds == [kind for argument in kernel["args"] for kind in argument]
