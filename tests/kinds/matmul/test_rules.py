"""The record and the legality rules."""

import pickle
import re
import subprocess
import sys

import pytest
from matmuls import tiles
from support import ROOT, cli

from xeschedule.driver.given import given_for
from xeschedule.errors import InputError
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.rules import check, violations
from xeschedule.params.record import Params
from xeschedule.params.request import Request
from xeschedule.targets import DEFAULT_TARGET

PROBLEM = Matmul(4096, 4096, 4096)
GOOD = Params(tiles(256, 256, 64, 32, 32, 32, 32, 32, 32, 8, 32, 8, 32, 1, 1, 256, 1, 1, 0, 0, 0))


def given_by(path):
    spec = program_of(PROBLEM).dispatches[0].spec
    return given_for(spec, DEFAULT_TARGET, Request.of(path)).values


def changed(**changes):
    return Params({**GOOD, **tiles(**changes)})


def broken(problem=PROBLEM, **changes):
    return violations(changed(**changes), problem)


def test_params_are_a_value_and_a_mapping():
    assert GOOD == dict(GOOD) == Params(dict(GOOD)) == pickle.loads(pickle.dumps(GOOD))
    assert changed(k=64) != GOOD
    assert len({GOOD, Params(GOOD), changed(k=64)}) == 2


@pytest.mark.parametrize("path", sorted((ROOT / "params").iterdir()), ids=lambda path: path.name)
def test_ready_files_are_legal_and_kept(path):
    given = given_by(path)
    params = choose(PROBLEM, DEFAULT_TARGET, given)
    assert len(given) >= 15
    assert given.items() <= params.items()
    assert violations(params, PROBLEM) == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sg_d1": 48}, "auto_sg_d1=48 does not divide auto_wg_d1=256 (try 32 or 64)"),
        ({"sg_d0": 32}, "64 subgroups need auto_grf=128; with 256 registers a workgroup holds at"),
        ({"sg_d0": 32, "wg_d1": 512}, "is 128 subgroups; a workgroup holds at most 64"),
        (
            {"load_a_d0": 64},
            "auto_load_a_d0=64 must be 8, 16 or 32: one load moves at most 32 rows",
        ),
        ({"load_b_d1": 8}, "auto_load_b_d1=8 must be 16 or 32"),
        ({"k": 16}, "auto_load_a_d1=32 does not divide auto_k=16 (try 16)"),
        ({"k": 40}, "auto_k=40 is not a multiple of 16, the extent of one DPAS (try 32 or 48)"),
        ({"sg_d0": 128, "sg_d1": 128}, "needs 1088 registers, 1024 for the accumulator"),
        ({"grf": 128}, "a thread has 128 (shrink auto_sg, or set auto_grf=256)"),
        ({"grf": 64}, "auto_grf=64 must be 128 or 256"),
        ({"prefetch_a_d1": 8}, "auto_prefetch_a_d1=8 is not a multiple of 16"),
        ({"prefetch_b_d0": 5}, "auto_prefetch_b_d0=5 does not divide auto_k=32 (try 4 or 8)"),
        ({"k": 1024}, "unrolls 1024 DPAS in one K step"),
        ({"k": 256, "prefetch_a_d0": 1, "prefetch_a_d1": 16}, "unrolls 128 prefetch messages"),
        ({"nb_prefetch": 9}, "auto_nb_prefetch=9 must be from 0 to 8"),
        ({"sg_d0": 0}, "auto_sg_d0=0 must be from 1"),
    ],
)
def test_each_rule_gives_its_numbers(changes, words):
    assert words in "\n".join(broken(**changes))


def test_every_violation_is_reported_at_once():
    with pytest.raises(InputError) as error:
        check(changed(sg_d1=96, load_a_d0=64, prefetch_b_d1=24), PROBLEM)
    heads = [line.split()[0] for line in str(error.value).splitlines()]
    assert heads == ["auto_sg_d1=96", "auto_load_a_d0=64", "auto_prefetch_b_d1=24", "auto_sg=64x96"]


def test_slow_is_not_illegal():
    assert broken(k=256) == []  # likely to spill
    assert broken(prefetch_a_d0=256) == []  # every subgroup prefetches all of A
    assert broken(Matmul(1, 10, 36)) == []
    assert broken(wg_d0=192, wg_d1=320, k=96) == []


def test_transposition_moves_the_contiguous_axis():
    both = Matmul(64, 64, 64, transpose_a=True, transpose_b=True)
    found = broken(both, sg_d0=8, wg_d0=32, load_a_d0=8)
    heads = [line.split()[0] for line in found]
    assert heads == ["auto_sg_d0=8", "auto_prefetch_a_d0=8", "auto_prefetch_b_d0=8"]
    assert not broken(both, prefetch_a_d0=16, prefetch_a_d1=1, prefetch_b_d0=16, prefetch_b_d1=1)


def test_an_unused_share_is_checked_only_if_given():
    assert broken(nb_prefetch=0, prefetch_a_d1=8) == []
    assert violations({"auto_nb_prefetch": 0, "auto_prefetch_a_d1": 8}, PROBLEM)


def test_reading_and_choosing_need_no_compiler():
    code = """
import sys, xeschedule.params.request, xeschedule.kinds.matmul.rules
assert "numpy" not in sys.modules
import xeschedule.kinds.matmul.defaults
assert not {"mlir", "llvmlite", "pyopencl", "optuna"} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_examples_in_the_docs(tmp_path):
    page = (ROOT / "docs" / "parameters.md").read_text()
    for number, text in enumerate(re.findall(r"```(?:yaml|json)\n(.*?)```", page, re.DOTALL)):
        (tmp_path / str(number)).write_text(text)
        assert given_by(tmp_path / str(number))["auto_k"] == 32
    assert number == 1
    command, errors = re.search(r"\$ xeschedule (.*)\n((?:error.*\n)+)", page).groups()
    result = cli(*command.split())
    assert (result.returncode, result.stderr) == (2, errors)
