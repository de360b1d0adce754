"""Attention from flags and files: refusals, rules, estimates, tuning and exported modules."""

import json

import numpy as np
import pytest
from attentions import Model, kinds_of
from programs import simulate
from support import CASES, ROOT, cli

import xeschedule as xs
from xeschedule.driver.configure import choose_for_program
from xeschedule.driver.loading import load_payload
from xeschedule.kinds.attention.builders import program_of
from xeschedule.kinds.attention.kind import AttentionKind
from xeschedule.params.request import Request
from xeschedule.payloads.attention import attention
from xeschedule.targets import TARGETS

B580, KIND = TARGETS["b580"], AttentionKind()
FLAGS = ("--op", "attention", "--sizes", 24, 40, 32, "--heads", 2, "--causal")


def default_of(problem, **given):
    return choose_for_program(program_of(problem), B580, Request(given))[0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--sizes 8 8 20", "head_dim must be a multiple of 8 from 32 to 256"),
        ("--sizes 0 8 64", "queries must be a whole number"),
        ("--sizes 8 99999999 64", "keys=99999999 is over the largest"),
        ("--heads 6 --kv-heads 4", "kv_heads=4 does not divide heads=6"),
        ("--dtype f32", "f16"),
        ("--scale nan", "scale must be a number"),
        ("--set auto_key_step=48", "try 16, 32, 64 or 128"),
        ("--set auto_wg_queries=8 --set auto_sg_queries=16", "more than auto_wg_queries=8"),
        (
            "--set auto_wg_queries=512 --set auto_sg_queries=8 --set auto_grf=256",
            "try auto_wg_queries=256",
        ),
        ("--sizes 64 64 256 --set auto_sg_queries=32", "registers at head size 256"),
        ("--schedule --llvm 23", "no standalone schedule"),
    ],
)
def test_a_refusal_names_its_cause(words, message):
    done = cli("emit", *FLAGS, *words.split())
    assert done.returncode == 2
    assert message in done.stderr


def test_run_checks_the_result():
    done = cli("run", *FLAGS, "--device", "cpu", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["correct"] is True


def test_a_problems_module_is_recognized():
    problem = xs.Attention(24, 40, 32, heads=4, kv_heads=2, causal=True)
    (dispatch,) = load_payload(xs.build_payload(problem)).program.dispatches
    assert KIND.describe(dispatch.spec) == KIND.describe(program_of(problem).dispatches[0].spec)


def test_the_ready_payload_is_one_kernel():
    assert kinds_of(load_payload(ROOT / "payloads" / "attention.mlir").program) == ["attention"]


@pytest.mark.parametrize(("name", "count"), [("attention_causal", 1), ("llama", 2)])
def test_torch_mlirs_attention_is_fused_and_causal(name, count):
    path = CASES / "transformers" / f"{name}.mlir"
    program, arrays = load_payload(path).program, np.load(path.with_suffix(".npz"))
    specs = [each.spec for each in program.dispatches if each.spec.kind == "attention"]
    assert ["causal" in KIND.describe(each) for each in specs] == [True] * count
    found, wanted = simulate(program, arrays)["result0"], arrays["result0"]
    np.testing.assert_allclose(found, wanted, atol=0.005 * abs(wanted).max())


def test_only_a_long_cache_takes_a_second_kernel():
    def parts(keys, batch=1):
        return default_of(xs.Attention(1, keys, 64, batch=batch, heads=9, kv_heads=3)).split_keys

    assert parts(128) == parts(512) == parts(2**17, batch=256) == 1
    assert parts(2**17) * 3 >= B580.cores


def test_the_estimate_respects_the_hardware_and_skips_what_is_masked():
    decode = xs.estimate(xs.Attention(1, 2**17, 128, heads=32, kv_heads=8), target="b580")
    assert decode.bound == "memory"
    assert 0.7 < decode.gbps / B580.bandwidth_gbs < 1
    full, half = (
        xs.estimate(xs.Attention(8192, 8192, 128, heads=32, causal=causal), target="b580")
        for causal in (False, True)
    )
    assert 0.5 < full.tflops / B580.peak_tflops < 0.8
    assert 0.5 < half.seconds / full.seconds < 0.6


@pytest.mark.parametrize("sizes", [(1, 1, 32), (1, 9000, 256), (777, 777, 80)])
def test_the_space_is_legal_and_holds_the_default(sizes):
    (dispatch,) = program_of(problem := xs.Attention(*sizes, heads=8)).dispatches
    space = KIND.space(dispatch.spec, B580, {})
    assert default_of(problem) in space
    assert not any(KIND.violations(dispatch.spec, each) for each in space[::7])


def test_what_flags_tuned_serves_a_model_in_its_range(tmp_path):
    path, pinned = tmp_path / "tuned.yaml", "auto_nb_prefetch=5"
    done = cli("tune", *FLAGS, "--backend", "model", "--trials", 2, "--set", pinned, "-o", path)
    assert done.returncode == 0, done.stderr
    model = Model()
    program = model.program(attention(*model.qkv(30, 50, batch=(1, 2)), diagonal=0))
    assert choose_for_program(program, B580, Request.of(path))[0].nb_prefetch == 5
