"""`run`, `doctor`, the Python call, and Intel's GPU driver."""

import json
import os
import pickle
import subprocess
from dataclasses import replace

import ml_dtypes
import no_card
import numpy as np
import pytest
from runtime_support import SMALL_FLAGS, compiled, cpu
from support import CASES, cli, cli_process

from xeschedule.codegen import compiler
from xeschedule.errors import InputError, MissingToolError
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.runtime import devices
from xeschedule.runtime.call import CompiledKernel
from xeschedule.runtime.session import Session
from xeschedule.targets import TARGETS
from xeschedule.verify import check, timing

RUN = ["run", "--device", "cpu", *SMALL_FLAGS]
TINY = ["--sizes", 8, 10, 36, "--no-accumulate"]
A, B = np.ones((8, 36), "f4"), np.ones((36, 10), "f4")


@pytest.fixture
def no_devices(monkeypatch):
    monkeypatch.setattr(devices, "_handles", list)
    monkeypatch.setattr(devices, "installed_cards", list)
    monkeypatch.setattr(devices, "_cpu_library", lambda: None)


def test_run_reports_in_json():
    cpu()
    done = cli(*RUN, "--sizes", 64, 40, 64, "--bias", "--relu", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert [result[key] for key in ("correct", "device", "checked", "tflops")] == [
        *(True, "cpu", "all", None)
    ]


def test_run_exits_1_on_a_wrong_result(monkeypatch):
    cpu()
    _, other = compiled(Matmul(8, 10, 36, accumulate=False, activation="relu"))
    monkeypatch.setattr(compiler, "build_program", lambda *_: other)
    done = cli(*RUN, *TINY, "--json")
    assert done.returncode == 1 and "elements are wrong" in done.stderr
    assert json.loads(done.stdout)["correct"] is False


def test_run_takes_a_recording_and_writes_the_output(tmp_path):
    cpu()
    model, output = CASES / "pytorch" / "mlp_bf16.mlir", tmp_path / "out"
    done = cli(*RUN, model, "--inputs", model.with_suffix(".npz"), "--output", output)
    assert done.returncode == 0 and "result   correct" in done.stdout
    assert "result0" in done.stderr and "not used" in done.stderr
    got, want = np.load(output)["result0"], np.load(model.with_suffix(".npz"))["result0"]
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, want, rtol=2**-6, atol=2**-5 * abs(want).mean())


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ({"a": A}, "array b is missing: give f16 of shape (36, 10)"),
        ({"a": A, "bb": B}, "did you mean b?"),
        ({"a": A, "b": B.T}, "b must have shape (36, 10), not (10, 36)"),
        ({"a": A, "b": B.astype(object)}, "pickled"),
        ({"a": A, "b": B.astype(complex)}, "real numbers"),
        ({"a": A, "b": B.astype(str)}, "real numbers"),
        ({"a": A, "b": B * 1e6}, "too large for f16"),
        (b"", "not an .npz file"),
        (pickle.dumps({}), "not an .npz file"),
        (None, "cannot read"),
    ],
)
def test_bad_inputs_are_refused(tmp_path, no_devices, arrays, complaint):
    path = tmp_path / "in.npz"
    if isinstance(arrays, dict):
        np.savez(path, **arrays)
    elif arrays is not None:
        path.write_bytes(arrays)
    done = cli(*RUN, *TINY, "--inputs", path)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_a_bad_output_is_refused_before_anything_runs(tmp_path, no_devices):
    np.savez(inputs := tmp_path / "in.npz", a=A, b=B)
    for output in (inputs, tmp_path, tmp_path / "absent" / "out.npz"):
        done = cli(*RUN, *TINY, "--inputs", inputs, "--output", output)
        assert done.returncode == 2 and "--output" in done.stderr
    assert sorted(np.load(inputs)) == ["a", "b"]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ([], '".[cpu]"'),
        (["--device", "cpu"], '".[cpu]"'),
        (["--device", "gpu"], "intel-opencl-icd"),
    ],
)
def test_a_missing_device_exits_3(no_devices, words, advice):
    done = cli("run", *TINY, *words)
    assert done.returncode == 3 and advice in done.stderr


def test_the_gpu_is_preferred_and_a_mismatch_is_told(monkeypatch):
    from xeschedule.cli.run import _mismatch

    b580, b70 = (devices.Device("gpu", 0, "Arc", "1", TARGETS[n], 1, None) for n in ("b580", "b70"))
    found = {"gpu": [b580, b70], "cpu": [replace(b580, kind="cpu", target=None)]}
    monkeypatch.setattr(devices, "find_devices", found.get)
    assert devices.select_device() is b580
    assert devices.select_device(None, b70.target) is b70
    assert devices.select_device("gpu", TARGETS["pvc"]) is b580
    assert _mismatch(b70, b70.target) is None
    assert "is a b70, but the kernel is made for b580" in _mismatch(b70, b580.target)
    assert "not a known target" in _mismatch(replace(b70, target=None), b580.target)


