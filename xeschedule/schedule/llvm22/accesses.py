"""Merge a lane's neighbouring loads and stores into vector ones.

Upstream's vectorizer makes a gather of whatever is not plainly affine, and masks of ragged edges.
The SPIR-V back end takes neither, and Intel's compiler splits a vector of unknown alignment.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, memref, scf, vector

from xeschedule.mlir_support import body_of, find, index_constant, producer
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.indices import Index, Symbol, dot, terms_of
from xeschedule.schedule.index_values import IndexValues
from xeschedule.targets import LANE_MESSAGE_BYTES

WORD = 4  # bytes; a message that moves several needs them aligned


@dataclass(frozen=True)
class _Access:
    op: ir.Operation
    order: int  # in the function
    step: int  # elements from the address that its group has in common


def merge_accesses(function: ir.Operation, symbols: Sequence[Symbol]) -> None:
    """Make each access address a flat argument, and merge those that are neighbours in one block.

    The symbols are the function's last arguments. Loads move up and stores down, so no load may
    depend on a store in its block. An argument starts at a multiple of 64 bytes.
    """
    arguments = list(body_of(function).arguments)
    indices = IndexValues(dict(zip(symbols[::-1], arguments[::-1], strict=False)))
    groups: dict[tuple[ir.Block, str, ir.Value, Index], list[_Access]] = defaultdict(list)
    for order, op in enumerate(find(function, "memref.load", "memref.store")):
        memory, address = _address(op, indices)
        if memory in arguments:
            step = terms_of(address).get((), 0)
            groups[op.block, op.name, memory, address - step].append(_Access(op, order, step))
    replaced: list[tuple[ir.Value, ir.Value]] = []
    for (_, name, memory, base), group in groups.items():
        at_step = defaultdict(list)
        for access in group:
            at_step[access.step].append(access)
        for run in _runs(sorted(at_step), ITEM_BYTES[str(memory.type.element_type)]):
            ordered = sorted((a for step in run for a in at_step[step]), key=lambda a: a.order)
            if name == "memref.load":
                with ir.InsertionPoint(ordered[0].op):
                    values = _Run(memory, base + run[0], len(run), indices).load()
                replaced += [(a.op.result, values[a.step - run[0]]) for a in ordered]
            else:
                with ir.InsertionPoint(ordered[-1].op):
                    values = [at_step[step][-1].op.operands[0] for step in run]
                    _Run(memory, base + run[0], len(run), indices).store(values)
    for old, new in replaced:  # only now, since an address may be made of a value that was loaded
        old.replace_all_uses_with(new)
    for group in groups.values():
        for access in group:
            access.op.erase()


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
    """Some consecutive elements. Where their alignment is unknown, the kernel tests it."""

    def __init__(self, memory: ir.Value, first: Index, count: int, indices: IndexValues) -> None:
        self.memory, self.count, self.start = memory, count, indices.write(first)
        self.type = ir.VectorType.get([count], memory.type.element_type)
        self.item = ITEM_BYTES[str(memory.type.element_type)]
        terms: Mapping[tuple[Index, ...], int] = dict(terms_of(first).items())
        known = self.item * math.gcd(count, *terms.values())
        self.alignment = max(known, min(WORD, count * self.item))
        self.is_aligned = known == self.alignment
        self.may_be_aligned = not terms.get((), 0) % math.gcd(
            self.alignment // self.item, *(c for factors, c in terms.items() if factors)
        )

    def load(self) -> list[ir.Value]:
        if self.count == 1 or not self.may_be_aligned:
            return self._load_each()
        if self.is_aligned:
            return self._load_all()
        branch = scf.IfOp(self._test(), [self.type.element_type] * self.count, has_else=True)
        with ir.InsertionPoint(branch.then_block):
            scf.YieldOp(self._load_all())
        with ir.InsertionPoint(branch.else_block):
            scf.YieldOp(self._load_each())
        return list(branch.results)

    def store(self, values: Sequence[ir.Value]) -> None:
        if self.count == 1 or not self.may_be_aligned:
            self._store_each(values)
        elif self.is_aligned:
            self._store_all(values)
        else:
            branch = scf.IfOp(self._test(), has_else=True)
            with ir.InsertionPoint(branch.then_block):
                self._store_all(values)
                scf.YieldOp([])
            with ir.InsertionPoint(branch.else_block):
                self._store_each(values)
                scf.YieldOp([])

    def _test(self) -> ir.Value:
        low_bits = arith.andi(self.start, index_constant(self.alignment // self.item - 1))
        return arith.cmpi(arith.CmpIPredicate.eq, low_bits, index_constant(0))

    def _addresses(self) -> list[ir.Value]:
        return [arith.addi(self.start, index_constant(at)) for at in range(self.count)]

    def _load_each(self) -> list[ir.Value]:
        return [memref.load(self.memory, [address]) for address in self._addresses()]

    def _load_all(self) -> list[ir.Value]:
        whole = vector.load(self.type, self.memory, [self.start], alignment=self.alignment)
        return [vector.extract(whole, [], [at]) for at in range(self.count)]

    def _store_each(self, values: Sequence[ir.Value]) -> None:
        for value, address in zip(values, self._addresses(), strict=True):
            memref.store(value, self.memory, [address])

    def _store_all(self, values: Sequence[ir.Value]) -> None:
        whole = vector.from_elements(self.type, values)
        vector.store(whole, self.memory, [self.start], alignment=self.alignment)
