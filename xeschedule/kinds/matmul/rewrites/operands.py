"""Operands that are not of 16 bits: i8, f32, and quantized weights.

LLVM 22 distributes only 16-bit DPAS operands. So the same bytes stand in as 16-bit matrices, at
coordinates that still count elements. Each lane then gets a load for every piece of 8×16 or 16×16,
and those are replaced by the widest 2-D block loads of the true type.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, vector

from xeschedule.kinds.matmul import formats
from xeschedule.kinds.matmul.linalg import WEIGHTS
from xeschedule.kinds.matmul.rewrites.k_loop import (
    BASE,
    X,
    Y,
    arguments_behind,
    as_sum,
    load_behind,
)
from xeschedule.kinds.matmul.rewrites.products import as_i8_products, as_tf32_products
from xeschedule.kinds.matmul.rewrites.unpacking import Unpacker
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import attributes_of, element_type, find, users
from xeschedule.schedule.builtins import i32
from xeschedule.schedule.llvm22.surfaces import kernel_arguments, pass_arguments
from xeschedule.schedule.plan import Gap, rewrite
from xeschedule.targets import BLOCK_COLUMNS, DPAS_K, DPAS_M, LANES

WORDS = formats.OPERAND_BYTES // 4  # of one lane, in one operand B
Piece = Callable[[], ir.Value]  # makes an operand where it is first used


def _gaps(plan: MatmulPlan) -> Iterator[Gap]:
    if formats.is_converted(plan.problem, "b"):
        yield Gap("operands that are not of 16 bits")


@rewrite(_gaps)
def stand_in_operands(module: ir.Module, plan: MatmulPlan) -> None:
    """Retype the tiles of such operands. `address_surfaces` then gives them their descriptors."""
    for cast in find(module, "builtin.unrealized_conversion_cast"):
        if WEIGHTS in cast.attributes:  # The kernel takes the bytes and the scales in its place.
            cast.result.replace_all_uses_with(cast.operands[0])
            cast.erase()
            pass_arguments(module, [load.source for load in plan.contraction.group_loads])
    (dpas,) = find(module, "xegpu.dpas")
    for value, operand in zip(dpas.operands, "ab", strict=False):
        while formats.is_converted(plan.problem, operand) and isinstance(value.type, ir.VectorType):
            value.set_type(ir.VectorType.get(value.type.shape, element_type(plan.stand_in)))
            value = value.owner.operands[0]


@rewrite()
def convert_operands(module: ir.Module, plan: MatmulPlan) -> None:
    problem, products = plan.problem, find(module, "xevm.mma")
    unpacker = Unpacker(module, plan) if problem.weights else None
    for index, operand in enumerate("ab"):
        if not formats.is_converted(problem, operand):
            continue
        _convert_prefetches(module, plan, operand)
        loader, old = _Loader(plan, unpacker), {load_behind(op.operands[index]) for op in products}
        pieces: dict[ir.Operation, Piece] = {}
        for load in (op for op in find(module, "xevm.blockload2d") if op in old):
            with ir.InsertionPoint(load):
                pieces[load] = functools.cache(loader.a(load) if operand == "a" else loader.b(load))
        for op in products:
            with ir.InsertionPoint(op):
                op.operands[index] = pieces[load_behind(op.operands[index])]()
        for load in old:  # It counts as having effects, so nothing else would remove it.
            _erase_with_users(load)
    if unpacker:
        unpacker.apply_scales(products)
    elif problem.dtype == "i8":
        as_i8_products(products)
    elif problem.precision:
        as_tf32_products(products)


class _Loader:
    """Makes each message once, for the first piece that lies in it."""

    def __init__(self, plan: MatmulPlan, unpacker: Unpacker | None) -> None:
        self.plan, self.unpacker = plan, unpacker
        self._messages: dict[object, ir.Value] = {}

    def a(self, load: ir.Operation) -> Piece:
        problem, rows = self.plan.problem, self.plan.dpas_rows
        height = rows if rows < DPAS_M else self.plan.params.load_a_d0
        if problem.dtype == "i8":  # Two along K are one 16-bit element.
            blocks = math.gcd(self.plan.params.k // (2 * DPAS_K), 2)
            shape = _Shape(16, height, BLOCK_COLUMNS, blocks, x_unit=2)
        else:
            blocks = 2 if problem.precision else 1
            shape = _Shape(32, height, BLOCK_COLUMNS // blocks, blocks)
        message, x, y = self._message(load, shape, load.operands[X], load.operands[Y])
        if not problem.precision:
            return lambda: _slice(message, x // shape.columns * height + y, rows, problem.dtype)
        # In a block of 8 columns, half of the lanes hold the even rows, and half the odd ones.
        halves = [_slice(message, (block * height + y) // 2, rows // 2, "f32") for block in (0, 1)]
        return lambda: vector.shuffle(*halves, list(range(rows)))

    def b(self, load: ir.Operation) -> Piece:
        problem, n, k = self.plan.problem, load.operands[X], load.operands[Y]
        if problem.dtype == "f32" and not problem.transpose_b:
            message = self._message(load, _Shape(32, DPAS_K, BLOCK_COLUMNS), n, k)[0]
            return lambda: _slice(message, 0, DPAS_K, "f32")
        per_word = 32 // formats.bits(problem, "b")
        if problem.transpose_b:
            shape = _Shape(32, LANES, WORDS, x_unit=per_word, transpose=True)
            message, word, _ = self._message(load, shape, k, n)
            first = 0
        else:
            blocks = math.gcd(self.plan.params.sg_d1 // BLOCK_COLUMNS, 4)
            shape = _Shape(8, 4 * WORDS, BLOCK_COLUMNS, blocks, y_unit=per_word // 4, packs=True)
            message, column, row = self._message(load, shape, n, k)
            first, word = column // BLOCK_COLUMNS * WORDS, row // 4
        words = _slice(message, first, WORDS, problem.dtype if problem.dtype == "f32" else "i32")
        if problem.dtype == "f32":
            rest = self._message(load, shape, arith.addi(k, i32(WORDS)), n)[0]
            return lambda: vector.shuffle(words, _slice(rest, 0, WORDS, "f32"), list(range(DPAS_K)))
        if self.unpacker is None:
            return lambda: words
        words = _slice(message, first + word, DPAS_K // per_word, "i32")
        return functools.partial(self.unpacker.piece, words, k, n)

    def _message(
        self, load: ir.Operation, shape: _Shape, x: ir.Value, y: ir.Value
    ) -> tuple[ir.Value, int, int]:
        """The one that holds the element at `x` and `y`, and that element's place in it."""
        extents = shape.columns * shape.blocks * shape.x_unit, shape.rows * shape.y_unit
        offsets = [as_sum(each)[1] for each in (x, y)]
        inside = [offset % extent for offset, extent in zip(offsets, extents, strict=True)]
        key = tuple(offset - place for offset, place in zip(offsets, inside, strict=True))
        if key not in self._messages:
            x, y = (
                _scaled(each, -place, 1 / unit)
                for each, place, unit in zip(
                    (x, y), inside, (shape.x_unit, shape.y_unit), strict=True
                )
            )
            length = shape.rows * shape.columns * shape.blocks // LANES // (4 if shape.packs else 1)
            type = ir.VectorType.get([length], element_type("i16" if shape.bits == 16 else "i32"))
            operands = [*list(load.operands)[:X], x, y]
            attributes = attributes_of(load) | shape.attributes()
            self._messages[key] = ir.Operation.create(
                load.name, [type], operands, attributes
            ).result
        return self._messages[key], inside[0] // shape.x_unit, inside[1] // shape.y_unit


