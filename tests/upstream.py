"""Run a module as upstream MLIR does: lowered to loops, on the host, by its JIT."""

import ctypes
import re

import numpy as np
from mlir import ir
from mlir.dialects.transform import interpreter
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager
from mlir.runtime import get_ranked_memref_descriptor

BUFFERIZE = """one-shot-bufferize{bufferize-function-boundaries
    function-boundary-type-conversion=identity-layout-map allow-return-allocs-from-loops}"""
_TO_BUFFERS = f"{BUFFERIZE}, buffer-results-to-out-params{{modify-public-functions}}"
# A strided memref.copy calls a library that the bindings lack, and linalg.copy becomes loops.
_COPY = re.compile(r"memref.copy (\S+), (\S+) : (.*) to (.*)")
_TO_LLVM = """
    convert-linalg-to-loops, scf-forall-to-for, expand-strided-metadata, lower-affine,
    convert-scf-to-cf, arith-expand{include-bf16}, convert-math-to-funcs{convert-ctlz=false},
    func.func(llvm-request-c-wrappers), convert-math-to-llvm, convert-math-to-libm,
    convert-to-llvm, reconcile-unrealized-casts"""
# These have no lowering to loops until they are spelled out.
_SPELLED_OUT = {
    "linalg.softmax": "decompose_interface %op : (!any) -> !any",
    "linalg.pack": """lower_pack %op {lowerPadLikeWithInsertSlice = false} : (!this) -> (
        !transform.op<"tensor.pad">, !transform.op<"tensor.expand_shape">,
        !transform.op<"linalg.transpose">)""",
    "linalg.unpack": """lower_unpack %op {lowerUnpadLikeWithExtractSlice = false} : (!this) -> (
        !transform.op<"tensor.empty">, !transform.op<"linalg.transpose">,
        !transform.op<"tensor.collapse_shape">, !transform.op<"tensor.extract_slice">)""",
}


def transformed(text, passes="", steps=None):
    """After a structured transform on each op of a name, and then some passes."""
    with ir.Context() as context, ir.Location.unknown():
        context.enable_multithreading(False)
        module = ir.Module.parse(text)
        for name, step in (steps or {}).items():
            if name in text:
                _apply(module, name, step)
        PassManager.parse(f"builtin.module({' '.join(passes.split())})").run(module.operation)
        return str(module)


def _apply(module, name, step):
    handle = "!this" if "!this" in step else "!any"
    script = ir.Module.parse(f"""
        !any = !transform.any_op
        !this = !transform.op<"{name}">
        module attributes {{transform.with_named_sequence}} {{
          transform.named_sequence @main(%root: !any) {{
            %all = transform.structured.match ops{{["{name}"]}} in %root : (!any) -> {handle}
            transform.foreach %all : {handle} {{
            ^bb0(%op: {handle}):
              transform.structured.{step}
            }}
            transform.yield
          }}
        }}""")
    interpreter.apply_named_sequence(module, script.body.operations[0], script)


def spelled_out(text):
    return transformed(text, steps=_SPELLED_OUT)


def run_on_host(text, arguments, results):
    """Call @f on copies of `arguments`. Gives those copies, and then arrays like `results`."""
    buffers = transformed(spelled_out(text), f"convert-elementwise-to-linalg, {_TO_BUFFERS}")
    lowered = transformed(_COPY.sub(r"linalg.copy ins(\1 : \3) outs(\2 : \4)", buffers), _TO_LLVM)
    arrays = [np.array(each, order="C") for each in (*arguments, *results)]
    descriptors = [get_ranked_memref_descriptor(x.view(f"i{x.itemsize}")) for x in arrays]
    with ir.Context() as context:
        context.enable_multithreading(False)
        engine = ExecutionEngine(ir.Module.parse(lowered), opt_level=0)
        engine.invoke("f", *(ctypes.pointer(ctypes.pointer(each)) for each in descriptors))
    return arrays
