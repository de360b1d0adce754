"""The software builtins, against the tables of the specifications."""

import re
import subprocess
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from mlir import ir
from runtime_support import compiled, cpu
from support import CASES

from xeschedule.codegen.build import Launch
from xeschedule.errors import CompileError, InputError, WrongResultError
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.mlir_support import in_context
from xeschedule.program.buffers import Buffer
from xeschedule.program.program import Program
from xeschedule.runtime.session import Session
from xeschedule.runtime.software.builtins import BUILTINS

KERNEL = "__attribute__((intel_reqd_sub_group_size(16))) kernel void test"
BLOCKS = [
    (each.name, match[1], *map(int, match.groups()[1:]))
    for each in BUILTINS.values()
    if (match := re.search(r"block_(\w+)_(\d+)b_(\d+)r(\d+)x(\d+)c", each.name))
]


def load(source, *buffers):
    session = Session(cpu(), Program("test", {each.name: each for each in buffers}, ()))
    args = tuple(("buffer", each.name) for each in buffers)
    return session, session.load(Launch("test", b"", "", (16, 1, 1), (16, 1, 1), args), source)


def test_the_table_is_that_of_the_specification():
    counts = Counter((kind, bits) for _, kind, bits, *_ in BLOCKS)
    assert counts == {
        ("read", 16): 12,
        ("read", 32): 9,
        ("read_transform", 8): 3,
        ("prefetch", 16): 12,
        ("prefetch", 32): 6,
        ("read_transform", 16): 4,
        ("read_transpose", 32): 1,
        ("write", 16): 4,
        ("write", 32): 4,
    }
    assert "_Z38intel_sub_group_f16_f16_matrix_mad_k16Dv8_sDv8_iDv8_f" in BUILTINS


