"""What is taken for attention. Each program must give what its graph gives without that kind."""

import numpy as np
import pytest
from attentions import (
    Model,
    along,
    cast,
    causal,
    exponentials,
    kinds_of,
    op,
    positions,
    products,
    relation,
    softmax,
)
from graphs import matmul, permute
from programs import AnyKind, simulate

from xeschedule.kinds.attention.form import form_of
from xeschedule.payloads.attention import attention
from xeschedule.payloads.graph import computed, concatenate, constant, reshape

INF = np.inf
QUERIES, KEYS = 20, 37


def check(model, *results):
    program = model.program(*results)
    wanted = simulate(model.program(*results, kinds=[AnyKind()]), model.arrays)
    for name, found in simulate(program, model.arrays).items():
        found, value = found.astype(np.float64), wanted[name].astype(np.float64)
        np.testing.assert_allclose(found, value, atol=3e-3 * np.nanmax(abs(value)))
    return program


def masked_scores(model):
    """Row 3 is fully masked."""
    q, k, v = model.qkv()
    mask = model.argument("mask", QUERIES, KEYS, dtype="i1")
    model.arrays["mask"][3] = False
    return op("select", mask, op("mulf", products(q, k), 0.2), -INF), v


def shifted(x, shift):
    return op("math.exp", op("subf", x, shift))


def normalized(weights, total=None):
    return op("divf", weights, total or along("addf", weights, 0))


def maximum(x, init=-INF):
    return along("maximumf", x, init)


SOFTMAXES = {
    "plain": softmax,
    "in f16": lambda x: cast(softmax(x), "f16"),
    "reciprocal": lambda x: op(
        "mulf", w := exponentials(x), op("divf", 1, along("addf", w, 0))
    ),
    "maxnumf": lambda x: normalized(shifted(x, along("maxnumf", x, -INF))),
    "lowest float": lambda x: normalized(shifted(x, maximum(x, np.finfo("f4").min))),
    "as JAX": lambda x: normalized(shifted(x, op("maximumf", -INF, maximum(x)))),
    "all masked": lambda x: op("select", along("andi", relation("oeq", x, -INF), 1), 0, softmax(x)),
    "any visible": lambda x: op("select", along("ori", relation("une", x, -INF), 0), softmax(x), 0),
    "guarded maximum": lambda x: normalized(
        shifted(x, op("select", relation("oeq", m := maximum(x), -INF), 0, m))
    ),
}  # fmt: skip
OTHERS = {
    "down the columns": lambda x: normalized(w := exponentials(x), along("addf", w, 0, -2)),
    "one more in the sum": lambda x: normalized(w := exponentials(x), along("addf", w, 1)),
    "maximum from 0": lambda x: shifted(x, maximum(x, 0)),
    "another shift": lambda x: shifted(x, maximum(op("mulf", x, 2))),
    "another sum": lambda x: normalized(exponentials(x), along("addf", op("math.exp", x), 0)),
    "squared": lambda x: op("mulf", p := softmax(x), p),
    "any masked": lambda x: op("select", along("ori", relation("oeq", x, -INF), 0), 1, softmax(x)),
    "guard of 1": lambda x: op("select", relation("oeq", maximum(x), -INF), 1, softmax(x)),
    "inverted guard": lambda x: op("select", relation("une", maximum(x), -INF), 0, softmax(x)),
    "thresholded": lambda x: op("select", relation("olt", p := softmax(x), 0.05), 0, p),
}


@pytest.mark.parametrize("name", [*SOFTMAXES, *OTHERS])
def test_only_a_softmax_is_fused_and_a_masked_row_is_the_modules(name):
    x, v = masked_scores(model := Model())
    if name == "down the columns":
        model.arrays["mask"][3] = True
    program = check(model, matmul((SOFTMAXES | OTHERS)[name](x), v))
    assert (kinds_of(program) == ["attention"]) == (name in SOFTMAXES)


def test_the_division_may_follow_the_second_product():
    x, v = masked_scores(model := Model())
    weights = exponentials(x)
    output = op("divf", matmul(cast(weights, "f16"), v, "f32"), along("addf", weights, 0))
    assert kinds_of(check(model, cast(output, "f16"))) == ["attention"]


