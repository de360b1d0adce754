"""Count the K loop of our default kernel beside oneDNN's, on a B580.

    python -m venv V && V/bin/pip install onednn==2026.1.0
    python benchmarks/onednn.py --library V/lib/libdnnl.so.3 [PATTERN ...]

Needs `scripts/fetch_tools.py intel`. These are counts, not times on a GPU. The measure is the
instructions other than DPAS, sends included, for each DPAS. For M up to 8 it is all instructions
for each 256 weights, so that padded rows earn nothing. A copy of A is counted as part of the loop.
"""

import argparse
import math
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import onednn_dump

from xeschedule import Matmul
from xeschedule.codegen.compiler import build_program
from xeschedule.codegen.counts import Instruction, loops_of
from xeschedule.codegen.native import build_native, ocloc_version
from xeschedule.driver.configure import choose_for_program
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.params.request import Request
from xeschedule.targets import DPAS_K, DPAS_M, DPAS_N, LANES, MAX_SUBGROUPS, REGISTER_BYTES, TARGETS
from xeschedule.tools import cache_folder, tools_folder

TARGET = TARGETS["b580"]
LAYOUTS = ("NN", "NT", "TN")
# N and K in Llama-3-8B: q and o, k and v, gate and up, down.
WEIGHTS = ((4096, 4096), (1024, 4096), (14336, 4096), (4096, 14336))
INTEGERS, QUANTIZED = "i8-i8-i32", "f16-u4-f16"
WEIGHTS_OF_A_DPAS = DPAS_N * DPAS_K


@dataclass(frozen=True)
class Case:
    m: int
    n: int
    k: int
    layout: str  # of A and then B: N is row-major, T is transposed
    types: str = "f16-f16-f16"

    def __str__(self):
        return f"{self.m}x{self.n}x{self.k}_{self.layout}_{self.types}"

    def problem(self):
        dtype, b, out_dtype = self.types.split("-")
        transpose_a, transpose_b = (letter == "T" for letter in self.layout)
        options = {"transpose_a": transpose_a, "transpose_b": transpose_b, "accumulate": False}
        options["weights"] = None if b == dtype else b
        return Matmul(self.m, self.n, self.k, dtype=dtype, out_dtype=out_dtype, **options)


CASES = [
    *(Case(n, n, n, layout) for n in (1024, 2048, 4096) for layout in LAYOUTS),
    *(Case(2048, n, k, layout) for n, k in WEIGHTS for layout in LAYOUTS),
    *(Case(128, 4096, 4096, layout) for layout in LAYOUTS),
    *(Case(8, n, k, layout) for n, k in WEIGHTS[::2] for layout in LAYOUTS),
    # A single row is the same whether it is transposed or not.
    *(Case(1, n, k, layout) for n, k in WEIGHTS for layout in LAYOUTS[:2]),
    *(Case(4096, 4096, 4096, layout, INTEGERS) for layout in LAYOUTS[:2]),
    *(Case(m, n, k, "NT", QUANTIZED) for m in (1, 2048) for n, k in WEIGHTS[::2]),
]
KEPT = {"auto_keep_descriptors": 1}
# The most that each may count, as a multiple of oneDNN's.
GOALS = [
    (Case(4096, 4096, 4096, "NN"), {}, 1.0),
    (Case(4096, 4096, 4096, "NN"), KEPT, 0.8),
    (Case(4096, 4096, 4096, "NT"), {}, 1.0),
    (Case(4096, 4096, 4096, "TN"), {}, 1.1),
    (Case(1, 4096, 4096, "NT"), {}, 1.0),
    (Case(4096, 4096, 4096, "NN", INTEGERS), {}, 1.4),
    (Case(1, 4096, 4096, "NT", QUANTIZED), {}, 1.0),
]
MEAN_GOAL = 0.9


@dataclass(frozen=True)
class Counted:
    tiling: str
    measure: float
    loaded: float  # bytes from global memory, for each DPAS or each 256 weights
    prefetches: float  # likewise
    subgroups: int  # in flight


def counted(case, loop, tiling, rows, subgroups, outside=0.0, useful=1.0):
    """`rows` is the subgroup's tile along M, and `outside` what other kernels add to a DPAS.

    Only the part `useful` of the DPAS multiply weights. The rest count as other instructions.
    """
    products = [each for each in loop if each.opcode == "dpas"]
    sizes = [loaded_bytes(each) for each in loop if each.text.startswith("send.ugm")]
    instructions, units = len(loop) + (outside - useful) * len(products), useful * len(products)
    if case.m <= DPAS_M:
        instructions += units
        heights = (int(re.match(r"dpas\.\d+x(\d+)", each.text)[1]) for each in products)
        units = useful * sum(heights) / rows
    return Counted(
        tiling, instructions / units, sum(sizes) / units, sizes.count(0) / units, subgroups
    )


def loaded_bytes(send: Instruction):
    registers = int(re.search(r"rd:(\d+)", send.text)[1])
    if registers == 31 and "block2d" in send.text:  # The field is too short for 32.
        registers = 32
    return REGISTER_BYTES * registers


