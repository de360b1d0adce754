"""Memory, loops and the rarer ops, against upstream's lowering; and run-time checks."""

import numpy as np
import pytest
from programs import simulate
from reader_support import read
from upstream import run_on_host, transformed

from xeschedule.payloads.mlir.values import Address
from xeschedule.program.dtypes import numpy_type

TYPES = """
!T = tensor<4x6xf32>
!M = memref<4x6xf32>
#id = affine_map<(i, j) -> (i, j)>
#both = {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]}
"""
INDICES = " ".join(f"%c{n} = arith.constant {n} : index" for n in range(7))


def on_tensors(body):
    return f"{TYPES} func.func @f(%a: !T, %b: !T) -> !T {{ {INDICES} {body} return %r : !T }}"


def on_memrefs(body):
    return f"{TYPES} func.func @f(%a: !M, %b: !M) {{ {INDICES} {body} return }}"


def each_element(body):
    head = "%r = linalg.generic #both ins(%a : !T) outs(%b : !T) { ^bb0(%x: f32, %y: f32):"
    return on_tensors(f"{head} {body} linalg.yield %z : f32 }} -> !T")


def tiled(step):
    text = on_tensors("%r = linalg.mul ins(%a, %b : !T, !T) outs(%b : !T) -> !T")
    return transformed(text, steps={"linalg.mul": step})


