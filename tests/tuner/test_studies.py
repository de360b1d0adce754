"""Studies outlive their processes, and can be shared."""

import json
import math
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
import sqlalchemy
from support import cli, missing
from tuner_fakes import alive, children, start, states, subject_of, wait_for, write_table

from xeschedule.errors import InputError
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.tuner.api import tune
from xeschedule.tuner.records import Evaluation
from xeschedule.tuner.search.sampler import LegalSampler
from xeschedule.tuner.studies import filling
from xeschedule.tuner.studies.storage import Database, parse_place
from xeschedule.tuner.studies.study import Study

PASSWORD = "s3cr3t-w0rd"
SMALL = ("--sizes", 64, 64, 64, "--backend", "model")


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "table.csv")


@pytest.fixture(scope="module")
def server():
    """The folder of the Unix socket of a PostgreSQL server, which listens nowhere else."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    initdb = Path(next(filter(None, found), None) or missing("PostgreSQL is missing")).resolve()
    with tempfile.TemporaryDirectory(prefix="xeschedule-") as name:
        folder, user = Path(name), {}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL will not run as root.
            user = {"user": 65534, "group": 65534, "extra_groups": []}
            for path in (folder, folder / "password"):
                os.chown(path, 65534, 65534)

        def run(program, *words):
            command = [initdb.with_name(program), "-D", "data", *words]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)

        run("initdb", "-U", "tuner", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N")
        run("pg_ctl", "start", "-l", "log", "-o", f"-F -p 5432 -c listen_addresses='' -k {folder}")
        try:
            yield folder
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def url_of(folder, password=PASSWORD):
    return f"postgresql://tuner:{password}@/postgres?host={folder}&port=5432"


@pytest.fixture(params=["sqlite", "postgresql"])
def place(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "odd ?#% name.db"
    return url_of(request.getfixturevalue("server"))


def test_two_processes_fill_one_study(place, table):
    """They race to create it too, and in the first use of the server its tables."""
    words = ("--replay", table, "--trials", 24, "--study", place, "--json")
    processes = [start(*words), start(*words)]
    outputs = [process.communicate(timeout=300) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert PASSWORD not in str(outputs)
    first, second = (json.loads(out)["trials"] for out, _ in outputs)
    assert first == second
    assert [trial["number"] for trial in first] == list(range(24))
    assert len({str(trial["params"]) for trial in first}) == 24


def join(database, key, deadline=0):
    subject = subject_of(Matmul(64, 64, 64), {"auto_wg_d0": 32, "auto_wg_d1": 32, "auto_k": 32})
    space = subject.kind.space(subject.spec, subject.target, subject.pinned)
    study = Study(database, subject, "measured", {"device": "test", **key}, deadline)
    study.sampler = LegalSampler(subject.kind.knobs, space, np.ones(len(space)), space[:1], 0)
    return study


def fill(study, size, evaluate):
    evaluator = SimpleNamespace(
        width=1, default=None, evaluate=evaluate, remember=lambda trials: None
    )
    filling.fill(study, evaluator, size, math.inf, lambda trials: None)
    return study.trials()


def test_a_timeout_is_run_again_under_a_longer_deadline():
    with closing(Database(None)) as database:
        late = fill(join(database, {}, 5), 2, lambda _: Evaluation("timeout", deadline=5))
        same, longer = (
            fill(join(database, {}, each), 2, lambda _: Evaluation("ok", 1.0)) for each in (5, 6)
        )
    assert same == late
    assert [(t.params, t.outcome) for t in longer] == [(t.params, "ok") for t in late]


def test_a_failure_that_follows_an_interruption_is_put_back():
    def evaluate(params):
        signal.raise_signal(signal.SIGTERM)
        return Evaluation("build-error", detail="ocloc was ended too")

    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with closing(Database(None)) as database:
            with pytest.raises(KeyboardInterrupt):
                fill(study := join(database, {}), 1, evaluate)
            assert study.trials() == []
    finally:
        signal.signal(signal.SIGTERM, before)


def test_the_trials_of_plain_optuna_are_ignored(table, tmp_path):
    options = {"replay": table, "study": f"sqlite:///{tmp_path}/s.db"}
    name = tune(Matmul(64, 64, 64), trials=2, **options).main.study
    study = optuna.load_study(study_name=name, storage=options["study"])
    study.ask().suggest_int("auto_k", 16, 64, log=True)
    (told := study.ask()).suggest_categorical("colour", ["red"])
    study.tell(told, 1e9)
    study.enqueue_trial({"auto_k": 32})
    theirs = study.trials[2:]
    result = tune(Matmul(64, 64, 64), trials=4, **options)
    assert [trial.number for trial in result.trials] == [0, 1, 5, 6]
    assert study.trials[2:5] == theirs


@pytest.mark.parametrize("step", ["claim", "_let_go"])
def test_a_lost_server_still_gives_the_best_so_far(server, table, tmp_path, monkeypatch, step):
    """Our server drops its connections, as it does in a restart."""
    real, engine = getattr(Study, step), sqlalchemy.create_engine(parse_place(url_of(server)))
    drop = (
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks "
        "WHERE locktype = 'advisory' AND objid = 0"
    )

    def dropping(study, *arguments):
        if len(study.last_read) == 2:
            study._database.locks.acquire(0)
            with engine.connect() as connection:
                connection.exec_driver_sql(drop)
            engine.dispose()
        return real(study, *arguments)

    monkeypatch.setattr(Study, step, dropping)
    words = ("--sizes", 64, 64, 64 * len(step), "--replay", table, "--study", url_of(server))
    done = cli("tune", *words, "-o", tmp_path / "best.yaml")
    assert done.returncode == 2
    assert "terminating connection" in done.stderr
    assert "rollback" not in done.stderr
    assert "2 of 144 candidates tried" in done.stdout
    assert (tmp_path / "best.yaml").exists()


def test_a_peers_trial_is_left_alone_until_the_peer_is_gone(place):
    with closing(Database(place)) as ours:
        study = join(ours, {"case": "peer"})
        with closing(Database(place)) as theirs:
            held = join(theirs, {"case": "peer"}).claim(2)
            own = study.claim(2)
            assert own.params != held.params
            study.finish(own, Evaluation("ok", 1.0))
            assert (study.claim(2), study.held_by_peers) == (None, 1)
        assert wait_for(lambda: study.claim(2), 10) == held
        study.finish(held, Evaluation("crash", detail="why"))
        assert [(t.outcome, t.detail) for t in study.trials()] == [("crash", "why"), ("ok", "")]


def test_after_kill_9_the_same_command_finishes(tmp_path):
    database = tmp_path / "study.db"
    words = (*SMALL, "--trials", 4, "--workers", 1, "--study", database, "--json")

    def stored():
        (name,) = optuna.get_all_study_names(f"sqlite:///{database}")
        return optuna.load_study(study_name=name, storage=f"sqlite:///{database}").trials

    with start(*words) as process:
        try:
            wait_for(lambda: "COMPLETE" in (now := states(database)) and "RUNNING" in now)
            workers = children(process.pid)
        finally:
            process.kill()
    assert workers
    wait_for(lambda: not any(map(alive, workers)), 10)
    before = stored()
    assert not all(trial.state.is_finished() for trial in before)

    trials = json.loads(cli("tune", *words).stdout)["trials"]
    after = stored()
    assert len({str(trial["params"]) for trial in trials}) == len(after) == 4
    assert all(trial.state.is_finished() for trial in after)
    assert [trial.params for trial in after] == [trial["params"] for trial in trials]
    for old, new in zip(before, after, strict=False):
        assert new == old if old.state.is_finished() else new.params == old.params


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_writes_the_best_so_far(tmp_path, number):
    database, output = tmp_path / "study.db", tmp_path / "best.yaml"

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    words = (*SMALL, "--trials", 500, "--workers", 1, "--study", database, "-o", output, "--json")
    with start(*words, preexec_fn=as_in_a_terminal) as process:
        try:
            wait_for(lambda: "COMPLETE" in (now := states(database)) and "RUNNING" in now)
            workers = children(process.pid)
            process.send_signal(number)
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130, err
    result = json.loads(out)
    assert result["interrupted"]
    assert f"auto_wg_d0: {result['best']['params']['auto_wg_d0']}" in output.read_text()
    assert "RUNNING" not in states(database)
    assert not any(map(alive, workers))


def test_only_like_results_share_a_study(table, tmp_path):
    def run(problem=None, **changes):
        options = {"replay": table, "target": "b70", "trials": 2, "study": tmp_path / "s.db"}
        return tune(problem or Matmul(512, 512, 512), **{**options, **changes})

    first = run(trials=5)
    assert run(seed=9, replay=shutil.copy(table, tmp_path / "copy.csv")).trials == first.trials
    others = [
        run(Matmul(512, 512, 512, bias=True)),
        run(target="b580"),
        run(replay=write_table(tmp_path / "other.csv", lambda *row: sum(row))),
    ]
    assert [len(each.trials) for each in others] == [2] * 3
    pinned = run(params={"auto_wg_d0": 32})
    assert pinned.main.study == first.main.study
    assert all(trial in pinned.trials for trial in first.trials if trial.params.wg_d0 == 32)
    assert {trial.params.wg_d0 for trial in pinned.trials} == {32}


def test_a_later_format_is_refused(table, tmp_path):
    options = {"replay": table, "trials": 1, "study": f"sqlite:///{tmp_path}/s.db"}
    name = tune(Matmul(64, 64, 64), **options).main.study
    optuna.load_study(study_name=name, storage=options["study"]).set_user_attr("format", 3)
    with pytest.raises(InputError, match="format 3"):
        tune(Matmul(64, 64, 64), **options)


@pytest.mark.parametrize("damage", ["text", "truncated", "foreign"])
def test_a_file_that_is_no_study_is_refused_and_kept(table, tmp_path, damage):
    path = tmp_path / "study.db"
    if damage == "text":
        path.write_text("my notes\n" * 100)
    elif damage == "truncated":
        tune(Matmul(64, 64, 64), replay=table, trials=3, study=path)
        os.truncate(path, 6000)
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE accounts (name)")
    before = path.read_bytes()
    done = cli("tune", "--replay", table, "--study", path)
    assert (done.returncode, path.read_bytes()) == (2, before)
    assert str(path) in done.stderr


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://tuner:{0}@/postgres?host={1}/nowhere", "cannot use the study"),
        ("postgres://tuner@/postgres?host={1}/nowhere&password={0}", "cannot use the study"),
        ("postgresql://tuner:{0}x@/postgres?host={1}&port=5432", "authentication failed"),
        ("postgresql://tuner:a@{0}@/postgres?host={1}", "%40"),
        ("postgresql:///postgres?host={1}&password=a@{0}", "%40"),
        ("postgresql:/tuner:{0}@/postgres", "cannot read"),
        ("host={1} password={0}", "cannot read"),
        ("redis://tuner:{0}@/0", "redis URL"),
    ],
)
def test_no_error_shows_a_password(server, table, url, message):
    done = cli("tune", "--replay", table, "--study", url.format(PASSWORD, server), "--verbose")
    assert done.returncode == 2
    assert message in done.stderr
    assert PASSWORD not in done.stdout + done.stderr


def test_no_result_shows_a_password(server, table, tmp_path):
    url = f"postgresql://tuner@/postgres?host={server}&port=5432&password={PASSWORD}"
    outputs = ("-o", tmp_path / "best.yaml", "--report", tmp_path / "report.html")
    done = cli(
        "tune", "--sizes", 64, 64, 64, "--replay", table, "--study", url, "--trials", 3, *outputs
    )
    assert done.returncode == 0
    assert "postgresql://tuner@" in done.stderr
    written = "".join(path.read_text() for path in outputs[1::2])
    assert PASSWORD not in done.stdout + done.stderr + written
