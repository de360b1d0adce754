"""Execute the host code of `emit`, against a stand-in for MLIR's GPU runtime."""

import ctypes
import re
from ctypes import CFUNCTYPE, POINTER, c_size_t, c_void_p

import llvmlite.binding as llvmlite
import numpy as np
import pytest
from matmuls import cpu_session
from mlir import ir
from mlir.dialects import llvm

import xeschedule as xs
from xeschedule.codegen.compiler import build_program
from xeschedule.driver.configure import choose_for_program
from xeschedule.driver.loading import load_payload
from xeschedule.params.request import Request
from xeschedule.targets import DEFAULT_TARGET

TYPES = "!H = memref<32x32xf16> !F = memref<32x32xf32>"
RETURNS = """
func.func @f(%a: !H, %b: !H) -> !F {
  %c = memref.alloc() {alignment = 256} : !F
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : !F)
  linalg.matmul ins(%a, %b : !H, !H) outs(%c : !F)
  return %c : !F
}"""
SCALES = """
func.func @f(%a: !H, %b: !H, %s: f32, %c: !F) {
  linalg.matmul ins(%a, %b : !H, !H) outs(%c : !F)
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]} outs(%c : !F) {
  ^bb0(%x: f32):
    %y = arith.mulf %x, %s : f32
    linalg.yield %y : f32
  }
  return
}"""
MAIN = "func.func @main(%a: !H, %out: !F) attributes {{llvm.emit_c_interface}} {{ {} return }}"
CASES = {
    "result": (
        RETURNS,
        "%r = call @f(%a, %a) : (!H, !H) -> !F  memref.copy %r, %out : !F to !F"
        "  memref.dealloc %r : !F",
        lambda a, out: a @ a,
    ),
    "scalar and host memrefs": (
        SCALES,
        """%b = memref.alloc() : !H  memref.copy %a, %b : !H to !H
        %c = memref.alloca() : !F  memref.copy %out, %c : !F to !F
        %s = arith.constant 3.0 : f32
        call @f(%a, %b, %s, %c) : (!H, !H, f32, !F) -> ()
        memref.copy %c, %out : !F to !F""",
        lambda a, out: 3 * (out + a @ a),
    ),
}