AS_INDEX = "%n = arith.fptosi %x : f32 to i32 %at = arith.index_cast %n : i32 to index"
MODULES = {
    "a write through a transposed subview": on_memrefs("""
        %s = memref.subview %a[1, 0] [2, 3] [2, 2]
            : !M to memref<2x3xf32, strided<[12, 2], offset: 6>>
        %t = memref.transpose %s (i, j) -> (j, i) : memref<2x3xf32, strided<[12, 2], offset: 6>>
            to memref<3x2xf32, strided<[2, 12], offset: 6>>
        %u = memref.subview %b[0, 0] [3, 2] [1, 1] : !M to memref<3x2xf32, strided<[6, 1]>>
        linalg.negf ins(%u : memref<3x2xf32, strided<[6, 1]>>)
            outs(%t : memref<3x2xf32, strided<[2, 12], offset: 6>>)
        linalg.add ins(%a, %b : !M, !M) outs(%b : !M)"""),
    "a slice that runs backwards": on_tensors("""
        %s = tensor.extract_slice %a[3, 0] [2, 6] [-2, 1] : !T to tensor<2x6xf32>
        %r = tensor.insert_slice %s into %b[1, 5] [2, 6] [1, -1] : tensor<2x6xf32> into !T"""),
    "a diagonal, reinterpreted": on_memrefs("""
        %d = memref.reinterpret_cast %a to offset: [1], sizes: [4], strides: [7]
            : !M to memref<4xf32, strided<[7], offset: 1>>
        linalg.reduce {arith.addf} ins(%b : !M) outs(%d : memref<4xf32, strided<[7], offset: 1>>)
            dimensions = [1]"""),
    "a diagonal, by an indexing map": on_tensors("""
        %r = linalg.generic {iterator_types = ["parallel"], indexing_maps = [
            affine_map<(i) -> (i, i floordiv 2 + i mod 3)>, affine_map<(i) -> (i, i)>]}
            ins(%a : !T) outs(%b : !T) { ^bb0(%x: f32, %y: f32): linalg.yield %x : f32 } -> !T
        """).replace("4x6", "4x4"),
    "scalar loops": on_memrefs("""
        affine.for %i = 1 to 4 {
          affine.for %j = 0 to affine_map<(i) -> (i + 2)>(%i) step 2 {
            %x = affine.load %a[%i - 1, %j] : !M
            %y = memref.load %b[%i, %j] : !M
            %z = arith.addf %x, %y : f32
            memref.store %z, %a[%i, %j] : !M
          }
        }"""),
    "a loop that carries a tensor, with a branch": on_tensors("""
        %r = scf.for %i = %c1 to %c6 step %c2 iter_args(%t = %a) -> !T {
          %is_third = arith.cmpi eq, %i, %c3 : index
          %u = scf.if %is_third -> !T {
            %v = linalg.mul ins(%t, %b : !T, !T) outs(%t : !T) -> !T
            scf.yield %v : !T
          } else {
            %x = tensor.extract %b[%c0, %i] : !T
            %v = tensor.insert %x into %t[%c2, %i] : !T
            scf.yield %v : !T
          }
          scf.yield %u : !T
        }"""),
    "a parallel loop, and a while loop that counts": on_memrefs("""
        %first = memref.load %b[%c0, %c0] : !M
        %sum = scf.parallel (%i, %j) = (%c0, %c1) to (%c4, %c6) step (%c2, %c3)
            init (%first) -> f32 {
          %x = memref.load %b[%i, %j] : !M
          scf.reduce(%x : f32) { ^bb0(%p: f32, %q: f32):
            %s = arith.addf %p, %q : f32
            scf.reduce.return %s : f32
          }
        }
        %last = scf.while (%i = %c1) : (index) -> index {
          %more = arith.cmpi ult, %i, %c3 : index
          scf.condition(%more) %i : index
        } do { ^bb0(%i: index):
          memref.store %sum, %a[%i, %i] : !M
          %next = arith.addi %i, %c1 : index
          scf.yield %next : index
        }
        memref.store %first, %a[%last, %c0] : !M"""),
    "tiled by upstream": tiled(
        "tile_using_for %op tile_sizes [2, 3] : (!any) -> (!any, !any, !any)"
    ),
    "tiled in parallel": tiled("tile_using_forall %op tile_sizes [2, 2] : (!any) -> (!any, !any)"),
    "a slice at an offset from the data": on_tensors(f"""
        %e = tensor.extract %a[%c0, %c0] : !T
        %x = math.absf %e : f32 {AS_INDEX}
        %s = tensor.extract_slice %a[%at, 1] [2, 3] [1, 1] : !T to tensor<2x3xf32>
        %r = tensor.insert_slice %s into %b[1, %at] [2, 3] [1, 1] : tensor<2x3xf32> into !T"""),
    "a branch that guards a gather": each_element(f"""{AS_INDEX}
        %inside = arith.cmpi ult, %at, %c4 : index
        %z = scf.if %inside -> f32 {{
          %e = tensor.extract %a[%at, %c1] : !T
          scf.yield %e : f32
        }} else {{ scf.yield %y : f32 }}"""),
    "generated, listed and empty pieces": on_tensors("""
        %x = tensor.extract %a[%c1, %c2] : !T
        %y = tensor.extract %b[%c3, %c5] : !T
        %listed = tensor.from_elements %x, %y, %y, %x, %x, %y : tensor<1x6xf32>
        %splat = tensor.splat %y : tensor<1x6xf32>
        %none = tensor.empty() : tensor<0x6xf32>
        %made = tensor.generate { ^bb0(%i: index, %j: index):
          %back = affine.apply affine_map<(j)[last] -> (last - j)>(%j)[%c5]
          %e = tensor.extract %a[%i, %back] : !T
          tensor.yield %e : f32
        } : tensor<2x6xf32>
        %r = tensor.concat dim(0) %listed, %none, %made, %splat
            : (tensor<1x6xf32>, tensor<0x6xf32>, tensor<2x6xf32>, tensor<1x6xf32>) -> !T"""),
    "ops with two results": each_element("""
        %sin, %cos = math.sincos %x : f32
        %z = arith.subf %sin, %cos : f32"""),
}


@pytest.mark.parametrize("name", MODULES)
def test_it_gives_what_upstream_does(name):
    program = read(text := MODULES[name])
    random, shape = np.random.default_rng(0), program.buffers["arg0"].shape
    arrays = {each: random.integers(-2, 3, shape).astype(np.float32) for each in ("arg0", "arg1")}
    results = simulate(program, arrays)
    assert not results.pop("status", 0)
    like = [np.zeros(shape, np.float32)] * ("result0" in results)
    a, b, *returned = run_on_host(text, arrays.values(), like)
    got = [results["result0"]] if returned else list((arrays | results).values())
    np.testing.assert_allclose(got, returned or [a, b], 1e-6)


