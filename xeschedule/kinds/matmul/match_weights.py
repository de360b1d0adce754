"""Recognize quantized weights by what their indices do along K, however a module spells that."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xeschedule.kinds.matmul.operands import Operands
from xeschedule.kinds.matmul.weights import BYTE, interleaved, split_off_scale, table_of
from xeschedule.payloads.graph import Computed, Node
from xeschedule.payloads.planner import inline
from xeschedule.program.expr import Expr, collect, post_order, substitute, walk
from xeschedule.program.indices import Axis, Index, IndexExpr, as_expr, as_index, ceil_div
from xeschedule.program.loops import Load
from xeschedule.program.ops import Op, arith, convert
from xeschedule.program.shapes import delinearize, linearize, static
from xeschedule.program.spec import Attributes
from xeschedule.targets import DPAS_K

MOST_OPS = 48  # that compute the weights of one byte, and what their group shares


@dataclass(frozen=True)
class Found:
    factor: Expr  # in f32, as `Weights.of` reads it
    attributes: Attributes


def comes_from_bytes(node: Node) -> bool:
    """Whether it is elementwise work on an array of i8."""

    def sources(each: Node) -> tuple[Node, ...]:
        return each.sources if isinstance(each, Computed) and not each.reduces else ()

    return any(each.dtype == "i8" for each in post_order(sources(node), sources))


def find_weights(b: Expr, dtype: str, operands: Operands) -> Found | None:
    """`b` is a load along the operands' axes, and `dtype` is A's."""
    planner, k = operands.planner, operands.k
    if not (isinstance(b, Load) and comes_from_bytes(b.source)):
        return None
    b = inline(b, lambda node: comes_from_bytes(node) or not planner.is_stored(node))
    ops, loads = collect(Op, b), collect(Load, b)
    if len(ops) > MOST_OPS or not all(op.name.startswith("arith.") for op in ops):
        return None
    if any(load.dtype == "i1" or collect(Load, *load.operands) for load in loads):
        return None
    places = {load: _along(linearize(load.indices, load.source.shape), k) for load in loads}
    if None in places.values():
        return None
    changes = {load: _changes(each or []) for load, each in places.items()}
    finest = [load for load in loads if changes[load] % DPAS_K]
    if len(finest) != 1 or finest[0].dtype != "i8" or (per_byte := changes[finest[0]]) > 2:
        return None
    (byte,), group = finest, math.gcd(*(n for load, n in changes.items() if load not in finest))
    along = places[byte] or []
    if along != [along[per_byte] * (at // per_byte) for at in range(len(along))]:
        return None

    kept: dict[Expr, Expr] = {**{load: load for load in loads}, byte: BYTE}
    if not all(_repeats(each, k, per_byte) for each in _indices_outside_loads(b)):
        return None
    parts = [split_off_scale(substitute(b, kept | {k: as_expr(n)})) for n in range(per_byte)]
    elements, scales = [value for value, _ in parts], {scale for _, scale in parts}
    if len(scales) > 1 or not all(_fits(each, dtype) for each in elements):
        return None
    if not (packed := _placed(byte, along[per_byte], per_byte, operands)):
        return None
    factor = convert(substitute(interleaved(elements, k), {BYTE: packed}), "f32")
    if scale := scales.pop():
        factor = arith("mulf", factor, scale)
    whole = static(ceil_div(k.size, DPAS_K)) * DPAS_K
    return Found(factor, {"weights": "i8" if per_byte == 1 else "u4", "group_size": group or whole})


def _along(index: Index, k: Axis) -> list[int] | None:
    """What each k adds to an index; None if that depends on other axes too."""
    from xeschedule.program.evaluate import evaluate

    part = as_expr(index - as_index(substitute(as_expr(index), {k: as_expr(0)})))
    return evaluate(part, [k], lambda _: NotImplemented).tolist() if part.free <= {k} else None


def _changes(values: list[int]) -> int:
    """The longest period between whose multiples the values stay the same; 0 if they all do."""
    return math.gcd(*(at for at in range(1, len(values)) if values[at] != values[at - 1]))


def _indices_outside_loads(expr: Expr) -> list[IndexExpr]:
    found = post_order([expr], lambda e: () if isinstance(e, Load | IndexExpr) else e.operands)
    return [each for each in found if isinstance(each, IndexExpr)]


def _repeats(index: IndexExpr, k: Axis, period: int) -> bool:
    values = _along(index, k)
    return values is not None and values[period:] == values[:-period]


def _fits(element: Expr, dtype: str) -> bool:
    """Whether A's type holds it exactly."""
    if element.dtype == dtype:
        return True
    if element.free != {BYTE} or any(isinstance(each, Load) for each in walk([element])):
        return False
    return table_of(element) == table_of(convert(element, dtype))


def _placed(byte: Load, stride: int, per_byte: int, operands: Operands) -> Expr | None:
    """The same load, recorded as one from a matrix of bytes."""
    k, shape = operands.k, byte.source.shape
    column = Axis("kb", ceil_div(k.size, per_byte))
    first = as_index(substitute(as_expr(linearize(byte.indices, shape)), {k: as_expr(0)}))
    load = byte.source.load(delinearize(first + stride * column, shape))
    if not operands.factor(load, column):
        return None
    along_k = {column: as_expr(k // per_byte)}
    packed, placed = (substitute(each, along_k) for each in (load, operands.placed[load]))
    assert isinstance(packed, Load) and isinstance(placed, Load)
    operands.placed[packed] = placed
    return packed
