"""Ragged edges.

Upstream can mask or pad a partial tile, but XeGPU converts no masked transfer, and a padded tile
is a copy. The hardware needs neither: outside its surface, a block read gives zeros and a block
write is skipped.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith

from xeschedule.mlir_support import children, find, index_constant, producer, users
from xeschedule.schedule.plan import Plan, rewrite


@rewrite()
def fold_padding(module: ir.Module, plan: Plan) -> None:
    """Replace each copy to or from an argument by transfers on the argument, out of bounds or not.

    %copy = memref.alloc; fill with 0; memref.copy %arg, %copy[corner]
    vector.transfer_read %copy[%i, %j] {in_bounds}   =>   vector.transfer_read %arg[%i, %j], 0

    One allocation may be copied in from one argument and out to another: the sum of a matmul
    that starts from one buffer and is stored to a second.
    """
    for fill in find(module, "linalg.map"):
        if not (_is_allocation(fill.operands[0]) and _yields_zero(fill)):
            raise ValueError("a linalg.map does more than fill a tile's padding with zeros")
        fill.erase()
    for copy in find(module, "memref.copy"):
        if copy.operands[0] == copy.operands[1]:  # Canonicalization drops it.
            continue
        source, destination = map(_whole, copy.operands)
        if [_is_allocation(source), _is_allocation(destination)].count(True) != 1:
            raise ValueError("a memref.copy is not between an argument and its padded copy")
        copy.erase()
        if producer(destination):
            _redirect("vector.transfer_read", destination, source)
        else:
            _redirect("vector.transfer_write", source, destination)


def make_tiles_whole(module: ir.Module, rows: int) -> None:
    """The operands are extended to whole tiles, which upstream cannot see from a run-time size.

    affine.min(all_rows - row, rows)   =>   rows
    """
    for op in find(module, "affine.min"):
        if ir.AffineConstantExpr.get(rows) not in list(op.attributes["map"].value.results):
            raise ValueError("an affine.min does more than cut a tile's rows short")
        with ir.InsertionPoint(op):
            op.result.replace_all_uses_with(index_constant(rows))
        op.erase()


def _is_allocation(memory: ir.Value) -> bool:
    op = producer(memory)
    return op is not None and op.name == "memref.alloc"


def _yields_zero(fill: ir.Operation) -> bool:
    op = producer(children(fill)[-1].operands[0])
    return op is not None and op.name == "arith.constant" and op.attributes["value"].value == 0


def _whole(memory: ir.Value) -> ir.Value:
    while (op := producer(memory)) and op.name == "memref.subview":
        if any(ir.DenseI64ArrayAttr(op.attributes["static_offsets"])):
            raise ValueError("a memref.copy takes a part other than the leading corner")
        memory = op.operands[0]
    return memory


def _redirect(name: str, alloc: ir.Value, argument: ir.Value) -> None:
    sizes = zip(argument.type.shape, alloc.type.shape, strict=True)
    inside = [0 <= need <= have for have, need in sizes]  # A dynamic size is negative.
    for transfer in (user for user in users(alloc) if user.name == name):
        flags = inside[-len(transfer.attributes["in_bounds"]) :]
        transfer.attributes["in_bounds"] = ir.ArrayAttr.get([ir.BoolAttr.get(f) for f in flags])
        transfer.operands[list(transfer.operands).index(alloc)] = argument
        if name == "vector.transfer_read":
            is_float = isinstance(alloc.type.element_type, ir.FloatType)
            zero = arith.constant(
                alloc.type.element_type, 0.0 if is_float else 0, ip=ir.InsertionPoint(transfer)
            )
            transfer.operands[len(transfer.operands) - 1] = zero
