"""Count attention's machine code, beside what stock mlir-opt 23 makes of the same tiles.

    python benchmarks/attention_code.py

Needs `scripts/fetch_tools.py intel mlir-23`. These are counts for bmg-g21, not times on a GPU.
"""

import contextlib
import re
import sys
from pathlib import Path

import stock_llvm

import xeschedule as xs
from xeschedule.codegen.compiler import build_program
from xeschedule.codegen.native import build_native, ocloc_version
from xeschedule.driver.configure import choose_for_program
from xeschedule.driver.loading import load_payload
from xeschedule.kinds.attention.builders import program_of
from xeschedule.params.request import Request
from xeschedule.targets import TARGETS

TARGET = TARGETS["b580"]
LLAMA = Path(__file__).parent.parent / "tests" / "cases" / "transformers" / "llama.mlir"
MOST_OTHER, MOST_RATIO, MOST_KERNELS = 7, 0.75, 13
PROBLEMS = [
    xs.Attention(queries, keys, size, heads=32, kv_heads=8, dtype=dtype, causal=causal)
    for size in (64, 80, 96, 128, 192, 256)
    for queries, keys, dtype, causal in (
        (4096, 4096, "f16", False),
        (4000, 4000, "bf16", True),
        (3424, 3424, "bf16", False),
        (4096, 4096, "f16", True),
        (4114, 4114, "f16", False),
        (1, 32768, "bf16", True),
    )
]


def stock_launch(problem, params):
    """`emit --stop-at xegpu-wg`, taken on by LLVM 23's pipeline."""
    text = str(xs.lower(problem, params, "xegpu-wg", target=TARGET.name))
    serialized = stock_llvm.mlir_opt(23, text, stock_llvm.PIPELINE)
    host = text.partition("gpu.launch_func")[0]
    for view, argument in re.findall(r"(%\w+) = memref.reinterpret_cast (%arg\d)", host):
        text = text.replace(f"{view} :", f"{argument} :")
    return stock_llvm.launch_of(text, serialized, "qkvo")


def count(problem):
    """Ours, and at head size 128 the stock kernel's too, unless the keys are split."""
    program = program_of(problem)
    (params,) = choose_for_program(program, TARGET, Request({}))
    ours = build_native(build_program(program, [params], TARGET).kernels[0].launch, TARGET).stats
    stock = None
    if problem.head_dim == 128 and params.split_keys == 1:
        with contextlib.suppress(RuntimeError):  # It cannot lower every loop over a ragged edge.
            stock = build_native(stock_launch(problem, dict(params)), TARGET).stats
    both = list(filter(None, (ours, stock)))
    print(
        f"| {problem} | {params.wg_queries}, {params.sg_queries}, {params.key_step} "
        f"| {params.split_keys} "
        f"| {' / '.join(f'{each.other_per_dpas:.2f}' for each in both)} "
        f"| {' / '.join(f'{each.messages_per_dpas:.2f}' for each in both)} "
        f"| {' / '.join(str(each.scratch_bytes) for each in both)} |",
        flush=True,
    )
    return ours, stock


def kernels_of_a_block():
    """From one attention up to the next."""
    kinds = [each.spec.kind for each in load_payload(LLAMA).program.dispatches]
    first, second = (at for at, kind in enumerate(kinds) if kind == "attention")
    return second - first


def main():
    print(f"Counted for each DPAS with ocloc {ocloc_version()}, as xeschedule / stock.\n")
    print("| Problem | wg, sg, key step | Parts | Other | Messages | Spill |")
    print("| --- " * 6 + "|")
    counts = {problem: count(problem) for problem in PROBLEMS}

    # Decoding waits for memory, and its subgroups have half the rows for each load.
    pairs = [pair for p, pair in counts.items() if p.head_dim == 128 and p.queries > 1]
    other = max(ours.other_per_dpas + ours.messages_per_dpas for ours, _ in pairs)
    ratio = max(ours.other_per_dpas / stock.other_per_dpas for ours, stock in pairs if stock)
    kernels = kernels_of_a_block()
    checks = {
        "no spills": not any(ours.scratch_bytes for ours, _ in counts.values()),
        f"prefill, head size 128: {other:.2f} instructions for each DPAS, messages included "
        f"(at most {MOST_OTHER})": other <= MOST_OTHER,
        f"{ratio:.2f} of stock's count (at most {MOST_RATIO})": ratio <= MOST_RATIO,
        f"{kernels} kernels for a Llama block (at most {MOST_KERNELS})": kernels <= MOST_KERNELS,
    }
    print()
    for text, met in checks.items():
        print(f"{'met   ' if met else 'MISSED'} {text}")
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
