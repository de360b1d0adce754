"""`emit` and `compile`: the state after each stage, the files, and bad input."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mlir import ir
from support import CASES, cli, cli_process

from xeschedule import STAGES
from xeschedule.kinds.matmul.steps import STEPS
from xeschedule.schedule.handles import run_passes

SMALL = ("--sizes", 128, 128, 128, "--bias", "--relu", "--set", "auto_k=32")
RAGGED = ("--sizes", 77, 10, 100, "--bias", "--relu", "--set", "auto_k=32")
# The ops that a stage must have, and those that must be gone.
STATES = {
    "initial": (["linalg.matmul"], ["scf."]),
    "tiled": (["scf.forall", "scf.for ", "linalg.matmul"], ["vector."]),
    "vectorized": (["vector.contract", "iter_args"], ["linalg.", "arith.extf"]),
    "bufferized": (["vector.transfer_write"], ["tensor", "alloc", "copy", "subview"]),
    "xegpu-initial": (["gpu.launch_func", "#xevm.target", "xegpu.dpas"], ["sg_layout", "forall"]),
    "xegpu-wg": (["xegpu.prefetch_nd", "sg_layout"], ["xevm.mma"]),
    "xevm": (["xevm.mma", "xevm.blockload2d", "xevm.blockprefetch2d"], ["xegpu.dpas"]),
    "final": (["llvm.func @payload", "gpu.launch_func", "gpu.binary"], ["gpu.module", "memref"]),
}


@pytest.mark.parametrize("problem", [SMALL, RAGGED], ids=["whole", "ragged"])
@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_leaves_what_it_promises(problem, stage):
    done = cli("emit", *problem, "--stop-at", stage)
    assert done.returncode == 0, done.stderr
    ir.Module.parse(done.stdout, ir.Context())
    text, (present, absent) = re.sub(r'assembly = ".*', "", done.stdout), STATES[stage]
    assert [op for op in present if op not in text] == []
    assert [op for op in absent if op in text] == []


def test_help_lists_the_stages_and_loads_nothing_heavy():
    code = (
        "import sys, xeschedule.cli.main as cli\n"
        "for command in cli.COMMANDS: cli.main([command, '--help'])\n"
        "cli.main(['emit', '--set', 'auto_k=0'])\n"
        "assert 'mlir' not in sys.modules\n"
        "print(sorted({'llvmlite', 'pyopencl', 'optuna', 'matplotlib'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("[]\n")
    assert all(f"  {stage} " in done.stdout for stage in STAGES)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("emit --stop-at vectorised", "did you mean vectorized"),
        ("emit --target b590", "b580"),
        ("emit --dtype f8", "bf16"),
        ("emit --set auto_kk=8", "auto_k"),
        ("emit --sizes 0 8 8", "m must be a whole number from 1 up"),
        ("emit --sizes 8 -8 8", "n must be a whole number from 1 up"),
        ("emit --sizes 8 8 8.5", "8.5"),
        ("emit --sizes 8 8 8 --batch 0", "batch"),
        ("emit --sizes 8 4194305 8", "at most 4194304 f32 columns"),
        ("emit --relu --activation gelu", "contradicts"),
        ("emit --llvm 23", "--schedule"),
        ("emit --native --stop-at xevm", "final"),
        ("emit --function main", "PAYLOAD.mlir"),
        ("emit missing.mlir", "missing.mlir"),
        ("emit missing.mlir --bias", "leave out --bias"),
        ("emit --stop-at initial -o /missing/folder/out.mlir", "/missing/folder"),
        (f"compile --sizes 8 8 8 -o {__file__}", "is a file"),
        ("emitt", "emit"),
    ],
)
def test_bad_input_gets_one_clear_message(words, cause):
    done = cli(*words.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


@pytest.mark.parametrize("place", [[], ["--params"], ["--studdy"]])
@pytest.mark.parametrize("url", ["postgresql://me:s3@cret@db/x", "postgresql://db?password=s3cret"])
def test_a_misplaced_url_keeps_its_password(place, url):
    done = cli("tune", *place, url, "--verbose")
    assert done.returncode == 2
    assert not re.search("s3|cret", done.stderr)


def test_the_payload_is_never_overwritten(tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(text := (CASES / "pytorch" / "matmul.mlir").read_text())
    assert cli("emit", path, "-o", path).returncode == 2
    assert path.read_text() == text


def test_a_payload_comes_from_standard_input():
    text = cli("emit", *SMALL, "--stop-at", "initial").stdout
    done = cli_process("emit", "-", "--stop-at", "xegpu-wg", "--set", "auto_k=32", input=text)
    assert done.stdout == cli("emit", *SMALL, "--stop-at", "xegpu-wg").stdout


def test_a_failure_inside_mlir_names_the_stage_and_keeps_its_input(monkeypatch):
    monkeypatch.setitem(STEPS, "xevm", [*STEPS["xevm"][:3], lambda top, _: run_passes(top, "nope")])
    done = cli("emit", *SMALL)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    kept = Path(re.search(r"stage xevm failed; the IR that went in is in (\S+)", done.stderr)[1])
    assert "xegpu.prefetch_nd" in kept.read_text()
    assert "xegpu.load " in kept.read_text()  # which the stage's first rewrite replaces
    kept.unlink()
    assert "Traceback" in cli("emit", *SMALL, "--verbose").stderr


def test_a_crash_of_the_back_end_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr("xeschedule.codegen.legalize._load_directly", lambda piece: None)
    done = cli("compile", "--set", "auto_load_a_d0=32", "-o", tmp_path)  # leaves wide vectors
    assert done.returncode == 1
    assert "stage spirv failed" in done.stderr
    assert "LLVM ERROR" in done.stderr


def test_launch_json_says_what_is_padded(tmp_path):
    done = cli("compile", "--sizes", 64, 64, 36, "--no-accumulate", "-o", tmp_path)
    assert "a (64x36) must be allocated as 64x40" in done.stderr
    launch = json.loads((tmp_path / "launch.json").read_text())
    assert launch["format"] == 1
    assert launch["buffers"] == {
        "a": {"shape": [64, 36], "padded_shape": [64, 40], "dtype": "f16", "access": "read"},
        "b": {"shape": [36, 64], "dtype": "f16", "access": "read"},
        "c": {"shape": [64, 64], "dtype": "f32", "access": "write"},
    }
    (kernel,) = launch["kernels"]
    assert (kernel["name"], kernel["spirv"]) == ("payload_kernel", "payload_kernel.spv")


def test_a_functions_name_stays_text(tmp_path):
    path = tmp_path / "model.mlir"
    text = (CASES / "pytorch" / "matmul.mlir").read_text()
    path.write_text(text.replace("@main", r'@"../1 x\0A.*"'))
    assert cli("compile", path, "-o", tmp_path / "out").returncode == 0
    assert {each.name for each in (tmp_path / "out").iterdir()} == {
        "launch.json",
        "___1_x____kernel.spv",
    }
    assert r'llvm.func @"../1 x\0A.*"' in cli("emit", path).stdout
    ir.Module.parse(cli("emit", path, "--schedule").stdout, ir.Context())


def test_native_code_is_written_and_embedded(ocloc, tmp_path):
    assert cli("compile", *SMALL, "--native", "-o", tmp_path).returncode == 0
    (kernel,) = json.loads((tmp_path / "launch.json").read_text())["kernels"]
    assert (tmp_path / kernel["native"]).read_bytes()[:4] == b"\x7fELF"
    assert cli("compile", *RAGGED, "-o", tmp_path).returncode == 0
    assert not (tmp_path / kernel["native"]).exists()  # It would be another kernel's.
    assert r'"\7FELF' in cli("emit", *SMALL, "--native").stdout


def test_native_code_without_ocloc_is_exit_status_3(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XESCHEDULE_TOOLS", str(tmp_path))
    done = cli("compile", *SMALL, "--native", "-o", tmp_path / "out")
    assert done.returncode == 3
    assert "fetch_tools.py" in done.stderr
