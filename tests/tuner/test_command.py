"""`xeschedule tune`, its jobs, and what it writes."""

import json
import re
import shlex
from html.parser import HTMLParser

import pytest
import yaml
from support import CASES, ROOT, cli
from tuner_fakes import write_table

from xeschedule.driver.given import given_for, title_of
from xeschedule.driver.jobs import Entry, Job, read_job
from xeschedule.driver.loading import load_payload, payload_from_text
from xeschedule.errors import MissingToolError
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.params.request import Request
from xeschedule.runtime import devices
from xeschedule.targets import TARGETS
from xeschedule.tuner.backends import choice
from xeschedule.tuner.backends.estimated import ModelEvaluator
from xeschedule.tuner.backends.evaluator import Evaluator
from xeschedule.tuner.subjects import subjects_of

B580 = TARGETS["b580"]
MLP = CASES / "pytorch" / "mlp_bf16.mlir"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "table.csv")
    return tmp_path


@pytest.fixture
def no_gpu(monkeypatch):
    real = devices.find_devices
    monkeypatch.setattr(devices, "find_devices", lambda kind: real(kind) * (kind == "cpu"))


def test_tune_export_and_run(no_gpu, folder):
    problem = ("--sizes", 40, 64, 96, "--bias", "--relu")
    done = cli("tune", *problem, "--trials", 3, "--set", "auto_k=32", "-o", "best.yaml")
    assert done.returncode == 0, done.stderr
    assert "no Intel GPU was found" in done.stderr
    assert str(folder / "xeschedule-studies.db") in done.stderr
    assert re.search(r"3 of \d+ candidates tried", done.stdout)
    assert "TFLOP/s, estimated" in done.stdout
    assert "checked on the CPU" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80
    (entry,) = yaml.safe_load((folder / "best.yaml").read_text())["entries"]
    assert (entry["source"], entry["params"]["auto_k"]) == ("estimated", 32)
    assert json.loads(cli("run", *problem, "--params", "best.yaml", "--json").stdout)["correct"]
    assert cli("run", "--sizes", 64, 64, 64, "--params", "best.yaml").returncode == 2


def test_the_gpu_backend_needs_a_gpu(no_gpu, folder):
    done = cli("tune", "--backend", "gpu")
    assert (done.returncode, done.stdout) == (3, "")
    assert [path.name for path in folder.iterdir()] == ["table.csv"]


def test_a_module_is_tuned_kernel_by_kernel():
    done = cli("tune", MLP, "--backend", "model", "--trials", 1, "-o", "mlp.yaml", "--json")
    result = json.loads(done.stdout)
    kernels = [title_of(each.spec) for each in load_payload(MLP).program.dispatches]
    assert [f"{each['kind']} {each['problem']}" for each in result["problems"]] == kernels
    assert len({each["study"] for each in result["problems"]}) == len(kernels) > 1
    assert result["best"] in [each["best"] for each in result["problems"]]
    assert json.loads(cli("run", MLP, "--params", "mlp.yaml", "--json").stdout)["correct"]


def test_equal_kernels_are_tuned_once():
    problems = {
        "q": Matmul(64, 64, 64),
        "up": Matmul(64, 64, 64, bias=True),
        "k": Matmul(64, 64, 64),
    }
    job = Job(tuple(Entry(name, load_payload(each)) for name, each in problems.items()))
    assert [(s.name, s.launches) for s in subjects_of(job, B580, Request())] == [
        ("q, k", 2),
        ("up", 1),
    ]


def test_a_piped_module_is_kept_for_its_reproducing_command(folder, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "it's $odd"))
    payload = payload_from_text((CASES / "pytorch" / "matmul.mlir").read_bytes(), "<stdin>")
    (subject,) = subjects_of(Job((Entry("", payload),)), B580, Request())
    _, *words = shlex.split(subject.command("emit", subject.complete({})))
    assert words[1].startswith(str(folder / "it's $odd"))
    assert cli(*words, "--stop-at", "tiled").returncode == 0


