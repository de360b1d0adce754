"""The GPU backend, on stand-ins, on the CPU device and on the real driver; the model backend."""

import json
import shlex
import signal
from contextlib import ExitStack, closing

import no_card
import pytest
from support import cli, missing
from tuner_fakes import FakeCompiler, FakeDevice, FakeRunner, Saboteur, subject_of

from xeschedule.errors import MissingToolError, XeScheduleError
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.params.record import Params
from xeschedule.params.space import Space
from xeschedule.runtime.devices import find_devices
from xeschedule.tuner.backends import choice, estimated
from xeschedule.tuner.backends.estimated import ModelEvaluator, counted_seconds
from xeschedule.tuner.backends.evaluator import Crew, Evaluator
from xeschedule.tuner.backends.measured import DeviceEvaluator
from xeschedule.tuner.campaign import tune_one
from xeschedule.tuner.records import Trial
from xeschedule.tuner.reports.summary import headline
from xeschedule.tuner.results import TuneResult
from xeschedule.tuner.settings import Settings
from xeschedule.tuner.studies.storage import Database

SUBJECT = subject_of(Matmul(64, 64, 128, bias=True))
BASE = SUBJECT.complete(
    {"auto_wg_d0": 32, "auto_wg_d1": 32, "auto_k": 32, "auto_split_k": 1, "auto_nb_prefetch": 0}
)


class FakeCrew(Crew):
    compiler, runner = FakeCompiler, FakeRunner


class SabotagedCrew(Crew):
    compiler = Saboteur


@pytest.fixture(scope="module")
def crew():
    """Real workers, which start once for all these tests."""
    cpu = find_devices("cpu") or missing("the CPU device is missing")
    with closing(SabotagedCrew(1, cpu)) as crew:
        yield crew


@pytest.fixture
def fake():
    """Makes evaluators on stand-ins. Those on the same devices share their workers."""
    crews = {}

    def make(*devices, jobs=1, deadline=60):
        if devices not in crews:
            crews[devices] = stack.enter_context(closing(FakeCrew(jobs, devices)))
        return DeviceEvaluator(SUBJECT, Settings(deadline=deadline), crews[devices])

    with ExitStack() as stack:
        yield make


def at_depth(depth):
    return Params({**BASE, "auto_nb_prefetch": depth, "auto_nb_prefetch_b": depth})


def over(depths, evaluator):
    """Narrow an evaluator to these prefetch distances, of which the first is the default."""
    points = list(map(at_depth, depths))
    evaluator.default, evaluator.space = points[0], lambda: Space.of(tuple(BASE), points)
    return evaluator


def run(evaluator, size=None, study=None):
    with closing(Database(study)) as database:
        return tune_one(evaluator, database, size)


def outcomes(result):
    return {trial.params.nb_prefetch: trial.outcome for trial in result.trials}


