"""Each stage's IR and the schedule's text, against files that `--update-golden` rewrites."""

import pytest
from support import ROOT, cli

import xeschedule as xs

MATMUL = ["--sizes", 64, 64, 64, "--params", ROOT / "tests" / "golden" / "matmul.yaml"]
RAGGED = [*MATMUL[4:], "--sizes", 20, 40, 36, "--batch", 2, "--dtype", "bf16", "--transpose-b"]
COMMANDS = {
    # At final, emit prints SPIR-V, which the tests execute instead.
    **{f"matmul/{s}": [*MATMUL, "--bias", "--relu", "--stop-at", s] for s in xs.STAGES[:-1]},
    **{f"matmul/ragged-{s}": [*RAGGED, "--stop-at", s] for s in ("tiled", "xegpu-wg")},
    "matmul/schedule-22": [*MATMUL, "--relu", "--schedule"],
    "matmul/schedule-23": [*MATMUL, "--bias", "--schedule", "--llvm", 23],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_emit_prints_the_golden_file(name, request):
    done = cli("emit", "--target", "b580", *COMMANDS[name])
    assert done.returncode == 0, done.stderr
    path = ROOT / "tests" / "golden" / f"{name}.mlir"
    text = done.stdout.replace(xs.__version__, "VERSION", 1)
    if request.config.getoption("--update-golden"):
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    assert text == path.read_text(), "if the change is meant, run pytest --update-golden"
