"""Whole modules give the right numbers through `run`, `compile` and `xs.compile`."""

import json

import numpy as np
import pytest
from reader_support import integers
from runtime_support import cpu
from support import CASES, cli

import xeschedule as xs
from xeschedule.codegen.native import build_native
from xeschedule.driver.loading import load_payload
from xeschedule.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*converted")


def by_run(path, arrays, folder):
    """The command's own check must pass too."""
    np.savez(given := folder / "in.npz", **arrays)
    done = cli("run", path, "--device", "cpu", "--inputs", given, "--output", folder / "out.npz")
    assert done.returncode == 0, done.stderr
    return list(np.load(folder / "out.npz").values())


def by_compile(path, arrays, folder):
    done = cli("compile", path, "-o", folder / "build")
    assert done.returncode == 0, done.stderr
    return called(xs.load(folder / "build", device="cpu"), arrays)


def by_python(path, arrays, folder):
    return called(xs.compile(path, device="cpu"), arrays)


def called(kernel, arrays):
    results = kernel(**arrays)
    return list(results) if isinstance(results, tuple) else [results]


WAYS = [by_run, by_compile, by_python]
WHOLE_MODELS = {"bert": by_run, "llama": by_compile, "vit": by_python}


@pytest.fixture(autouse=True)
def device():
    return cpu()


def cases(folder):
    return pytest.mark.parametrize("name", sorted(x.stem for x in (CASES / folder).glob("*.mlir")))


def assert_gives(path, arrays, expected, folder, ways=WAYS, atol=0):
    for way in ways:
        for result, wanted in zip(way(path, arrays, folder), expected, strict=True):
            np.testing.assert_allclose(result.astype(float), wanted, 0, atol, err_msg=way.__name__)


@cases("transformers")
def test_intels_compiler_builds_a_transformer_without_spills(ocloc, name):
    build = xs.compile(CASES / "transformers" / f"{name}.mlir").build
    assert not any(build_native(each, build.target).stats.scratch_bytes for each in build.launches)


@cases("modules")
def test_a_module_gives_what_its_first_line_says(name, tmp_path):
    path = CASES / "modules" / f"{name}.mlir"
    arrays = integers(load_payload(path).program)
    expected = eval(path.read_text().splitlines()[0].partition(" = ")[2], {"np": np, **arrays})
    assert_gives(path, arrays, [expected], tmp_path)


@cases("transformers")
def test_a_transformer_gives_what_pytorch_did(name, tmp_path):
    """Within what PyTorch's own run in 16 bits misses its run in f32 by."""
    path = CASES / "transformers" / f"{name}.mlir"
    arrays = dict(np.load(path.with_suffix(".npz")))
    expected = arrays.pop("result0")
    ways = [WHOLE_MODELS[name]] if name in WHOLE_MODELS else WAYS
    assert_gives(path, arrays, [expected], tmp_path, ways, atol=0.005 * abs(expected).max())


def test_a_token_beyond_the_vocabulary_is_an_error():
    arrays = dict(np.load(CASES / "transformers" / "llama.npz"))
    arrays["arg0"][0, 5] = 2**40
    kernel = xs.compile(CASES / "transformers" / "llama.mlir", device="cpu")
    with pytest.raises(InputError, match="index must be smaller than dim size"):
        kernel(arrays["arg0"], arrays["arg1"])


# By name: a value for every element of every argument, and the one that each output then holds.
FAULTS = {
    "function_with_a_caller": (2, [128]),
    "matmul_folded_away": (1, [0]),
    "product_rounded": (47, [70656]),
    "signed_zero": (0, [-np.inf]),
    "sum_used_twice": (1, [16 * 19]),
    "unsigned_fold": (1, [9.6e10]),
    "write_dropped": (1, [33, -33]),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_gone(name, tmp_path):
    path, (value, expected) = CASES / "faults" / f"{name}.mlir", FAULTS[name]
    arrays = {key: x * 0 + value for key, x in integers(load_payload(path).program).items()}
    assert_gives(path, arrays, expected, tmp_path)


@pytest.mark.parametrize("name", ["causal_mask", "mish"])
def test_a_large_fault_is_one_right_kernel_without_constants(name, tmp_path):
    path = CASES / "faults" / f"{name}.mlir"
    program = load_payload(path).program
    assert (len(program.dispatches), list(program.buffers)) == (1, ["arg0", "arg1", "result0"])
    smaller = tmp_path / "smaller.mlir"
    smaller.write_text(path.read_text().replace("4096", "256").replace("1024", "128"))
    assert json.loads(cli("run", smaller, "--device", "cpu", "--json").stdout)["correct"] is True
