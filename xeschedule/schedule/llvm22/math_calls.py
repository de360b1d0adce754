"""Math functions that LLVM has no intrinsic for, or only an inaccurate expansion."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import llvm

from xeschedule.mlir_support import body_of, find
from xeschedule.schedule.plan import Gap, Plan, rewrite

# OpenCL C has each of them under the same name.
CALLED_OPS = tuple(
    f"math.{name}" for name in ("erfc", "cbrt", "expm1", "log1p", "asinh", "acosh", "atanh")
)


@rewrite(lambda plan: [Gap(name) for name in CALLED_OPS if name in plan.ops])
def call_opencl_math(module: ir.Module, plan: Plan) -> None:
    """`math.cbrt %x : vector<8xf32>`  =>  `llvm.call @_Z4cbrtDv8_f(%x)`"""
    (gpu_module,) = find(module, "gpu.module")
    declared = set()
    convention = ir.Attribute.parse("#llvm.cconv<spir_funccc>")
    for op in find(module, *CALLED_OPS):
        name, type = op.name.removeprefix("math."), op.result.type
        vector = f"Dv{type.shape[0]}_" if isinstance(type, ir.VectorType) else ""
        symbol = f"_Z{len(name)}{name}{vector}f"
        if symbol not in declared:
            declared.add(symbol)
            llvm.LLVMFuncOp(
                symbol,
                ir.TypeAttr.get(ir.Type.parse(f"!llvm.func<{type} ({type})>")),
                CConv=convention,
                ip=ir.InsertionPoint.at_block_begin(body_of(gpu_module)),
            )
        call = llvm.CallOp(
            type,
            list(op.operands),
            [],
            [],
            callee=symbol,
            CConv=convention,
            ip=ir.InsertionPoint(op),
        )
        op.result.replace_all_uses_with(call.result)
        op.erase()
