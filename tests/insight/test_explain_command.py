"""The command: its screen, JSON, advice and picture."""

import json
import os
import re
import shlex
from xml.etree import ElementTree

import matplotlib
import pytest
from matmuls import B580, tiles
from matplotlib.image import imread
from support import CASES, ROOT, cli, cli_process

from xeschedule.driver.given import entry_for
from xeschedule.insight.matmul.advice import advise
from xeschedule.insight.matmul.case import Case
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.registry import KINDS
from xeschedule.params.tuned import write_tuned
from xeschedule.targets import TARGETS

SMALL = ("--sizes", 64, 64, 64)
LARGE = Matmul(4096, 4096, 4096)
MLP = CASES / "pytorch" / "mlp_bf16.mlir"
MIXED = """
!H = tensor<128x128xf16>
!D = tensor<128x128xf64>
func.func @f(%a: !H, %b: !H, %c: !H, %x: !D, %y: !D, %z: !D) -> (!H, !D) {
  %1 = linalg.matmul ins(%a, %b : !H, !H) outs(%c : !H) -> !H
  %2 = linalg.matmul ins(%1, %b : !H, !H) outs(%c : !H) -> !H
  %3 = linalg.matmul ins(%x, %y : !D, !D) outs(%z : !D) -> !D
  return %2, %3 : !H, !D
}"""


@pytest.fixture
def no_ocloc(monkeypatch, tmp_path):
    for name in ("PATH", "XESCHEDULE_TOOLS"):
        monkeypatch.setenv(name, str(tmp_path))


def explain(*words):
    done = cli("explain", "--target", "b580", *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) if "--json" in words else done.stdout


def sets(values):
    return [word for key, value in values.items() for word in ("--set", f"{key}={value}")]


def words_in(svg):
    return [each.text for each in ElementTree.parse(svg).iterfind(".//{*}text")]


def test_the_default_fits_a_screen_and_needs_no_advice(ocloc):
    lines = explain().splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert lines[-1].split() == ["Advice", "none"]
    labels = [line for line in lines[1:-1] if not line.startswith(" ")]
    assert len(labels) == 7
    assert all(re.match(r"[\w ]+ \((counted|estimated)\) ", line) for line in labels)


def test_json_of_a_known_kernel(ocloc):
    result = explain("--json", "--params", ROOT / "params" / "4096.yaml")
    assert result["params"]["auto_sg_d0"] == 64
    assert result["estimate"]["bound"] == "dpas"
    assert 60 < result["estimate"]["tflops"] < B580.peak_tflops
    assert result["launch"]["grid"] == [1, 16, 16]
    step = result["k_step"]
    assert (step["steps"], step["dpas"], step["a"]["loads"]) == (128, 32, [[32, 32]] * 2)
    messages = sum(len(step[name][kind]) for name in "ab" for kind in ("loads", "prefetches"))
    assert result["native"]["messages_per_dpas"] == messages / step["dpas"]
    assert result["native"]["scratch_bytes"] == 0
    assert result["native"]["other_per_dpas"] > 0
    assert [(each["type"], each["moves_data"]) for each in result["conversions"]] == [
        ("vector<256x32xf16>", False),
        ("vector<32x256xf16>", False),
    ]


def test_origins_and_notes_in_an_ascii_locale_with_no_tools(no_ocloc, tmp_path):
    problem, path = Matmul(64, 64, 64), tmp_path / "tuned-\u00e9.yaml"
    spec = program_of(problem).dispatches[0].spec
    write_tuned(path, [entry_for(spec, B580, choose(problem, B580, {}), 1.0, "estimated")], KINDS)
    words = (*SMALL, "--params", path, "--set", "auto_group_m=2")
    origins = explain(*words, "--json")["origins"]
    assert (origins["auto_k"], origins["auto_group_m"]) == ("tuned", "given")
    environment = os.environ | {"PYTHONIOENCODING": "ascii", "OCL_ICD_VENDORS": str(tmp_path)}
    done = cli_process("explain", *words, env=environment)
    assert done.returncode == 0, done.stderr
    assert "rest on estimated times" in " ".join(done.stdout.split())
    assert "the entry for 64x64x64 f16->f32" in " ".join(done.stdout.split())
    assert "no ocloc" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80


