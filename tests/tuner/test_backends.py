"""The GPU backend, on stand-ins, on the CPU device and on the real driver; the model backend."""

import json
import shlex
import signal
from contextlib import closing
from dataclasses import replace

import no_card
import pytest
from support import cli, missing
from tuner_fakes import FakeCompiler, FakeDevice, FakeRunner, Saboteur
from xeschedule.tuner.estimated import ModelEvaluator, counted_estimate
from xeschedule.tuner.evaluator import Evaluator, Subject
from xeschedule.tuner.measured import DeviceEvaluator
from xeschedule.tuner.storage import Database
from xeschedule.tuner.summary import headline

from xeschedule.driver.loading import load_payload
from xeschedule.errors import MissingToolError, XeScheduleError
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.space import Space
from xeschedule.runtime.devices import find_devices
from xeschedule.targets import TARGETS
from xeschedule.tuner import backends, estimated
from xeschedule.tuner.api import tune_one
from xeschedule.tuner.records import Trial, TuneResult

PROBLEM, B580 = Matmul(64, 64, 128, bias=True), TARGETS["b580"]
SUBJECT = Subject("", load_payload(PROBLEM), 0, B580, {})
BASE = choose(PROBLEM, B580, {"auto_wg_d0": 32, "auto_wg_d1": 32, "auto_k": 32})


@pytest.fixture
def cpu():
    return find_devices("cpu") or missing("the CPU device is missing")


def over(depths, evaluator):
    """Narrow an evaluator to these prefetch distances, of which the first is the default."""
    points = [replace(BASE, nb_prefetch=each, nb_prefetch_b=each) for each in depths]
    evaluator.default, evaluator.space = points[0], lambda: Space.of(points)
    return evaluator


def run(evaluator, size=None, study=None):
    with closing(Database(study)) as database:
        return tune_one(evaluator, database, size)


def outcomes(result):
    return {trial.params.nb_prefetch: trial.outcome for trial in result.trials}


class Fake(DeviceEvaluator):
    compiler, runner = FakeCompiler, FakeRunner


class SabotagedDevice(DeviceEvaluator):
    compiler = Saboteur


class SabotagedModel(ModelEvaluator):
    compiler = Saboteur