class Runtime:
    """Device memory is what `allocate` gave. A launch runs on the CPU device."""

    def __init__(self, payload):
        self.program, self.memory, self.strays, self.copies = payload.program, {}, [], 0
        params = choose_for_program(self.program, DEFAULT_TARGET, Request.of(None))
        build = build_program(self.program, params, DEFAULT_TARGET)
        self.launches, self.session = build.launches, cpu_session(build.program)
        self.pending, self.most_blocks, self.printed = iter(self.launches), 0, []

    def allocate(self, size, *_):
        raw = np.full(size + 64, 0xFF, np.uint8)
        block = raw[-raw.ctypes.data % 64 :][:size]
        self.memory[block.ctypes.data] = block
        self.most_blocks = max(self.most_blocks, len(self.memory))
        return block.ctypes.data

    def fill(self, address, value, count, _):
        self.memory[address].view(f"u{self.memory[address].size // count}")[:] = value

    def copy(self, destination, source, size, _):
        self.copies += 1
        ctypes.memmove(destination, source, size)

    def launch(self, *words):
        """It must be the next of those that `compile` gives."""
        launch, blocks = next(self.pending), {}
        if words[1:7] != (*launch.groups, *launch.local_size):
            self.strays.append(words[1:7])
        for index, (kind, name) in enumerate(launch.args):
            word = words[9][index][0]
            if word not in self.memory if kind == "buffer" else word != name:
                return self.strays.append(name)
            if kind == "buffer":
                blocks[name] = self.memory[word]
        for name, block in blocks.items():
            with self.session.mapped(name, write=True) as memory:
                memory.reshape(-1).view(np.uint8)[:] = block
        self.session.launch(self.session.load(launch))
        for name, block in blocks.items():
            with self.session.mapped(name) as memory:
                if self.session.program.buffers[name].access != "read":
                    block[:] = memory.reshape(-1).view(np.uint8)

    def call_main(self, module, *arrays):
        word = c_size_t
        launch = [word] * 9 + [POINTER(POINTER(word))]
        functions = {
            "MemAlloc": CFUNCTYPE(word, word)(self.allocate),
            "MemFree": CFUNCTYPE(None, word)(self.memory.pop),
            "Memcpy": CFUNCTYPE(None, word, word, word, word)(self.copy),
            "Memset16": CFUNCTYPE(None, word, ctypes.c_uint16, word, word)(self.fill),
            "Memset32": CFUNCTYPE(None, word, ctypes.c_uint32, word, word)(self.fill),
            "LaunchKernel": CFUNCTYPE(None, *launch)(self.launch),
        }
        nothing = CFUNCTYPE(word)(lambda: 0)
        llvmlite.initialize_native_target()
        llvmlite.initialize_native_asmprinter()
        functions["Puts"] = CFUNCTYPE(None, ctypes.c_char_p)(self.printed.append)
        text = llvm.translate_module_to_llvmir(module.operation)
        # A failed assertion prints, and then returns in place of ending the tests' process.
        text = re.sub(r"call void @abort\(\)\s+unreachable", "ret void", text)
        code = llvmlite.parse_assembly(text.replace("@puts", "@mgpuPuts"))
        for each in code.functions:
            if each.name.startswith("mgpu"):
                function = functions.get(each.name.removeprefix("mgpu"), nothing)
                llvmlite.add_symbol(each.name, ctypes.cast(function, c_void_p).value)
        machine = llvmlite.Target.from_default_triple().create_target_machine()
        with llvmlite.create_mcjit_compiler(code, machine) as engine:
            engine.finalize_object()
            main = CFUNCTYPE(None, *[c_void_p] * len(arrays))
            memrefs = [
                (word * 9)(*[x.ctypes.data] * 2, 0, *x.shape, *(n // x.itemsize for n in x.strides))
                for x in arrays
            ]
            main(engine.get_function_address("_mlir_ciface_main"))(*memrefs)

    def on_device(self, array):
        memory = self.memory[self.allocate(array.nbytes)].view(array.dtype).reshape(array.shape)
        memory[...] = array
        return memory


@pytest.mark.parametrize(("function", "body", "reference"), CASES.values(), ids=CASES)
def test_a_called_function_gives_its_kernel_only_device_memory(function, body, reference):
    module = ir.Module.parse(TYPES + function + MAIN.format(body), ir.Context())
    runtime = Runtime(load_payload(module, "f"))
    a, start = np.random.default_rng(0).integers(-3, 4, (2, 32, 32)).astype(np.float32)
    arrays = runtime.on_device(a.astype(np.float16)), runtime.on_device(start)
    runtime.call_main(xs.lower(module, function="f", binary=True), *arrays)
    assert runtime.strays == []
    np.testing.assert_array_equal(arrays[1], reference(a, start))
    assert len(runtime.memory) == len(arrays)  # The rest is freed.
    assert runtime.copies == (1 if function is RETURNS else 4)  # and `a` is used in place


def test_a_result_keeps_the_alignment_that_was_asked_for():
    module = ir.Module.parse(TYPES + RETURNS + MAIN.format(CASES["result"][1]), ir.Context())
    assert "alignment = 256" in str(xs.lower(module, stop_at="xevm", function="f"))


LAYERS = """
!T = tensor<32x20xf16> !W = tensor<20x20xf16>
func.func @main(%x: tensor<32x32xf16>, %rows: tensor<32xi32>, %keep: tensor<32xi1>)
    -> tensor<32x20xf32> attributes {llvm.emit_c_interface} {
  %w = arith.constant dense<WEIGHTS> : !W
  %zero = arith.constant 0.0 : f16
  %empty = tensor.empty() : !T
  %zeros = linalg.fill ins(%zero : f16) outs(%empty : !T) -> !T
  %0 = tensor.generate {
  ^bb0(%i: index, %j: index):
    %row = tensor.extract %rows[%i] : tensor<32xi32>
    %none = arith.constant 0 : i32
    %fine = arith.cmpi sge, %row, %none : i32
    cf.assert %fine, "a row is negative"
    %at = arith.index_cast %row : i32 to index
    %value = tensor.extract %x[%at, %j] : tensor<32x32xf16>
    %kept = tensor.extract %keep[%i] : tensor<32xi1>
    %chosen = arith.select %kept, %value, %zero : f16
    tensor.yield %chosen : f16
  } : !T
  CHAIN
  %out = arith.extf %6 : !T to tensor<32x20xf32>
  return %out : tensor<32x20xf32>
}"""
STEP = "%{} = linalg.matmul ins(%{}, %w : !T, !W) outs(%zeros : !T) -> !T\n"


def test_a_program_of_several_kinds_runs_checks_and_reuses_memory():
    rng = np.random.default_rng(0)
    weights = np.eye(20)[rng.permutation(20)] * rng.choice([-1, 2], 20)
    text = LAYERS.replace("WEIGHTS", str(weights.tolist()))
    text = text.replace("CHAIN", "".join(STEP.format(n + 1, n) for n in range(6)))
    module = ir.Module.parse(text, ir.Context())
    payload, lowered = load_payload(module), xs.lower(module, binary=True)
    x, keep = rng.integers(-3, 4, (32, 32)).astype(np.float16), rng.random(32) < 0.7
    shape = payload.program.buffers[payload.program.outputs[0]].allocated_shape

    def run(rows):
        runtime = Runtime(payload)
        arrays = [runtime.on_device(each) for each in (x, rows, keep, np.zeros(shape, np.float32))]
        runtime.call_main(lowered, *arrays)
        assert (runtime.strays, next(runtime.pending, None), len(runtime.memory)) == ([], None, 4)
        return runtime, arrays[-1][:, :20]

    runtime, result = run(rows := rng.permutation(32).astype(np.int32))
    wanted = x[rows, :20] * keep[:, None] @ np.linalg.matrix_power(weights, 6)
    np.testing.assert_array_equal(result, wanted)
    assert runtime.printed == []
    assert {each.kind for each in runtime.launches} == {"generic", "matmul", "reduction"}
    assert runtime.most_blocks == 4 + 4  # the weights, the status, and two for six intermediates
    for launch in runtime.launches:  # Each is embedded once, just as `compile` gives it.
        assert str(lowered).count(str(ir.StringAttr.get(launch.spirv, module.context))) == 1
    assert b"a row is negative" in run(np.where(rows == 5, -1, rows))[0].printed[0]


ODD_TYPES = """
!S = memref<4xf32, strided<[2], offset: 1>>
func.func @f(%flags: memref<4xi1>, %on: i1, %y: !S) -> f32 {
  %one = arith.constant 1.0 : f32
  linalg.map ins(%flags : memref<4xi1>) outs(%y : !S) (%flag: i1, %old: f32) {
    %both = arith.andi %flag, %on : i1
    %new = arith.uitofp %both : i1 to f32
    linalg.yield %new : f32
  }
  %first = arith.constant 0 : index
  %value = memref.load %y[%first] : !S
  %more = arith.addf %value, %one : f32
  return %more : f32
}
func.func @main(%flags: memref<4xi1>, %all: memref<8xf32>) attributes {llvm.emit_c_interface} {
  %y = memref.reinterpret_cast %all to offset: [1], sizes: [4], strides: [2] : memref<8xf32> to !S
  %on = arith.constant true
  %result = call @f(%flags, %on, %y) : (memref<4xi1>, i1, !S) -> f32
  %first = arith.constant 0 : index
  memref.store %result, %all[%first] : memref<8xf32>
  return
}"""


def test_a_called_function_keeps_its_booleans_strides_and_scalar_result():
    module = ir.Module.parse(ODD_TYPES, ir.Context())
    runtime, whole = Runtime(load_payload(module, "f")), np.full(8, 7, np.float32)
    flags = runtime.on_device(np.array([True, False, False, True]))
    runtime.call_main(xs.lower(module, function="f", binary=True), flags, whole)
    assert (runtime.strays, whole.tolist()) == ([], [2, 1, 7, 0, 7, 0, 7, 1])