ROWS, COLUMNS = positions(QUERIES, 1), positions(KEYS)
LOWER = causal(QUERIES, KEYS, 5)
MASKS = {  # and how many keys the first query sees
    "top left": (lambda x: op("select", relation("sle", COLUMNS, ROWS), x, -INF), 1),
    "strict": (lambda x: op("select", relation("sge", COLUMNS, ROWS), -INF, x), 0),
    "bottom right": (
        lambda x: op("select", relation("sgt", op("subi", COLUMNS, ROWS), 17), -INF, x),
        18,
    ),
    "constant": (lambda x: op("select", constant(LOWER, "i1"), x, -INF), 6),
    "added": (lambda x: op("addf", x, constant(np.where(LOWER, 0, -INF).astype("f4"), "f32")), 6),
    "finite": (lambda x: op("select", relation("sle", COLUMNS, ROWS), x, -3), None),
    "upper": (lambda x: op("select", relation("sge", COLUMNS, ROWS), x, -INF), None),
    "holed": (
        lambda x: op("select", constant(LOWER ^ np.eye(20, 37, 9, "?"), "i1"), x, -INF),
        None,
    ),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_causal_mask_says_how_it_is_aligned(name):
    (mask, seen), (q, k, v) = MASKS[name], (model := Model()).qkv()
    (dispatch,) = check(model, matmul(softmax(mask(products(q, k))), v)).dispatches
    form = form_of(dispatch.spec)
    assert form.limit == (None if seen is None else form.row + seen)


def test_scores_that_another_result_needs_are_stored():
    q, k, v = (model := Model()).qkv()
    probabilities = softmax(products(q, k))
    assert "attention" not in kinds_of(check(model, matmul(probabilities, v), probabilities))


@pytest.mark.parametrize(
    ("dtype", "size", "reason"), [("f32", 32, "all f16"), ("f16", 20, "head sizes from 32")]
)
def test_what_cannot_be_fused_says_why(dtype, size, reason):
    program = check(model := Model(dtype), attention(*model.qkv(size=size)))
    assert "attention" not in kinds_of(program)
    assert any(reason in each.note for each in program.dispatches)


def test_repeated_heads_are_read_in_place_and_packed():
    q, k, v = (model := Model()).qkv(1, batch=(3, 8), kv_batch=(3, 2))

    def repeated(x):
        expanded = computed((3, 2, 4, KEYS, 32), lambda b, h, _, j, d: x[b, h, j, d])
        return reshape(expanded, (3, 8, KEYS, 32))

    (dispatch,) = check(model, attention(q, repeated(k), repeated(v))).dispatches
    assert dispatch.buffers == ("q", "k", "v", "o")
    assert form_of(dispatch.spec).row.size == 4


@pytest.mark.parametrize("queries", [1, QUERIES])
def test_the_next_matmul_gets_the_heads_merged(queries):
    model = Model()
    heads = attention(*model.qkv(queries, batch=(2, 4), kv_batch=(2, 2)), diagonal=KEYS - queries)
    merged = reshape(permute(heads, (0, 2, 1, 3)), (2, queries, 128))
    program = check(model, matmul(merged, model.argument("w", 128, 64)))
    assert kinds_of(program) == ["attention", "matmul"]


def test_what_block_loads_cannot_address_is_copied():
    model = Model()
    q, v = model.argument("q", 2, QUERIES, 32), model.argument("v", 2, KEYS, 32)
    k = permute(model.argument("k", 2, 32, KEYS), (0, 2, 1))
    program = check(model, permute(attention(q, k, v), (0, 2, 1)))
    assert kinds_of(program).count("attention") == 1
    assert all(np.prod(each.shape) <= 2 * KEYS * 32 for each in program.buffers.values())


def test_a_cache_is_read_after_it_has_grown():
    q, k, v = (model := Model()).qkv(1, batch=(4,), kv_batch=(2,))
    k = concatenate([k, model.argument("new_k", 2, 1, 32)], 1)
    v = concatenate([v, model.argument("new_v", 2, 1, 32)], 1)
    assert kinds_of(check(model, attention(q, k, v), k))[2:] == ["attention"]