@pytest.mark.parametrize("job", sorted((ROOT / "tuner").glob("*.yaml")), ids=lambda path: path.stem)
def test_every_shipped_job(job, folder, monkeypatch):
    """Each default is compiled. Only the small job's are run: the others take minutes to check."""
    if job.stem != "small":
        monkeypatch.setattr(ModelEvaluator, "confirm", Evaluator.confirm)
    done = cli("tune", "--job", job, "--backend", "model", "--trials", 1, "-o", "best.yaml")
    assert done.returncode == 0, done.stderr
    tuned = Request.of(folder / "best.yaml")
    for entry in read_job(job).entries:
        assert entry.name in done.stdout
        given = given_for(entry.payload.program.dispatches[0].spec, B580, tuned)
        assert given.entry
        assert entry.pinned.items() <= given.values.items()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must hold `problems:`"),
        ("problems: []", "must hold `problems:`"),
        ("format: 2\nnews: 1", "has format '2'"),
        ("problem: []", "did you mean problems"),
        ("trials: 0\nproblems: [{sizes: [8, 16, 16]}]", "trials must be"),
        ("target: b1\nproblems: [{sizes: [8, 16, 16]}]", "unknown target"),
        ("problems: [{sizes: [8, 16]}]", "problem 1: give the sizes"),
        ("problems: [{sizes: [8, 16, 0]}]", "problem 1: k must be"),
        ("problems: [{sizes: [8, 16, 16], bais: true}]", "did you mean bias"),
        ("problems: [{sizes: [8, 16, 16], name: [a]}]", "name must be text"),
        ("problems: [{sizes: [[8, 0], 16, 16]}]", "problem 1: m must be"),
        ("problems: [{sizes: [[], 16, 16]}]", "problem 1: the list for m is empty"),
        (f"- sizes: {[list(range(1, 12))] * 3}", "over 1000 problems"),
        ("- {op: attention, sizes: [8, 8, 64], params: {auto_load_a_d0: 32}}", "is for matmul"),
        ("- {sizes: [8, 16, 32], start_from: {auto_k: 24}}", "cannot start"),
        ("problems: [{payload: gone.mlir}]", "cannot read gone.mlir"),
        ("- sizes: [8, 16, 16]\n- {sizes: [8, 16, 32], params: {auto_k: 24}}", "auto_k=24"),
    ],
)
def test_a_bad_job_is_refused_before_any_search(folder, text, message):
    (folder / "job.yaml").write_text(text)
    done = cli("tune", "--job", "job.yaml", "--backend", "model")
    assert done.returncode == 2
    assert message in done.stderr
    assert not (folder / "xeschedule-studies.db").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "."], "is a folder"),
        (["-o", "table.csv/best.yaml"], "not a folder"),
        (["-o", "notes.yaml"], "would be lost"),
        (["--report", "table.csv"], "both an input and --report"),
        (["--report", "xeschedule-studies.db"], "both --study and --report"),
        (["--report", "a", "-o", "a"], "both -o and --report"),
        (["--set", "auto_k=64"], "no row of table.csv goes with auto_k=64"),
        (["--job", "notes.yaml", "--bias"], "leave out --bias"),
        (["--search-group-m"], "a replay searches only its table"),
        (["--start-from", "auto_k=64"], "no row of table.csv has the values"),
        (["--start-from", "auto_kk=64"], "--start-from: unknown key"),
        (["--start-from", "notes.yaml", "--report", "notes.yaml"], "both an input and --report"),
        (["-o", "t.json", "--set", "auto_grf=128"], "lighthouse cannot lower"),
        ([MLP], "a table records one problem"),
    ],
)
def test_bad_options_are_refused_before_any_search(folder, words, message):
    (folder / "notes.yaml").write_text("auto_k: 32\n")
    done = cli("tune", "--replay", "table.csv", *words)
    assert done.returncode == 2
    assert message in done.stderr
    assert sorted(path.name for path in folder.iterdir()) == ["notes.yaml", "table.csv"]


