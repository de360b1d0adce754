"""The reader's constant folding and the reference both agree with LLVM's own folder."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlir import ir
from mlir.passmanager import PassManager

from xeschedule.mlir_support import children, new_context, producer
from xeschedule.payloads.mlir.constants import elements_of
from xeschedule.program.dtypes import numpy_type
from xeschedule.program.folding import compute
from xeschedule.program.ops import PREDICATES
from xeschedule.verify.reference import integers, scalars
from xeschedule.verify.reference.bounds import Bounds

WIDTHS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64}
FLOATS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}
BITS = WIDTHS | FLOATS | {"index": 64}
BINARY = """addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui andi ori xori
    shli shrsi shrui maxsi maxui minsi minui"""


def pairs(sources, results, keep=lambda before, after: True):
    return [(x, y) for x in sources for y in results if keep(BITS[x], BITS[y])]


def same(types):
    return [(each, each) for each in types]


# Each op's number of operands, and its pairs of operand and result types.
OPS = {
    **{f"arith.{op}": (2, same([*WIDTHS, "index"])) for op in BINARY.split()},
    **{f"math.{op}": (1, same(WIDTHS)) for op in ("absi", "ctlz", "cttz", "ctpop")},
    "math.ipowi": (2, same(list(WIDTHS)[1:])),
    "arith.cmpi": (2, pairs([*WIDTHS, "index"], ["i1"])),
    **{f"arith.ext{sign}i": (1, pairs(WIDTHS, WIDTHS, int.__lt__)) for sign in "su"},
    "arith.trunci": (1, pairs(WIDTHS, WIDTHS, int.__gt__)),
    **{
        f"arith.index_cast{sign}": (1, pairs(WIDTHS, ["index"]) + pairs(["index"], WIDTHS))
        for sign in ("", "ui")
    },
    **{f"arith.{sign}itofp": (1, pairs(WIDTHS, FLOATS)) for sign in "su"},
    **{f"arith.fpto{sign}i": (1, pairs(FLOATS, WIDTHS)) for sign in "su"},
    "arith.bitcast": (1, pairs(WIDTHS | FLOATS, WIDTHS | FLOATS, int.__eq__)),
    "arith.extf": (1, pairs(FLOATS, FLOATS, int.__lt__)),
    "arith.truncf": (1, pairs(FLOATS, FLOATS, int.__gt__)),
    **{f"arith.{op}imumf": (2, same(FLOATS)) for op in ("max", "min")},
}


def samples(dtype, rng, count):
    """The values at which ops go wrong, then random ones of every size."""
    bits = BITS[dtype]
    if dtype in FLOATS:
        edges = [0, -0.0, -1, 0.75, 200, np.inf, np.nan, 3e9, 1.5 * 2**63, 1 + 2**-8 + 2**-40]
        drawn = rng.normal(size=count) * 2.0 ** rng.integers(-3, 66, count)
        with np.errstate(over="ignore"):
            return np.array([*edges, *drawn]).astype(numpy_type(dtype))
    top = 2 ** (bits - 1)
    edges = [0, 1, -1, 3, -7, bits - 1, top - 1, -top, top // 2 + top // 512 + 1]
    drawn = rng.integers(-(2**63), 2**63, count) >> rng.integers(64 - bits, 64, count)
    values = np.array([*edges, *drawn], np.int64)
    return values % 2 == 1 if dtype == "i1" else values.astype(numpy_type(dtype))


def literal(value, dtype):
    if dtype in FLOATS:
        return f"0x{int(np.array(value).view(f'u{BITS[dtype] // 8}')):X}"
    return str(int(value))


def folded_by_llvm(op, source, result, operands, predicate):
    """The indices of the cases that LLVM folds, which excludes undefined ones, and the results."""
    count, lines = len(operands[0]), []
    attributes = "" if predicate is None else f"{{predicate = {predicate}}}"
    signature = f"({', '.join([source] * len(operands))}) -> {result}"
    for case, values in enumerate(zip(*operands, strict=True)):
        names = [f"%x{case}_{index}" for index in range(len(values))]
        for name, value in zip(names, values, strict=True):
            lines.append(f"{name} = arith.constant {literal(value, source)} : {source}")
        lines.append(f'%r{case} = "{op}"({", ".join(names)}) {attributes} : {signature}')
    types, names = ", ".join([result] * count), ", ".join(f"%r{case}" for case in range(count))
    body = "\n".join(lines)
    module = ir.Module.parse(f"func.func @f() -> ({types}) {{ {body}\nreturn {names} : {types} }}")
    PassManager.parse("builtin.module(canonicalize)").run(module.operation)
    made = [producer(value) for value in children(children(module)[0])[-1].operands]
    cases = [case for case, each in enumerate(made) if each.name == "arith.constant"]
    return cases, np.array([elements_of(made[case].attributes["value"], {}) for case in cases])


@pytest.mark.parametrize("op", OPS)
@settings(max_examples=2)
@given(seed=st.integers(0, 2**32))
def test_an_op_gives_what_llvm_folds_it_to(op, seed):
    rng, (arity, types) = np.random.default_rng(seed), OPS[op]
    predicates = range(10) if op == "arith.cmpi" else [None]
    with new_context():
        for (source, result), predicate in itertools.product(types, predicates):
            axes = [samples(source, rng, 20 if arity == 1 else 2) for _ in range(arity)]
            operands = [each.ravel() for each in np.meshgrid(*axes)]
            if re.search("(div|rem)si", op):  # LLVM folds some overflows, which are undefined.
                x, y = (-1 * each if source == "i1" else each for each in operands)
                is_defined = (x != -(2 ** (BITS[source] - 1))) | (y != -1)
                operands = [each[is_defined] for each in operands]
            cases, want = folded_by_llvm(op, source, result, operands, predicate)
            assert cases, (source, result)
            operands = [each[cases] for each in operands]
            exact = map(Bounds.exactly, operands)
            reference = scalars.apply(op, numpy_type(result), *exact, predicate=predicate)
            assert reference.is_exact
            name = PREDICATES[op][predicate] if op in PREDICATES else None
            for got in (compute(op, result, operands, name), reference.low):
                assert got.dtype == want.dtype
                assert repr(got.tolist()) == repr(want.tolist()), (source, result, operands)


def test_every_integer_op_of_the_reference_is_compared():
    assert OPS.keys() >= integers.OPS


@pytest.mark.parametrize("op", sorted([*integers.OPS, "arith.cmpi", "arith.bitcast"]))
def test_an_op_on_integer_intervals_holds_the_op_on_their_points(op):
    rng, (arity, types) = np.random.default_rng(0), OPS[op]
    predicates = range(10) if op == "arith.cmpi" else [None]
    for (source, result), predicate in itertools.product(types, predicates):
        if source in FLOATS:  # Out of range, a conversion to an integer is undefined.
            drawn = rng.uniform(0, 1 if result == "i1" else 127, (arity, 3, 50))
            drawn = np.sort(drawn, 1).astype(numpy_type(source))
        else:
            drawn = [
                [rng.permutation(samples(source, rng, 40)) for _ in "lxh"] for _ in range(arity)
            ]
            drawn = np.sort(drawn, 1)
        bounds = [Bounds(low, high) for low, _, high in drawn]
        wide = scalars.apply(op, numpy_type(result), *bounds, predicate=predicate)
        name = PREDICATES[op][predicate] if op in PREDICATES else None
        assert wide.admits(compute(op, result, drawn[:, 1], name)).all(), (source, result)
