"""An installed copy holds all that it needs. Its dependencies are borrowed from this Python."""

import os
import shutil
import subprocess
import sys

import pytest
from matmuls import cpu_session
from support import ROOT, cli_process, missing

from xeschedule import Matmul
from xeschedule.kinds.matmul.builders import program_of


def run(*command, **options):
    subprocess.run(command, check=True, capture_output=True, **options)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_main_job_runs_outside_the_checkout(tmp_path, origin):
    cpu_session(program_of(Matmul(8, 16, 32)))
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "xeschedule", source / "xeschedule")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip, alone = (sys.executable, "-m", "pip"), ("--no-deps", "--no-build-isolation", "--no-index")
    if origin == "wheel":
        run(*pip, "wheel", *alone, "--no-cache-dir", "--wheel-dir", tmp_path, source)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        git = shutil.which("git") or missing("git is missing")
        author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for words in (["init"], ["add", "."], [*author, "commit", "-m", "Import"]):
            run(git, *words, cwd=source)
        requirement = f"git+{source.as_uri()}"
    run(*pip, "install", *alone, "--target", site, requirement)
    shutil.rmtree(source)

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    check = f"import xeschedule; assert xeschedule.__file__.startswith({str(site)!r})"
    run(sys.executable, "-c", check, **options)
    assert (site / "xeschedule" / "py.typed").exists()
    assert (site / "bin" / "xeschedule").exists()
    assert "vector.contract" in cli_process("emit", "--stop-at", "vectorized", **options).stdout
    done = cli_process("run", "--sizes", 512, 512, 512, "--bias", "--relu", **options)
    assert (done.returncode, "correct" in done.stdout) == (0, True), done.stderr
