"""Every output is all old or all new, and is never written over an input."""

import json
import os
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matmuls import tiles
from outputs_support import file_size_limit, files_in
from support import CASES, cli, cli_process

from xeschedule.driver.given import given_for
from xeschedule.errors import InputError
from xeschedule.kinds.matmul import lighthouse
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.outputs import check_outputs, write_file
from xeschedule.params.documents import read_document
from xeschedule.params.request import Request
from xeschedule.runtime.arrays import write_npz
from xeschedule.targets import TARGETS

B580 = TARGETS["b580"]
SMALL = ("--sizes", 32, 32, 32)
INITIAL = ("emit", *SMALL, "--stop-at", "initial")
TUNE = ("tune", "--replay", "table.csv", "--trials", 1)
PARAMS = tiles(256, 256, 64, 32, 32, 32, 32, 32, 32, 8, 32, 8, 32, 2, 1, 256, 1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("table.csv").write_text("auto_k,tflops\n32,60\n")
    return tmp_path


@pytest.mark.parametrize("exists", [True, False])
def test_a_failed_write_changes_nothing(folder, exists):
    if exists:
        Path("out.svg").write_text("old")
    before = files_in(folder)
    with file_size_limit(100):
        done = cli(*INITIAL, "-o", "out.svg")
    assert done.returncode == 2
    assert "error: cannot write out.svg: File too large" in done.stderr
    assert files_in(folder) == before


def test_a_failed_write_keeps_the_old_arrays(folder):
    write_npz(Path("out.npz"), {"c": np.ones(4)})
    before = files_in(folder)
    with file_size_limit(1000), pytest.raises(InputError, match=r"out\.npz: File too large"):
        write_npz(Path("out.npz"), {"c": np.zeros(4096)})
    assert files_in(folder) == before
    assert np.load("out.npz")["c"].tolist() == [1, 1, 1, 1]


def test_a_failed_write_of_a_temporary_file_names_its_folder(empty_cache):
    """In a new process, since a worker that is already running has no such limit."""
    command = [sys.executable, "-m", "xeschedule", "compile", *map(str, SMALL)]
    with file_size_limit(100):
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert f"a temporary file in {tempfile.gettempdir()}: File too large" in done.stderr


@pytest.mark.parametrize(
    "words", [(*TUNE, "--report", "out.html"), ("explain", *SMALL, "--plot", "out.svg")]
)
def test_a_full_disk_keeps_the_old_report_or_picture(monkeypatch, words):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    Path(words[-1]).write_text("old")
    monkeypatch.setattr("os.fsync", disk_full)
    assert f"error: cannot write {words[-1]}: No space left" in cli(*words).stderr
    assert Path(words[-1]).read_text() == "old"


def test_a_full_disk_behind_standard_output_is_named():
    command = [sys.executable, "-m", "xeschedule", *map(str, INITIAL)]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.stderr == "error: cannot write standard output: No space left on device\n"
    assert done.returncode == 2


def test_a_replaced_file_keeps_its_mode_and_the_link_to_it():
    real, link = Path("real"), Path("link")
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    write_file(link, b"new")
    assert (link.readlink(), real.read_text()) == (real, "new")
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


def test_a_read_only_file_and_a_loop_of_links_are_refused(monkeypatch):
    Path("loop").symlink_to("loop")
    assert "cannot write loop: Too many levels" in cli(*INITIAL, "-o", "loop").stderr
    monkeypatch.setattr("os.access", lambda path, mode: False)  # Root may write any file.
    assert "table.csv: it is read-only" in cli(*INITIAL, "-o", "table.csv").stderr
    with pytest.raises(InputError, match=r"table\.csv: Permission denied"):
        write_file(Path("table.csv"), b"")


def test_streams_are_written_to_and_never_replaced():
    with Path("log").open("ab", buffering=0) as log:  # as after a shell's >>
        log.write(b"old ")
        write_file(Path(f"/dev/fd/{log.fileno()}"), b"new")
    assert Path("log").read_text() == "old new"
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(Path("pipe").read_bytes)
        write_file(Path("pipe"), b"new")
    assert (reading.result(), Path("pipe").is_fifo()) == (b"new", True)
    assert "linalg.matmul" in cli_process(*INITIAL, "-o", "/dev/stdout").stdout
    check_outputs({"-o": Path("/dev/null"), "--report": Path("/dev/null")}, [])


@pytest.mark.parametrize("second_name", [None, os.link, os.symlink])
@pytest.mark.parametrize(
    ("words", "source"),
    [
        (("tune", "--params", "p.svg", "--report"), "p.svg"),
        (("tune", "--params", "p.svg", "--study"), "p.svg"),
        (("tune", "--job", "job.yaml", "-o"), "job.yaml"),
        (("tune", "--job", "job.yaml", "--report"), "m.mlir"),
        (("tune", "m.mlir", "--report"), "m.mlir"),
        ((*TUNE, "-o"), "table.csv"),
        (("emit", "m.mlir", "-o"), "m.mlir"),
        (("emit", "--params", "p.svg", "-o"), "p.svg"),
        (("explain", "--params", "p.svg", "--plot"), "p.svg"),
        (("run", "--inputs", "in.npz", "--output"), "in.npz"),
    ],
)
def test_no_command_writes_over_its_input(folder, words, source, second_name):
    Path("p.svg").write_text("auto_k: 32\n")
    Path("m.mlir").write_text((CASES / "pytorch" / "matmul.mlir").read_text())
    Path("job.yaml").write_text("- payload: m.mlir\n")
    np.savez("in.npz")
    if second_name:
        second_name(source, "other.svg")
    before = files_in(folder)
    done = cli(*words, "other.svg" if second_name else folder / source)
    assert done.returncode == 2
    assert f"is both an input and {words[-1]}" in done.stderr
    assert files_in(folder) == before


def test_two_outputs_cannot_share_a_file_that_is_yet_to_be_made():
    Path("link").symlink_to("new")
    assert "both -o and --report" in cli(*TUNE, "-o", "link", "--report", "new").stderr


def test_tune_may_add_to_the_tuned_file_that_it_reads():
    assert cli(*TUNE, "-o", "best.yaml").returncode == 0
    assert cli(*TUNE, "--params", "best.yaml", "-o", "best.yaml").returncode == 0
    assert len(read_document(Path("best.yaml"))["entries"]) == 1


def add_to_table(path, problem):
    lighthouse.write(Path(path), {program_of(problem).dispatches[0].spec: PARAMS})


def k_from_table(problem):
    spec = program_of(problem).dispatches[0].spec
    return given_for(spec, B580, Request.of("t.json")).values["auto_k"]


def test_a_plain_row_leaves_the_transposed_ones():
    size = {"m": 256, "n": 256, "k": 256}
    rows = [size | {"transpose_a": True, "k_tile": 16}, size | {"transpose_b": True, "k_tile": 64}]
    Path("t.json").write_text(json.dumps([size | {"k_tile": 48}, *rows]))
    add_to_table("t.json", Matmul(**size))
    assert json.loads(Path("t.json").read_text())[1:] == rows
    for traits, k in (({}, 32), ({"transpose_a": True}, 16), ({"transpose_b": True}, 64)):
        assert k_from_table(Matmul(**size, **traits)) == k


TRANSPOSES = st.fixed_dictionaries(
    {}, optional={"transpose_a": st.booleans(), "transpose_b": st.booleans()}
)


@settings(max_examples=100)
@given(st.lists(TRANSPOSES, max_size=4), TRANSPOSES)
def test_a_table_keeps_every_row_but_the_one_replaced(stated, tuned):
    def transposed(row):
        return {name for name, value in row.items() if value is True}

    size = {"m": 64, "n": 64, "k": 64}
    rows = [size | each | {"k_tile": 16} for each in stated]
    Path("t.json").write_text(json.dumps(rows))
    add_to_table("t.json", Matmul(**size, **tuned))
    after = json.loads(Path("t.json").read_text())
    others = [row for row in rows if transposed(row) != transposed(tuned)]
    assert [row for row in after if row["k_tile"] == 16] == others
    assert k_from_table(Matmul(**size, **tuned)) == 32


ADDER = """
import sys
from pathlib import Path
from xeschedule import Matmul
from xeschedule.kinds.matmul import builders, lighthouse
from xeschedule.kinds.registry import KINDS
from xeschedule.params.tuned import TunedEntry, write_tuned
form, n, params = sys.argv[1], int(sys.argv[2]), eval(sys.argv[3])
print(flush=True), input()
for problem in (Matmul(m, n, 16) for m in range(1, 11)):
    if form == "table":
        lighthouse.write(Path("shared"), {builders.program_of(problem).dispatches[0].spec: params})
    else:
        entry = TunedEntry(kind="matmul", description="", identity=None, problem=problem,
            target="b580", source="measured", seconds=1, tflops=1, params=params)
        write_tuned(Path("shared"), [entry], KINDS)
"""


@pytest.mark.parametrize("write", ["tuned", "table"])
def test_two_processes_lose_none_of_each_others_entries(write):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    adders = [
        subprocess.Popen([sys.executable, "-c", ADDER, write, n, repr(PARAMS)], **pipes)
        for n in "12"
    ]
    for adder in adders:
        adder.stdout.readline()
    for adder in adders:
        os.write(adder.stdin.fileno(), b"\n")
    for adder in adders:
        adder.communicate(timeout=60)
    document = read_document(Path("shared"))
    assert len(document if write == "table" else document["entries"]) == 20
