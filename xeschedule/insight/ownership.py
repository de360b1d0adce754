"""Who owns what in a kernel, read from the layouts in its workgroup-level IR."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from mlir import ir

from xeschedule.insight.conversions import Block, Layout, Movement, Shape, blocks_of, classify
from xeschedule.mlir_support import find, new_context, producer, users
from xeschedule.kinds.matmul.tiling import Tiling
from xeschedule.program.program import Program
from xeschedule.schedule.pipeline import run_stages, start_layer
from xeschedule.schedule.plan import Plan
from xeschedule.kinds.matmul.rewrites.views import load_through_views
from xeschedule.schedule.stages import stages_between
from xeschedule.targets import BLOCK_COLUMNS, Target


@dataclass(frozen=True)
class Tile:
    """A workgroup's tile under one op's layout. Blocks are in the op's own rows and columns."""

    shape: Shape
    layout: Layout
    joined: bool = False  # A later rewrite makes one message of two neighbours in a row.

    def blocks(self, subgroup: int) -> list[Block]:
        return blocks_of(self.layout, self.shape, subgroup)

    def instructions(self, subgroup: int) -> list[Block]:
        """What each of a subgroup's messages, or each DPAS, takes."""
        blocks = self.blocks(subgroup)
        pieces = [each for b in blocks for each in b.split(self.layout.inst_data or b.shape)]
        return list(_joined(pieces)) if self.joined else pieces


@dataclass(frozen=True)
class Operand:
    """One K step of A or B. `load` and `prefetch` are as in memory; `dpas` is upright."""

    load: Tile
    dpas: Tile
    prefetch: Tile | None
    distance: int  # K steps by which the prefetch runs ahead
    transposed: bool


@dataclass(frozen=True)
class Conversion:
    operand: str  # the one of the DPAS that it yields
    shape: Shape
    dtype: str
    source: Layout
    target: Layout
    movement: Movement


@dataclass(frozen=True)
class Ownership:
    a: Operand
    b: Operand
    c: Tile  # as it is stored
    steps: int  # of the K loop
    conversions: tuple[Conversion, ...]

    @property
    def operands(self) -> dict[str, Operand]:
        return {"a": self.a, "b": self.b}

    @property
    def subgroups(self) -> int:
        return self.c.layout.subgroups

    @property
    def dpas(self) -> int:
        """In one subgroup's K step."""
        a = self.a.dpas.instructions(0)
        return len(self.c.instructions(0)) * len({block.offset[1] for block in a})


def read_ownership(program: Program, index: int, params: Tiling, target: Target) -> Ownership:
    with new_context():
        module, plan = start_layer(program, index, params, target)
        run_stages(module, plan, stages_between("initial", "xegpu-wg"))
        (dpas,), (store,) = find(module, "xegpu.dpas"), find(module, "xegpu.store_nd")
        a, b = _operand(module, dpas, plan, "a"), _operand(module, dpas, plan, "b")
        c = _tile(store.operands[0], store.attributes["layout"])
        load_through_views(module, plan)  # It replaces some conversions, and adds others.
        return Ownership(a, b, c, _steps(dpas), _conversions(module, dpas))


def _operand(module: ir.Module, dpas: ir.Operation, plan: Plan, name: str) -> Operand:
    value = dpas.operands["ab".index(name)]
    chain = list(_sources(value))
    load = next(op for op in chain if op.name == "xegpu.load_nd")
    memory = chain[-1].operands[0]
    prefetches = [
        op
        for op in find(module, "xegpu.prefetch_nd")
        if list(_sources(op.operands[0]))[-1].operands[0] == memory
    ]
    inside = [op for op in prefetches if op.parent.name == "scf.for"]
    # Which messages `rewrites.joins` pairs. It tells the prefetches apart by their heights.
    tiles, shapes = plan.operand(name), [plan.operand(each).prefetch_message for each in "ab"]
    wide = tiles.load[1] > BLOCK_COLUMNS
    paired = any(r == tiles.prefetch_message[0] and c > BLOCK_COLUMNS for r, c in shapes)
    return Operand(
        load=_tile(load.result, load.attributes["layout"], wide),
        dpas=_tile(value, dpas.attributes[f"layout_{name}"]),
        prefetch=_tile(load.result, inside[0].attributes["layout"], paired) if inside else None,
        distance=len(prefetches) - len(inside),
        transposed=any(op.name == "vector.transpose" for op in chain),
    )


def _tile(value: ir.Value, layout: ir.Attribute, joined: bool = False) -> Tile:
    return Tile(tuple(value.type.shape), Layout.parse(layout), joined)


def _sources(value: ir.Value) -> Iterator[ir.Operation]:
    """The ops behind a value, by way of first operands, back to an argument of the kernel."""
    while op := producer(value):
        yield op
        value = op.operands[0]


def _steps(dpas: ir.Operation) -> int:
    if dpas.parent.name != "scf.for":
        return 1
    bounds = (value.owner.attributes["value"].value for value in dpas.parent.operands[:3])
    return len(range(*bounds))


def _conversions(module: ir.Module, dpas: ir.Operation) -> tuple[Conversion, ...]:
    """All but those that the next canonicalization removes: unused ones, and identities."""
    found = []
    for op in find(module, "xegpu.convert_layout"):
        source, target = (Layout.parse(op.attributes[f"{e}_layout"]) for e in ("input", "target"))
        if users(op.result) and source != target:
            operand = "abc"[list(dpas.operands).index(op.result)]
            shape, dtype = tuple(op.result.type.shape), str(op.result.type.element_type)
            movement = classify(shape, source, target)
            found.append(Conversion(operand, shape, dtype, source, target, movement))
    return tuple(sorted(found, key=lambda conversion: conversion.operand))


def _joined(pieces: list[Block]) -> Iterator[Block]:
    """Pair neighbours from the left, as `rewrites.joins` does."""
    unpaired = set(pieces)
    for piece in sorted(pieces):
        if piece in unpaired:
            (row, column), (rows, columns) = piece.offset, piece.shape
            neighbour = Block((row, column + columns), piece.shape)
            yield Block(piece.offset, (rows, 2 * columns)) if neighbour in unpaired else piece
            unpaired.discard(neighbour)
