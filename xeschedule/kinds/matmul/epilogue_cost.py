"""What an epilogue asks of a subgroup, from its ops. The figures are counted in ocloc's code."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from xeschedule.kinds.matmul.epilogue import above
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.loops import Load
from xeschedule.program.ops import Op
from xeschedule.targets import DPAS_M

# Instructions for one element. Any other op of arith takes one, and any other of math is a long
# function from OpenCL's library.
INSTRUCTIONS = {
    **{
        f"math.{op}": 1 for op in ("absf", "copysign", "floor", "ceil", "trunc", "roundeven", "fma")
    },
    **{f"math.{op}": 8 for op in ("exp", "exp2", "sqrt", "rsqrt", "round")},
    "arith.divf": 8,
    "math.erf": 24,
}
LONG = 64  # instructions; from here on, selecting one of 16 blocks adds under a quarter
# The values that an op of several instructions holds beside its operands. These three reduce a
# large argument with many words of pi.
TEMPORARIES, MORE_TEMPORARIES = 4, dict.fromkeys(("math.sin", "math.cos", "math.tan"), 14)


@dataclass(frozen=True)
class EpilogueCost:
    instructions: int  # for each element
    registers: int  # beside the accumulator, for one block of it

    @property
    def is_long(self) -> bool:
        return self.instructions >= LONG


def cost_of(result: Expr, total: Expr) -> EpilogueCost:
    """A value of a block takes a register for each row, until its last use."""
    values = [each for each in above(result, total) if each != total]
    ops = [each for each in values if isinstance(each, Op)]
    uses = Counter(operand for op in ops for operand in op.operands)
    # The compiler loads them early.
    live: set[Expr] = {each for each in values if isinstance(each, Load)}
    instructions = most = 0
    for op in ops:
        length = INSTRUCTIONS.get(op.name, LONG if op.name.startswith("math.") else 1)
        instructions += length
        live |= {op, *(each for each in op.operands if not isinstance(each, Constant))} - {total}
        temporaries = MORE_TEMPORARIES.get(op.name, TEMPORARIES) if length > 1 else 0
        most = max(most, len(live) + temporaries)
        uses.subtract(op.operands)
        live -= {each for each in op.operands if not uses[each]}
    return EpilogueCost(instructions, DPAS_M * most)
