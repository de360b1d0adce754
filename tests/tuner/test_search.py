"""The sampler and the replay backend."""

import subprocess
import sys

import numpy as np
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tuner_fakes import subject_of, write_table

from xeschedule.errors import InputError, XeScheduleError
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.tuner.api import tune
from xeschedule.tuner.backends.replay import ReplayEvaluator
from xeschedule.tuner.backends.sweeps import read_table
from xeschedule.tuner.reports.summary import as_json, headline
from xeschedule.tuner.search.sampler import LegalSampler
from xeschedule.tuner.settings import Settings

PROBLEM = Matmul(4096, 4096, 1024)
SUBJECT = subject_of(PROBLEM, target="b70")
KIND, B70 = SUBJECT.kind, SUBJECT.target


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "table.csv")


def replay(table, **options):
    return tune(PROBLEM, target="b70", replay=table, **options)


def points(result):
    return [trial.params for trial in result.trials]


@settings(max_examples=8)
@given(
    sizes=st.tuples(*[st.integers(1, 3000)] * 3),
    transpose_b=st.booleans(),
    pins=st.sampled_from([{}, {"auto_k": 32}, {"auto_sg_d0": 16, "auto_nb_prefetch": 0}]),
    seed=st.integers(0, 2**40),
)
def test_optuna_gets_only_legal_untried_points_from_the_sampler(sizes, transpose_b, pins, seed):
    spec = subject_of(Matmul(*sizes, transpose_b=transpose_b)).spec
    space = KIND.space(spec, B70, pins)
    sampler = LegalSampler(KIND.knobs, space, KIND.seconds(spec, space, B70), [space[-1]], seed)
    study = optuna.create_study(sampler=sampler, direction="minimize")
    random = np.random.default_rng(seed)
    for _ in range(min(12, len(space))):
        trial, fate = study.ask(sampler.distributions), random.random()
        assert not KIND.violations(spec, trial.params)
        assert pins.items() <= trial.params.items()
        if fate < 0.3:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
        elif fate < 0.8:  # The rest stay running.
            study.tell(trial, fate)
    assert study.trials[0].params == dict(space[len(space) - 1])
    assert len({tuple(trial.params.values()) for trial in study.trials}) == len(study.trials)


def test_it_finds_an_optimum_that_the_model_ranks_low(table):
    results = [replay(table, trials=25, seed=seed) for seed in range(5)]
    assert sum(result.best.tflops == 100 for result in results) >= 4  # By chance, 1 in 6 would.
    space = ReplayEvaluator(SUBJECT, Settings(), read_table(table)).space()
    guesses = KIND.seconds(SUBJECT.spec, space, B70)
    best = max(results, key=lambda each: each.best.tflops).best
    assert (guesses < guesses[space.index(best.params)]).sum() > 20


def test_it_stops_when_the_space_is_used_up(table):
    result = replay(table, timeout=600, params={"auto_k": 16, "auto_wg_d0": 64})
    assert len(set(points(result))) == len(result.trials) == 24
    assert {(each.k, each.wg_d0) for each in points(result)} == {(16, 64)}


def test_a_seed_gives_the_same_trials_in_one_go_or_two(table, tmp_path):
    whole = points(replay(table, trials=14, seed=3))
    replay(table, trials=6, seed=3, study=tmp_path / "study.db")
    assert points(replay(table, trials=14, seed=3, study=tmp_path / "study.db")) == whole
    assert any(points(replay(table, trials=14, seed=seed)) != whole for seed in (4, 5, 6))


def test_the_default_goes_first_even_when_time_is_up(tmp_path):
    default = SUBJECT.complete({})
    rows = [f"{k},{1 + (k != default.k)}" for k in (16, 32, 64, 128)]
    (tmp_path / "k.csv").write_text("\n".join(["auto_k,tflops", *rows]))
    (trial,) = replay(tmp_path / "k.csv", timeout=1e-9).trials
    assert (trial.params.k, trial.tflops) == (default.k, 1)


def test_rows_may_spill_or_record_a_failure(tmp_path):
    path = tmp_path / "odd.csv"
    path.write_text("sg_m,sg_n,tflops\n128,128,9.5\n32,32,0\n")
    result = replay(path)
    assert sorted(trial.outcome for trial in result.trials) == ["failed", "ok"]
    assert KIND.violations(SUBJECT.spec, result.best.params)
    with pytest.raises(XeScheduleError, match=r"no candidate worked .*: 1 failed"):
        replay(path, params={"auto_sg_d0": 32})


