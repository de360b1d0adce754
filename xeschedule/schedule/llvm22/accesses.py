"""Merge a lane's neighbouring loads and stores into vector ones.

Upstream's vectorizer makes a gather of whatever is not plainly affine, and masks of ragged edges.
The SPIR-V back end takes neither, and Intel's compiler splits a vector of unknown alignment.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, memref, scf, vector

from xeschedule.mlir_support import body_of, find, index_constant, producer
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.expr import Expr, rewrite
from xeschedule.program.indices import (
    Index,
    IndexOp,
    Symbol,
    as_expr,
    as_index,
    dot,
    limits,
    terms_of,
)
from xeschedule.schedule.index_values import IndexValues
from xeschedule.targets import LANE_MESSAGE_BYTES

WORD = 4  # bytes; a message that moves several needs them aligned
Emitter = Callable[[], list[ir.Value]]


@dataclass(frozen=True)
class _Access:
    op: ir.Operation
    address: Index
    step: int  # elements from the address that its group has in common


def merge_accesses(function: ir.Operation, symbols: Sequence[Symbol]) -> None:
    """Make each access address a flat argument, and merge those that are neighbours in one block.

    The symbols are the function's last arguments. Loads move up and stores down, so no load may
    depend on a store in its block. An argument starts at a multiple of 64 bytes.
    """
    arguments = list(body_of(function).arguments)
    indices = IndexValues(dict(zip(symbols[::-1], arguments[::-1], strict=False)))
    groups: dict[tuple[object, ...], list[_Access]] = defaultdict(list)
    for op in find(function, "memref.load", "memref.store"):
        memory, address = _address(op, indices)
        if memory in arguments:
            likely = _within_bounds(address, frozenset(symbols))
            step = terms_of(likely).get((), 0)
            key = (memory, op.name, op.block, likely - step, as_expr(address).free)
            groups[key].append(_Access(op, address, step))
    replaced: list[tuple[ir.Value, ir.Value]] = []
    for (memory, *_), group in groups.items():
        replaced += _merge(memory, group, indices)
    for old, new in replaced:  # only now, since an address may be made of a value that was loaded
        old.replace_all_uses_with(new)
    for group in groups.values():
        for access in group:
            access.op.erase()


def _merge(
    memory: ir.Value, group: Sequence[_Access], indices: IndexValues
) -> Iterator[tuple[ir.Value, ir.Value]]:
    """Gives the result of each load, and the value that takes its place."""
    distinct: list[dict[int, _Access]] = []  # Two addresses may be alike but for their bounds.
    members: dict[Index, list[_Access]] = defaultdict(list)
    for access in group:
        if not members[access.address]:
            if not (free := next((each for each in distinct if access.step not in each), None)):
                distinct.append(free := {})
            free[access.step] = access
        members[access.address].append(access)
    order = {access.op: at for at, access in enumerate(group)}
    for at_step in distinct:
        for steps in _runs(sorted(at_step), ITEM_BYTES[str(memory.type.element_type)]):
            addresses = [at_step[step].address for step in steps]
            ops = [[access.op for access in members[address]] for address in addresses]
            if group[0].op.name == "memref.load":
                with ir.InsertionPoint(min((each[0] for each in ops), key=order.__getitem__)):
                    values = _Run(memory, addresses, indices).load()
                yield from ((op.result, x) for xs, x in zip(ops, values, strict=True) for op in xs)
            else:
                with ir.InsertionPoint(max((each[-1] for each in ops), key=order.__getitem__)):
                    _Run(memory, addresses, indices).store([each[-1].operands[0] for each in ops])


def _within_bounds(address: Index, sizes: frozenset[Symbol]) -> Index:
    """The address wherever no index is clamped or wraps around."""

    def unbounded(expr: Expr) -> Expr:
        if isinstance(expr, IndexOp) and expr.name != "floordiv":
            index, bound = expr.pair
            if as_expr(bound).free <= sizes and not as_expr(index).free <= sizes:
                return as_expr(index)
        return expr

    return as_index(rewrite([as_expr(address)], unbounded)[0])


def _address(op: ir.Operation, indices: IndexValues) -> tuple[ir.Value, Index]:
    memory, *at = list(op.operands)[op.name == "memref.store" :]
    cast = producer(memory)
    if cast is None:
        return memory, indices.read(at[0])
    if cast.name != "memref.reinterpret_cast":
        return memory, 0
    view = cast.opview
    (offset,) = indices.mixed(view.static_offsets, view.offsets)
    strides = indices.mixed(view.static_strides, view.strides)
    return view.source, offset + dot(map(indices.read, at), strides)


def _runs(steps: Sequence[int], item: int) -> Iterator[range]:
    """Consecutive steps, as many as a power of two that one message can move."""
    left = set(steps)
    for first in steps:
        if first in left:
            count = LANE_MESSAGE_BYTES // item
            while not left.issuperset(range(first, first + count)):
                count //= 2
            left.difference_update(run := range(first, first + count))
            yield run


class _Run:
    """Elements that may be consecutive and aligned. The kernel tests what is not certain."""

    def __init__(self, memory: ir.Value, addresses: Sequence[Index], indices: IndexValues) -> None:
        self.memory, self.addresses, self.indices = memory, addresses, indices
        self.type = ir.VectorType.get([len(addresses)], memory.type.element_type)
        item, terms = ITEM_BYTES[str(memory.type.element_type)], terms_of(addresses[0])
        known = item * math.gcd(len(addresses), *terms.values())
        self.alignment = max(known, min(WORD, len(addresses) * item))
        gaps = [address - addresses[0] - at for at, address in enumerate(addresses)]
        if known < self.alignment:
            gaps.append(addresses[0] % (self.alignment // item))
        self.doubts = [gap for gap in gaps if gap != 0]  # One message will do where all are 0.
        self.is_hopeless = len(addresses) == 1 or any(limits(gap)[0] > 0 for gap in self.doubts)

    def load(self) -> list[ir.Value]:
        def whole() -> list[ir.Value]:
            start = self.indices.write(self.addresses[0])
            value = vector.load(self.type, self.memory, [start], alignment=self.alignment)
            return [vector.extract(value, [], [at]) for at in range(len(self.addresses))]

        def each() -> list[ir.Value]:
            return [memref.load(self.memory, [self.indices.write(x)]) for x in self.addresses]

        return self._either(whole, each, [self.type.element_type] * len(self.addresses))

    def store(self, values: Sequence[ir.Value]) -> None:
        def whole() -> list[ir.Value]:
            start = self.indices.write(self.addresses[0])
            value = vector.from_elements(self.type, values)
            vector.store(value, self.memory, [start], alignment=self.alignment)
            return []

        def each() -> list[ir.Value]:
            for value, address in zip(values, self.addresses, strict=True):
                memref.store(value, self.memory, [self.indices.write(address)])
            return []

        self._either(whole, each, [])

    def _either(self, whole: Emitter, each: Emitter, types: list[ir.Type]) -> list[ir.Value]:
        if self.is_hopeless or not self.doubts:
            return each() if self.is_hopeless else whole()
        bits = functools.reduce(arith.ori, map(self.indices.write, self.doubts))
        test = arith.cmpi(arith.CmpIPredicate.eq, bits, index_constant(0))
        branch = scf.IfOp(test, types, has_else=True)
        for block, emitter in ((branch.then_block, whole), (branch.else_block, each)):
            with ir.InsertionPoint(block):
                scf.YieldOp(emitter())
        return list(branch.results)
