"""Register modes, huge buffers, sums that are used twice, and PVC's loads of odd height."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from matmuls import assert_correct, compiled, cpu_session, tiles
from mlir import ir
from mlir.dialects import gpu
from support import CASES, cli

import xeschedule as xs
from xeschedule.codegen.build import LARGE_BUFFERS
from xeschedule.codegen.native import build_native
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.mlir_support import find
from xeschedule.targets import TARGETS

USED_TWICE = (CASES / "faults" / "sum_used_twice.mlir").read_text()


@pytest.mark.parametrize(("target", "grf"), [("b580", 256), ("b580", 128), ("pvc", 256)])
def test_embedded_spirv_needs_no_build_option(ocloc, spirv_val, target, grf):
    problem, given = xs.Matmul(4096, 4096, 4096), tiles(grf=grf)
    module = xs.lower(problem, given, target=target, binary=True)
    (binary,) = find(module, "gpu.binary")
    spirv = bytes(gpu.ObjectAttr(binary.attributes["objects"][0]).object)
    subprocess.run([spirv_val, "-"], input=spirv, check=True)
    launch = replace(compiled(problem, given).launch, spirv=spirv, build_options="")
    stats = build_native(launch, TARGETS[target]).stats
    assert (stats.registers, stats.scratch_bytes) == (grf, 0)


@pytest.mark.parametrize(("m", "needed"), [(2**15 - 1, False), (2**15, True)])
def test_a_buffer_of_4_gib_is_never_without_its_option(m, needed):
    launch = compiled(xs.Matmul(m, 2**15, 32)).launch
    assert (LARGE_BUFFERS in launch.build_options.split()) == needed
    done = cli("emit", "--sizes", m, 2**15, 32)
    assert (done.returncode, "--native" in done.stderr) == (2 if needed else 0, needed)


def test_native_code_for_4_gib_is_built_with_the_option(ocloc):
    done = cli("emit", "--sizes", 2**15, 2**15, 32, "--native")
    assert LARGE_BUFFERS in done.stdout  # The binary records its options.


@pytest.mark.parametrize("k", [16, 32])
@pytest.mark.parametrize(
    ("edits", "reference"),
    [
        ({}, lambda y: y * (y + 3)),
        ({"addf %y, %c": "addf %c, %y"}, lambda y: y * (y + 3)),
        ({"addf %y, %c": "addf %y, %y"}, lambda y: y * (y + y)),
        # A sum that started from 2^24 would be rounded at each step.
        ({"3.0": "16777216.0", "mulf %y, %p": "subf %p, %c"}, lambda y: y + 2**24 - 2**24),
    ],
)
def test_an_addition_stays_after_a_sum_of_one_step(k, edits, reference):
    text = USED_TWICE.replace("x16x", f"x{k}x").replace("<16x", f"<{k}x")
    for old, new in edits.items():
        text = text.replace(old, new)
    cpu_session(program_of(xs.Matmul(8, 32, 32)))
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((64, k), (k, 64)))
    kernel = xs.compile(ir.Module.parse(text, ir.Context()), tiles(k=k), device="cpu")
    np.testing.assert_array_equal(kernel(a, b), reference(a.astype(np.float32) @ b))


@pytest.mark.parametrize(
    ("target", "k", "packed"), [("pvc", 67, False), ("pvc", 66, True), ("b580", 67, True)]
)
def test_pvc_gets_no_vnni_load_of_odd_height(ocloc, target, k, packed):
    problem, chip = xs.Matmul(32, 64, k), TARGETS[target]
    kernel = compiled(problem, tiles(32, 64, 32, 32, 32, 32, 32, 32, 32), chip)
    assert_correct(problem, kernel.launch)
    session = cpu_session(program_of(problem))
    kinds = {message.kind for message in session.trace(session.load(kernel))}
    assert ("read_transform" in kinds) == packed
    assert build_native(kernel.launch, chip).stats.scratch_bytes == 0
