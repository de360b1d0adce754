"""The variants of the K loop, each executed on ragged sizes and compared with NumPy."""

import subprocess
from collections import Counter

import numpy as np
import pytest
from graphs import matmul, permute
from matmuls import B580, assert_matches, compiled, cpu_session, random_inputs, tiles
from programs import run_kernels
from support import need_tool

from xeschedule import Matmul
from xeschedule.codegen.compiler import compile_parts
from xeschedule.codegen.words import decode, imports
from xeschedule.driver.configure import choose_for_program, expand
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.registry import KINDS
from xeschedule.params.request import Request
from xeschedule.payloads.graph import Graph
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.indices import Symbol
from xeschedule.program.program import Program

ARRIVE, WAIT, BARRIER = 6142, 6143, 224  # SPIR-V's opcodes
WIDE = tiles(32, 64, 16, 32, 32, prefetch_a_d0=32, prefetch_a_d1=32, nb_prefetch=2)
WIDE |= tiles(prefetch_b_d0=32, prefetch_b_d1=32, split_k=1, copy_a=0)


def assert_right(problem, given):
    inputs = random_inputs(problem)
    assert_matches(problem, run_kernels(program_of(problem), inputs, given)["c"], inputs)


def traced(problem, given):
    """Checks the result too."""
    kernel, inputs = compiled(problem, given), random_inputs(problem)
    session = cpu_session(program_of(problem))
    session.upload(inputs)
    messages = session.trace(session.load(kernel.launch))
    assert_matches(problem, session.download(["c"])["c"], inputs)
    return kernel, messages


def touches(messages, buffer, kind, shape):
    """How often the first workgroup's messages of a kind cover each element."""
    counts = np.zeros(shape, int)
    for each in messages:
        if (each.buffer, each.kind, each.group) == (buffer, kind, (0, 0, 0)):
            counts[each.y : each.y + each.rows, each.x : each.x + each.columns] += 1
    return counts


def opcodes(kernel):
    return Counter(each.opcode for each in decode(kernel.launch.spirv))