def test_doctor_with_and_without_the_optional_parts(request, monkeypatch, tmp_path):
    name = cpu().name
    assert name in " ".join(cli("doctor").stdout.split())
    request.getfixturevalue("no_devices")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XESCHEDULE_TOOLS", str(tmp_path))
    done = cli("doctor")
    text = " ".join(done.stdout.split())
    assert done.returncode == 0 and max(map(len, done.stdout.splitlines())) <= 80
    for advice in ('pip install ".[cpu]"', "intel-opencl-icd", "fetch_tools.py"):
        assert advice in text


def test_the_call_takes_any_layout_and_changes_no_argument():
    problem = Matmul(33, 10, 36, dtype="bf16", bias=True)
    kernel, rng = CompiledKernel(compiled(problem)[1], cpu()), np.random.default_rng(0)
    a = rng.integers(-4, 5, (36, 33)).astype(ml_dtypes.bfloat16).T
    b, bias = rng.integers(-4, 5, (36, 20))[::-1, ::2], np.arange(10.0)
    c = np.ones((33, 10), "f4")
    first = kernel(a=a, b=b, bias=bias, c=c)
    second = kernel(a, -b, bias.tolist(), c=c)
    np.testing.assert_array_equal(first, a.astype("f4") @ b + bias + 1)
    np.testing.assert_array_equal(second, a.astype("f4") @ -b + bias + 1)
    assert first.dtype == np.float32 and (c == 1).all()
    with pytest.warns(UserWarning, match="values of b were rounded from float64 to bf16"):
        kernel(a, b + 0.1, bias, c)
    for arrays, named, complaint in [
        ((a, b, bias), {}, "c is missing"),
        ((a, b, bias, c, c), {}, "5 arrays"),
        ((a, b, bias, c), {"a": a}, "both by position and by name"),
        ((a, b, bias), {"C": c}, "unknown array"),
        ((a, b, [[1], []], c), {}, "bias is not an array"),
    ]:
        with pytest.raises(InputError, match=complaint):
            kernel(*arrays, **named)


def test_only_the_call_needs_a_device_and_it_needs_no_output(request):
    _, build = compiled(Matmul(8, 10, 36, accumulate=False, activation="relu"))
    assert (CompiledKernel(build, cpu())(A, B) == 36).all()
    request.getfixturevalue("no_devices")
    kernel = CompiledKernel(build)
    assert kernel.params["auto_k"] == 16 and kernel.spirv.startswith(b"\x03\x02\x23\x07")
    with pytest.raises(MissingToolError):
        kernel(A, B)


ON_THE_DRIVER = """
import json, os, pickle, sys
import pyopencl as cl
from xeschedule.verify.check import Checker
from xeschedule.runtime.devices import find_devices, select_device

payload, build = pickle.load(sys.stdin.buffer)
device = select_device()
checker = Checker(payload, device)
session = checker.session
loaded = session.load(build.kernels[0])
# With no card, the driver waits for ever on whatever it submits. So hold the queue back.
cl.enqueue_barrier(session.queue, wait_for=[gate := cl.UserEvent(session.context)])
[event] = session.enqueue(loaded)
facts = [device.kind, device.pci_id >> 8, len(find_devices("cpu")), loaded.scratch_bytes]
print(json.dumps([*facts, event.command_type == cl.command_type.NDRANGE_KERNEL]), flush=True)
os._exit(0)
"""


def test_intels_driver_lists_the_device_builds_the_kernel_and_accepts_the_launch(tmp_path):
    cpu()
    done = subprocess.run(
        [*no_card.python(), "-c", ON_THE_DRIVER],
        input=pickle.dumps(compiled(Matmul(64, 64, 64, bias=True, activation="relu"))),
        env=no_card.environment(),
        cwd=tmp_path,
        capture_output=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == ["gpu", 0xE2, 1, 0, True]


def test_the_cpu_device_needs_no_writable_home(tmp_path):
    cpu()
    (home := tmp_path / "a file").touch()
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
    done = cli_process(*RUN, *TINY, env=environment)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_gpu_runs_everything_and_is_timed(monkeypatch):
    """The CPU stands in for the card: only the session knows."""
    real = cpu()
    gpu = replace(real, kind="gpu", target=TARGETS["b70"])

    class Disguised:
        def __init__(self, device, program):
            self.inner, self.device = Session(real, program), device

        def __getattr__(self, name):
            return getattr(self.inner, name)

    monkeypatch.setattr(devices, "select_device", lambda *_: gpu)
    monkeypatch.setattr(check, "Session", Disguised)
    evict = timing.reader_of(real, 1)
    monkeypatch.setattr(timing, "reader_of", lambda *_: evict)
    monkeypatch.setattr(timing, "flushed_bytes", lambda _: 2**20)
    monkeypatch.setattr(check, "_CPU_SECONDS", 0)
    words = ["run", *SMALL_FLAGS, "--sizes", 64, 64, 64]
    result = json.loads(cli(*words, "--json").stdout)
    assert [result[key] for key in ("correct", "checked", "target")] == [True, "all", "b70"]
    assert result["tflops"] == pytest.approx(2 * 64**3 / result["seconds"] / 1e12)

    monkeypatch.setattr(check, "_HOST_SECONDS", 0)
    done = cli(*words, "--target", "b580")
    assert "on a sample" in done.stdout and "/s (measured" in done.stdout
    assert "the GPU is a b70" in done.stderr