def timed(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def test_every_mishap_is_recorded_and_luck_does_not_win(fake, tmp_path):
    log = tmp_path / "log"
    result = run(over(range(9), fake(FakeDevice(0, log), FakeDevice(1, log), jobs=2, deadline=2)))
    mishaps = ["build-error", "spill", "wrong-result", "crash", "timeout"]
    assert outcomes(result) == dict(enumerate(["ok", *mishaps, "ok", "ok", "ok"]))
    assert all(bool(trial.reproduce) != (trial.outcome == "ok") for trial in result.trials)

    *alone, (_, final) = timed(log)
    assert sorted(depth for _, (depth,) in alone) in ([0, 6, 8], [0, 7, 8])
    assert sorted(path.name for path in tmp_path.glob("log.*")) == ["log.0", "log.1"]
    assert sorted(final) in ([0, 6, 8], [0, 7, 8])
    assert max(result.trials, key=lambda trial: -trial.seconds).params.nb_prefetch == 8
    assert result.best == result.default


def test_a_binary_timed_in_an_earlier_run_is_not_timed_again(fake, tmp_path):
    log = tmp_path / "log"
    for size in (1, 2):
        result = run(over([6, 7], fake(FakeDevice(0, log))), size, tmp_path / "s")
    assert outcomes(result) == {6: "ok", 7: "ok"}
    assert timed(log) == [[0, [6]]]


def test_the_default_races_even_if_a_peer_has_not_finished_it(fake, tmp_path):
    evaluator = over([0], fake(FakeDevice(0, tmp_path / "log")))
    other = Trial("ok", 1e-15, binary="other", number=1, params=at_depth(7))
    assert evaluator.confirm([other], None).ranking[0].params == evaluator.default


def test_a_worker_ended_from_outside_blames_no_candidate(fake, tmp_path):
    signals = (signal.SIGTERM, signal.SIGINT, signal.SIGTERM, signal.SIGTERM)
    device = FakeDevice(0, tmp_path / "log", signals=signals)
    first, second = (run(over([0], fake(device)), 1, tmp_path / "s") for _ in "ab")
    assert not first.trials
    assert "ended from outside" in first.complaint
    assert outcomes(second) == {0: "ok"}


def test_a_default_that_crashed_is_tried_again_or_said_not_to_run(fake, tmp_path):
    device = FakeDevice(0, tmp_path / "log", signals=(signal.SIGKILL,))
    result = run(over([0, 7], fake(device)))
    assert (result.best, len(result.ranking)) == (result.default, 2)
    assert outcomes(result) == {0: "ok", 7: "ok"}
    result = run(over([1, 7], fake(device)))
    assert "The default cannot run (build-error)" in result.remark


def test_a_job_goes_on_past_an_error_and_delivers_the_rest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(choice, "matching_gpus", lambda _: [FakeDevice(0, tmp_path / "log")])
    monkeypatch.setattr(choice, "Crew", FakeCrew)
    (tmp_path / "job.yaml").write_text("- sizes: [8192, 64, 64]\n- sizes: [64, 64, 64]")
    words = ("--target", "b580", "--set", "auto_nb_prefetch=0", "--trials", 1, "--json")
    done = cli("tune", "--job", "job.yaml", *words, "-o", "best.yaml", "--report", "report.html")
    assert done.returncode == 2
    large, small = json.loads(done.stdout)["problems"]
    assert (bool(large["error"]), small["error"], small["best"]["outcome"]) == (True, None, "ok")
    assert "m: 64" in (tmp_path / "best.yaml").read_text()
    for text in (done.stderr, (tmp_path / "report.html").read_text()):
        assert "too large for the device" in text


def test_pins_that_are_slower_than_no_tuning_are_said_to_be(monkeypatch, crew):
    monkeypatch.setattr(ModelEvaluator, "confirm", Evaluator.confirm)
    pins = {"auto_wg_d0": 256, "auto_wg_d1": 256}
    subjects = (subject_of(Matmul(512, 512, 512), each) for each in ({}, pins))
    plain, pinned = (run(ModelEvaluator(each, Settings(), crew), 1) for each in subjects)
    assert pinned.best.tflops < pinned.unpinned.tflops == plain.best.tflops
    assert headline(pinned).endswith("the pins make it slower than no tuning")
    assert headline(plain).endswith("; the default was not beaten")


def test_group_m_is_searched_only_on_request():
    crew = FakeCrew(1, [FakeDevice(0, None)])
    evaluators = [
        DeviceEvaluator(
            subject_of(Matmul(256, 256, 64), pins), Settings(search_group_m=asked), crew
        )
        for asked, pins in ((False, {}), (True, {}), (True, {"auto_group_m": 3}))
    ]
    plain, wide, held = (each.space() for each in evaluators)
    assert [set(s.columns["group_m"]) for s in (plain, wide, held)] == [{1}, {1, 2, 4, 8}, {3}]
    assert len(set(map(bytes, wide.table))) == len(wide) <= len(plain) + 30_000
    assert evaluators[0].key == evaluators[1].key  # so they share a study
    assert len(evaluators[0].with_stored(plain, wide[-5:])) == len(plain)


def test_when_nothing_works_the_causes_are_counted(fake, tmp_path):
    device = FakeDevice(0, tmp_path / "log", broken=True)
    result = TuneResult((run(over([0, 2, 3], fake(device))),))
    with pytest.raises(XeScheduleError, match=r"2 wrong-result, 1 spill\n.*\n +xeschedule run"):
        _ = result.best


def test_the_timing_loop_runs_on_the_cpu_device(crew):
    result = run(over([0, 1, 2], DeviceEvaluator(SUBJECT, Settings(), crew)))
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


def test_a_wrong_winner_gives_way_to_the_next(crew, tmp_path):
    for _ in range(2):  # The study remembers it.
        result = run(
            over([0, 1], ModelEvaluator(SUBJECT, Settings(), crew)), study=tmp_path / "s.db"
        )
        assert outcomes(result) == {0: "ok", 1: "wrong-result"}
        assert result.best.params.nb_prefetch == 0


def test_ocloc_finds_spills_and_a_missing_cpu_device_is_said(ocloc, monkeypatch, crew):
    def select_device(kind):
        raise MissingToolError("the CPU device is not installed")

    monkeypatch.setattr(estimated, "select_device", select_device)
    subject = subject_of(Matmul(256, 256, 4096))
    evaluator = ModelEvaluator(subject, Settings(), crew)
    large = {"auto_sg_d0": 64, "auto_sg_d1": 48, "auto_k": 128, "auto_grf": 256}
    points = [evaluator.default, subject.complete(large)]
    evaluator.space = lambda: Space.of(tuple(BASE), points)
    result = run(evaluator)
    assert [trial.outcome for trial in result.trials] == ["ok", "spill"]
    shown = cli(*shlex.split(result.trials[1].reproduce)[1:], "--json")
    assert json.loads(shown.stdout)["native"]["scratch_bytes"] > 0
    counted = result.best.counted
    assert counted["messages_per_dpas"] > 0
    chatty = {**counted, "messages_per_dpas": 2 * counted["messages_per_dpas"]}
    assert counted_seconds(subject, points[0], chatty) > result.best.seconds
    assert "not checked: the CPU device is not installed" in result.remark
