"""Modules whose kernels are executed, built by ocloc too, and compared with plain Python."""

import numpy as np
import pytest
from mlir import ir
from runtime_support import cpu
from support import cli

import xeschedule as xs
from xeschedule.codegen.native import build_native
from xeschedule.program.folding import compute


@pytest.fixture
def built(ocloc):
    def build(text):
        cpu()
        kernel = xs.compile(ir.Module.parse(text, ir.Context()), device="cpu")
        for launch in {each.name: each for each in kernel.build.launches}.values():
            build_native(launch, kernel.build.target)
        return kernel

    return build


@pytest.mark.parametrize(("sign", "dtype"), [("u", "u8"), ("s", "i8")])
def test_the_high_half_of_a_64_bit_product(built, sign, dtype):
    kernel = built(f"""!T = tensor<64xi64>
        func.func @f(%a: !T, %b: !T) -> !T {{
          %low, %high = arith.mul{sign}i_extended %a, %b : !T
          return %high : !T }}""")
    a, b = np.random.default_rng(0).integers(-(2**63), 2**63, (2, 64))
    a[:3], b[:3] = (-1, -1, -(2**63)), (-1, 1, -(2**63))
    pairs = zip(a.view(dtype).tolist(), b.view(dtype).tolist(), strict=True)
    assert kernel(a, b).view(dtype).tolist() == [x * y >> 64 for x, y in pairs]


def test_a_huge_integer_power_keeps_its_sign(tmp_path):
    x, n = np.array([-2, -2, -1, -0.0], "f4"), np.array([2**53 + 1, 2**53, -(2**60) - 1, -3])
    wanted = [-np.inf, np.inf, -1, -np.inf]
    assert compute("math.fpowi", "f32", [x, n]).tolist() == wanted
    (path := tmp_path / "m.mlir").write_text("""
        func.func @f(%x: tensor<4xf32>, %n: tensor<4xi64>) -> tensor<4xf32> {
          %y = math.fpowi %x, %n : tensor<4xf32>, tensor<4xi64>
          return %y : tensor<4xf32> }""")
    np.savez(given := tmp_path / "in.npz", arg0=x, arg1=n)
    done = cli("run", path, "--inputs", given, "--output", tmp_path / "out.npz")
    assert done.returncode == 0, done.stdout + done.stderr
    assert np.load(tmp_path / "out.npz")["result0"].tolist() == wanted


ARGMAX = """
!X = tensor<8x3000xf16> !B = tensor<8xf16> !I = tensor<8xi64>
#row = affine_map<(i, j) -> (i)>
func.func @f(%x: !X, %best: !B, %at: !I) -> !I {
  %r:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, #row, #row],
                         iterator_types = ["parallel", "reduction"]}
      ins(%x : !X) outs(%best, %at : !B, !I) {
  ^bb0(%a: f16, %b: f16, %k: i64):
    %j = linalg.index 1 : index
    %index = arith.index_cast %j : index to i64
    %most = arith.maximumf %a, %b : f16
    %beats = arith.cmpf ogt, %a, %b : f16
    %chosen = arith.select %beats, %index, %k : i64
    linalg.yield %most, %chosen : f16, i64
  } -> (!B, !I)
  return %r#1 : !I
}"""


@pytest.mark.parametrize("sign", [1, -1], ids=["argmax", "argmin"])
def test_an_argmax_is_shared_by_lanes_and_keeps_its_ties_and_nans(built, sign):
    text = ARGMAX if sign > 0 else ARGMAX.replace("maximumf", "minimumf").replace("ogt", "olt")
    kernel = built(text)
    x = np.random.default_rng(0).integers(-99, 100, (8, 3000)).astype("f2")
    x[1, 0] = x[2, 40] = x[3, -1] = np.nan
    x[4], x[5, 2000] = -np.inf, np.inf
    best = np.array([*[-np.inf] * 6, 99, np.nan], "f2")
    wanted = []
    for row, most in zip(x, best, strict=True):
        wanted.append(-7)
        for at, value in enumerate(row):
            wanted[-1], most = at if value > most else wanted[-1], np.maximum(value, most)
    assert kernel(sign * x, sign * best, np.full(8, -7)).tolist() == wanted
    assert "reduction" in {each.kind for each in kernel.build.launches}


def of_many(body, result):
    arguments = ", ".join(f"%a{n}: !T" for n in range(100))
    return f"!T = tensor<4x8xf32> func.func @f({arguments}) -> {result} {{ {body} }}"


def test_a_hundred_operands_take_several_kernels(built):
    arrays = np.random.default_rng(0).integers(99, size=(100, 4, 8)).astype("f4")
    names, whole = ", ".join(f"%a{n}" for n in range(100)), "tensor<400x8xf32>"
    concat = f"%r = tensor.concat dim(0) {names} : ({', '.join(['!T'] * 100)}) -> {whole}"
    joined = built(of_many(f"{concat} return %r : {whole}", whole))
    np.testing.assert_array_equal(joined(*arrays), arrays.reshape(400, 8))
    sums = (
        f"%s{n} = arith.addf %{'s' if n > 1 else 'a'}{n - 1}, %a{n} : !T" for n in range(1, 100)
    )
    added = built(of_many(f"{' '.join(sums)} return %s99 : !T", "!T"))
    np.testing.assert_array_equal(added(*arrays), arrays.sum(0))
