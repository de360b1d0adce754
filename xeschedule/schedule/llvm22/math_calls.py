"""Math functions that LLVM has no intrinsic for, or only an inaccurate expansion."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import vector

from xeschedule.mlir_support import find
from xeschedule.schedule.builtins import call
from xeschedule.schedule.plan import Gap, Plan, rewrite

# OpenCL C has each of them under the same name.
CALLED_OPS = tuple(
    f"math.{name}" for name in ("erfc", "cbrt", "expm1", "log1p", "asinh", "acosh", "atanh")
)


@rewrite(lambda plan: [Gap(name) for name in CALLED_OPS if name in plan.ops])
def call_opencl_math(module: ir.Module, plan: Plan) -> None:
    """`math.cbrt %x : vector<8xf32>`  =>  `llvm.call @_Z4cbrtf(%x[i])`, eight times

    Intel's vector versions loop over a private array, which a large kernel keeps in memory.
    """
    for op in find(module, *CALLED_OPS, "math.powf"):
        if isinstance(op.result.type, ir.VectorType):
            _scalarize(op)
    for op in find(module, *CALLED_OPS):
        replace_by_call(op, op.name.removeprefix("math."))


def _scalarize(op: ir.Operation) -> None:
    type, elements = op.result.type, []
    with ir.InsertionPoint(op):
        for at in range(type.shape[0]):
            operands = [vector.extract(each, [], [at]) for each in op.operands]
            elements.append(ir.Operation.create(op.name, [type.element_type], operands).result)
        op.result.replace_all_uses_with(vector.from_elements(type, elements))
    op.erase()


def replace_by_call(op: ir.Operation, name: str) -> None:
    with ir.InsertionPoint(op):
        op.result.replace_all_uses_with(call_builtin(name, *op.operands))
    op.erase()


def call_builtin(name: str, *operands: ir.Value) -> ir.Value:
    """An OpenCL C function whose result has the type of its first operand."""
    symbol = f"_Z{len(name)}{name}" + "".join(_mangled(each.type) for each in operands)
    return call(symbol, operands[0].type, *operands).result


def _mangled(type: ir.Type) -> str:
    if isinstance(type, ir.VectorType):
        return f"Dv{type.shape[0]}_{_mangled(type.element_type)}"
    return {"f32": "f", "f64": "d", "i32": "i", "i64": "l"}[str(type)]
