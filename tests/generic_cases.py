"""Small programs for the generic kind, each with what NumPy gives. A size may be a symbol."""

import numpy as np
from graphs import each, permute

from xeschedule.payloads.graph import computed, concatenate
from xeschedule.program.expr import Constant
from xeschedule.program.indices import Axis, as_expr, as_index
from xeschedule.program.loops import Carry, fold, reduce
from xeschedule.program.ops import apply, arith, compare, convert

ZERO = Constant(0, "f32")


def add(new, m, n):
    (x, a), (y, b) = new(m, n), new(m, n)
    return each("addf", x, y), a + b


def broadcast(new, m, n):
    (x, a), (y, b), (z, c) = new(m, n, dtype="bf16"), new(n, dtype="bf16"), new(m, dtype="bf16")
    node = computed((m, n), lambda i, j: arith("mulf", arith("addf", x[i, j], y[j]), z[i]))
    return node, (a + b) * c[:, None]


def transpose(new, m, n):
    x, a = new(2, m, n)
    return permute(x, (0, 2, 1)), a.transpose(0, 2, 1)


def reverse(new, m, n):
    x, a = new(m, n, dtype="i8")
    return computed((m, n), lambda i, j: x[i, n - 1 - j]), a[:, ::-1]


def concat(new, m, n):
    (x, a), (y, b) = new(m, n), new(m, 8)
    return concatenate([x, y, x], 1), np.concatenate([a, b, a], 1)


def pad(new, m, n):
    x, a = new(m, n, dtype="f32")

    def element(i, j):
        inside = arith("andi", compare("sge", j, as_expr(3)), compare("slt", j, as_expr(n + 3)))
        return arith("select", inside, x[i, j - 3], ZERO)

    return computed((m, n + 5), element), np.pad(a, ((0, 0), (3, 2)))


def gather(new, m, n):
    (table, a), (rows, b) = new(2, n), new(m, dtype="i64")
    node = computed((m, n), lambda i, j: table[_index(rows[i]), j])
    return node, a[np.clip(b, 0, 1).astype(int)]


def mask(new, m, n):
    x, a = new(m, n, dtype="f32")

    def element(i, j):
        return arith("andi", compare("sle", j, i), compare("ogt", x[i, j], ZERO))

    return computed((m, n), element), np.tril(a > 0)


def row_sum(new, m, n):
    (x, a), k = new(m, n), Axis("k", n)
    node = computed((m,), lambda i: reduce("arith.addf", [k], convert(x[i, k], "f32"), ZERO))
    return node, a.sum(1)


def column_sum(new, m, n):
    (x, a), (y, b), k = new(m, n, dtype="i16"), new(n, dtype="i16"), Axis("k", m)
    return computed((n,), lambda j: reduce("arith.addi", [k], x[k, j], y[j])), a.sum(0) + b


def total(new, m, n):
    (x, a), i, j = new(m, 2, n, dtype="f64"), Axis("i", m), Axis("j", n)
    return computed((), lambda: reduce("arith.addf", [i, j], x[i, 1, j], x[0, 0, 0])), (
        a[:, 1].sum() + a[0, 0, 0]
    )


def argmax(new, m, n):
    (x, a), k = new(m, n), Axis("k", n)
    best, where = Carry(0, "f16"), Carry(1, "i32")

    def element(i):
        wins, here = compare("ogt", x[i, k], best), apply("arith.index_cast", "i32", k)
        updates = [arith("select", wins, x[i, k], best), arith("select", wins, here, where)]
        return fold([k], [Constant(-9, "f16"), Constant(0, "i32")], updates, 1)

    return computed((m,), element), a.argmax(1)


def running_sum(new, m, n):
    (x, a), k = new(m, n, dtype="f32"), Axis("k", n)

    def element(i, j):
        return reduce("arith.addf", [k], arith("select", compare("sle", k, j), x[i, k], ZERO), ZERO)

    return computed((m, n), element), a.cumsum(1)


def contraction(new, m, n):
    (x, a), (y, b) = new(m, n, dtype="f64"), new(n, m + 2, dtype="f64")
    k = Axis("k", n)

    def element(i, j):
        return reduce("arith.addf", [k], arith("mulf", x[i, k], y[k, j]), Constant(0, "f64"))

    return computed((m, m + 2), element), a @ b


def pooling(new, m, n):
    (x, a), i, j = new(2 * m + 1, n + 2, dtype="bf16"), Axis("i", 3), Axis("j", 3)
    lowest = Constant(-np.inf, "bf16")
    node = computed(
        (m, n), lambda p, q: reduce("arith.maximumf", [i, j], x[2 * p + i, q + j], lowest)
    )
    return node, np.lib.stride_tricks.sliding_window_view(a, (3, 3))[::2].max((2, 3))


def nested(new, m, n):
    (x, a), k, j = new(m, n, dtype="f32"), Axis("k", n), Axis("j", n)

    def element(i):
        most = reduce("arith.maxnumf", [j], x[i, j], Constant(-9, "f32"))
        return reduce("arith.addf", [k], arith("subf", x[i, k], most), ZERO)

    return computed((m,), element), (a - a.max(1, keepdims=True)).sum(1)


def _index(x):
    return as_index(apply("arith.index_cast", "index", x))


CASES = (
    *(add, broadcast, transpose, reverse, concat, pad, gather, mask),
    *(row_sum, column_sum, total, argmax, running_sum, contraction, pooling, nested),
)
