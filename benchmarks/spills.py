"""Count what the default kernel spills, on random epilogues and sizes.

    python benchmarks/spills.py [COUNT] [--first SEED]

Needs `scripts/fetch_tools.py intel`. The target is that none of 200 spills.
"""

import argparse
import math
import random
import sys

from xeschedule.codegen.compiler import build_program
from xeschedule.codegen.native import build_native, ocloc_version
from xeschedule.driver.configure import choose_for_program
from xeschedule.kinds.matmul.epilogue import SCALAR_OPS, TYPES
from xeschedule.kinds.matmul.problem import HALF_TYPES
from xeschedule.kinds.registry import KINDS, kind_of
from xeschedule.params.request import Request
from xeschedule.payloads.graph import Computed, Graph
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Constant
from xeschedule.program.indices import Axis
from xeschedule.program.loops import reduce
from xeschedule.program.ops import apply, arith, compare, convert, number
from xeschedule.program.shapes import shape_of
from xeschedule.targets import TARGETS

DEVICES = ("b50", "b570", "b580", "b60", "b70", "lnl", "pvc")
ARITHMETIC = [f"arith.{op}f" for op in ("add", "add", "sub", "mul", "mul", "div", "maximum")]
COMMON = [f"math.{op}" for op in ("exp", "tanh", "erf", "log1p", "rsqrt", "absf")]
MATH = sorted(op for op in SCALAR_OPS if op.startswith("math."))
ARITY = {"math.powf": 2, "math.atan2": 2, "math.copysign": 2, "math.fma": 3}


def random_program(rng):
    """A matmul, and then 1 to 12 ops on its sum, on earlier results, and on up to 4 inputs."""

    def size(least):
        exact = int(2 ** rng.uniform(math.log2(least), 13))
        return rng.choice([exact, -(-exact // 64) * 64, 1024 * rng.randint(1, 8)])

    graph, dtype = Graph("payload"), rng.choice(HALF_TYPES)
    axes = {name: Axis(name, size(least)) for name, least in zip("mnk", (1, 32, 16), strict=True)}
    names = (f"x{index}" for index in range(6))

    def argument(along, dtype):
        indices = [axes[axis] for axis in along]
        return convert(
            graph.argument(Buffer(next(names), shape_of(indices), dtype))[indices], "f32"
        )

    a, b = (
        argument(rng.choice(["mk"] * 4 + ["km"]), dtype),
        argument(rng.choice(["kn", "nk"]), dtype),
    )
    outer = [axes["m"], axes["n"]]
    total = Computed(
        outer, reduce("arith.addf", [axes["k"]], arith("mulf", a, b), Constant(0, "f32"))
    )
    values = [total[outer]]
    kinds = rng.choices(["mn", "n", "m", ""], [4, 4, 1, 1], k=rng.randint(0, 4))
    inputs = [argument(along, rng.choice(TYPES)) for along in kinds]

    def operand():
        if inputs and rng.random() < 0.7:
            return inputs.pop()
        return rng.choice([*values, number(rng.uniform(0.1, 2), "f32")])

    for _ in range(rng.randint(1, 12)):
        (group,), last = rng.choices([ARITHMETIC, COMMON, MATH, None], [6, 2, 1, 1]), values[-1]
        if group is None:
            values.append(arith("select", compare("ogt", last, operand()), last, operand()))
        else:
            name = rng.choice(group)
            count = ARITY.get(name, 2 if group is ARITHMETIC else 1)
            values.append(apply(name, "f32", last, *(operand() for _ in range(count - 1))))
    result = Computed(outer, convert(values[-1], rng.choice(TYPES)))
    graph.result(Buffer("out", result.shape, result.dtype), result)
    return partition(graph, KINDS)


def spilled(seed):
    """The bytes, and a line about the kernel."""
    rng = random.Random(seed)
    program = random_program(rng)
    target = TARGETS[rng.choice(DEVICES)]
    params = choose_for_program(program, target, Request.of({}))
    kernels = build_program(program, params, target).kernels
    size = sum(build_native(x, target).stats.scratch_bytes for k in kernels for x in k.launches)
    lines = [kind_of(each.spec).describe(each.spec) for each in program.dispatches]
    tiles = [list(each.values())[:5] for each in params]
    return size, f"{'; '.join(lines)} on {target.name} with {tiles}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", nargs="?", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    args, spilling = parser.parse_args(), 0
    print(f"Bytes of scratch, counted with ocloc {ocloc_version()}.\n")
    for seed in range(args.first, args.first + args.count):
        size, text = spilled(seed)
        spilling += size > 0
        print(f"{seed:4} {size:6} {text}", flush=True)
    print(f"\n{'MISSED' if spilling else 'met   '} {spilling} of {args.count} spill (at most 0)")
    return int(spilling > 0)


if __name__ == "__main__":
    sys.exit(main())
