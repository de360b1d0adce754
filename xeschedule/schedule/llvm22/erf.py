"""The error function, for GELU.

Upstream has no lowering for it. OpenCL's own branches and reads tables, and Intel's compiler then
spills the accumulator around it. This one is straight-line code.
"""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, math

from xeschedule.mlir_support import find
from xeschedule.schedule.plan import Gap, Plan, rewrite

# Minimax fits, lowest power first. Evaluated in f32, erf is within 3 units in the last place.
NEAR = (1.12837911, -0.376123548, 0.112804115, -0.0267177057, 0.00492478814, -0.00056601502)
FAR = (-0.00267166016, -1.11743867, -0.654488742, -0.0886343271, 0.0147781726, -0.00115042925)
SATURATED = 4.0  # From here on, erf rounds to 1.


@rewrite(lambda plan: [Gap("math.erf")] if "math.erf" in plan.ops else [])
def expand_erf(module: ir.Module, plan: Plan) -> None:
    """erf x = x · NEAR(x²) below 1, and 1 − exp FAR(x) from there."""
    for op in find(module, "math.erf"):
        with ir.InsertionPoint(op):
            op.result.replace_all_uses_with(_erf(op.operands[0]))
        op.erase()


def _erf(x: ir.Value) -> ir.Value:
    def constant(value: float) -> ir.Value:
        number = ir.FloatAttr.get_f32(value)
        if not isinstance(x.type, ir.VectorType):
            return arith.constant(x.type, number)
        return arith.constant(x.type, ir.DenseElementsAttr.get_splat(x.type, number))

    def polynomial(coefficients: Sequence[float], at: ir.Value) -> ir.Value:
        first, *rest = coefficients
        return math.fma(polynomial(rest, at), at, constant(first)) if rest else constant(first)

    def exceeds(value: ir.Value, limit: float) -> ir.Value:
        return arith.cmpf(arith.CmpFPredicate.OGT, value, constant(limit))

    size = math.absf(x)
    bounded = arith.select(exceeds(size, SATURATED), constant(SATURATED), size)
    far = arith.subf(constant(1.0), math.exp(polynomial(FAR, bounded)))
    near = arith.mulf(x, polynomial(NEAR, arith.mulf(x, x)))  # which also passes a NaN on
    return arith.select(exceeds(size, 1.0), math.copysign(far, x), near)