@pytest.mark.parametrize("dtype", ["i8", "i32", "i64"])
@pytest.mark.parametrize("op", ["mulsi", "mului", "addui"])
def test_extended_arithmetic(op, dtype):
    T, bits = f"tensor<64x{dtype}>", int(dtype[1:])
    second = "tensor<64xi1>" if op == "addui" else T
    program = read(f"""func.func @f(%a: {T}, %b: {T}) -> ({T}, {second}) {{
        %low, %high = arith.{op}_extended %a, %b : {T}{f", {second}" * (op == "addui")}
        return %low, %high : {T}, {second} }}""")
    pair = np.frombuffer(np.random.default_rng(0).bytes(16 * bits), f"i{bits // 8}").reshape(2, 64)
    results = simulate(program, {"arg0": pair[0], "arg1": pair[1]})
    a, b = pair.astype(object) if op == "mulsi" else pair.astype(object) % 2**bits
    low, high = (results[f"result{at}"].astype(object) % 2**bits for at in range(2))
    assert list(low + (high << bits)) == list((a + b if op == "addui" else a * b) % 4**bits)


def test_isnormal():
    program = read("""func.func @f(%a: tensor<6xf16>) -> tensor<6xi1> {
        %r = math.isnormal %a : tensor<6xf16>
        return %r : tensor<6xi1> }""")
    x = np.float16([-(2**-14), 65504, 2**-15, 0, np.inf, np.nan])
    assert simulate(program, {"arg0": x})["result0"].tolist() == [True] * 2 + [False] * 4


TIE = 1 + 2**-11


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("to_nearest_even", [1, -1, 1, 0, 0, np.inf, -np.inf, 2]),
        ("to_nearest_away", [1 + 2**-10, -1 - 2**-10, 1, 0, 0, np.inf, -np.inf, 2]),
        ("upward", [1 + 2**-10, -1, 1 + 2**-10, 2**-24, 0, np.inf, -65504, 2]),
        ("downward", [1, -1 - 2**-10, 1, 0, -(2**-24), 65504, -np.inf, 2]),
        ("toward_zero", [1, -1, 1, 0, 0, 65504, -65504, 2]),
    ],
)
def test_rounding_modes(mode, expected):
    program = read(f"""func.func @f(%a: tensor<10xf32>) -> tensor<10xf16> {{
        %r = arith.truncf %a {mode} : tensor<10xf32> to tensor<10xf16>
        return %r : tensor<10xf16> }}""")
    x = [TIE, -TIE, 1 + 2**-20, 1e-30, -1e-30, 1e6, -1e6, 2, np.inf, np.nan]
    result = simulate(program, {"arg0": np.float32(x)})["result0"]
    np.testing.assert_array_equal(result, [*expected, np.inf, np.nan])


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_a_sum_of_16_bit_floats_is_rounded_once(dtype):
    A, R = f"tensor<4096x{dtype}>", f"tensor<{dtype}>"
    program = read(f"""func.func @f(%a: {A}) -> {R} {{
        %zero = arith.constant dense<0.0> : {R}
        %r = linalg.reduce {{arith.addf}} ins(%a : {A}) outs(%zero : {R}) dimensions = [0]
        return %r : {R} }}""")
    x = np.ones(4096)
    x[0], x[2048] = 4096, -4096
    assert simulate(program, {"arg0": x})["result0"] == np.array(4094.0).astype(numpy_type(dtype))


@pytest.mark.parametrize("dtype", ["i1", "i8", "i16", "i32", "i64", "index", "f64"])
def test_a_constant_keeps_its_type(dtype):
    data = (np.arange(8192) % 7).astype(numpy_type(dtype))
    T, F = f"tensor<8192x{dtype}>", "tensor<8192xi1>"
    program = read(f"""func.func @f(%a: {F}, %b: {T}) -> {T} {{
        %w = arith.constant dense<{str(data.tolist()).lower()}> : {T}
        %r = arith.select %a, %w, %b : {F}, {T}
        return %r : {T} }}""")
    assert program.buffers["const0"].dtype == dtype
    np.testing.assert_array_equal(program.buffers["const0"].data, data, strict=True)


