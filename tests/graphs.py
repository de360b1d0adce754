"""Build graphs by hand, and check the programs that they become."""

import numpy as np
from programs import AnyKind, simulate

from xeschedule.kinds.matmul.contraction import sum_of_products
from xeschedule.kinds.matmul.kind import MatmulKind
from xeschedule.payloads.graph import Graph, computed
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Constant
from xeschedule.program.indices import Axis
from xeschedule.program.ops import arith, convert

KINDS = (MatmulKind(), AnyKind())
RANDOM = np.random.default_rng(0)


class Builder:
    """Keeps an array of small whole numbers for each argument."""

    def __init__(self):
        self.graph, self.arrays = Graph("f"), {}

    def argument(self, *shape, dtype="f16", **layout):
        name = f"arg{len(self.arrays)}"
        self.arrays[name] = RANDOM.integers(-2, 3, shape).astype(np.float64)
        return self.graph.argument(Buffer(name, shape, dtype, **layout)), self.arrays[name]

    def finish(self, *results):
        for number, node in enumerate(results):
            self.graph.result(Buffer(f"result{number}", node.shape, node.dtype), node)
        return partition(self.graph, KINDS)

    def check(self, results, expected, kinds=None, run=simulate):
        program = self.finish(*results)
        found = run(program, self.arrays)
        for number, wanted in enumerate(expected):
            np.testing.assert_array_equal(found[f"result{number}"].astype(np.float64), wanted)
        assert kinds is None or [each.spec.kind for each in program.dispatches] == kinds.split()
        return program


def matmul(a, b, dtype="f16"):
    k = Axis("k", a.shape[-1])

    def total(*at):
        x, y = a[(*at[:-1], k)], b[(*at[: len(b.shape) - 2], k, at[-1])]
        return sum_of_products([k], x, y, Constant(0, "i32" if dtype == "i32" else "f32"))

    wide = computed((*a.shape[:-1], b.shape[-1]), total)
    return computed(wide.shape, lambda *at: convert(wide[at], dtype)) if "16" in dtype else wide


def each(name, *nodes):
    return computed(nodes[0].shape, lambda *at: arith(name, *(node[at] for node in nodes)))


def permute(node, order):
    shape = [node.shape[axis] for axis in order]
    return computed(shape, lambda *at: node[[at[order.index(n)] for n in range(len(at))]])