@pytest.mark.parametrize("switches", [{}, tiles(keep_descriptors=1, barrier=1)])
def test_spare_subgroups_prefetch_the_following_steps(switches):
    kernel, messages = traced(Matmul(45, 70, 250), WIDE | switches)
    # After the two steps that precede the loop, every element is prefetched once.
    assert (touches(messages, "a", "prefetch", (32, 250))[:, 64:] == 1).all()
    assert (touches(messages, "b", "prefetch", (250, 64))[64:] == 1).all()
    own = [each for each in messages if (each.group, each.subgroup) == ((0, 0, 0), 3)]
    counts = Counter(each.buffer for each in own if each.kind == "prefetch")
    assert counts == {"a": 2 + 8 // 4, "b": 2 + 8 // 2}
    names = " ".join(imports(decode(kernel.launch.spirv)).values())
    assert ("AddressPayload" in names) == bool(switches)
    assert opcodes(kernel)[ARRIVE] == opcodes(kernel)[WAIT] == bool(switches)


@pytest.mark.parametrize(
    ("problem", "given", "rows"),
    [
        (Matmul(1, 50, 200, transpose_b=True, bias=True), {}, 1),
        (Matmul(1, 40, 24, dtype="bf16", out_dtype="bf16", batch=2), tiles(k=32), 1),
        (Matmul(2, 70, 100, dtype="bf16", activation="relu"), tiles(sg_d1=32, k=32), 2),
        (Matmul(3, 33, 70, out_dtype="f16"), tiles(16, 32, 16, 16, 16, 8), 4),
    ],
    ids=str,
)
def test_a_short_m_takes_dpas_of_fewer_rows(problem, given, rows):
    kernel, messages = traced(problem, given)
    assert {each.rows for each in messages if (each.buffer, each.kind) == ("a", "read")} == {rows}
    (dpas,) = (name for name in imports(decode(kernel.launch.spirv)).values() if "_mad_" in name)
    assert dpas.endswith("k16sDv8_if" if rows == 1 else f"k16Dv{rows}_sDv8_iDv{rows}_f")


@pytest.mark.parametrize(
    ("problem", "given"),
    [
        (Matmul(1, 40, 1000, transpose_b=True, bias=True, activation="gelu"), tiles(split_k=8)),
        (Matmul(20, 70, 330, batch=2), tiles(16, 48, 8, 16, 32, split_k=3, nb_prefetch=1)),
        (Matmul(40, 70, 500, out_dtype="f16"), WIDE | tiles(split_k=2, keep_descriptors=1)),
        (Matmul(20, 20, 40, transpose_a=True), tiles(k=16, split_k=5, barrier=1, copy_a=0)),
        (Matmul(9, 20, 30, bias=True), tiles(k=32, split_k=2)),
    ],
    ids=str,
)
def test_split_k_reads_everything_once_and_stores_once(problem, given):
    kernel, messages = traced(problem, given)
    p = kernel.params
    assert kernel.launch.local_size[0] == 16 * p.split_k * p.wg_d0 // p.sg_d0 * p.wg_d1 // p.sg_d1
    rows, columns = min(p.wg_d0, problem.m), min(p.wg_d1, problem.n)
    assert (touches(messages, "c", "write", (rows, columns)) == 1).all()
    if not problem.transpose_a:
        assert (touches(messages, "a", "read", (rows, problem.k)) == p.wg_d1 // p.sg_d1).all()
    if p.nb_prefetch and not problem.transpose_a and problem.k > p.k:
        assert touches(messages, "a", "prefetch", (rows, problem.k)).all()


def test_split_k_adds_its_parts_in_order():
    """In f32, only ((1 + 2^24) + 1) - 2^24 gives 0: any other order keeps a 1."""
    problem = Matmul(1, 16, 128, dtype="bf16", accumulate=False)
    inputs = {name: array * 0 for name, array in random_inputs(problem).items()}
    inputs["a"][0, ::32], inputs["b"][:] = (1, 2**24, 1, -(2**24)), 1
    result = run_kernels(program_of(problem), inputs, tiles(k=16, split_k=4))["c"]
    assert (result == 0).all()


@pytest.mark.parametrize(
    ("problem", "given"),
    [
        (Matmul(45, 70, 250, transpose_a=True, bias=True), WIDE | tiles(barrier=1)),
        (
            Matmul(70, 50, 101, dtype="bf16", transpose_a=True, transpose_b=True, batch=2),
            tiles(48, 48, 16, 16, 48, split_k=1, copy_a=0),
        ),
        (Matmul(70, 40, 70, transpose_a=True), tiles(64, 32, 64, 16, 16, split_k=1, copy_a=0)),
    ],
    ids=str,
)
def test_a_transposed_a_is_loaded_once_for_a_row_of_subgroups(problem, given):
    kernel, messages = traced(problem, given)
    shape = problem.k, kernel.params.wg_d0
    assert (touches(messages, "a", "read_transform", shape) == 1).all()
    assert not touches(messages, "a", "read_transpose", shape).any()
    assert opcodes(kernel)[BARRIER] and not opcodes(kernel)[ARRIVE]


@pytest.mark.parametrize(
    "problem",
    [
        Matmul(45, 70, 101, transpose_a=True, bias=True),
        Matmul(3, 40, 20, dtype="bf16", transpose_a=True, transpose_b=True, batch=2),
    ],
    ids=str,
)
def test_a_copy_turns_a_transposed_a(problem):
    kernel = compiled(problem, tiles(copy_a=1))
    assert [each.kind for each in kernel.launches] == ["generic", "matmul"]
    assert kernel.launch.name == "payload_kernel"
    assert_right(problem, tiles(copy_a=1))


@pytest.mark.parametrize(
    ("largest", "given"),
    [
        (2, tiles(k=16, split_k=2)),
        (4096, WIDE | tiles(split_k=2, keep_descriptors=1, barrier=1)),
        (None, WIDE),
        (None, tiles(copy_a=1)),
    ],
    ids=["few rows", "split", "staged", "copied"],
)
def test_one_binary_serves_every_m_and_batch(largest, given):
    """Without a largest M, A is transposed, and only its batch is a symbol."""
    graph, batch = Graph("f"), Symbol("batch", 1, 64)
    m = Symbol("m", 1, largest) if largest else 40
    shapes = {"a": (batch, m, 256) if largest else (batch, 256, m), "b": (batch, 256, 80)}
    a, b = (graph.argument(Buffer(name, shape, "f16")) for name, shape in shapes.items())
    c = matmul(a if largest else permute(a, [0, 2, 1]), b, "f32")
    graph.result(Buffer("c", c.shape, "f32"), c)
    program = partition(graph, KINDS)
    params = choose_for_program(program, B580, Request.of(given), values={batch: 1, m: 1})
    program, (parts,) = expand(program, params, B580)
    binaries, random = compile_parts(parts, B580), np.random.default_rng(0)
    for values in ({batch: 1, m: 1}, {batch: 3, m: min(largest or 0, 37)}):
        values = {symbol: x for symbol, x in values.items() if isinstance(symbol, Symbol)}
        buffers = {name: buffer.bind(values) for name, buffer in program.buffers.items()}
        a, b = (random.integers(-2, 3, buffers[name].shape).astype(float) for name in "ab")
        session = cpu_session(Program("f", buffers, ()))
        session.upload({"a": a, "b": b})
        for part in parts:
            dispatch = part.dispatch
            sizes = dict(zip(dispatch.spec.symbols, map(values.get, dispatch.sizes), strict=True))
            launch = binaries[part.function].launch([buffers[x] for x in dispatch.buffers], sizes)
            session.launch(session.load(launch))
        want = (a if largest else a.swapaxes(1, 2)) @ b
        np.testing.assert_array_equal(session.download(["c"])["c"], want)


@pytest.mark.parametrize(
    ("problem", "given"),
    [
        (Matmul(64, 64, 256), WIDE | tiles(barrier=1, keep_descriptors=1)),
        (Matmul(1, 64, 256), tiles(split_k=2)),
        (Matmul(64, 64, 256, transpose_a=True), WIDE),
        (Matmul(64, 64, 256, transpose_a=True), tiles(32, 64, 32, 16, 32, 16, 16, 32, 16, 32, 32)),
    ],
    ids=str,
)
def test_intels_compiler_takes_it_with_its_cache_controls(problem, given):
    from xeschedule.codegen.native import build_native

    launch = compiled(problem, given).launch
    subprocess.run([need_tool("spirv-val"), "-"], input=launch.spirv, check=True)
    need_tool("ocloc")
    lines = build_native(launch, B580).assembly.splitlines()
    loads, stores = ([x for x in lines if f"{name}_block2d" in x] for name in ("load", "store"))
    assert loads and all(".ca.ca" in line for line in loads)
    assert stores and all(".uc.wb" in line for line in stores)
    assert all(f"dpas.8x{min(problem.m, 8)}" in line for line in lines if " dpas." in line)