def test_a_broken_ocloc_costs_only_its_counts(no_ocloc, tmp_path):
    assert explain(*SMALL, "--json")["native"] is None
    (tmp_path / "ocloc").write_text("#!/bin/sh\necho unknown device\nexit 1\n")
    (tmp_path / "ocloc").chmod(0o755)
    result = explain(*SMALL, "--json")
    assert result["native"] is None
    assert "unknown device" in result["notes"][0]


def test_a_module_opens_with_a_table_of_its_kernels(no_ocloc, tmp_path):
    (tmp_path / "m.mlir").write_text(MIXED)
    table, *screens = explain(tmp_path / "m.mlir").split("\n\n")
    assert table.startswith("f: 3 kernels, 2 distinct") and len(screens) == 2
    assert max(map(len, table.splitlines())) <= 80
    rows = [line.split() for line in table.splitlines() if re.match(r" +\d+ +\d+ ", line)]
    assert [row[:5] for row in rows] == [
        ["1", "2", "matmul", "131", "kB"],  # four matrices of 128x128 f16
        ["3", "1", "generic", "524", "kB"],
    ]
    assert sum(int(row[7].rstrip("%")) for row in rows) == 100
    note = "kernel 3 is a generic kernel, and multiplies for 4.19 MFLOP: a matmul kernel"
    assert note in " ".join(table.split())

    kernels = explain(tmp_path / "m.mlir", "--json")["kernels"]
    assert [(each["number"], each["matmul"]) for each in kernels] == [(1, 1), (2, 2), (3, None)]
    assert kernels[0].keys() == kernels[2].keys()
    assert explain(tmp_path / "m.mlir", "--json", "--kernel", 3)["kernels"] == kernels[2:]
    done = cli("explain", tmp_path / "m.mlir", "--kernel", 3, "--plot", tmp_path / "p.svg")
    assert done.returncode == 2 and "matmuls only, and kernel 3 is generic" in done.stderr


@pytest.mark.parametrize(
    "words", ["--sizes 1 4096 4096", "--op attention --sizes 1 8192 128 --heads 32"]
)
def test_a_kernel_that_memory_bounds_is_given_in_bytes(no_ocloc, words):
    result = explain(*words.split(), "--json")
    assert result["estimate"]["bound"] == "memory"
    assert result["gbps"] == pytest.approx(
        result["bytes"] / result["estimate"]["seconds"] / 1e9, 0.01
    )
    assert f"{result['gbps']:.0f} GB/s" in explain(*words.split())


def test_several_matmuls(no_ocloc, tmp_path):
    result = explain(MLP, "--json")
    kernels = result["kernels"]
    assert len(kernels) > 1
    assert result["estimate"]["seconds"] == max(each["estimate"]["seconds"] for each in kernels)
    done = cli("explain", MLP, "--plot", tmp_path / "p.svg")
    assert done.stdout.count("Speed (estimated)") == len(kernels)
    assert f"shows matmul {result['matmul']} of" in done.stderr
    assert explain(MLP, "--json", "--matmul", 2)["kernels"] == [kernels[1]]
    for number in (0, len(kernels) + 1):
        assert cli("explain", MLP, "--matmul", number).returncode == 2


@pytest.mark.parametrize(
    ("kind", "problem", "given"),
    [
        ("spills", LARGE, tiles(256, 256, 64, 32, 128)),
        ("idle_cores", Matmul(512, 512, 4096), tiles(256, 256)),
        ("last_wave", Matmul(1792, 768, 4096), tiles(256, 256, 64, 32, 32)),
        ("ragged_edges", Matmul(260, 8192, 4096), tiles(256, 256)),
        ("no_prefetch", LARGE, tiles(nb_prefetch=0)),
        ("repeated_prefetch", LARGE, tiles(256, 256, 64, 32, 32, prefetch_a_d0=32)),
        ("narrow_loads", LARGE, tiles(256, 256, 64, 32, 32, 8, 16, 16, 16)),
        ("narrow_prefetches", LARGE, tiles(256, 256, 64, 32, 32, prefetch_a_d0=1)),
    ],
)
@pytest.mark.parametrize("complete", [False, True])
def test_following_advice_mends_the_flaw(kind, problem, given, complete):
    def advice_on(values):
        case = Case(problem, choose(problem, B580, values), B580)
        return case, {each.kind: each for each in advise(case, values)}

    given = dict(choose(problem, B580, given)) if complete else given
    advice = advice_on(given)[1][kind]
    after, remaining = advice_on(given | advice.changes)
    assert kind not in remaining
    assert after.tflops == advice.tflops


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_defaults_get_no_advice(target):
    assert advise(Case(LARGE, choose(LARGE, target, {}), target), {}) == []


