"""Standalone schedules for payloads in lighthouse's style: chains, and a 16-bit accumulator."""

import itertools
import json
import re

import numpy as np
import pytest
import stock_llvm
from matmuls import TYPES, cpu_session
from mlir.dialects import llvm
from stock import apply_stock, bf16_as_half
from support import cli

import xeschedule as xs
from xeschedule.driver.loading import load_payload

HELPERS = """
func.func private @rtclock() -> f64
func.func @benchmark({declared}) -> f64 {{
  func.call @payload({names}) : ({types}) -> ()
  %time = func.call @rtclock() : () -> f64
  return %time : f64
}}
func.func @allocate(%rows: index) -> memref<?x8xf32> {{
  %memory = gpu.alloc (%rows) : memref<?x8xf32>
  return %memory : memref<?x8xf32>
}}"""
ROWS = 64


def perceptron(widths, dtype, transposed=False, accumulate=False):
    """Layers of relu(x · w + bias). With `accumulate`, the last one also adds what `out` holds."""

    def tensor(*shape, type=dtype):
        return f"tensor<{'x'.join(map(str, shape))}x{type}>"

    shapes = {"out": (ROWS, widths[-1]), "x0": (ROWS, widths[0])}
    body = [f"%zero = arith.constant 0.0 : f32  %nil = arith.constant 0.0 : {dtype}"]
    for n, (k, width) in enumerate(itertools.pairwise(widths)):
        shapes |= {f"w{n}": (width, k) if transposed else (k, width), f"bias{n}": (width,)}
        wide, narrow, w = tensor(ROWS, width, type="f32"), tensor(ROWS, width), tensor(k, width)
        row = tensor(width, type="f32")
        start = f"linalg.fill ins(%zero : f32) outs(%wide{n} : {wide}) -> {wide}"
        if accumulate and n == len(widths) - 2:
            start = f"""linalg.generic {{indexing_maps = [#all, #all],
                iterator_types = ["parallel", "parallel"]}}
                ins(%out : {narrow}) outs(%wide{n} : {wide}) {{
              ^bb0(%c: {dtype}, %unused: f32):
                %e = arith.extf %c : {dtype} to f32
                linalg.yield %e : f32
              }} -> {wide}"""
        if transposed:
            body.append(f"""%room{n} = tensor.empty() : {w}
            %t{n} = linalg.transpose ins(%w{n} : {tensor(width, k)}) outs(%room{n} : {w})
                permutation = [1, 0]""")
        body.append(f"""%wide{n} = tensor.empty() : {wide}
        %narrow{n} = tensor.empty() : {narrow}
        %start{n} = {start}
        %sum{n} = linalg.matmul
            ins(%x{n}, %{"t" if transposed else "w"}{n} : {tensor(ROWS, k)}, {w})
            outs(%start{n} : {wide}) -> {wide}
        %biased{n} = linalg.generic {{indexing_maps = [#all, #row, #all],
            iterator_types = ["parallel", "parallel"]}}
            ins(%sum{n}, %bias{n} : {wide}, {row.replace("f32", dtype)})
            outs(%narrow{n} : {narrow}) {{
          ^bb0(%s: f32, %b: {dtype}, %unused: {dtype}):
            %e = arith.extf %b : {dtype} to f32
            %a = arith.addf %s, %e : f32
            %r = arith.truncf %a : f32 to {dtype}
            linalg.yield %r : {dtype}
          }} -> {narrow}
        %zeros{n} = linalg.fill ins(%nil : {dtype}) outs(%narrow{n} : {narrow}) -> {narrow}
        %x{n + 1} = linalg.max ins(%biased{n}, %zeros{n} : {narrow}, {narrow})
            outs(%narrow{n} : {narrow}) -> {narrow}""")
    memrefs = {name: tensor(*shape).replace("tensor", "memref") for name, shape in shapes.items()}
    reads = [
        f"%{name} = bufferization.to_tensor %m{name} restrict {'writable' * (name == 'out')}"
        f" : {memrefs[name]} to {tensor(*shape)}"
        for name, shape in shapes.items()
    ]
    declared = ", ".join(f"%m{name}: {type}" for name, type in memrefs.items())
    lines = [
        "#all = affine_map<(i, j) -> (i, j)>  #row = affine_map<(i, j) -> (j)>",
        f"func.func @payload({declared}) {{",
        *reads,
        *body,
        f"bufferization.materialize_in_destination %x{len(widths) - 1} in restrict writable %mout"
        f" : ({tensor(*shapes['out'])}, {memrefs['out']}) -> ()",
        "return }",
        HELPERS.format(
            declared=declared,
            names=", ".join(f"%m{name}" for name in memrefs),
            types=", ".join(memrefs.values()),
        ),
    ]
    return "\n".join(lines), shapes


