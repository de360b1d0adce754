"""`bench` on the CPU device, and `calibrate` on synthetic times from known coefficients."""

import json
import re
from dataclasses import replace

import bench_fakes
import pytest
from runtime_support import cpu
from support import cli

import xeschedule as xs
from xeschedule.bench import cases, probes, running
from xeschedule.bench.cases import Case, matrix
from xeschedule.bench.page import render_page
from xeschedule.codegen.native import build_binary
from xeschedule.isolation.workers import Failure
from xeschedule.kinds.matmul.coefficients import FITTED
from xeschedule.kinds.registry import KINDS, kind_of
from xeschedule.params.record import Params
from xeschedule.targets import DEFAULT_TARGET, calibration_file

SMALL = [Case("a", xs.Matmul(8, 16, 32, **cases.PLAIN)), Case("b", xs.Softmax(4, 40))]


class Unheard:
    """A worker that does nothing, so that a case's record is left with its estimate alone."""

    def call(self, *arguments, deadline):
        return "exact"


@pytest.fixture(scope="module")
def records():
    return [running._run(case, Unheard(), DEFAULT_TARGET, False) for case in matrix(False)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return tmp_path


def test_the_matrix_has_every_kind_and_varies_every_knob(records):
    for kind in KINDS:
        own = [each["params"] for each in records if each["kind"] == kind.name]
        assert [key for key in kind.keys if len({each[key] for each in own}) < 2] == []
    quick = [record for record, case in zip(records, matrix(False), strict=True) if case.is_quick]
    assert {each["kind"] for each in quick} == {kind.name for kind in KINDS}


def test_the_cpu_checks_and_writes_no_time_name_or_path(folder, monkeypatch):
    monkeypatch.setattr(cases, "matrix", lambda quick: SMALL)
    done = cli("bench", "--device", cpu().kind, "-o", "out.json")
    assert done.returncode == 0, done.stderr
    result = json.loads(text := (folder / "out.json").read_text())
    assert [(each["outcome"], each.get("seconds")) for each in result["cases"]] == [
        ("ok", None)
    ] * 2
    assert "Nothing was timed" in (page := (folder / "out.html").read_text())
    assert str(folder) not in text + page
    refused = cli("calibrate", "out.json")
    assert (refused.returncode, "holds no GPU times" in refused.stderr) == (2, True)


def test_a_crash_is_one_case_and_its_message_is_anonymous(monkeypatch):
    monkeypatch.setattr(running, "Bencher", bench_fakes.Troubled)
    crashed, after = running.run_cases(SMALL, cpu(), DEFAULT_TARGET, print)["cases"]
    assert (crashed["outcome"], after["outcome"]) == ("crash", "ok")
    assert "in PATH of NAME" in crashed["message"]


def test_the_timing_code_runs_on_the_cpu_and_fills_the_page():
    class InProcess(running.Bencher):
        def call(self, method, *arguments, deadline):
            if method == "rival":
                raise Failure("crash", "PyTorch's own")
            return getattr(self, method)(*arguments)

    worker = InProcess(cpu(), DEFAULT_TARGET)
    record, measured = running._run(SMALL[0], worker, DEFAULT_TARGET, True), worker.probe()
    assert record["outcome"] == "ok" and 0 < record["seconds"] < 1 and record["queued_seconds"] < 1
    assert all(0 < value < 1e4 for value in measured.values())
    result = running.run_cases([], cpu(), DEFAULT_TARGET, print)
    result["device"] |= {"kind": "gpu", "name": "<b>"}
    page = render_page(result | {"cases": [record], "measured": measured}).decode()
    assert "of the measured peak" in page and "&lt;b&gt;" in page


def test_intels_compiler_takes_the_probe(ocloc):
    assert build_binary(probes.SOURCE, "", DEFAULT_TARGET).startswith(b"\x7fELF")


def synthetic(records, target):
    """A file as bench writes it on a B580. No device gave its times: they are the model's own."""
    timed = []
    for record, case in zip(records, matrix(False), strict=True):
        if record["kind"] == "matmul" and record["group"] in ("sizes", "knobs"):
            spec, params = case.payload().program.dispatches[0].spec, Params(record["params"])
            seconds = kind_of(spec).estimate(spec, params, target, 0).seconds
            timed.append(record | {"seconds": seconds, "spill_bytes": 0})
    device = {"kind": "gpu", "name": "synthetic", "target": "b580"}
    return {"format": 1, "command": "bench", "device": device, "measured": None, "cases": timed}


def test_calibration_recovers_known_coefficients_and_explain_says_so(records, folder):
    truth = DEFAULT_TARGET.calibrated(replace(FITTED, sustained_bandwidth=0.6, sustained_clock=0.7))
    (folder / "synthetic.json").write_text(json.dumps(synthetic(records, truth)))
    problem = xs.Matmul(1, 8192, 8192, transpose_b=True)
    before, done = xs.estimate(problem).seconds, cli("calibrate", "synthetic.json")
    errors = [float(each) for each in re.findall(r"([\d.]+)% (?:before|after)", done.stdout)]
    assert errors[0] > 20 and errors[1] < 3, done.stdout + done.stderr
    assert xs.estimate(problem).seconds == pytest.approx(
        before * FITTED.sustained_bandwidth / 0.6, 0.05
    )
    assert "calibration" in cli("explain", "--sizes", 8, 16, 32).stdout
    assert "calibration" not in cli("explain", "--sizes", 8, 16, 32, "--target", "b70").stdout
    calibration_file("b580").write_text("{")
    assert "delete it" in cli("explain", "--sizes", 8, 16, 32).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "upgrade xeschedule"),
        ({"command": "run"}, "no GPU times"),
        ({"cases": [{"outcome": "ok", "seconds": -1}]}, "no GPU times"),
        ({"device": {"kind": "gpu", "target": None}}, "none of the targets"),
    ],
)
def test_a_file_that_cannot_calibrate_is_refused(records, folder, change, message):
    (folder / "synthetic.json").write_text(json.dumps(synthetic(records, DEFAULT_TARGET) | change))
    done = cli("calibrate", "synthetic.json")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not (folder / "config").exists()