def test_quantized_weights_stay_narrow():
    digits = np.arange(128 * 128).astype(np.int8).tobytes().hex()
    program = read(f"""!H = tensor<128x128xf16> !Q = tensor<128x128xi8>
        func.func @f(%a: !H) -> !H {{
          %q = arith.constant dense<"0x{digits}"> : !Q
          %w = arith.sitofp %q : !Q to !H
          %r = linalg.matmul ins(%a, %w : !H, !H) outs(%a : !H) -> !H
          return %r : !H
        }}""")
    assert [each.dtype for each in program.buffers.values() if each.data is not None] == ["i8"]


def failure(program, value):
    """The message for arguments of ones with one `value` among them, and the result."""
    a = np.ones((4, 6), np.float32)
    a[2, 3] = value
    results = simulate(program, {"arg0": a, "arg1": np.arange(24, dtype=np.float32).reshape(4, 6)})
    messages = [None, *program.buffers["status"].messages]
    return messages[results["status"][0]], results["result0"][2, 3]


def test_an_assertion_gives_its_message():
    program = read(
        each_element("""%zero = arith.constant 0.0 : f32
        %ok = arith.cmpf oge, %x, %zero : f32 cf.assert %ok, "größer als \\"0\\""
        %z = math.sqrt %x : f32""")
    )
    assert failure(program, 4) == (None, 2)
    assert failure(program, -1)[0] == 'größer als "0"'


@pytest.mark.parametrize(("value", "element"), [(-1, 0), (4, 18), (2e9, 18), (-2e9, 0)])
def test_an_index_out_of_range_is_clamped_and_reported(value, element):
    program = read(each_element(f"{AS_INDEX} %z = tensor.extract %b[%at, %c0] : !T"))
    message = "tensor.extract indexes outside tensor<4x6xf32>"
    assert failure(program, value) == (message, element)
    assert failure(program, 3) == (None, 18)


@pytest.mark.parametrize("value", [-1, 3, 2e9])
def test_a_slice_out_of_range_is_reported(value):
    text = on_tensors(f"""%x = tensor.extract %a[%c2, %c3] : !T {AS_INDEX}
        %s = tensor.extract_slice %a[0, 0] [2, 6] [1, 1] : !T to tensor<2x6xf32>
        %r = tensor.insert_slice %s into %b[%at, 0] [2, 6] [1, 1] : tensor<2x6xf32> into !T""")
    assert "insert_slice reaches outside" in failure(read(text), value)[0]
    assert failure(read(text), 2) == (None, 1)


@pytest.mark.parametrize(
    ("message", "op", "is_checked"),
    [
        ("unimplemented: tensor with zero element", "divf", False),
        ("unimplemented: tensor with zero element", "mulf", True),
        ("a divisor is zero", "divf", True),
    ],
)
def test_only_torch_mlirs_assertion_before_a_reciprocal_is_exempt(message, op, is_checked):
    text = each_element(f"""%zero = arith.constant 0.0 : f32
        %ok = arith.cmpf one, %x, %zero : f32 cf.assert %ok, "{message}"
        %z = arith.{op} %y, %x : f32""")
    assert ("status" in read(text).buffers) == is_checked


def test_a_check_of_constants_costs_nothing_at_run_time():
    text = each_element(f"{AS_INDEX} %z = tensor.extract %b[%at, %c0] : !T").replace(
        "%r = linalg.generic #both ins(%a",
        f"%k = arith.constant dense<{(np.arange(24.0) % 4).reshape(4, 6).tolist()}> : !T "
        "%r = linalg.generic #both ins(%k",
    )
    assert "status" not in read(text).buffers


def test_an_intermediate_buffer_names_its_value():
    program = read(
        """!H = tensor<32x32xf16>
        func.func private @square(%a: !H) -> !H {
          %z = arith.constant dense<0.0> : !H
          %p = linalg.matmul ins(%a, %a : !H, !H) outs(%z : !H) -> !H
          return %p : !H
        }
        func.func @f(%a: !H) -> !H {
          %b = func.call @square(%a) : (!H) -> !H
          %r = affine.for %i = 5 to 7 iter_args(%x = %b) -> !H {
            %y = func.call @square(%x) : (!H) -> !H
            affine.yield %y : !H
          }
          return %r : !H
        }""",
        "f",
    )
    origins = [each.origin for each in program.buffers.values() if each.access == "scratch"]
    assert origins == [Address((0, 1), 0), Address((1, 0, 0, 1), 0)]
