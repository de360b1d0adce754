"""Calls of OpenCL's builtins, and shared local memory (SLM), in the code of one lane."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, llvm

from xeschedule.mlir_support import body_of, element_type

LOCAL_MEMORY = 3  # the address space
LOCAL_FENCE = 1  # CLK_LOCAL_MEM_FENCE
DYNAMIC_INDEX = -(2**31)  # in the constant indices of an llvm.getelementptr


def call(symbol: str, result: ir.Type | None, *arguments: ir.Value) -> ir.Operation:
    """At the insertion point. The first call of a builtin also declares it."""
    convention = ir.Attribute.parse("#llvm.cconv<spir_funccc>")
    op = llvm.CallOp(result, list(arguments), [], [], callee=symbol, CConv=convention).operation
    module = _gpu_module()
    if symbol not in ir.SymbolTable(module):
        parameters = ", ".join(str(each.type) for each in arguments)
        llvm.LLVMFuncOp(
            symbol,
            ir.TypeAttr.get(ir.Type.parse(f"!llvm.func<{result or 'void'} ({parameters})>")),
            CConv=convention,
            convergent=True,
            no_unwind=True,
            will_return=True,
            ip=ir.InsertionPoint.at_block_begin(body_of(module)),
        )
    return op


def i32(value: int) -> ir.Value:
    return arith.constant(element_type("i32"), value)


def barrier() -> None:
    """What the workgroup wrote to SLM before it can be read after it."""
    call("_Z7barrierj", None, i32(LOCAL_FENCE))


def allocate_slm(name: str, dtype: str, size: int) -> ir.Value:
    """A pointer to so many elements, which start with any value."""
    type = ir.Type.parse(f"!llvm.array<{size} x {dtype}>")
    with ir.InsertionPoint.at_block_begin(body_of(_gpu_module())):
        linkage = ir.Attribute.parse("#llvm.linkage<internal>")
        llvm.GlobalOp(type, name, linkage, alignment=64, addr_space=LOCAL_MEMORY)
    return llvm.mlir_addressof(llvm.PointerType.get(LOCAL_MEMORY), name)


def advanced(pointer: ir.Value, dtype: str, count: ir.Value) -> ir.Value:
    element = element_type(dtype)
    return llvm.getelementptr(pointer.type, pointer, [count], [DYNAMIC_INDEX], element, "none")


def _gpu_module() -> ir.Operation:
    op = ir.InsertionPoint.current.block.owner.operation
    while op.name != "gpu.module":
        op = op.parent
    return op
