"""The check passes correct kernels, and fails wrong ones."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from runtime_support import build_of, compiled, cpu
from support import CASES

from xeschedule.codegen.build import Build
from xeschedule.driver.loading import load_payload, payload_from_text
from xeschedule.errors import InputError
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.runtime import memory
from xeschedule.runtime.session import Session
from xeschedule.targets import DEFAULT_TARGET
from xeschedule.verify import check
from xeschedule.verify.check import Checker, alone
from xeschedule.verify.reference import spec
from xeschedule.verify.sampling import sample_groups
from xeschedule.verify.timing import time_kernels

PLAIN = Matmul(128, 128, 128, accumulate=False)
MLP = CASES / "pytorch" / "mlp_bf16.mlir"


@pytest.fixture(scope="module")
def checker():
    return Checker(compiled(PLAIN)[0], cpu())


@pytest.fixture
def kernel():
    return compiled(PLAIN)[1].kernels[0]


@pytest.fixture
def no_time(monkeypatch):
    """Every problem counts as large."""
    monkeypatch.setattr(check, "_CPU_SECONDS", 0)


def with_launch(kernel, **changes):
    launch = replace(kernel.launch, **changes)
    return replace(kernel, launch=launch, launches=(launch,))


def check_kernel(checker, kernel):
    return checker.check(Build(checker.program, DEFAULT_TARGET, (kernel,)))


def without_last_call(kernel):
    """The last call of a kernel is a block store."""
    spirv, start, op_function_call = kernel.launch.spirv, 20, 57
    while start < len(spirv):
        opcode, words = struct.unpack_from("<HH", spirv, start)
        if opcode == op_function_call:
            shortened = spirv[:start] + spirv[start + 4 * words :]
        start += 4 * words
    return with_launch(kernel, spirv=shortened)


def test_a_correct_kernel_is_exact_every_time(checker, kernel):
    for _ in range(2):
        report = check_kernel(checker, kernel)
        assert (report.correct, report.checked, report.max_error) == (True, "all", 0)
        assert report.message == "exact on all 16384 elements"


def test_a_dropped_store_is_caught_even_after_a_correct_run(checker, kernel):
    assert check_kernel(checker, kernel).correct
    report = check_kernel(checker, without_last_call(kernel))
    assert not report.correct
    assert "8192 of 16384 elements are wrong" in report.message and "stored" in report.message


def test_a_wrong_layout_is_caught(checker, kernel):
    [transposing] = compiled(replace(PLAIN, transpose_b=True))[1].kernels
    report = check_kernel(checker, with_launch(kernel, **vars(transposing.launch)))
    assert not report.correct and report.max_error > 1


def test_a_broken_rule_is_an_incorrect_report(checker, kernel):
    args = tuple((kind, "a" if value == "c" else value) for kind, value in kernel.launch.args)
    report = check_kernel(checker, with_launch(kernel, args=args))
    assert not report.correct and "broke a rule" in report.message


def test_a_sample_says_so_and_can_fail(checker, kernel, no_time):
    report = check_kernel(checker, kernel)
    assert (report.correct, report.checked) == (True, "sample")
    assert "2 of 16 workgroups, including the first and the last" in report.message
    assert not check_kernel(checker, without_last_call(kernel)).correct
    assert checker.check(compiled(PLAIN)[1], whole=True).checked == "all"


def test_a_store_outside_the_sampled_tiles_is_caught(checker, kernel, no_time, monkeypatch):
    launch = checker.session.launch
    monkeypatch.setattr(checker.session, "launch", lambda k, some: launch(k, [*some, (1, 2, 0)]))
    report = check_kernel(checker, kernel)
    assert not report.correct and "changed c where it had nothing to write" in report.message


@pytest.mark.parametrize("share", [0, 0.1, 0.5])
def test_a_sample_has_the_first_and_the_last_workgroup(share):
    groups = sample_groups((7, 5, 3), share, 0)
    assert (groups[0], groups[-1]) == ((0, 0, 0), (6, 4, 2))
    assert len(set(groups)) == len(groups) < 7 * 5 * 3


def test_a_padded_batch_in_bands_and_in_a_sample(monkeypatch):
    problem = Matmul(33, 70, 36, batch=3, dtype="bf16", out_dtype="f16", bias=True)
    payload, build = compiled(problem, auto_group_m=2)
    checker = Checker(payload, cpu())
    monkeypatch.setattr(spec, "_BAND", 500)
    assert checker.check(build).message == f"exact on all {3 * 33 * 70} elements"
    monkeypatch.setattr(check, "_CPU_SECONDS", 0.0004)
    assert checker.check(build).message.startswith("exact on a sample")


def test_a_chain_end_to_end_and_kernel_by_kernel(monkeypatch):
    payload, build = compiled(MLP)
    checker = Checker(payload, cpu())
    broken = without_last_call(build.kernels[1])
    wrong = replace(build, kernels=(build.kernels[0], broken, *build.kernels[2:]))
    for seconds, checked in ((1, "all"), (0, "sample")):
        monkeypatch.setattr(check, "_CPU_SECONDS", seconds)
        report = checker.check(build)
        assert (report.correct, report.checked) == (True, checked), report.message
        assert not checker.check(wrong).correct
    second = Checker(alone(payload.program, broken.dispatch), cpu())
    assert check_kernel(second, build.kernels[1]).correct
    assert not check_kernel(second, broken).correct


def test_the_tolerance_does_not_grow_along_a_deep_chain():
    layer = """
        %s{1} = linalg.matmul ins(%x{0}, %w : !H, !H) outs(%zero : !H) -> !H
        %x{1} = linalg.tanh ins(%s{1} : !H) outs(%zero : !H) -> !H"""
    text = f"""!H = tensor<32x32xf16>
        func.func @f(%x0: !H, %w: !H) -> !H {{
          %zero = arith.constant dense<0.0> : !H
          {"".join(layer.format(i, i + 1) for i in range(30))}
          return %x30 : !H
        }}"""
    payload = payload_from_text(text.encode(), "deep.mlir")
    report = Checker(payload, cpu()).check(build_of(payload))
    assert report.correct and report.max_error < 2**-8 and "as large as" not in report.message


def test_a_chain_through_a_memref_is_checked_by_running_it():
    text = """!H = memref<32x32xf16>
        func.func @f(%a: !H, %b: !H, %c: memref<32x32xf32>) {
          %t = memref.alloc() : !H
          %zero = arith.constant 0.0 : f16
          linalg.fill ins(%zero : f16) outs(%t : !H)
          linalg.matmul ins(%a, %b : !H, !H) outs(%t : !H)
          linalg.matmul ins(%t, %b : !H, !H) outs(%c : memref<32x32xf32>)
          return
        }"""
    payload = payload_from_text(text.encode(), "m.mlir")
    checker, build = Checker(payload, cpu()), build_of(payload)
    assert checker.check(build).correct
    first, second = build.kernels
    assert not checker.check(replace(build, kernels=(without_last_call(first), second))).correct


def test_a_misread_module_is_caught():
    """The reference comes from the module, so a fault of the reader shows."""
    text = (CASES / "pytorch" / "linear_relu.mlir").read_bytes()
    payload = payload_from_text(text, "m.mlir")
    misread = payload_from_text(text.replace(b"cmpf ugt", b"cmpf ult"), "m.mlir")
    checker = Checker(replace(payload, program=misread.program), cpu())
    assert not checker.check(build_of(misread)).correct


def test_what_cannot_fit_is_refused_at_once(monkeypatch):
    with pytest.raises(InputError, match=r"buffer c takes 4096\.0 GiB"):
        Checker(load_payload(Matmul(2**20, 2**20, 32)), cpu())
    monkeypatch.setattr(memory, "free_host_memory", lambda: 2**27)
    with pytest.raises(InputError, match=r"0\.1 GiB is free"):
        Session(cpu(), program_of(Matmul(8192, 8192, 32)))


def test_timing_takes_turns_from_a_cold_cache_on_random_data(checker, kernel, monkeypatch):
    import pyopencl as cl

    session, order = checker.session, []
    whole = session.load(kernel)
    part = replace(whole, launch=replace(whole.launch, global_size=whole.launch.local_size))
    enqueue = cl.enqueue_nd_range_kernel

    def recording(queue, handle, size, *rest):
        order.append({whole.launch.global_size: "W", part.launch.global_size: "p"}.get(size, "-"))
        return enqueue(queue, handle, size, *rest)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", recording)
    timings = time_kernels(session, [whole, part], repeats=3, warm_up=1e-9)
    assert "".join(order) == "Wp" + "Wp" + "-W-p" + "-p-W" + "-W-p"
    for timing in timings:
        assert len(timing.samples) == 3 and timing.seconds == sorted(timing.samples)[1] > 0
    assert len(np.unique(session.download(["a"])["a"])) > 1000
    assert check_kernel(checker, kernel).correct