@pytest.mark.parametrize(
    ("widths", "dtype", "transposed", "accumulate"),
    [
        ((32, 64), "f16", False, True),
        ((32, 64, 96, 64), "f16", True, True),
        ((64, 64, 64), "bf16", False, False),
    ],
)
def test_llvm_23_lowers_it_as_written(mlir_opt_23, tmp_path, widths, dtype, transposed, accumulate):
    source, shapes = perceptron(widths, dtype, transposed, accumulate)
    (path := tmp_path / "chain.mlir").write_text(source)
    text = apply_stock(tmp_path, 23, [path], "xegpu-wg")
    hidden = len(widths) - 2
    assert "memref.alloc" not in text
    assert (text.count("gpu.alloc  ()"), text.count("gpu.dealloc")) == (hidden, hidden)
    assert all(f"func.func @{name}(" in text for name in ("benchmark", "allocate"))

    program, rng = load_payload(path).program, np.random.default_rng(0)
    arrays = {name: rng.integers(-1, 2, shape).astype(float) for name, shape in shapes.items()}
    names = [*program.arguments, *(f"scratch{n}" for n in range(hidden))]
    assert len(program.buffers) == len(names)
    session = cpu_session(program)
    given = dict(zip(program.arguments, arrays.values(), strict=True))
    session.upload({name: array.astype(TYPES[dtype]) for name, array in given.items()})
    serialized = stock_llvm.mlir_opt(23, text, stock_llvm.PIPELINE)
    for launch in stock_llvm.launches_of(text, serialized, names):
        session.launch(session.load(bf16_as_half(launch)))
    x = arrays["x0"]
    for n in range(hidden + 1):
        x = x @ (arrays[f"w{n}"].T if transposed else arrays[f"w{n}"]) + arrays[f"bias{n}"]
        x += arrays["out"] if accumulate and n == hidden else 0
        x = np.maximum(x.astype(TYPES[dtype]).astype(float), 0)
    np.testing.assert_array_equal(session.download(names[:1])[names[0]].astype(float), x)


def test_each_matmul_of_a_chain_has_its_own_parameters(mlir_opt_23, tmp_path):
    (path := tmp_path / "chain.mlir").write_text(perceptron((32, 64, 96), "f16")[0])
    rows = [
        {"m": ROWS, "n": 64, "k": 32, "wg_m": 64, "wg_n": 64, "sg_m": 32, "sg_n": 32},
        {"m": ROWS, "n": 96, "k": 64, "wg_m": 16, "wg_n": 96, "sg_m": 16, "sg_n": 32},
    ]
    (table := tmp_path / "table.json").write_text(json.dumps(rows))
    text = apply_stock(tmp_path, 23, [path, "--params", table], "xegpu-wg")
    sizes = re.findall(r"known_(?:block|grid)_size = array<i32: (.*?)>", text)
    assert sizes == ["64, 1, 1", "1, 1, 1", "48, 1, 1", "1, 4, 1"]
    assert "// Parameters of kernel 2: auto_wg_d0=16 " in (tmp_path / "schedule.mlir").read_text()
    assert "func.func" not in apply_stock(tmp_path, 23, [path], "final")


def test_the_final_stage_converts_the_functions_beside_a_chain(tmp_path):
    (path := tmp_path / "chain.mlir").write_text(perceptron((32, 64, 64), "f16")[0])
    module = xs.lower(path, binary=True)
    assert "@allocate(" in llvm.translate_module_to_llvmir(module.operation)
    assert cli("emit", path).stdout == str(module)