def test_nothing_working_exits_1(folder):
    write_table(folder / "table.csv", lambda *row: 0)
    outputs = ("-o", "best.yaml", "--report", "report.html", "--json")
    done = cli("tune", "--replay", "table.csv", "--trials", 4, *outputs)
    assert done.returncode == 1
    assert "4 failed" in done.stderr
    assert json.loads(done.stdout)["best"] is None
    assert not (folder / "best.yaml").exists()


def test_a_json_file_gets_lighthouses_table(folder):
    (folder / "table.csv").write_text("auto_wg_d0,tflops\n64,2\n96,9\n128,3\n")
    done = cli("tune", "--replay", "table.csv", "--trials", 4, "-o", "new/table.json", "--json")
    (row,) = json.loads((folder / "new" / "table.json").read_text())
    assert row["m"] == 4096
    assert row["wg_m"] == json.loads(done.stdout)["best"]["params"]["auto_wg_d0"] == 128


@pytest.mark.parametrize(("full", "other"), [("--report", "-o"), ("-o", "--report")])
def test_a_full_disk_spoils_only_its_own_output(folder, full, other):
    done = cli("tune", "--replay", "table.csv", "--trials", 1, full, "/dev/full", other, "kept")
    assert done.returncode == 2
    assert "error: cannot write /dev/full: No space left" in done.stderr
    assert "best: " in done.stdout
    assert (folder / "kept").read_text()


def test_notes_say_what_an_export_loses_and_a_table_ignores(folder):
    (folder / "t.csv").write_text("auto_group_m,tflops\n1,60\n4,0\n4,90\n")

    def notes(*words):
        return cli("tune", "--replay", "t.csv", *words).stderr

    assert "faster" not in notes("-o", "best.yaml") + notes("-o", "best.yaml")
    slower = notes("-o", "best.yaml", "--set", "auto_group_m=1")
    assert "90 TFLOP/s, replayed, is replaced by 60" in slower
    assert "tflops: 60" in (folder / "best.yaml").read_text()
    assert "has no column for auto_grf=128" in notes("--set", "auto_grf=128")
    assert "best: 60.00" in cli("tune", "--replay", "t.csv", "-o", "best.json").stdout


def test_the_report_stands_alone_and_keeps_text_as_text(folder):
    name = "<script>alert('&')</script>"
    (folder / "job.yaml").write_text(json.dumps([{"name": name, "sizes": [512, 512, 512]}]))
    table = write_table(folder / "<img src=x>.csv", lambda *row: row[0] % 64 + row[1] % 64)
    words = ("--job", "job.yaml", "--replay", table, "--trials", 12, "--report", "report.html")
    assert cli("tune", *words).returncode == 0

    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((folder / "report.html").read_text())
    names = [tag for tag, _ in tags]
    assert names.count("svg") == 2
    assert not {"script", "img", "link"} & set(names)
    links = [v for _, each in tags for k, v in each.items() if k.endswith(("href", "src"))]
    assert all(link.startswith("#") for link in links)
    for expected in (name, table.name, "µs, replayed", "best so far"):
        assert expected in "".join(texts)


def test_only_gpus_of_one_kind_share_a_search(monkeypatch):
    cards = [
        devices.Device("gpu", index, name, "1", TARGETS[name], None, None)
        for index, name in enumerate(["b580", "b70", "b580"])
    ]
    monkeypatch.setattr(devices, "find_devices", lambda kind: cards)
    assert [each.index for each in choice.matching_gpus(None)] == [0, 2]
    assert [each.index for each in choice.matching_gpus(TARGETS["b70"])] == [1]
    with pytest.raises(MissingToolError, match="no Arc Pro B50"):
        choice.matching_gpus(TARGETS["b50"])
