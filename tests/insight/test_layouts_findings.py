"""Lowering, running and costing conversions."""

import json
import os
import random
from dataclasses import replace

import no_card
import pytest
from layouts_fakes import SmallBench, abort, hang
from matmuls import B580, cpu_session
from support import ROOT, cli

from xeschedule.insight.conversions import Conversion, Layout, Movement
from xeschedule.insight.layouts import findings, kernels, report
from xeschedule.isolation.workers import Worker

DRAWS = int(os.environ.get("XESCHEDULE_DRAWS", "8"))
EXAMPLE = ROOT / "examples/conversions.yaml"
SQUARE = Layout((2, 2), (32, 16), (8, 16))
RENAMING = Conversion("split", (64, 32), "f16", replace(SQUARE, inst_data=(32, 16)), SQUARE)


@pytest.fixture(scope="module")
def cpu():
    return cpu_session(kernels.program_of(RENAMING)).device


def run_example(*words):
    return cli("layouts", EXAMPLE, "--device", "cpu", *words)


def test_the_example_shows_a_renaming_a_move_and_a_refusal(cpu, ocloc):
    done = run_example("--json", "--target", "b70")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["format"], result["target"], result["device"]) == (1, "b70", "cpu")
    renaming, move, refusal = entries = result["conversions"]
    assert [each["outcome"] for each in entries] == ["ok", "ok", "cannot lower"]
    assert [each["movement"] for each in entries] == ["none", "packing", "subgroups"]
    assert [each["moves_data"] for each in entries] == [False, True, True]
    assert [each["seconds"] for each in entries] == [None] * 3
    assert renaming["added_instructions"] == 0 < move["added_instructions"]
    assert renaming["added_messages"] == -3  # one load in place of four
    assert refusal["added_instructions"] is None
    assert "reports: failed to legalize operation 'xegpu.convert_layout'" in refusal["reason"]


def test_the_text_fits_80_columns_and_needs_no_ocloc(cpu, monkeypatch):
    for module in ("insight.layouts.findings", "cli.layouts"):
        monkeypatch.setattr(f"xeschedule.{module}.find_tool", lambda name: None)
    done = run_example()
    assert done.returncode == 0
    assert "not counted without ocloc" in done.stderr
    assert "(counted)" not in done.stdout
    assert "2 unchanged, 0 wrong, 1 not lowered" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"sg_data": (24, 16)}, "sg_data [24, 16] does not divide the tile"),
        ({"inst_data": (8, 32)}, "inst_data [8, 32] does not divide"),
        ({"sg_layout": (16, 8)}, "128 subgroups"),
        ({"lane_layout": (1, 8)}, "8 lanes"),
        ({"lane_layout": (2, 8)}, "moves no data between lanes"),
        ({"sg_data": (32, 32), "inst_data": (32, 32)}, "which the hardware lacks"),
        ({"lane_layout": (1, 16), "lane_data": (2, 1)}, "blocks of 16 or 32 rows"),
        ({"order": (0, 1)}, "LLVM 22 reports"),
    ],
)
def test_what_cannot_be_lowered_has_a_reason(change, reason, cpu):
    found = findings.try_conversion(replace(RENAMING, target=replace(SQUARE, **change)), B580, cpu)
    assert found.outcome == "cannot lower"
    assert reason in found.reason


@pytest.mark.parametrize(
    ("shape", "dtype", "reason"),
    [
        ((64,), "f16", "two-dimensional"),
        ((2, 8, 16), "f16", "two-dimensional"),
        ((8, 32), "i8", "tiles of f16"),
        ((256, 256), "f32", "4096 registers"),
        ((2**24, 2**24), "f32", "elements"),
    ],
)
def test_so_has_a_tile_that_cannot_be_loaded(shape, dtype, reason, cpu):
    layout = Layout(order=tuple(range(len(shape))))
    found = findings.try_conversion(Conversion("", shape, dtype, layout, layout), B580, cpu)
    assert found.outcome == "cannot lower"
    assert reason in found.reason