@dataclass(frozen=True)
class _Shape:
    """Of a 2-D block load. The units say how many elements are one of its columns, and rows."""

    bits: int
    rows: int
    columns: int
    blocks: int = 1
    x_unit: int = 1
    y_unit: int = 1
    transpose: bool = False
    packs: bool = False

    def attributes(self) -> dict[str, ir.Attribute]:
        flags = {"transpose": self.transpose, "pack_register": self.packs}
        sizes = _sizes(self.bits, self.rows, self.columns, self.blocks)
        return sizes | {name: ir.BoolAttr.get(value) for name, value in flags.items()}


def _convert_prefetches(module: ir.Module, plan: MatmulPlan, operand: str) -> None:
    """They stay 16-bit ones. The first of those that make up one message takes in the others."""
    problem, memory = (
        plan.problem,
        kernel_arguments(module)[getattr(plan.contraction, operand).source],
    )
    (rows, columns), bits = (
        plan.operand(operand).prefetch_message,
        formats.column_bits(problem, operand),
    )
    rows_in_one = bits // formats.bits(problem, operand)
    shape = _sizes(16, -(-rows // rows_in_one), BLOCK_COLUMNS, -(-columns * bits // 256))
    for op in find(module, "xevm.blockprefetch2d"):
        if memory not in arguments_behind(op.operands[BASE]):
            continue
        if as_sum(op.operands[X])[1] % columns == 0:
            with ir.InsertionPoint(op):
                place = (
                    _scaled(op.operands[X], 0, bits / 16),
                    _scaled(op.operands[Y], 0, 1 / rows_in_one),
                )
                operands = [*list(op.operands)[:X], *place]
                ir.Operation.create(op.name, [], operands, attributes_of(op) | shape)
        op.erase()


def _sizes(bits: int, rows: int, columns: int, blocks: int) -> dict[str, ir.Attribute]:
    sizes = {
        "elem_size_in_bits": bits,
        "tile_height": rows,
        "tile_width": columns,
        "v_blocks": blocks,
    }
    return {name: ir.IntegerAttr.get(element_type("i32"), size) for name, size in sizes.items()}


def _scaled(coordinate: ir.Value, shift: int, factor: float) -> ir.Value:
    """`(coordinate + shift) * factor`. Its constant is added last, where a message can take it."""
    constant = as_sum(coordinate)[1]
    varying = arith.subi(coordinate, i32(constant))
    scale = arith.muli if factor >= 1 else arith.divui
    varying = scale(varying, i32(round(max(factor, 1 / factor))))
    return arith.addi(varying, i32(int((constant + shift) * factor)))


def _slice(message: ir.Value, first: int, count: int, dtype: str) -> ir.Value:
    piece = vector.shuffle(message, message, list(range(first, first + count)))
    if dtype != "f32":
        return piece
    return vector.bitcast(ir.VectorType.get([count], element_type(dtype)), piece)


def _erase_with_users(op: ir.Operation) -> None:
    for user in dict.fromkeys(users(op.result)):
        _erase_with_users(user)
    op.erase()
