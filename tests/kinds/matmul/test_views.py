"""A matmul goes through strides, uses indices, and takes M and its batch at run time."""

import numpy as np
import pytest
from graphs import Builder, each, matmul, permute
from matmuls import B580, cpu_session, tiles
from programs import run_kernels

from xeschedule.codegen.compiler import compile_spec
from xeschedule.codegen.native import build_native
from xeschedule.kinds.matmul.kind import MatmulKind
from xeschedule.payloads.graph import Graph, computed, reshape
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import Constant
from xeschedule.program.indices import Symbol, as_expr
from xeschedule.program.ops import apply, arith, compare, convert
from xeschedule.program.program import Program

MINUS_ONE = Constant(-1, "f32")


def columns(node, start, count):
    return computed((*node.shape[:-1], count), lambda *at: node[(*at[:-1], at[-1] + start)])


def test_slices_of_a_fused_projection_are_read_in_place():
    f = Builder()
    x, xs = f.argument(21, 160)
    y = matmul(columns(x, 32, 40), permute(columns(x, 96, 40), [1, 0]), "f32")
    f.check([y], [xs[:, 32:72] @ xs[:, 96:136].T], "matmul", run_kernels)


@pytest.mark.parametrize("batch", [1, 2])
def test_heads_are_split_and_merged_in_place(batch):
    f = Builder()
    (p, ps), (v, vs) = f.argument(batch, 3, 9, 40), f.argument(batch, 40, 96)
    heads = permute(reshape(v, (batch, 40, 3, 32)), [0, 2, 1, 3])
    merged = reshape(permute(matmul(p, heads), [0, 2, 1, 3]), (batch, 9, 96))
    want = np.einsum("bhst,bthd->bshd", ps, vs.reshape(batch, 40, 3, 32)).reshape(batch, 9, 96)
    f.check([merged], [want], "matmul", run_kernels)


def test_operands_may_be_shared_by_part_of_a_batch():
    f = Builder()
    (q, qs), (k, ks) = f.argument(2, 3, 8, 32), f.argument(2, 32, 16)
    (mask, masks), (scale, scales) = (
        f.argument(2, 8, 16, dtype="f32"),
        f.argument(3, 16, dtype="f32"),
    )
    scores = matmul(q, computed((2, 3, 32, 16), lambda b, h, d, t: k[b, d, t]), "f32")
    y = computed(
        scores.shape,
        lambda b, h, s, t: arith(
            "mulf", arith("addf", scores[b, h, s, t], mask[b, s, t]), scale[h, 2 * s]
        ),
    )
    want = (qs @ ks[:, None] + masks[:, None]) * scales[:, ::2, None]
    f.check([y], [want], "matmul", run_kernels)


@pytest.mark.parametrize("given", [tiles(16, 32, 8, 16), tiles(32, 32, 32, 32, group_m=2)])
def test_indices_are_computed_in_the_kernel(given):
    f = Builder()
    (q, qs), (k, ks) = f.argument(2, 40, 32), f.argument(2, 32, 48)
    scores = matmul(q, k, "f32")

    def masked(b, i, j):
        distance = apply("arith.sitofp", "f32", apply("arith.index_cast", "i64", (i - j) * (b + 1)))
        inside = arith("andi", compare("sle", j, i + 8), compare("ne", j % 5, as_expr(0)))
        return arith("select", inside, arith("addf", scores[b, i, j], distance), MINUS_ONE)

    b, i, j = np.indices(scores.shape)
    want = np.where((j <= i + 8) & (j % 5 != 0), qs @ ks + (i - j) * (b + 1), -1)
    program = f.check(
        [computed(scores.shape, masked)], [want], "matmul", lambda *x: run_kernels(*x, given)
    )
    assert list(program.buffers) == ["arg0", "arg1", "result0"]


def test_a_convolution_whose_stride_is_its_kernel_size_is_a_matmul_after_a_copy():
    f = Builder()
    (image, pixels), (w, ws) = f.argument(3, 8, 8), f.argument(48, 32)
    patches = reshape(permute(reshape(image, (3, 2, 4, 2, 4)), [1, 3, 0, 2, 4]), (4, 48))
    want = pixels.reshape(3, 2, 4, 2, 4).transpose(1, 3, 0, 2, 4).reshape(4, 48) @ ws
    f.check([matmul(patches, w)], [want], "any matmul")


def test_an_operand_that_breaks_a_rule_and_cannot_be_padded_is_copied():
    f = Builder()
    (x, xs), (w, ws) = f.argument(8, 36, fixed=True), f.argument(36, 32)
    f.check([each("negf", matmul(x, w))], [-xs @ ws], "any matmul")


@pytest.mark.parametrize(
    "given", [tiles(16, 32, 8, 16), tiles(16, 96, 8, 32, 32, group_m=2)], ids=["plain", "uneven"]
)
def test_one_binary_serves_every_batch_and_m(given, ocloc):
    graph, batch, m = Graph("f"), Symbol("batch", 1, 64), Symbol("m", 1, 4096)
    shapes = {"x": (batch, m, 64), "w": (batch, 2, 48, 32), "row": (m,)}
    x, w, row = (graph.argument(Buffer(n, s, "f16", fixed=True)) for n, s in shapes.items())
    heads = permute(reshape(x, (batch, m, 2, 32)), [0, 2, 1, 3])
    total = matmul(heads, permute(w, [0, 1, 3, 2]), "f32")

    def element(b, h, i, j):
        value = arith("addf", total[b, h, i, j], convert(row[i], "f32"))
        return arith("select", compare("slt", j, m + i), value, MINUS_ONE)

    y = computed(total.shape, element)
    graph.result(Buffer("y", y.shape, "f32", fixed=True), y)
    program, kind = partition(graph, [MatmulKind()]), MatmulKind()
    (dispatch,) = program.dispatches
    binary = compile_spec(
        dispatch.spec, kind.default(dispatch.spec.typical(), B580, given), "f", B580
    )

    random = np.random.default_rng(0)
    for values in ({batch: 1, m: 1}, {batch: 3, m: 37}):
        buffers = {name: buffer.bind(values) for name, buffer in program.buffers.items()}
        sizes = dict(zip(dispatch.spec.symbols, map(values.get, dispatch.sizes), strict=True))
        launch = binary.launch([buffers[name] for name in dispatch.buffers], sizes)
        arrays = {
            name: random.integers(-2, 3, buffers[name].shape).astype(float) for name in shapes
        }
        session = cpu_session(Program("f", buffers, ()))
        session.upload(arrays)
        session.launch(session.load(launch))
        split = arrays["x"].reshape(values[batch], values[m], 2, 32)
        want = np.einsum("bihd,bhjd->bhij", split, arrays["w"]) + arrays["row"][:, None]
        i, j = np.indices(want.shape[2:])
        np.testing.assert_array_equal(
            session.download(["y"])["y"], np.where(j < values[m] + i, want, -1)
        )
    assert build_native(launch, B580).stats.scratch_bytes == 0
