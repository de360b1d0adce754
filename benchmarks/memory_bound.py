"""Count the loads and stores of generic kernels in their machine code.

    python benchmarks/memory_bound.py

Needs `scripts/fetch_tools.py intel`. Messages are counted for bmg-g21, and times are estimated for
the B580. A kernel with a ragged edge also holds narrow messages, which only that edge runs; so the
count is whether the wide ones carry all of a whole tile's bytes.
"""

import re
import sys
from collections import Counter

from xeschedule.codegen.compiler import compile_parts
from xeschedule.codegen.native import build_native, ocloc_version
from xeschedule.driver.configure import choose_for_program, expand
from xeschedule.kinds.generic.kind import GenericKind
from xeschedule.kinds.generic.tiling import tiling_of
from xeschedule.params.request import Request
from xeschedule.payloads.graph import Graph, computed, concatenate
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.expr import Constant
from xeschedule.program.indices import Axis, Symbol, as_index, product
from xeschedule.program.loops import reduce
from xeschedule.program.ops import apply, arith, convert
from xeschedule.targets import ENGINES_PER_CORE, LANES, LINE_BYTES, TARGETS

TARGET, KIND = TARGETS["b580"], GenericKind()
SIZE, LEAST_BYTES = 4096, 8
ROW = Symbol("n", 1, 2**16)  # given as SIZE at run time
# Such as load.ugm.d32x4.a64. A transposed message, with a t, is one for the whole subgroup.
MESSAGE = re.compile(r"(load|store)\.ugm\.d(\d+)(?:u32)?(?:x(\d+))?\.a64")
ZERO = Constant(0, "f32")


def add(new, m, n, dtype):
    x, y, op = new(dtype, m, n), new(dtype, m, n), "addi" if dtype[0] == "i" else "addf"
    return computed((m, n), lambda i, j: arith(op, x[i, j], y[i, j]))


def bias(new, m, n, dtype):
    x, b = new(dtype, m, n), new(dtype, n)
    return computed((m, n), lambda i, j: arith("addf", x[i, j], b[j]))


def narrow(new, m, n, dtype):
    x = new("f32", m, n)
    return computed((m, n), lambda i, j: convert(x[i, j], dtype))


def embedding(new, m, n, dtype):
    table, rows = new(dtype, 32000, n), new("i64", m)
    return computed(
        (m, n), lambda i, j: table[as_index(apply("arith.index_cast", "index", rows[i])), j]
    )


def concat(new, m, n, dtype):
    return concatenate([new(dtype, m, n), new(dtype, m, 64)], 1)


def transpose(new, m, n, dtype):
    x = new(dtype, m, n)
    return computed((n, m), lambda i, j: x[j, i])


def _sum(x, kept, *axes):
    return reduce("arith.addf", [a for a in axes if a not in kept], convert(x[axes], "f32"), ZERO)


def row_sum(new, m, n, dtype):
    x = new(dtype, m, n)
    return computed((m,), lambda i: _sum(x, [i], i, Axis("k", n)))


def column_sum(new, m, n, dtype):
    x = new(dtype, m, n)
    return computed((n,), lambda j: _sum(x, [j], Axis("k", m), j))


def total(new, m, n, dtype):
    x = new(dtype, m, n)
    return computed((), lambda: _sum(x, [], Axis("i", m), Axis("j", n)))


def matmul(new, m, n, dtype):
    x, y, k = new(dtype, m, n), new(dtype, n, n), Axis("k", n)
    return computed(
        (m, n), lambda i, j: reduce("arith.addf", [k], arith("mulf", x[i, k], y[k, j]), ZERO)
    )


CASES = [
    *((add, SIZE, dtype) for dtype in ("i8", "f16", "bf16", "f32", "f64")),
    *((add, n, "f16") for n in (SIZE + 1, ROW)),
    *((bias, n, "bf16") for n in (SIZE, SIZE + 2, SIZE + 1, ROW)),
    *((case, SIZE, "f16") for case in (narrow, embedding, concat, row_sum, column_sum, total)),
    *((case, ROW, "f16") for case in (concat, row_sum, transpose)),
    *((transpose, SIZE, dtype) for dtype in ("i8", "f16", "f32")),
    (matmul, SIZE, "f32"),
]