def test_every_block_message_inside_and_across_each_edge():
    height, width, pitch = 40, 144, 160
    lines = []
    for index, (name, kind, bits, *_) in enumerate(BLOCKS):
        element = "ushort" if bits == 16 and kind != "read_transform" else "uint"
        base = f"written + {index * height * pitch}" if kind == "write" else "surface"
        data = "" if kind == "prefetch" else f", (private {element}*)data"
        lines.append(f"{name}({base}, {width}, {height}, {pitch}, xy{data});")
        lines.append(f"keep(data, lanes + ({index} * 16 + lane) * 32);")
    source = f"""
        __attribute__((noinline)) void keep(private uint* data, global uint* out) {{
            for (int i = 0; i < 32; i++)
                out[i] = data[i], data[i] = 0x10003 * (1 + i + 32 * get_local_id(0));
        }}
        {KERNEL}(global float* at, global char* surface, global char* written,
                 global uint* lanes) {{
            int2 xy = (int2)(at[0], at[1]);
            uint data[32], lane = get_sub_group_local_id();
            {" ".join(lines)}
        }}"""
    session, kernel = load(
        source,
        Buffer("at", (2,), "f32", "read"),
        Buffer("surface", (height, pitch // 4), "f32", "read"),
        Buffer("written", (len(BLOCKS), height, pitch // 4), "f32", "write"),
        Buffer("lanes", (len(BLOCKS), 16, 32), "f32", "write"),
    )
    surface = np.random.default_rng(0).integers(2**32, size=(height, pitch // 4), dtype="u4")
    for x, y in [(4, 3), (-4, -3), (28, 35), (60, 0), (132, 0), (1000, 1000)]:
        blank = np.zeros((len(BLOCKS), *surface.shape), "f4")
        session.upload({"at": np.array([x, y]), "surface": surface.view("f4"), "written": blank})
        trace = session.trace(kernel)
        written, lanes = (
            each.view("u4") for each in session.download(["written", "lanes"]).values()
        )

        assert [(m.kind, m.x, m.y, m.rows, m.columns) for m in trace] == [
            (kind, x, y, rows, columns * count) for _, kind, _, rows, columns, count in BLOCKS
        ]
        for index, (name, kind, bits, rows, columns, count) in enumerate(BLOCKS):
            dtype = f"u{bits // 8}"
            r, c = np.mgrid[y : y + rows, x : x + columns * count]
            inside = (r >= 0) & (r < height) & (c >= 0) & (c < width * 8 // bits)
            block, got = np.zeros(r.shape, dtype), lanes[index].view(dtype)
            block[inside] = surface.view(dtype)[r[inside], c[inside]]
            if kind == "write":
                expected = np.zeros_like(surface).view(dtype)
                expected[r[inside], c[inside]] = got[:, :rows].T[inside]
                assert got.all()
                assert (written[index].view(dtype) == expected).all(), name
            elif kind == "read_transpose":
                assert (got[:, :columns] == block).all(), name
            elif kind != "prefetch":
                stacked = np.concatenate(np.split(block, count, axis=1)).astype("u4")
                if kind == "read_transform":
                    step, got = 32 // bits, lanes[index]
                    stacked = sum(stacked[at::step] << (bits * at) for at in range(step))
                stacked = stacked.reshape(-1, 16)  # A narrow block's rows share the lanes.
                assert (got[:, : len(stacked)] == stacked.T).all(), name


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_dpas_of_each_height(dtype):
    call = f"intel_sub_group_{dtype}_{dtype}_matrix_mad_k16"
    source = f"""{KERNEL}(global short8* a, global int8* b, global float8* c, global float* out) {{
        int l = get_sub_group_local_id();
        out += 15 * l;
        out[0] = {call}(a[l].s0, b[l], c[l].s0);
        vstore2({call}(a[l].s01, b[l], c[l].s01), 0, out + 1);
        vstore4({call}(a[l].lo, b[l], c[l].lo), 0, out + 3);
        vstore8({call}(a[l], b[l], c[l]), 0, out + 7);
    }}"""
    session, kernel = load(
        source,
        Buffer("a", (16, 8), dtype, "read"),
        Buffer("b", (16, 16), dtype, "read"),
        Buffer("c", (16, 8), "f32", "read"),
        Buffer("out", (16, 15), "f32", "write"),
    )
    rng = np.random.default_rng(1)
    a, b, c = (rng.integers(-99, 100, (rows, 16)) / 4 for rows in (8, 16, 8))
    session.upload({"a": a.T, "b": b.T, "c": c.T})
    session.launch(kernel)
    expected = np.concatenate([(a @ b + c)[:rows] for rows in (1, 2, 4, 8)])
    np.testing.assert_array_equal(session.download(["out"])["out"].T, expected)


LEGAL = {"base": 0, "width": 64, "height": 8, "pitch": 64, "x": 0, "y": 0}
LEGAL |= {"lanes": 16, "skew": 0, "target": 0}


@pytest.fixture(scope="module")
def write_block():
    source = f"""{KERNEL}(global float* p, global char* out, global char* fixed) {{
        int lane = get_sub_group_local_id();
        ushort ones[8] = {{0x3C00, 0x3C00, 0x3C00, 0x3C00, 0x3C00, 0x3C00, 0x3C00, 0x3C00}};
        if (lane < p[6])
            intel_sub_group_2d_block_write_16b_8r16x1c((p[8] > 0 ? fixed : out) + (long)p[0],
                p[1], p[2], p[3], (int2)(p[4], p[5] + p[7] * lane), ones);
    }}"""
    session, kernel = load(
        source,
        Buffer("p", (len(LEGAL),), "f32", "read"),
        Buffer("out", (8, 32), "f16", "write"),
        Buffer("fixed", (8, 32), "f16", "read"),
    )

    def write(**changes):
        session.upload({"p": np.array([*(LEGAL | changes).values()]), "out": np.zeros((8, 32))})
        session.launch(kernel)
        return session.download(["out"])["out"].sum()

    return write


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"base": 32}, "base must be a multiple of 64"),
        ({"width": 60}, "width must be"),
        ({"width": 66, "pitch": 80}, "width must be"),
        ({"width": 2**24 + 16, "pitch": 2**24 + 16}, "width must be"),
        ({"height": 0}, "height must be"),
        ({"height": 2**24 + 2}, "height must be"),
        ({"width": 80}, "pitch must be"),
        ({"pitch": 72}, "pitch must be"),
        ({"x": 1}, "x must be even"),
        ({"x": -3}, "x must be even"),
        ({"lanes": 15}, "all 16 lanes"),
        ({"skew": 1}, "all 16 lanes"),
        ({"height": 9, "y": 1}, "within one of the kernel's buffers"),
        ({"height": 2**24, "y": 2**23}, "within one of the kernel's buffers"),
        ({"base": -(2**40)}, "within one of the kernel's buffers"),
        ({"target": 1}, "must not be written"),
    ],
)
def test_a_broken_rule_is_reported(write_block, changes, rule):
    with pytest.raises(WrongResultError, match=rule) as caught:
        write_block(**changes)
    assert str(caught.value).count("broke a rule") == 1
    assert "write of 8x16 16-bit elements" in str(caught.value)
    assert write_block() == 8 * 16  # The next launch starts afresh.


def test_an_unknown_builtin_or_bad_code_is_named():
    name = "intel_sub_group_2d_block_read_16b_8r32x1c"
    with pytest.raises(CompileError, match=name):
        load(f"{KERNEL}(global char* p) {{ {name}(p); }}", Buffer("p", (1,), "f32", "read"))

    with pytest.raises(CompileError, match="undeclared identifier 'typo'"):
        load(f"{KERNEL}(global char* p) {{ *p = typo; }}", Buffer("p", (1,), "f32", "read"))

    payload, build = compiled(Matmul(64, 64, 64))
    launch, session = build.kernels[0].launch, Session(cpu(), payload.program)
    with pytest.raises(CompileError, match="write_32b_8r32x1c"):
        session.load(replace(launch, spirv=launch.spirv.replace(b"32b_8r16x1c", b"32b_8r32x1c")))
    for damaged in (b"", b"text", launch.spirv[:20] + bytes(8)):
        with pytest.raises(CompileError, match="SPIR-V"):
            session.load(replace(launch, spirv=damaged))


def test_stock_llvm_23_runs_exactly_and_workgroups_can_be_chosen(mlir_opt_23):
    pipeline = "--gpu-lower-to-xevm-pipeline=xegpu-op-level=workgroup binary-format=isa"
    command = [mlir_opt_23, pipeline, CASES / "stock_kernel.mlir"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    with in_context():
        spirv = ir.Attribute.parse(re.search(r'assembly = ("[^"]*")', text)[1]).value_bytes

    program = program_of(Matmul(128, 128, 256))
    args = []
    for name, buffer in program.buffers.items():
        args += [("buffer", name)] * 2 + [
            ("i64", n) for n in (0, *buffer.shape, buffer.shape[1], 1)
        ]
    session = Session(cpu(), program)
    kernel = session.load(Launch("stock", spirv, "", (128, 2, 1), (64, 1, 1), tuple(args)))
    rng = np.random.default_rng(2)
    a, b, c = (rng.integers(-4, 5, each.shape) for each in program.buffers.values())

    session.upload({"a": a, "b": b, "c": c})
    session.launch(kernel)
    np.testing.assert_array_equal(session.download(["c"])["c"], a @ b + c)

    session.upload({"c": c})
    trace = session.trace(kernel, [(1, 0, 0)])
    c[:64, 64:] += (a @ b)[:64, 64:]
    np.testing.assert_array_equal(session.download(["c"])["c"], c)
    assert {message.group for message in trace} == {(1, 0, 0)}
    prefetches = [(m.buffer, m.offset, m.subgroup, m.y, m.x) for m in trace if m.kind == "prefetch"]
    assert sorted(prefetches) == [
        ("a", 0, y // 16, y, x) for y in range(0, 64, 8) for x in range(32, 288, 16)
    ]
    with pytest.raises(InputError, match="outside the grid"):
        session.launch(kernel, [(2, 0, 0)])