@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_drawn_change_of_blocks_keeps_the_data(seed, cpu, monkeypatch):
    monkeypatch.setattr(findings, "find_tool", lambda name: None)
    pick = random.Random(seed).choice
    dtype, grid = pick(["f16", "bf16", "f32"]), (pick([1, 2, 3]), pick([1, 2, 4]))
    share, order = (pick([8, 24, 32, 64]), pick([16, 32])), pick([None, (0, 1)])

    def layout():
        rows = pick([rows for rows in (1, 2, 4, 8, 16, 32) if share[0] % rows == 0])
        packing = pick([(1, 1), (2, 1)]) if rows >= 16 and dtype != "f32" else None
        return Layout(grid, share, (rows, 16), packing and (1, 16), packing, order)

    shape = (grid[0] * share[0] * pick([1, 2]), grid[1] * share[1])
    found = findings.try_conversion(Conversion("", shape, dtype, layout(), layout()), B580, cpu)
    assert found.outcome == "ok", found
    assert found.movement in (Movement.NONE, Movement.PACKING)


def test_a_miscompiled_conversion_fails_the_command_and_the_rest_go_on(cpu, monkeypatch):
    real = kernels.module_text

    def misplaced(conversion, target):
        text = real(conversion, target)
        is_first = conversion.name.startswith("split")
        return text.replace("%reads[%row, %column]", "%reads[%column, %row]") if is_first else text

    monkeypatch.setattr(kernels, "module_text", misplaced)
    done = run_example("--json")
    assert done.returncode == 1
    assert "did not come through conversion 1" in done.stderr
    entries = json.loads(done.stdout)["conversions"]
    assert [each["correct"] for each in entries] == [False, True, None]


@pytest.mark.parametrize(("fault", "reason"), [(abort, "crashed"), (hang, "did not finish in 1 s")])
def test_a_compiler_that_aborts_or_hangs_is_reported(fault, reason, cpu, monkeypatch):
    monkeypatch.setattr(kernels, "DEADLINE", 1)
    monkeypatch.setattr(kernels, "_lower", fault)
    found = findings.try_conversion(RENAMING, B580, cpu)
    assert found.outcome == "cannot lower"
    assert reason in found.reason


def test_packing_that_the_store_undoes_gets_no_count(cpu):
    packed = replace(RENAMING.source, lane_layout=(1, 16), lane_data=(2, 1))
    found = findings.try_conversion(replace(RENAMING, target=packed), B580, cpu)
    assert (found.outcome, found.movement, found.counts) == ("ok", Movement.PACKING, None)
    assert "not costed" in report.as_text(found)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (replace(RENAMING.source, order=(1, 0)), SQUARE),
        (Layout((1, 1), inst_data=(16, 16)), Layout(inst_data=(8, 16))),
        (Layout(inst_data=(16, 16)), Layout((1, 1))),
        (Layout((4, 1), order=(0, 1)), Layout((4, 1))),
    ],
)
def test_equivalent_spellings_are_lowered(source, target, cpu, monkeypatch):
    monkeypatch.setattr(findings, "find_tool", lambda name: None)
    found = findings.try_conversion(replace(RENAMING, source=source, target=target), B580, cpu)
    assert (found.outcome, found.movement) == ("ok", Movement.NONE)


def test_a_gpu_times_the_kernel_and_its_baseline(cpu, monkeypatch):
    """The CPU stands in, on a small matrix."""

    class OnTheCpu(findings.GuardedBench):
        def __init__(self, conversion, device):
            self._worker, self._where = Worker(SmallBench, conversion, cpu), ""

    monkeypatch.setattr(kernels, "SIDE", SmallBench.SIDE)
    monkeypatch.setattr(findings, "GuardedBench", OnTheCpu)
    monkeypatch.setattr(findings, "find_tool", lambda name: None)
    found = findings.try_conversion(RENAMING, B580, replace(cpu, kind="gpu"))
    assert min(found.seconds, found.baseline_seconds) > 0
    assert "us without it (measured)" in report.as_text(found)


def test_a_gpu_that_hangs_is_an_error(tmp_path):
    script = (
        "import sys; from xeschedule.insight.layouts import bench; bench.RUN_SECONDS = 0.2; "
        "from xeschedule.cli.main import main; sys.exit(main())"
    )
    done = no_card.run(tmp_path, "-c", script, "layouts", EXAMPLE)
    assert done.returncode == 1, done.stderr
    assert "did not end within 0.2 s" in done.stderr