def program_of(case, n, dtype):
    graph = Graph(case.__name__)

    def new(dtype, *shape):
        return graph.argument(Buffer(f"arg{len(graph.buffers)}", shape, dtype))

    node = case(new, SIZE, n, dtype)
    graph.result(Buffer("result", node.shape, node.dtype), node)
    return partition(graph, [KIND])


def messages_of(assembly):
    """How many there are of each direction and width, in bytes for each lane."""
    found = MESSAGE.findall(assembly)
    return Counter((way, int(bits) // 8 * int(count or 1)) for way, bits, count in found)


def runs_of(tiling, widths):
    """The contiguous bytes that one load and one store of a transposing subgroup cover."""
    across = min(tiling.counts[-1], LANES)
    return min(tiling.counts[-2], LANES // across) * widths["load"], across * widths["store"]


def measure(case, n, dtype):
    program = program_of(case, n, dtype)
    (params,) = choose_for_program(program, TARGET, Request({}), values={ROW: SIZE})
    expanded, ((part, *others),) = expand(program, [params], TARGET)
    spec, values = part.dispatch.spec, dict.fromkeys(part.dispatch.spec.symbols, SIZE)
    buffers = [expanded.buffers[name].bind({ROW: SIZE}) for name in part.dispatch.buffers]
    launch = compile_parts([part], TARGET)[part.function].launch(buffers, values)
    native, tiling = build_native(launch, TARGET), tiling_of(spec, params)
    messages, reduces = messages_of(native.assembly), case in (row_sum, column_sum, total, matmul)
    tile = product(tiling.lane) * ITEM_BYTES[dtype]
    needed = {"load": tile * params.lane_k if case is not matmul else tile}
    needed |= {} if reduces else {"store": tile}
    wide = {
        way: sum(size * n for (w, size), n in messages.items() if w == way and size >= LEAST_BYTES)
        for way in needed
    }
    is_met = all(wide[way] >= needed[way] for way in needed) and not native.stats.scratch_bytes
    lines = ""
    if case is transpose:
        widths = {way: max(size for w, size in messages if w == way) for way in needed}
        lines = "{} and {}".format(*(runs := runs_of(tiling, widths)))
        is_met &= min(runs) >= LINE_BYTES
    subgroups = product(launch.global_size) // LANES
    is_met &= subgroups >= TARGET.cores * ENGINES_PER_CORE
    estimate = KIND.estimate(program.dispatches[0].spec.bind(values), params, TARGET)

    def listed(way):
        return ", ".join(
            f"{n}×{size}" for (w, size), n in sorted(messages.items())[::-1] if w == way
        )

    print(
        f"| {case.__name__} {SIZE}×{n} {dtype} | {'/'.join(map(str, params.values()))} "
        f"| {listed('load')} | {listed('store')} | {lines} | {native.stats.instructions} "
        f"| {subgroups}{' + a kernel' if others else ''} | {estimate.seconds * 1e6:.0f} "
        f"| {'yes' if is_met else 'NO'} |",
        flush=True,
    )
    return is_met


def main(names):
    print(f"ocloc {ocloc_version()}; the parameters are {'/'.join(KIND.keys)}\n")
    print(
        "| Kernel | Parameters | Loads × bytes a lane | Stores | Contiguous bytes | Instructions "
        "| Subgroups | Estimated µs | Met |\n" + "| --- " * 9 + "|"
    )
    met = [measure(*case) for case in CASES if not names or case[0].__name__ in names]
    print(
        f"\n{sum(met)} of {len(met)} meet the targets: {LEAST_BYTES} bytes a lane in each message, "
        f"runs of {LINE_BYTES} bytes in a transposition, a subgroup for each engine, and no spill"
    )
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