def k_loop(listings):
    """oneDNN has copies for remainders too. This is the one with most DPAS, then the shortest."""
    loops = [loop for listing in listings for loop in loops_of(listing)]
    return max(loops, key=lambda loop: (sum(each.opcode == "dpas" for each in loop), -len(loop)))


def count_ours(case, params):
    """Also gives the bytes that it spills."""
    program = program_of(case.problem())
    chosen = choose_for_program(program, TARGET, Request.of(params))
    (kernel,) = build_program(program, chosen, TARGET).kernels
    p, (*copies, launch) = kernel.params, kernel.launches
    native, tiling = build_native(launch, TARGET), f"{p.wg_d0}×{p.wg_d1}, {p.sg_d0}×{p.sg_d1}"
    if p.split_k > 1:
        tiling += f", K in {p.split_k}"
    outside = 0.0
    for copy in copies:
        tiling += ", copy"
        each = build_native(copy, TARGET)
        if loops_of(each.assembly):
            sys.exit(f"{case}: the copy has a loop, so its listing does not say what it runs")
        outside += each.stats.instructions * math.prod(copy.global_size) / LANES
    outside /= case.m * case.n * case.k / (DPAS_M * WEIGHTS_OF_A_DPAS)
    in_flight = min(math.prod(launch.global_size) // LANES, TARGET.cores * MAX_SUBGROUPS[p.grf])
    loop = k_loop([native.assembly])
    rows = int(re.search(r"dpas\.\d+x(\d+)", native.assembly)[1]) * p.sg_d0 // DPAS_M
    # With 4-bit weights, each row of DPAS has one more, which takes off their zero.
    useful = p.sg_d1 / (p.sg_d1 + DPAS_N) if case.types == QUANTIZED else 1
    return counted(case, loop, tiling, rows, in_flight, outside, useful), native.stats.scratch_bytes


def count_onednn(case, library, cache):
    listings, log = onednn_dump.listings(str(case), library, tools_folder(), cache)
    strategy = re.findall(r"gemm,kernel:.*?gemm (.*)", log)[-1]
    # oneDNN is column-major, so it names N first.
    columns, rows = map(int, strategy.split()[2:4])
    across, down, parts = map(int, re.search(r"wg (\d+)x(\d+)(?:x(\d+))?", strategy).groups("1"))
    tiling = f"{rows * down}×{columns * across}, {rows}×{columns}"
    slots = TARGET.cores * MAX_SUBGROUPS[256 if "grf256" in strategy else 128]
    launched = math.ceil(case.m / rows) * math.ceil(case.n / columns) * parts
    if parts > 1:
        tiling += f", K in {parts}"
    if "kv" in strategy.split():
        tiling, launched = f"{tiling}, stream-K", slots
    return counted(case, k_loop(listings), tiling, rows, min(launched, slots))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", help="only the cases that match, such as ^1x.*NT")
    parser.add_argument("--library", type=Path, help="oneDNN's libdnnl.so.3")
    parser.add_argument("--cache", type=Path, default=cache_folder() / "onednn")
    args = parser.parse_args()
    cases = [c for c in CASES if any(re.search(p, str(c)) for p in args.patterns or [""])]
    runs = [(case, {}) for case in cases] + [(c, p) for c, p, _ in GOALS if p and c in cases]

    print(f"Counted with ocloc {ocloc_version()}, as xeschedule / oneDNN.\n")
    print("| Case | Tiles | Measure | Ratio | Bytes loaded | Prefetches | In flight | Our spills |")
    print("| --- " * 8 + "|")
    ratios, spills = {}, 0
    for case, params in runs:
        (ours, spilled), theirs = (
            count_ours(case, params),
            count_onednn(case, args.library, args.cache),
        )
        ratio = ratios[case, bool(params)] = ours.measure / theirs.measure
        spills += spilled
        print(
            f"| {title(case, params)} | {ours.tiling} / {theirs.tiling} "
            f"| {ours.measure:.2f} / {theirs.measure:.2f} | {ratio:.2f} "
            f"| {ours.loaded:.0f} / {theirs.loaded:.0f} "
            f"| {ours.prefetches:.3f} / {theirs.prefetches:.3f} "
            f"| {ours.subgroups} / {theirs.subgroups} | {spilled} |",
            flush=True,
        )

    mean = geometric_mean(ratios[case, False] for case in cases)
    checks = [(f"geometric mean of {len(cases)} defaults", mean, MEAN_GOAL)]
    checks += [(title(c, p), ratios[c, bool(p)], most) for c, p, most in GOALS if c in cases]
    checks.append(("bytes spilled", spills, 0))
    print()
    for text, value, most in checks:
        print(f"{'met   ' if value <= most else 'MISSED'} {text}: {value:.2f} (at most {most})")
    return int(any(value > most for _, value, most in checks))


def title(case, params):
    given = "".join(f", {key}={value}" for key, value in params.items())
    return f"{case.m}×{case.n}×{case.k} {case.layout} {case.types.split('-')[1]}{given}"


if __name__ == "__main__":
    sys.exit(main())
