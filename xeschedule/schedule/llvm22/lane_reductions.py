"""Reductions across lanes. Upstream lowers neither of the gpu dialect's for XeVM."""

from __future__ import annotations

import functools

from mlir import ir
from mlir.dialects import arith, gpu, llvm

from xeschedule.mlir_support import element_type, find
from xeschedule.program.dtypes import FLOATS
from xeschedule.program.loops import COMBINERS
from xeschedule.schedule.builtins import advanced, allocate_slm, barrier, i32
from xeschedule.schedule.llvm22.math_calls import call_builtin
from xeschedule.schedule.plan import Gap, Plan, rewrite
from xeschedule.schedule.scalars import combine
from xeschedule.targets import LANES

# OpenCL's own functions on floats lose the sign of a zero sum, and neither keep nor skip a NaN.
_NATIVE = {("i32", f"arith.{op}i"): op[:3] for op in ("add", "maxs", "mins")}


def reduce_lanes(combiner: str, value: ir.Value, lanes: int = LANES) -> ir.Value:
    """Gives each of so many neighbouring lanes the combination of their scalars.

    All of them must get here. More lanes than a subgroup has must be the whole workgroup.
    """
    op = _operation(combiner)
    if lanes > LANES:
        return gpu.AllReduceOp(value, op=op, uniform=True).result
    if lanes == LANES:
        return gpu.SubgroupReduceOp(value, op, uniform=True).result
    return gpu.SubgroupReduceOp(value, op, cluster_size=lanes).result if lanes > 1 else value


@rewrite(lambda plan: [Gap("a reduction across lanes")])
def lower_lane_reductions(module: ir.Module, plan: Plan) -> None:
    for number, op in enumerate(find(module, "gpu.subgroup_reduce", "gpu.all_reduce")):
        (value,), dtype = op.operands, str(op.result.type)
        fitting = (each for each in COMBINERS if each.endswith("f") == (dtype in FLOATS))
        combiner = next(each for each in fitting if _operation(each) == op.attributes["op"])
        lanes = op.attributes["cluster_size"].value if "cluster_size" in op.attributes else LANES
        with ir.InsertionPoint(op):
            value = _in_subgroup(combiner, value, lanes)
            if op.name == "gpu.all_reduce":
                value = _across_subgroups(combiner, value, plan.subgroups, f"partials{number}")
        op.result.replace_all_uses_with(value)
        op.erase()


def _in_subgroup(combiner: str, value: ir.Value, lanes: int) -> ir.Value:
    """OpenCL's function where it has the same meaning, and else a butterfly of shuffles."""
    if lanes == LANES and (native := _NATIVE.get((str(value.type), combiner))):
        return call_builtin(f"sub_group_reduce_{native}", value)
    for bit in range(lanes.bit_length() - 1):
        other = call_builtin("sub_group_shuffle_xor", _as_word(value), i32(1 << bit))
        value = combine(combiner, value, _from_word(other, value.type))
    return value


def _across_subgroups(combiner: str, value: ir.Value, count: int, name: str) -> ir.Value:
    """Through an array in SLM that nothing else uses, so that one barrier is enough."""
    word = _as_word(value)
    slm = allocate_slm(name, dtype := str(word.type), count)
    llvm.store(
        word, advanced(slm, dtype, arith.index_castui(element_type("i32"), gpu.subgroup_id()))
    )
    barrier()
    own = arith.remui(arith.index_castui(element_type("i32"), gpu.lane_id()), i32(count))
    places = (advanced(slm, dtype, arith.addi(own, i32(n))) for n in range(0, count, LANES))
    values = [_from_word(llvm.load(word.type, place), value.type) for place in places]
    value = functools.reduce(functools.partial(combine, combiner), values)
    return _in_subgroup(combiner, value, min(count, LANES))


def _operation(combiner: str) -> ir.Attribute:
    name = combiner.removeprefix("arith.")
    name = name if name.startswith(("min", "max")) else name[:-1]
    return ir.Attribute.parse(f"#gpu<all_reduce_op {name}>")


def _as_word(value: ir.Value) -> ir.Value:
    bits = arith.bitcast(ir.IntegerType.get_signless(value.type.width), value)
    return arith.extui(element_type("i32"), bits) if value.type.width < 32 else bits


def _from_word(word: ir.Value, type: ir.Type) -> ir.Value:
    bits = ir.IntegerType.get_signless(type.width)
    return arith.bitcast(type, arith.trunci(bits, word) if type.width < 32 else word)
