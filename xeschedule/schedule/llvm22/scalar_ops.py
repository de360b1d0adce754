"""Every scalar op of the arith and math dialects, in terms that the SPIR-V back end gets right.

Upstream lowers some to nothing, some to intrinsics that the back end lacks, and some inexactly.
"""

from __future__ import annotations

from collections.abc import Callable

from mlir import ir
from mlir.dialects import arith, math, scf

from xeschedule.mlir_support import element_type, find, index_constant, producer
from xeschedule.schedule.handles import Handle, gpu_module_of, run_passes
from xeschedule.schedule.llvm22.erf import expand_erf
from xeschedule.schedule.llvm22.math_calls import call_opencl_math, replace_by_call
from xeschedule.schedule.plan import Gap, Plan, rewrite
from xeschedule.schedule.scalars import constant

Integers, Floats = arith.CmpIPredicate, arith.CmpFPredicate

_SAME_NAME = ("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "log10", "rsqrt")
_CALLS = {
    **{f"math.{name}": name for name in _SAME_NAME},
    "math.powf": "pow",
    "math.roundeven": "rint",
    "arith.remf": "fmod",
}
_DIVISIONS = tuple(
    f"arith.{name}"
    for name in ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
)


@rewrite(lambda plan: [Gap("arithmetic on single elements")])
def lower_scalar_ops(module: ir.Module, plan: Plan) -> None:
    """For ops as `scalars.emit` makes them, in a gpu.module. `expand_arith` does the rest."""
    for op in find(module, *_EXPANSIONS):
        if not isinstance(op.result.type, ir.VectorType):
            with ir.InsertionPoint(op):
                value = _EXPANSIONS[op.name](op, *op.operands)
            if value is not None:
                op.result.replace_all_uses_with(value)
                op.erase()
    (gpu_module,) = find(module, "gpu.module")
    for op in find(gpu_module, *_DIVISIONS):
        _avoid_zero_divisor(op)
    for op in find(module, *_CALLS, "math.erf"):
        if op.name in _CALLS or isinstance(op.result.type, ir.F64Type):
            replace_by_call(op, _CALLS.get(op.name, "erf"))
    expand_erf.apply(module, plan)
    call_opencl_math.apply(module, plan)


def expand_arith(module: Handle, plan: Plan) -> Handle:
    """Round to bf16 with integer ops, and spell out maximumf so that it keeps NaNs."""
    kernel = gpu_module_of(module, plan, "gpu.func")
    run_passes(kernel, "arith-expand include-bf16=true", "canonicalize", "cse")
    return module


def _avoid_zero_divisor(op: ir.Operation) -> None:
    """Both sides of a select are computed, and LLVM assumes that no division is by zero."""
    divisor = op.operands[1]
    source = producer(divisor)
    is_index = isinstance(divisor.type, ir.IndexType | ir.VectorType)
    if not is_index and not (source and source.name == "arith.constant"):
        with ir.InsertionPoint(op):
            is_zero = arith.cmpi(Integers.eq, divisor, constant(divisor.type, 0))
            op.operands[1] = arith.select(is_zero, constant(divisor.type, 1), divisor)


def _extend(op: ir.Operation, x: ir.Value) -> ir.Value | None:
    """Upstream widens bf16 only to f32, and would fold a second extension into the first."""
    if not isinstance(x.type, ir.BF16Type) or op.result.type.width < 64:
        return None
    bits = arith.extui(element_type("i32"), arith.bitcast(element_type("i16"), x))
    single = arith.bitcast(element_type("f32"), arith.shli(bits, constant(bits.type, 16)))
    return arith.extf(op.result.type, single)


def _truncate(op: ir.Operation, x: ir.Value) -> ir.Value | None:
    """From f64 to 16 bits, upstream and the drivers round to f32 first, and so twice."""
    if x.type.width < 64 or op.result.type.width > 16:
        return None
    return arith.truncf(op.result.type, _rounded_to_odd(x))


def _rounded_to_odd(x: ir.Value) -> ir.Value:
    """An f32 that rounds to any narrower type as the f64 does."""
    f32, i32 = element_type("f32"), element_type("i32")
    near = arith.truncf(f32, x)
    back = arith.extf(x.type, near)
    grew = arith.extui(i32, arith.cmpf(Floats.OGT, math.absf(back), math.absf(x)))
    is_inexact = arith.extui(i32, arith.cmpf(Floats.ONE, back, x))
    return arith.bitcast(f32, arith.ori(arith.subi(arith.bitcast(i32, near), grew), is_inexact))


def _integer_to_bf16(op: ir.Operation, x: ir.Value) -> ir.Value | None:
    if not isinstance(op.result.type, ir.BF16Type):
        return None
    convert = arith.sitofp if op.name == "arith.sitofp" else arith.uitofp
    if x.type.width <= 16:
        return arith.truncf(op.result.type, convert(element_type("f32"), x))
    f64 = element_type("f64")
    if x.type.width == 64:  # The bits that an f64 would round away become one sticky bit.
        low = constant(x.type, 2**11 - 1)
        sticky = arith.ori(x, arith.addi(arith.andi(x, low), low))
        is_large = arith.cmpf(Floats.OGE, math.absf(convert(f64, x)), constant(f64, 2**53))
        x = arith.select(is_large, arith.andi(sticky, constant(x.type, -(2**11))), x)
    return arith.truncf(op.result.type, _rounded_to_odd(convert(f64, x)))


def _float_power(op: ir.Operation, x: ir.Value, n: ir.Value) -> ir.Value:
    """The sign comes from the integer, whose lowest bit a float may lose."""
    size = math.powf(math.absf(x), arith.sitofp(x.type, n))
    is_odd = arith.cmpi(Integers.ne, arith.andi(n, constant(n.type, 1)), constant(n.type, 0))
    return arith.select(is_odd, math.copysign(size, x), size)


def _integer_power(op: ir.Operation, x: ir.Value, n: ir.Value) -> ir.Value:
    """By squaring. A negative power is 0, except of 1 and -1."""
    zero, one = constant(x.type, 0), constant(x.type, 1)
    loop = scf.ForOp(*map(index_constant, (0, x.type.width, 1)), [one, x, n])
    with ir.InsertionPoint(loop.body):
        power, square, bits = loop.inner_iter_args
        is_set = arith.cmpi(Integers.ne, arith.andi(bits, one), zero)
        power = arith.select(is_set, arith.muli(power, square), power)
        scf.YieldOp([power, arith.muli(square, square), arith.shrui(bits, one)])
    is_fraction = arith.cmpi(Integers.ne, math.absi(x), one)
    vanishes = arith.andi(arith.cmpi(Integers.slt, n, zero), is_fraction)
    return arith.select(vanishes, zero, loop.results[0])


def _against_infinity(predicate: arith.CmpFPredicate) -> Callable[..., ir.Value]:
    return lambda op, x: arith.cmpf(predicate, math.absf(x), constant(x.type, float("inf")))


_EXPANSIONS: dict[str, Callable[..., ir.Value | None]] = {
    "arith.extf": _extend,
    "arith.truncf": _truncate,
    "arith.sitofp": _integer_to_bf16,
    "arith.uitofp": _integer_to_bf16,
    "math.fpowi": _float_power,
    "math.ipowi": _integer_power,
    "math.isinf": _against_infinity(Floats.OEQ),
    "math.isfinite": _against_infinity(Floats.OLT),
}
