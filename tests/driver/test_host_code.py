"""Execute the host code of `emit`, against a stand-in for MLIR's GPU runtime."""

import ctypes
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
        (self.kernel,) = build_program(self.program, params, DEFAULT_TARGET).kernels
        self.session = cpu_session(self.program)

    def allocate(self, size, *_):
        raw = np.full(size + 64, 0xFF, np.uint8)
        block = raw[-raw.ctypes.data % 64 :][:size]
        self.memory[block.ctypes.data] = block
        return block.ctypes.data

    def copy(self, destination, source, size, _):
        self.copies += 1
        ctypes.memmove(destination, source, size)

    def launch(self, *words):
        arrays = {}
        for index, (kind, name) in enumerate(self.kernel.launch.args):
            if kind == "buffer":
                address, buffer = words[9][index][0], self.program.buffers[name]
                if address not in self.memory:
                    self.strays.append(name)
                    return
                dtype = {"f16": np.float16, "f32": np.float32}[buffer.dtype]
                arrays[name] = self.memory[address].view(dtype).reshape(buffer.shape)
        self.session.upload(arrays)
        self.session.launch(self.session.load(self.kernel))
        (written,) = self.kernel.dispatch.writes
        arrays[written][...] = self.session.download([written])[written]

    def call_main(self, module, *arrays):
        word = c_size_t
        launch = [word] * 9 + [POINTER(POINTER(word))]
        functions = {
            "MemAlloc": CFUNCTYPE(word, word)(self.allocate),
            "MemFree": CFUNCTYPE(None, word)(self.memory.pop),
            "Memcpy": CFUNCTYPE(None, word, word, word, word)(self.copy),
            "LaunchKernel": CFUNCTYPE(None, *launch)(self.launch),
        }
        nothing = CFUNCTYPE(word)(lambda: 0)
        llvmlite.initialize_native_target()
        llvmlite.initialize_native_asmprinter()
        code = llvmlite.parse_assembly(llvm.translate_module_to_llvmir(module.operation))
        for each in code.functions:
            if each.name.startswith("mgpu"):
                function = functions.get(each.name.removeprefix("mgpu"), nothing)
                llvmlite.add_symbol(each.name, ctypes.cast(function, c_void_p).value)
        machine = llvmlite.Target.from_default_triple().create_target_machine()
        with llvmlite.create_mcjit_compiler(code, machine) as engine:
            engine.finalize_object()
            main = CFUNCTYPE(None, *[c_void_p] * len(arrays))
            memrefs = [(word * 7)(*[each.ctypes.data] * 2, 0, 32, 32, 32, 1) for each in arrays]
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