def timed(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def test_every_mishap_is_recorded_and_luck_does_not_win(tmp_path):
    log = tmp_path / "log"
    result = run(over(range(9), Fake(SUBJECT, [FakeDevice(0, log), FakeDevice(1, log)], 2, 2)))
    mishaps = ["build-error", "spill", "wrong-result", "crash", "timeout"]
    assert outcomes(result) == dict(enumerate(["ok", *mishaps, "ok", "ok", "ok"]))
    assert all(bool(trial.reproduce) != (trial.outcome == "ok") for trial in result.trials)

    *alone, (_, final) = timed(log)
    assert sorted(depth for _, (depth,) in alone) in ([0, 6, 8], [0, 7, 8])
    assert sorted(path.name for path in tmp_path.glob("log.*")) == ["log.0", "log.1"]
    assert sorted(final) in ([0, 6, 8], [0, 7, 8])
    assert max(result.trials, key=lambda trial: trial.speed).params.nb_prefetch == 8
    assert result.best == result.default


def test_a_binary_timed_in_an_earlier_run_is_not_timed_again(tmp_path):
    log = tmp_path / "log"
    for size in (1, 2):
        result = run(over([6, 7], Fake(SUBJECT, [FakeDevice(0, log)], 1, 60)), size, tmp_path / "s")
    assert outcomes(result) == {6: "ok", 7: "ok"}
    assert timed(log) == [[0, [6]]]


def test_the_default_races_even_if_a_peer_has_not_finished_it(tmp_path):
    with closing(over([0], Fake(SUBJECT, [FakeDevice(0, tmp_path / "log")], 1, 60))) as evaluator:
        other = Trial("ok", 1e9, binary="other", number=1, params=replace(BASE, nb_prefetch=7))
        assert evaluator.confirm([other], None).ranking[0].params == evaluator.default


def test_a_worker_ended_from_outside_blames_no_candidate(tmp_path):
    signals = (signal.SIGTERM, signal.SIGINT, signal.SIGTERM, signal.SIGTERM)
    device = FakeDevice(0, tmp_path / "log", signals=signals)
    first, second = (
        run(over([0], Fake(SUBJECT, [device], 1, 60)), 1, tmp_path / "s") for _ in "ab"
    )
    assert not first.trials
    assert "ended from outside" in first.complaint
    assert outcomes(second) == {0: "ok"}


def test_a_default_that_crashed_is_tried_again_or_said_not_to_run(tmp_path):
    device = FakeDevice(0, tmp_path / "log", signals=(signal.SIGKILL,))
    result = run(over([0, 7], Fake(SUBJECT, [device], 1, 60)))
    assert (result.best, len(result.ranking)) == (result.default, 2)
    assert outcomes(result) == {0: "ok", 7: "ok"}
    result = run(over([1, 7], Fake(SUBJECT, [device], 1, 60)))
    assert "The default cannot run (build-error)" in result.remark


def test_a_job_goes_on_past_an_error_and_delivers_the_rest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(backends, "matching_gpus", lambda _: [FakeDevice(0, tmp_path / "log")])
    monkeypatch.setattr("xeschedule.tuner.measured.DeviceEvaluator", Fake)
    (tmp_path / "job.yaml").write_text("- sizes: [8192, 64, 64]\n- sizes: [64, 64, 64]")
    words = ("--target", "b580", "--set", "auto_nb_prefetch=0", "--trials", 1, "--json")
    done = cli("tune", "--job", "job.yaml", *words, "-o", "best.yaml", "--report", "report.html")
    assert done.returncode == 2
    large, small = json.loads(done.stdout)["problems"]
    assert (bool(large["error"]), small["error"], small["best"]["outcome"]) == (True, None, "ok")
    assert "m: 64" in (tmp_path / "best.yaml").read_text()
    for text in (done.stderr, (tmp_path / "report.html").read_text()):
        assert "too large for the device" in text


def test_pins_that_are_slower_than_no_tuning_are_said_to_be(monkeypatch):
    monkeypatch.setattr(ModelEvaluator, "confirm", Evaluator.confirm)
    subject = replace(SUBJECT, payload=load_payload(Matmul(512, 512, 512)))
    pins = {"auto_wg_d0": 256, "auto_wg_d1": 256}
    plain, pinned = (
        run(ModelEvaluator(replace(subject, pinned=p), 1, None), 1) for p in ({}, pins)
    )
    assert pinned.best.tflops < pinned.unpinned_tflops == plain.best.tflops
    assert headline(pinned).endswith("the pins make it slower than no tuning")
    assert headline(plain).endswith("; the default was not beaten")


def test_group_m_is_searched_only_on_request():
    subject = replace(SUBJECT, payload=load_payload(Matmul(256, 256, 64)))
    asked = replace(subject, search_group_m=True)
    pinned = replace(asked, pinned={"auto_group_m": 3})
    plain, wide, held = (
        Fake(s, [FakeDevice(0, None)], 1, 1).space() for s in (subject, asked, pinned)
    )
    assert [set(s.columns["group_m"]) for s in (plain, wide, held)] == [{1}, {1, 2, 4, 8}, {3}]
    assert len(set(map(bytes, wide.table))) == len(wide) <= len(plain) + 30_000
    assert asked.key.keys() - subject.key.keys() == {"search_group_m"}


def test_when_nothing_works_the_causes_are_counted(tmp_path):
    device = FakeDevice(0, tmp_path / "log", broken=True)
    result = TuneResult((run(over([0, 2, 3], Fake(SUBJECT, [device], 1, 60))),))
    with pytest.raises(XeScheduleError, match=r"2 wrong-result, 1 spill\n.*\n +xeschedule run"):
        _ = result.best


def test_the_timing_loop_runs_on_the_cpu_device(cpu):
    result = run(over([0, 1, 2], SabotagedDevice(SUBJECT, cpu, 1, None)))
    assert outcomes(result) == {0: "ok", 1: "wrong-result", 2: "ok"}
    assert result.best.tflops >= result.default.tflops > 0
    assert len(result.ranking) == 2
    assert "timed again" in result.remark
    assert "(CPU)" in result.device
    assert "(CPU)" in result.study

    program, *words = shlex.split(result.failures[0].reproduce)
    assert program == "xeschedule"
    assert "auto_nb_prefetch=1" in words
    assert json.loads(cli(*words, "--json").stdout)["correct"]  # The fault was the saboteur's.


def test_the_real_drivers_endless_launch_is_a_timeout_and_the_search_goes_on(tmp_path):
    words = ["tune", "--sizes", "64", "64", "64", "--trials", "2", "--deadline", "0.5", "--json"]
    done = no_card.run(tmp_path, "-m", "xeschedule", *words, "--workers", "1")
    assert done.returncode == 1, done.stderr
    assert "2 timeout" in done.stderr
    result = json.loads(done.stdout)
    assert (result["source"], result["best"]) == ("measured", None)
    assert all("the launch step" in trial["detail"] for trial in result["trials"])


def test_a_wrong_winner_gives_way_to_the_next(cpu, tmp_path):
    for _ in range(2):  # The study remembers it.
        result = run(over([0, 1], SabotagedModel(SUBJECT, 1, None)), study=tmp_path / "s.db")
        assert outcomes(result) == {0: "ok", 1: "wrong-result"}
        assert result.best.params.nb_prefetch == 0


def test_ocloc_finds_spills_and_a_missing_cpu_device_is_said(ocloc, monkeypatch, tmp_path):
    def select_device(kind):
        raise MissingToolError("the CPU device is not installed")

    monkeypatch.setattr(estimated, "select_device", select_device)
    problem = Matmul(256, 256, 4096)
    evaluator = ModelEvaluator(replace(SUBJECT, payload=load_payload(problem)), 1, None)
    large = {"auto_sg_d0": 64, "auto_sg_d1": 48, "auto_k": 128, "auto_grf": 256}
    points = [evaluator.default, choose(problem, B580, large)]
    evaluator.space = lambda: Space.of(points)
    result = run(evaluator)
    assert [trial.outcome for trial in result.trials] == ["ok", "spill"]
    shown = cli(*shlex.split(result.trials[1].reproduce)[1:], "--json")
    assert json.loads(shown.stdout)["native"]["scratch_bytes"] > 0
    counted = result.best.counted
    assert counted["messages_per_dpas"] > 0
    chatty = {**counted, "messages_per_dpas": 2 * counted["messages_per_dpas"]}
    assert counted_estimate(evaluator.subject, points[0], chatty) < result.best.tflops
    assert "not checked: the CPU device is not installed" in result.remark
