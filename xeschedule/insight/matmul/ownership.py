"""Who owns what in a matmul, read from its layouts, and what one K step does, counted at `xevm`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mlir import ir

from xeschedule.insight.conversions import Block, Conversion, Layout, Shape, blocks_of
from xeschedule.insight.wording import messages
from xeschedule.kinds.matmul.formats import column_bits
from xeschedule.kinds.matmul.rewrites.k_loop import BASE, arguments_behind, k_loop
from xeschedule.kinds.matmul.rewrites.operands import stand_in_operands
from xeschedule.kinds.matmul.rewrites.views import load_through_views
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.kinds.matmul.steps import plan_matmul
from xeschedule.kinds.registry import kind_of
from xeschedule.mlir_support import body_of, copy_module, find, new_context, users
from xeschedule.params.record import Params
from xeschedule.program.spec import KernelSpec
from xeschedule.schedule.llvm22.surfaces import memory_behind
from xeschedule.schedule.pipeline import run_stages
from xeschedule.targets import Target

MESSAGES = ("load", "prefetch")
DIMENSIONS = ("tile_height", "tile_width", "v_blocks", "elem_size_in_bits")


@dataclass(frozen=True)
class Tile:
    """A workgroup's tile under one op's layout. Blocks are in the op's own rows and columns."""

    shape: Shape
    layout: Layout

    def blocks(self, subgroup: int) -> list[Block]:
        return blocks_of(self.layout, self.shape, subgroup)

    def instructions(self, subgroup: int) -> list[Block]:
        """What each of a subgroup's loads, or each DPAS, takes."""
        blocks = self.blocks(subgroup)
        return [each for b in blocks for each in b.split(self.layout.inst_data or b.shape)]


@dataclass(frozen=True)
class Loads:
    """One K step of A or B. `dpas` is in the logical layout, and all else as in memory."""

    load: Tile
    dpas: Tile
    prefetch: Tile | None
    transposed: bool
    staged: bool  # The workgroup loads it into shared local memory (SLM), and reads it from there.
    distance: int  # K steps by which the prefetch runs ahead
    span: int  # K steps that are prefetched at once
    loads: Sequence[Shape]  # of one subgroup
    prefetches: Sequence[Shape]  # of one subgroup, in `span` steps

    @property
    def loading(self) -> str:
        if self.staged:
            return f"{messages(self.loads, 'load')} into SLM"
        return messages(self.loads, "transpose" if self.transposed else "load")

    @property
    def prefetching(self) -> str:
        if not self.prefetches:
            return "no prefetch"
        return f"{messages(self.prefetches, 'prefetch')}, {self.distance} ahead"


@dataclass(frozen=True)
class Ownership:
    a: Loads
    b: Loads
    c: Tile  # as it is stored
    steps: int  # that one subgroup takes
    dpas: int  # in one of them
    conversions: tuple[Conversion, ...]  # each is named after the operand of DPAS that it yields

    @property
    def operands(self) -> dict[str, Loads]:
        return {"a": self.a, "b": self.b}

    @property
    def subgroups(self) -> int:
        """Those that work on one part of K."""
        return self.c.layout.subgroups


def read_ownership(spec: KernelSpec, params: Params, target: Target) -> Ownership:
    kind = kind_of(spec)
    if expansion := kind.expand(spec, params):
        spec = next(each.spec for each in expansion.dispatches if each.spec.kind == spec.kind)
    params = Params({**params, "auto_keep_descriptors": 0})  # The same prefetches, as ops.
    with new_context():
        module, plan = kind.build(spec, params, "f"), plan_matmul(spec, params, "f", target)
        run_stages(module, plan, "initial", "xegpu-wg")
        lanes = copy_module(module)
        run_stages(lanes, plan, "xegpu-wg", "xevm")
        (dpas,), (store,) = find(module, "xegpu.dpas"), find(module, "xegpu.store_nd")
        a, b = (_loads(module, lanes, plan, name) for name in "ab")
        c = _tile(store.operands[0], store.attributes["layout"])
        for step in (stand_in_operands, load_through_views):  # They replace and add conversions.
            step.apply(module, plan)
        calls = [
            op for op in find(lanes, "llvm.call") if "matrix_mad" in op.attributes["callee"].value
        ]
        products = len(find(lanes, "xevm.mma") + calls) // max(plan.spans.values())
        steps = plan.params.k_steps(plan.problem.k)
        return Ownership(a, b, c, steps, products, _conversions(module, dpas))


def _loads(module: ir.Module, lanes: ir.Module, plan: MatmulPlan, name: str) -> Loads:
    (dpas,), tiles, span = find(module, "xegpu.dpas"), plan.operand(name), plan.spans[name]
    value = dpas.operands["ab".index(name)]
    layouts = {
        op.name: Layout.parse(op.attributes["layout"])
        for op in find(module, "xegpu.load_nd", "xegpu.prefetch_nd")
        if memory_behind(op.operands[0]) == memory_behind(value)
    }
    loads, prefetches = (_shapes(lanes, plan, name, f"xevm.block{op}2d") for op in MESSAGES)
    unrolled = max(plan.spans.values())
    return Loads(
        load=Tile(tiles.tile, replace(layouts["xegpu.load_nd"], inst_data=tiles.load)),
        dpas=_tile(value, dpas.attributes[f"layout_{name}"]),
        prefetch=Tile(tiles.tile, layouts["xegpu.prefetch_nd"]) if prefetches else None,
        transposed=plan.transposed(name),
        staged=name == "a" and plan.stages_a,
        distance=tiles.distance if prefetches else 0,
        span=span,
        loads=loads[: len(loads) // unrolled],
        prefetches=prefetches[: len(prefetches) * span // unrolled],
    )


def _shapes(lanes: ir.Module, plan: MatmulPlan, name: str, message: str) -> list[Shape]:
    """Of an operand's messages in one pass through the K loop, in its elements."""
    (launch,), (kernel,) = find(lanes, "gpu.launch_func"), find(lanes, "gpu.func")
    load, passed = getattr(plan.contraction, name), list(launch.operands)[6:]
    memory = body_of(kernel).arguments[passed.index(body_of(launch.parent).arguments[load.source])]
    shapes: list[tuple[int, ...]] = []
    for op in find(k_loop(lanes) or kernel, message):
        if memory in arguments_behind(op.operands[BASE]):
            rows, columns, blocks, bits = (op.attributes[each].value for each in DIMENSIONS)
            shapes.append((rows, columns * blocks * bits // column_bits(plan.problem, name)))
    return shapes


def _tile(value: ir.Value, layout: ir.Attribute) -> Tile:
    return Tile(tuple(value.type.shape), Layout.parse(layout))


def _conversions(module: ir.Module, dpas: ir.Operation) -> tuple[Conversion, ...]:
    """All but those that the next canonicalization removes: unused ones, and identities."""
    found = []
    for op in find(module, "xegpu.convert_layout"):
        source, target = (Layout.parse(op.attributes[f"{e}_layout"]) for e in ("input", "target"))
        if users(op.result) and source != target:
            operand = "abc"[list(dpas.operands).index(op.result)]
            shape, dtype = tuple(op.result.type.shape), str(op.result.type.element_type)
            found.append(Conversion(operand, shape, dtype, source, target))
    return tuple(sorted(found, key=lambda conversion: conversion.name))
