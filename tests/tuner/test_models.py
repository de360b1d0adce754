"""Tuning many kernels: their shares, what the database already holds, and where to start."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import optuna
import pytest
import yaml
from graphs import each, matmul
from support import CASES, cli

import xeschedule as xs
from xeschedule.codegen.native import ocloc_version
from xeschedule.driver.given import given_for
from xeschedule.driver.jobs import read_job
from xeschedule.driver.loading import load_payload
from xeschedule.kinds.matmul.knobs import KNOBS
from xeschedule.kinds.registry import KINDS
from xeschedule.params.keys import switched_off
from xeschedule.params.ranges import stand_in
from xeschedule.params.record import Params
from xeschedule.params.request import Request
from xeschedule.payloads.graph import Graph
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.indices import Symbol
from xeschedule.targets import TARGETS
from xeschedule.tuner import campaign
from xeschedule.tuner.api import tune_programs
from xeschedule.tuner.backends.estimated import ModelEvaluator, counted_seconds
from xeschedule.tuner.backends.evaluator import Evaluator
from xeschedule.tuner.records import timed
from xeschedule.tuner.reports.summary import closing_table
from xeschedule.tuner.studies.storage import Database

RELEASE = CASES / "release_0221c60"
OFF = switched_off(KNOBS)
SMALL = xs.Matmul(32, 64, 64)


@pytest.fixture(autouse=True)
def evaluated(monkeypatch, tmp_path):
    """The model backend prices candidates without compiling them, and lists them here."""
    calls = []

    def evaluate(self, params):
        calls.append((self.subject, params))
        return timed(self.subject, counted_seconds(self.subject, params, {}))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ModelEvaluator, "evaluate", evaluate)
    monkeypatch.setattr(ModelEvaluator, "confirm", Evaluator.confirm)
    return calls


def tune(*words):
    """In memory, which is far quicker, unless a study is named."""
    with pytest.MonkeyPatch.context() as patch:
        if "--study" not in words:
            patch.setattr(campaign, "Database", lambda place: Database(None))
        done = cli("tune", "--backend", "model", "--workers", 1, "--json", *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def write_job(*problems):
    Path("job.yaml").write_text(yaml.safe_dump(list(problems)))
    return "job.yaml"


def test_no_candidate_is_evaluated_twice_when_pins_or_the_space_change(evaluated):
    options = {"backend": "model", "study": "s.db", "trials": 3, "workers": 1}
    first = xs.tune(SMALL, **options)
    pins = {"auto_k": first.best.params["auto_k"]}
    pinned = xs.tune(SMALL, params=pins, **options)
    assert first.best in pinned.trials
    assert {trial.params["auto_k"] for trial in pinned.trials} == {pins["auto_k"]}
    xs.tune(SMALL, params={"auto_grf": 128}, **options)
    assert len(xs.tune(SMALL, search_group_m=True, **options).trials) == len(evaluated)
    late = xs.tune(SMALL, params={"auto_nb_prefetch": 0}, **options | {"timeout": 1e-9})
    assert late.main.default is not None
    assert len({params for _, params in evaluated}) == len(evaluated) > 3


def test_given_parameters_are_tried_after_the_default_and_pin_nothing(tmp_path):
    words = (*SMALL.flags(), "--trials", 4, "--study", "s.db")
    (tmp_path / "seed.yaml").write_text("auto_wg_d1: 48\n")
    starts = ("--start-from", "auto_k=16,auto_nb_prefetch=7", "--start-from", "seed.yaml")
    result = tune(*words, *starts)
    default, one, two, free = (trial["params"] for trial in result["trials"])
    assert default == result["default"]["params"]
    assert (one["auto_k"], one["auto_nb_prefetch"], two["auto_wg_d1"]) == (16, 7, 48)
    assert free["auto_nb_prefetch"] != 7
    later = tune(*words, "--start-from", "auto_nb_prefetch=6")["trials"]  # The study is full.
    assert later[:4] == result["trials"]
    assert [trial["params"]["auto_nb_prefetch"] for trial in later[4:]] == [6]


def test_the_largest_share_comes_first_and_gets_the_most_trials(evaluated, monkeypatch, tmp_path):
    monkeypatch.setattr("xeschedule.tuner.campaign.DEFAULT_TRIALS", 6)
    pins = {"params": {"auto_sg_d0": 32, "auto_k": 32}}
    small, large = ({"sizes": [size] * 3, **pins} for size in (64, 2048))
    job = write_job({"name": "small", **small}, {"name": "q", **large}, {"name": "k", **large})
    result = tune("--job", job, "--report", "report.html", "--study", "s.db")
    assert evaluated[0][0].name == "q, k"
    rows = [(p["name"], p["launches"], len(p["trials"])) for p in result["problems"]]
    assert rows == [("small", 1, 2), ("q, k", 2, 6)]
    times = [each["launches"] * each["best"]["seconds"] for each in result["problems"]]
    assert result["total_seconds"]["after"] == pytest.approx(sum(times))
    assert result["share"] == pytest.approx(times[1] / sum(times))
    opening = (tmp_path / "report.html").read_text().partition("<h2>")[0]
    assert opening.index("Total time, estimated") < opening.index("q, k") < opening.index("small:")
    assert f"{result['share']:.1%}" in opening

    study = optuna.load_study(study_name=result["study"], storage="sqlite:///s.db")
    assert study.study_name.startswith("q, k: 2048x2048x2048")
    assert study.metric_names == ["seconds, estimated"]
    assert study.trials[result["best"]["number"]].value == result["best"]["seconds"]


def test_a_job_takes_lists_of_sizes_and_compiles_into_folders(tmp_path):
    job = write_job(
        {"name": "../up", "sizes": [[1, 16], 32, 32]},
        {"name": "../UP m=1", "m": 8, "n": 32, "k": 32, "params": {"auto_k": 16}},
    )
    entries = read_job(tmp_path / job).entries
    assert [each.name for each in entries] == ["../up m=1", "../up m=16", "../UP m=1"]
    best = [
        p["best"]["params"] for p in tune("--job", job, "--trials", 2, "-o", "t.yaml")["problems"]
    ]
    assert cli("compile", "--job", job, "--params", "t.yaml", "-o", "out").returncode == 0
    for name, m, params in zip(("up_m1", "up_m16", "UP_m1_2"), (1, 16, 8), best, strict=True):
        launch = json.loads((tmp_path / "out" / name / "launch.json").read_text())
        assert launch["kernels"][0]["params"] == params
        assert f"[{m}, 32]" in json.dumps(launch["buffers"])


def test_the_releases_studies_go_on_with_every_trial(evaluated, tmp_path):
    shutil.copy(RELEASE / "study.db", tmp_path)

    def old_studies():
        storage = "sqlite:///study.db"
        names = optuna.get_all_study_names(storage)[:4]
        return [optuna.load_study(study_name=name, storage=storage).trials for name in names]

    with closing(sqlite3.connect("study.db")) as connection, connection:  # as if made here
        query = "UPDATE study_user_attributes SET value_json = ? WHERE key = 'ocloc'"
        connection.execute(query, [json.dumps(ocloc_version())])
    before = old_studies()
    for _ in range(2):
        problems = tune("--job", RELEASE / "job.yaml", "--study", "study.db")["problems"]
        matmuls = [each for each in problems if each["kind"] == "matmul"]
        for old, new in zip(before, matmuls, strict=True):
            assert [t["tflops"] for t in new["trials"][:3]] == [t.value for t in old]
            assert [t["params"] for t in new["trials"][:3]] == [OFF | t.params for t in old]
    assert old_studies() == before
    assert not {params for _, params in evaluated} & {Params(OFF | t.params) for t in before[0]}

    other = (RELEASE / "two_layers.mlir").read_text().replace("dense<0.5>", "dense<0.25>")
    (tmp_path / "other.mlir").write_text(other)
    assert (
        len(tune("other.mlir", "--study", "study.db", "--trials", 1)["problems"][-1]["trials"]) == 1
    )


@pytest.mark.parametrize("flags", [(), ("--transpose-a",), ("--transpose-b",)])
def test_a_search_for_a_table_tries_only_what_lighthouse_lowers(tmp_path, flags):
    words = ("--sizes", 1024, 8192, 1024, "--target", "b70", *flags)
    result = tune(*words, "--trials", 5, "-o", "table.json")
    for p in (Params(trial["params"]) for trial in result["trials"]):
        assert 1024 % p.wg_d0 == 8192 % p.wg_d1 == 1024 % p.k == 0
        assert (p.grf, p.group_m, p.split_k, p.barrier, p.keep_descriptors) == (256, 1, 1, 0, 0)
    (row,) = json.loads((tmp_path / "table.json").read_text())
    assert min(row["prefetch_a_m"], row["prefetch_b_k"]) >= 8
    assert min(row["prefetch_a_k"], row["prefetch_b_n"]) >= 16
    assert [row["transpose_a"], row["transpose_b"]] == [f"--transpose-{x}" in flags for x in "ab"]
    spec = (
        load_payload(
            xs.Matmul(
                1024, 8192, 1024, transpose_a=row["transpose_a"], transpose_b=row["transpose_b"]
            )
        )
        .program.dispatches[0]
        .spec
    )
    read = given_for(spec, TARGETS["b70"], Request.of("table.json")).values
    assert read.items() <= result["best"]["params"].items()


def test_a_table_never_gets_a_row_that_lighthouse_cannot_lower(tmp_path):
    done = cli("tune", "--sizes", 77, 64, 64, "--backend", "model", "-o", "table.json")
    assert (done.returncode, "lighthouse cannot lower" in done.stderr) == (2, True)
    with pytest.raises(xs.InputError, match="lighthouse=True"):
        xs.tune(SMALL, backend="model", trials=1, params={"auto_grf": 128}).save("table.json")
    assert list(tmp_path.glob("*.json")) == []


def test_problems_that_share_a_row_leave_it_to_the_slower(tmp_path):
    job = write_job({"sizes": [64] * 3, "accumulate": False}, {"name": "slow", "sizes": [64] * 3})
    done = cli("tune", "--job", job, "--backend", "model", "--trials", 1, "-o", "table.json")
    assert "shares its entry with the slower slow" in done.stderr
    assert len(json.loads((tmp_path / "table.json").read_text())) == 1


def test_programs_with_symbols_are_tuned_into_one_file_for_each_range_seen(tmp_path):
    rows = Symbol("rows", 1, 4096)

    def linear(with_square):
        graph = Graph("f")
        x = graph.argument(Buffer("x", (rows, 64), "f16"))
        results = [matmul(x, graph.argument(Buffer("w", (64, 32), "f16")))]
        if with_square:
            results.append(each("mulf", x, x))
        for number, node in enumerate(results):
            graph.result(Buffer(f"y{number}", node.shape, node.dtype), node)
        return partition(graph, KINDS)

    one, two = linear(False), linear(True)
    runs = [(one, {rows: 1}, 10), (one, {rows: 20}, 1), (two, {rows: 30}, 2)]
    result = tune_programs(runs, "t.yaml", backend="model", trials=2, workers=1)
    found = {(p.subject.kind.name, p.subject.launches): p for p in result.problems}
    assert found.keys() == {("matmul", 10), ("matmul", 3), ("generic", 2)}
    assert found["generic", 2].best.tflops is None
    assert " us, estimated" in closing_table(result)

    request, target = Request.of("t.yaml"), TARGETS["b580"]
    for dispatch in two.dispatches:
        kind = dispatch.spec.kind
        tuned = found[kind, 3 if kind == "matmul" else 2]
        assert tuned.subject.program.buffers["x"].shape == (32, 64)
        given = given_for(stand_in(dispatch, {rows: 9}), target, request)
        assert (given.values, set(given.origins.values())) == (tuned.best.params, {"tuned"})
        assert not given_for(stand_in(dispatch, {rows: 33}), target, request).values