def test_a_table_reads_alike_however_it_was_saved(tmp_path):
    clean, saved = tmp_path / "clean.csv", tmp_path / "saved.csv"
    clean.write_text("auto_k,auto_wg_d0,tflops\n16,64,1.5\n32,64,3\n")
    text = 'My sweep\r\n\r\nTFLOPS;Auto_K; auto_wg_d0;host\r\n2;"32";64.0;a\r\n;;;\r\n4;32;64;b\r\n'
    saved.write_bytes((text + "1,5;16;64;a\r\n").encode("utf-8-sig"))
    assert read_table(saved).digest == read_table(clean).digest
    assert ["'host'" in remark for remark in read_table(saved).remarks] == [True, False]


@pytest.mark.parametrize(
    "text",
    [
        "run,auto_k,tflops\n#1,16,1.5\n#2,32,3\n",
        "#,auto_k,tflops\n#1,16,1.5\n# a comment, of three, cells\nbest,32,3\n",
        "# auto_k,tflops\n16,1.5\n#64,9\n32,3\n",
        "# tflops, by auto_k\nauto_k,tflops\n16,1.5\nauto_k,tflops\n32,3\n",
        "run,auto_k,tflops\na,16,1.5\nb,32,3\nTotal,48,4.5\n",
        "auto_k,tflops,note\n16,1.5,\n16,1.5,Subtotal:\n32,3,\n48,4.5,SUM (2 rows)\n",
        "auto_k,tflops\n16,1.5\n32,3\nGrand Total,4.5\nAverage,2.25\n",
        "run,auto_k,tflops\nmin,16,1.5\nb,32,3\nMax,32,9\n",
        "statistic,auto_k,tflops\nmedian,16,1.5\nmedian,32,3\n",
    ],
)
def test_labelled_rows_count_and_comments_and_totals_do_not(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    rows = read_table(tmp_path / "t.csv").rows
    assert [(row.values["auto_k"], row.figure) for row in rows] == [(16, 1.5), (32, 3)]


@pytest.mark.parametrize(
    ("speed", "words"), [(14.4, "the pins make it slower"), (30, "pinned default was not beaten")]
)
def test_a_pinned_winner_is_compared_with_no_pins(tmp_path, speed, words):
    default = SUBJECT.complete({}).k
    (tmp_path / "k.csv").write_text(f"auto_k,tflops\n{default},25.9\n{default * 2},{speed}\n")
    result = replay(tmp_path / "k.csv", params={"auto_k": default * 2})
    assert (result.best.tflops, as_json(result)["unpinned_tflops"]) == (speed, 25.9)
    assert words in headline(result.main)
    assert "25.90 TFLOP/s, replayed" in result.main.remark


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("run,auto_k,tflops\n1,16,1\n#2,32,3\n", "line 3: '#2' may label a row or comment it out"),
        ("run,auto_k,tflops\na,16,1\n#b,32,3\n", "line 3: '#b' may label a row or comment it out"),
        ("", "line of headings"),
        ("auto_k,time\n32,1\n", "line of headings"),
        ("auto_k,tflops\n", "no rows"),
        ("host,tflops\na,1\n", "auto_. columns"),
        ("auto_kk,tflops\n32,1\n", "nearest known one is auto_k"),
        ("auto_k,auto_k,tflops\n32,32,1\n", "twice"),
        ("auto_k,tflops\n32,1\n16,nan\n", "line 3: tflops must be"),
        ("auto_k,tflops\n32,-1\n", "line 2: tflops must be"),
        ("auto_k,tflops\n32,1,5\n", "line 2: 3 cells"),
        ("auto_k,tflops\n32\n", "line 2: 1 cells"),
        ("auto_k,tflops\n# a comment\n#REF!,1\n", "line 3: auto_k must be"),
        ("auto_k,tflops\n32.5,1\n", "line 2: auto_k must be"),
        ("auto_k,tflops\n32,1\n24,1\n", "line 3: auto_k=24"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, message):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        replay(tmp_path / "bad.csv")


@pytest.mark.parametrize(
    "options",
    [
        *({"trials": each} for each in (0, 2.5, True, "3")),
        *({"timeout": each} for each in (0, float("nan"))),
        *({"seed": each} for each in (-1, None)),
        {"backend": "cpu"},
        {"backend": "model"},
        {"study": 3},
        {"lighthouse": "yes"},
    ],
)
def test_a_bad_argument_is_named(table, options):
    with pytest.raises(InputError, match=next(iter(options))):
        replay(table, **options)


def test_a_script_with_no_main_guard_tunes_in_silence(tmp_path):
    (tmp_path / "script.py").write_text(
        "from xeschedule.kinds.matmul.problem import Matmul\n"
        "from xeschedule.tuner.api import tune\n"
        "result = tune(Matmul(32, 32, 32), backend='model', trials=1)\n"
        "print(result.source, len(result.trials), result.best.params['auto_k'] % 16)\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.stdout, done.stderr) == ("estimated 1 0\n", "")
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]
