"""Reductions across the lanes of a subgroup. Upstream does not lower gpu.subgroup_reduce to SPIR-V
by way of LLVM."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, gpu

from xeschedule.mlir_support import element_type, find
from xeschedule.program.dtypes import FLOATS
from xeschedule.program.loops import COMBINERS
from xeschedule.schedule.llvm22.math_calls import call_builtin
from xeschedule.schedule.plan import Gap, Plan, rewrite
from xeschedule.schedule.scalars import combine, constant
from xeschedule.targets import LANES

# OpenCL's max and min neither keep a NaN nor reliably skip one, so floats have only the sum.
_NATIVE = {
    ("f32", "arith.addf"): "add",
    **{("i32", f"arith.{op}i"): op[:3] for op in ("add", "maxs", "mins")},
}


def reduce_lanes(combiner: str, value: ir.Value) -> ir.Value:
    """Gives every lane the combination of all lanes' scalars. All of them must get here."""
    return gpu.SubgroupReduceOp(value, _operation(combiner), uniform=True).result


@rewrite(lambda plan: [Gap("a reduction across lanes")])
def lower_lane_reductions(module: ir.Module, plan: Plan) -> None:
    """OpenCL's function where it has the same meaning, and else a butterfly of shuffles."""
    for op in find(module, "gpu.subgroup_reduce"):
        (value,), dtype = op.operands, str(op.result.type)
        fitting = (each for each in COMBINERS if each.endswith("f") == (dtype in FLOATS))
        combiner = next(each for each in fitting if _operation(each) == op.attributes["op"])
        with ir.InsertionPoint(op):
            if native := _NATIVE.get((dtype, combiner)):
                value = call_builtin(f"sub_group_reduce_{native}", value)
            else:
                for bit in range(LANES.bit_length() - 1):
                    value = combine(combiner, value, _exchanged(value, 1 << bit))
        op.result.replace_all_uses_with(value)
        op.erase()


def _operation(combiner: str) -> ir.Attribute:
    name = combiner.removeprefix("arith.")
    name = name if name.startswith(("min", "max")) else name[:-1]
    return ir.Attribute.parse(f"#gpu<all_reduce_op {name}>")


def _exchanged(value: ir.Value, mask: int) -> ir.Value:
    """That of the lane whose number differs by the bits of `mask`."""
    type, i32 = value.type, element_type("i32")
    bits = ir.IntegerType.get_signless(type.width)
    word = arith.bitcast(bits, value)
    if type.width < 32:
        word = arith.extui(i32, word)
    word = call_builtin("sub_group_shuffle_xor", word, constant(i32, mask))
    return arith.bitcast(type, arith.trunci(bits, word) if type.width < 32 else word)
