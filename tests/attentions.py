"""Attention spelled out as graphs, and computed in f64."""

import numpy as np
from graphs import matmul, permute

from xeschedule.kinds.registry import KINDS
from xeschedule.payloads.graph import Graph, Node, computed
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import numpy_type
from xeschedule.program.indices import Axis, as_expr
from xeschedule.program.loops import reduce
from xeschedule.program.ops import apply, compare, convert, number

ROUNDING = {"f16": 2.0**-11, "bf16": 2.0**-8}


class Model:
    """A graph, with random arrays for its arguments."""

    def __init__(self, dtype="f16"):
        self.graph, self.arrays, self.dtype = Graph("f"), {}, dtype
        self.random = np.random.default_rng(0)

    def argument(self, name, *shape, dtype=None, values=None):
        dtype = dtype or self.dtype
        if values is None:
            values = self.random.normal(size=shape)
            values = values > -0.5 if dtype == "i1" else values
        self.arrays[name] = np.asarray(values).astype(numpy_type(dtype))
        return self.graph.argument(Buffer(name, shape, dtype))

    def qkv(self, queries=20, keys=37, size=32, batch=(2,), kv_batch=None):
        shapes = [(*batch, queries, size), *[(*(kv_batch or batch), keys, size)] * 2]
        return [self.argument(name, *shape) for name, shape in zip("qkv", shapes, strict=True)]

    def wide(self, *names):
        return [self.arrays[name].astype(np.float64) for name in names]

    def program(self, *results, kinds=KINDS):
        for name, node in zip(("o", "extra"), results, strict=False):
            self.graph.result(Buffer(name, node.shape, node.dtype), node)
        return partition(self.graph, kinds)


def kinds_of(program):
    return [each.spec.kind for each in program.dispatches]


def mapped(function, *operands):
    """Elementwise, with NumPy's broadcasting. A number takes the type of the last node."""
    nodes = [each for each in operands if isinstance(each, Node)]

    def element(*at):
        return function(
            *(
                x[at[len(at) - len(x.shape) :]] if x in nodes else number(x, nodes[-1].dtype)
                for x in operands
            )
        )

    return computed(np.broadcast_shapes(*(each.shape for each in nodes)), element)


def op(name, *operands):
    name = name if "." in name else f"arith.{name}"
    return mapped(lambda *xs: apply(name, xs[-1].dtype, *xs), *operands)


def relation(predicate, a, b):
    return mapped(lambda x, y: compare(predicate, x, y), a, b)


def cast(node, dtype):
    return mapped(lambda x: convert(x, dtype), node)


def positions(*shape):
    """0, 1, 2 and so on, along the one dimension that is not 1."""
    return computed(shape, lambda *at: apply("arith.index_cast", "i64", as_expr(sum(at))))


def along(combiner, node, init, dimension=-1):
    """A reduction that keeps its dimension."""
    axis, place = Axis("along", node.shape[dimension]), dimension % len(node.shape)

    def element(*at):
        term = node[(*at[:place], axis, *at[place + 1 :])]
        return reduce(f"arith.{combiner}", [axis], term, number(init, node.dtype))

    return computed((*node.shape[:place], 1, *node.shape[place + 1 :]), element)


def products(q, k, dtype="f32"):
    *batch, rows, columns = range(len(k.shape))
    return matmul(q, permute(k, (*batch, columns, rows)), dtype)


def exponentials(scores):
    return op("math.exp", op("subf", scores, along("maximumf", scores, -np.inf)))


def softmax(scores):
    weights = exponentials(scores)
    return op("divf", weights, along("addf", weights, 0))


def causal(queries, keys, diagonal):
    return np.arange(keys) <= np.arange(queries)[:, None] + diagonal


def weighted(scores, v, masked_row=np.nan):
    """softmax(scores) · v, and the same of |v|, in proportion to which roundings show."""
    with np.errstate(invalid="ignore"):
        maximum = scores.max(-1, keepdims=True)
        weights = np.exp(scores - maximum)
        weights = np.where(maximum == -np.inf, masked_row, weights / weights.sum(-1, keepdims=True))
        return weights @ v, weights @ abs(v)


def expected(q, k, v, scale=None, visible=True, bias=0, masked_row=0):
    k, v = (x.repeat(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    with np.errstate(invalid="ignore"):
        scores = q @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
        return weighted(np.where(visible, scores + bias, -np.inf), v, masked_row)


def assert_close(found, wanted, dtype, roundings=2.1):
    """Within one rounding of the weights and one of the result, with NaN in the same places."""
    (value, size), found = wanted, found.astype(np.float64)
    finite = np.isfinite(value)
    np.testing.assert_array_equal(found[~finite], value[~finite])
    errors = abs(found[finite] - value[finite])
    np.testing.assert_array_less(errors, roundings * ROUNDING[dtype] * size[finite] + 1e-6)
