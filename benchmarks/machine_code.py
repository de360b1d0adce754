"""Count the K loop's machine code, beside stock mlir-opt 23's from the same tiles.

    python benchmarks/machine_code.py

Needs `scripts/fetch_tools.py intel mlir-23`. These are counts for bmg-g21, not times on a GPU.
"""

import os
import sys
import tempfile
import time
from statistics import geometric_mean

import stock_llvm

from xeschedule import Matmul
from xeschedule.codegen.compiler import build_program
from xeschedule.codegen.native import build_native, ocloc_version
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.knobs import KEYS, KNOBS
from xeschedule.kinds.matmul.tiling import Tiling
from xeschedule.targets import TARGETS

TARGET = TARGETS["b580"]
SIZE = 4096
MOST_RATIO, MOST_OTHER, MOST_MESSAGES = 0.65, 0.70, 0.16
OFF = {knob.name: knob.off for knob in KNOBS if knob.off is not None}
TILINGS = [
    Tiling(dict(zip(KEYS, (*values, 256, 1), strict=False)) | OFF)
    for values in (
        # wg        sg      k   load A  load B  share A share B distances
        (256, 256, 64, 32, 32, 32, 32, 32, 32, 8, 32, 8, 32, 1, 1),
        (256, 256, 64, 32, 32, 32, 32, 32, 32, 16, 16, 16, 16, 1, 1),
        (256, 256, 32, 64, 32, 32, 32, 32, 32, 8, 32, 8, 32, 3, 3),
        (256, 256, 64, 32, 16, 8, 16, 16, 16, 8, 16, 8, 32, 2, 1),
        (128, 256, 32, 64, 32, 32, 16, 16, 32, 8, 32, 16, 16, 1, 1),
        (256, 128, 32, 32, 32, 32, 16, 32, 16, 8, 32, 8, 16, 1, 1),
        (128, 128, 32, 32, 64, 32, 32, 32, 32, 16, 32, 16, 32, 2, 2),
        (128, 512, 32, 64, 16, 32, 16, 16, 32, 8, 16, 8, 32, 1, 1),
        (64, 256, 16, 64, 32, 16, 32, 32, 32, 8, 16, 16, 32, 2, 2),
        (64, 64, 32, 32, 32, 32, 32, 32, 32, 16, 32, 16, 32, 1, 1),
        (16, 256, 8, 32, 64, 8, 32, 32, 32, 8, 16, 32, 32, 1, 1),
        (128, 128, 64, 32, 32, 32, 32, 32, 32, 16, 32, 16, 32, 0, 0),
    )
]
# The most that each of those may count for a DPAS: other instructions, the same with a bias and
# ReLU, and messages.
LIMITS = [
    *((0.54, 0.54, 0.16), (0.55, 0.55, 0.16), (0.52, 0.52, 0.16), (1.11, 1.11, 0.75)),
    *((0.76, 0.76, 0.28), (1.00, 1.09, 0.38), (0.55, 0.58, 0.19), (0.97, 0.97, 0.31)),
    *((1.00, 1.05, 0.31), (0.94, 0.97, 0.25), (2.09, 2.09, 0.75), (0.18, 0.18, 0.09)),
]


def compiled(problem, params):
    return build_program(program_of(problem), [params], TARGET).kernels[0]


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def compare(problem, params):
    kernel, our_time = timed(compiled, problem, params)
    launch, stock_time = timed(stock_llvm.lower, *stock_llvm.plain_kernel(problem, params))
    ours, stock = (build_native(each, TARGET).stats for each in (kernel.launch, launch))
    p = params
    print(
        f"| {p.wg_d0}×{p.wg_d1}, {p.sg_d0}×{p.sg_d1}, {p.k} "
        f"| {p.load_a_d0}×{p.load_a_d1}, {p.load_b_d0}×{p.load_b_d1} "
        f"| {p.prefetch_a_d0}×{p.prefetch_a_d1}, {p.prefetch_b_d0}×{p.prefetch_b_d1} "
        f"| {p.nb_prefetch} "
        f"| {'yes' if problem.bias else 'no'} "
        f"| {ours.other_per_dpas:.2f} / {stock.other_per_dpas:.2f} "
        f"| {ours.other_per_dpas / stock.other_per_dpas:.2f} "
        f"| {ours.messages_per_dpas:.2f} / {stock.messages_per_dpas:.2f} "
        f"| {ours.scratch_bytes} / {stock.scratch_bytes} "
        f"| {our_time:.2f} / {stock_time:.2f} |",
        flush=True,
    )
    return ours, stock


def main():
    plain = Matmul(SIZE, SIZE, SIZE)
    fused = Matmul(SIZE, SIZE, SIZE, bias=True, activation="relu")
    default = compiled(plain, choose(plain, TARGET, {}))
    print(f"Counted for each DPAS with ocloc {ocloc_version()}, as xeschedule / stock.\n")
    print(
        "| wg, sg, k | Loads | Prefetch tiles | Distance | Bias, ReLU "
        "| Other | Ratio | Messages | Scratch | To SPIR-V, s |"
    )
    print("| --- " * 10 + "|")
    pairs = [compare(problem, params) for params in TILINGS for problem in (plain, fused)]

    ratio = geometric_mean(ours.other_per_dpas / stock.other_per_dpas for ours, stock in pairs)
    stats = build_native(default.launch, TARGET).stats
    other, messages = stats.other_per_dpas, stats.messages_per_dpas
    limits = [(other, messages) for *others, messages in LIMITS for other in others]
    checks = {
        f"geometric mean of the ratios {ratio:.2f} (at most {MOST_RATIO})": ratio <= MOST_RATIO,
        f"default: {other:.2f} other instructions (at most {MOST_OTHER})": other <= MOST_OTHER,
        f"default: {messages:.3f} messages (at most {MOST_MESSAGES})": messages <= MOST_MESSAGES,
        "every tiling within its limits": all(
            round(a.other_per_dpas, 2) <= limit[0] and round(a.messages_per_dpas, 2) <= limit[1]
            for (a, _), limit in zip(pairs, limits, strict=True)
        ),
        "no more messages than stock": all(
            a.messages_per_dpas <= b.messages_per_dpas for a, b in pairs
        ),
        "no scratch where stock has none": all(
            b.scratch_bytes or not a.scratch_bytes for a, b in pairs
        ),
    }
    print()
    for text, met in checks.items():
        print(f"{'met   ' if met else 'MISSED'} {text}")
    return int(not all(checks.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:  # A cached kernel would take no time.
        os.environ["XESCHEDULE_CACHE"] = empty
        sys.exit(main())
