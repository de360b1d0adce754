"""The ops of one lane that `lanes` puts together."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mlir import ir
from mlir.dialects import arith, llvm, vector

from xeschedule.mlir_support import attributes_of, element_type, index_constant, producer
from xeschedule.schedule.builtins import advanced, i32
from xeschedule.schedule.llvm22.math_calls import call_builtin
from xeschedule.schedule.llvm22.surfaces import GLOBAL_MEMORY
from xeschedule.targets import DPAS_M, LANES

# Any other op is applied element by element, which is how `lower_scalar_ops` takes it.
VECTOR_OPS = {"math.exp2"} | {
    f"arith.{name}"
    for names in (
        ("addf", "subf", "mulf", "cmpf", "extf", "truncf", "select", "bitcast"),
        ("addi", "cmpi", "andi", "shrui", "trunci"),
    )
    for name in names
}


def is_vector(value: ir.Value) -> bool:
    return isinstance(value.type, ir.VectorType)


def as_column(value: ir.Value) -> ir.Value:
    """A scalar stands for the same value in each of 8 rows."""
    if is_vector(value):
        return value
    return vector.broadcast(ir.VectorType.get([DPAS_M], value.type), value)


def elements(value: ir.Value) -> list[ir.Value]:
    return [vector.extract(value, [], [at]) for at in range(value.type.shape[0])]


def from_elements(values: Sequence[ir.Value]) -> ir.Value:
    return vector.from_elements(ir.VectorType.get([len(values)], values[0].type), values)


def applied(op: ir.Operation, operands: Sequence[ir.Value]) -> ir.Value:
    """An elementwise op of the workgroup's, on a lane's scalars or columns."""

    def create(type: ir.Type, operands: Sequence[ir.Value]) -> ir.Value:
        return ir.Operation.create(op.name, [type], operands, attributes_of(op)).result

    type = op.result.type.element_type
    if not any(map(is_vector, operands)):
        return create(type, operands)
    columns = list(map(as_column, operands))
    types = {str(type), *(str(each.type.element_type) for each in columns)}
    if op.name in VECTOR_OPS and types.isdisjoint(("f64", "i64", "index")):
        return create(ir.VectorType.get([DPAS_M], type), columns)
    return from_elements([create(type, row) for row in zip(*map(elements, columns), strict=True)])


def gather(address: ir.Value, offsets: ir.Value, element: ir.Type) -> ir.Value:
    """The elements at one offset, or at a vector of them."""
    base = llvm.inttoptr(llvm.PointerType.get(GLOBAL_MEMORY), address)
    bits = ir.IntegerType.get_signless(element.width)

    def load(offset: ir.Value) -> ir.Value:
        pointer = advanced(base, str(bits), arith.index_cast(element_type("i64"), offset))
        return arith.bitcast(element, llvm.load(bits, pointer, alignment=element.width // 8))

    return (
        from_elements(list(map(load, elements(offsets)))) if is_vector(offsets) else load(offsets)
    )


def across_lanes(
    rows: Sequence[ir.Value], lane: ir.Value, combine: Callable[..., ir.Value]
) -> ir.Value:
    """Combine each of 8 or 16 rows over all the lanes. Lane l gets row l, modulo their number.

    Each round pairs the lanes and halves the rows: a lane keeps one row and hands over the other.
    That is 15 exchanges for 16 rows, where reducing them one by one takes 64.
    """
    values = dict(enumerate(rows))
    for bit in (8, 1, 2, 4):  # The cheapest exchanges come first.
        masked = arith.andi(lane, index_constant(bit))
        is_high = arith.cmpi(arith.CmpIPredicate.ne, masked, index_constant(0))
        if bit < len(rows):
            for row in [row for row in values if not row & bit]:
                low, high = values[row], values.pop(row | bit)
                kept, given = arith.select(is_high, high, low), arith.select(is_high, low, high)
                values[row] = combine(kept, _exchanged(given, bit))
    if len(rows) < LANES:
        return combine(values[0], _exchanged(values[0], len(rows)))
    return values[0]


def from_lane(value: ir.Value, lane: int) -> ir.Value:
    """Upstream lowers no gpu.subgroup_broadcast."""
    return call_builtin("sub_group_broadcast", value, i32(lane))


def _exchanged(value: ir.Value, bit: int) -> ir.Value:
    return call_builtin("sub_group_shuffle_xor", value, i32(bit))


def is_high_half(op: ir.Operation) -> bool:
    """Whether it is `trunci(shrui(x, 16))`, from 32 bits to 16."""
    shift = producer(op.operands[0]) if op.name == "arith.trunci" else None
    amount = producer(shift.operands[1]) if shift and shift.name == "arith.shrui" else None
    if amount is None or amount.name != "arith.constant":
        return False
    widths = [each.result.type.element_type.width for each in (amount, op)]
    return widths == [32, 16] and amount.attributes["value"].get_splat_value().value == 16


def high_halves(words: ir.Value) -> ir.Value:
    """One move for each, where Intel's compiler would shift and then move."""
    halves = vector.bitcast(ir.VectorType.get([2 * DPAS_M], element_type("i16")), words)
    return vector.shuffle(halves, halves, list(range(1, 2 * DPAS_M, 2)))