def test_a_transposed_a_is_priced():
    problem = Matmul(4096, 4096, 4096, transpose_a=True)
    given = tiles(256, 128, 64, 16, 32)
    advice = advise(Case(problem, choose(problem, B580, given), B580), given)[-1]
    assert advice.kind == "transposed_a"
    assert advice.changes["auto_sg_d1"] > 16


def test_advice_on_a_counted_spill_removes_it(ocloc):
    words = sets(tiles(128, 192, 32, 48, 32, grf=128))
    words += sets(tiles(load_a_d0=16, load_a_d1=16, load_b_d0=16, load_b_d1=16))
    result = explain(*words, "--json")
    advice = result["advice"][0]
    assert advice["kind"] == "spills"
    assert f"{result['native']['scratch_bytes']} bytes" in advice["message"]
    given = {k: v for k, v in result["params"].items() if result["origins"][k] == "given"}
    assert explain(*sets(given | advice["changes"]), "--json")["native"]["scratch_bytes"] == 0


def test_advice_is_printed_as_options(no_ocloc):
    """K has a prime number of steps, so the spare subgroups cannot take those of later steps."""
    text = explain("--params", ROOT / "params" / "4096-small-grf.yaml", "--sizes", 4096, 4096, 4064)
    assert "A is prefetched twice" in text
    assert text.splitlines()[-1].split() == ["--set", "auto_prefetch_a_d0=4"]


@pytest.mark.parametrize(
    "words",
    [
        "--sizes 1 1 1",
        "--sizes 1 4096 4096",
        "--sizes 1000 777 500 --transpose-a --batch 3",
        "--sizes 16777216 4194304 64 --set auto_nb_prefetch=0",
    ],
)
def test_png(no_ocloc, tmp_path, words):
    explain(*words.split(), "--plot", tmp_path / "p.PNG")
    pixels = imread(tmp_path / "p.PNG")[..., :3]
    height, width, _ = pixels.shape
    coloured = pixels.max(axis=2) - pixels.min(axis=2) > 0.05
    assert coloured[: height // 2, : width // 2].any()
    assert coloured[height // 2 :, : width // 2].any()
    assert (pixels[:, [0, -1]] == 1).all(), "something runs off the page"


def test_a_functions_name_stays_text(no_ocloc, tmp_path):
    payload = (ROOT / "payloads" / "matmul.mlir").read_text()
    (tmp_path / "p.mlir").write_text(re.sub(r"@\w+", '@"$a^{$<b>"', payload))
    with matplotlib.rc_context({"text.usetex": True}):
        explain(tmp_path / "p.mlir", "--plot", tmp_path / "p.svg")
    assert any(each.startswith("_a____b__kernel") for each in words_in(tmp_path / "p.svg"))


@pytest.mark.parametrize("name", ["p.pdf", "p", "missing/p.svg", "folder.svg", "params.svg"])
def test_a_bad_plot_path_is_refused_first(tmp_path, name):
    (tmp_path / "folder.svg").mkdir()
    (tmp_path / "params.svg").write_text("not read")
    done = cli("explain", "--params", tmp_path / "params.svg", "--plot", tmp_path / name)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: --plot")


def test_the_docs_picture_is_what_its_command_draws(no_ocloc, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    (command,) = re.findall(
        r"xeschedule (explain .*) --plot", (ROOT / "docs/explain.md").read_text()
    )
    assert cli(*shlex.split(command), "--plot", tmp_path / "p.svg").returncode == 0
    assert words_in(tmp_path / "p.svg") == words_in(ROOT / "docs" / "layouts.svg")
    assert "2,10,18,26" in words_in(tmp_path / "p.svg")
