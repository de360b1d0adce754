"""The examples in the docs run, and the ready parameter files with them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matmuls import cpu_session
from support import CASES, ROOT, blocks, cli

from xeschedule import Matmul
from xeschedule.driver.jobs import read_job
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.tools import tools_folder

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# Lends the CPU device, and the builtins that only a GPU has, to a program that knows neither.
WITH_CPU_AS_GPU = """
import pyopencl
from xeschedule.runtime.devices import context_of, select_device
from xeschedule.runtime.software import builtins, monitor

def link(context, spirv):
    pyopencl.Program = program
    linked = builtins.link(context, spirv)
    linked.build = lambda options: linked
    return linked

device = select_device("cpu")
program, pyopencl.Program = pyopencl.Program, link
pyopencl.create_some_context = lambda interactive: context_of(device)
with monitor.watch([monitor.Extent("memory", 0, 2**63, True)]):
    exec(open("example.py").read(), {})
"""


def run(command, folder):
    folders = [Path(sys.executable).parent, os.environ["PATH"], tools_folder() / "bin"]
    environment = os.environ | {"PATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]


def run_shell(codes, folder):
    assert codes
    run(["bash", "-exo", "pipefail", "-c", "\n".join(codes)], folder)


@pytest.fixture
def cpu():
    return cpu_session(program_of(Matmul(8, 16, 32))).device


def test_the_tour(tmp_path):
    run_shell(blocks("docs/stages.md", "sh"), tmp_path)
    assert (tmp_path / "kernel" / "launch.json").exists()


def test_every_route_of_integration(mlir_opt_22, mlir_opt_23, cpu, tmp_path):
    run_shell(blocks("docs/integration.md", "sh"), tmp_path)
    assert "gpu.binary" in (tmp_path / "binary.mlir").read_text()
    *examples, launcher = blocks("docs/integration.md", "python")
    for code in examples:
        run([sys.executable, "-c", code], tmp_path)
    assert "xeschedule" not in launcher
    (tmp_path / "example.py").write_text(launcher)
    run([sys.executable, "-c", WITH_CPU_AS_GPU], tmp_path)


def test_the_way_from_a_module(cpu, tmp_path):
    shutil.copy(CASES / "pytorch" / "sequential_with_weights.mlir", tmp_path / "mlp.mlir")
    recorded = np.load(CASES / "pytorch" / "sequential_with_weights.npz")
    np.savez(tmp_path / "in.npz", arg0=recorded["arg0"])
    run_shell(
        [code.replace("--trials 20", "--trials 1") for code in blocks("docs/modules.md", "sh")],
        tmp_path,
    )
    run([sys.executable, "-c", *blocks("docs/modules.md", "python")], tmp_path)
    np.testing.assert_allclose(
        np.load(tmp_path / "out.npz")["result0"], recorded["result0"], atol=2e-3
    )


@pytest.mark.parametrize("name", ["tuning", "running", "parameters", "explain", "performance"])
def test_a_guides_examples(cpu, tmp_path, name):
    commands, programs = (blocks(f"docs/{name}.md", language) for language in ("sh", "python"))
    assert commands or programs
    if commands:
        run_shell([code.replace("--trials 6", "--trials 1") for code in commands], tmp_path)
    for code in programs:
        run([sys.executable, "-c", code.replace("trials=4", "trials=1")], tmp_path)


def test_the_job_in_the_docs_is_read(tmp_path):
    shutil.copy(CASES / "pytorch" / "matmul.mlir", tmp_path / "model.mlir")
    (path := tmp_path / "job.yaml").write_text(*blocks("docs/tuning.md", "yaml"))
    assert len(read_job(path).entries) == 6


def test_the_readmes_examples(cpu, tmp_path):
    """Its PyTorch example is in torch/test_examples.py."""
    shutil.copytree(ROOT / "payloads", tmp_path / "payloads")
    run_shell([blocks("README.md", "sh")[-1].replace("--trials 20", "--trials 1")], tmp_path)
    run([sys.executable, "-c", blocks("README.md", "python")[0]], tmp_path)


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in (ROOT / "docs").glob("*.md")) <= 13_300


def test_ci_runs_the_readmes_test_command():
    (command,) = (
        line for code in blocks("README.md", "sh") for line in code.splitlines() if "pytest" in line
    )
    assert command in (ROOT / ".ci" / "run").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("path", sorted((ROOT / "params").iterdir()), ids=lambda path: path.name)
def test_every_ready_parameter_file_gives_a_correct_kernel(cpu, path):
    done = cli("run", "--sizes", 200, 300, 100, "--params", path, "--device", "cpu")
    assert done.returncode == 0, done.stderr
