"""Ragged edges.

Upstream can mask or pad a partial tile, but XeGPU converts no masked transfer, and a padded tile
is a copy. The hardware needs neither: outside its surface, a block read gives zeros and a block
write is skipped.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith

from xeschedule.mlir_support import find, producer, users
from xeschedule.schedule.plan import Plan


def fold_padding(module: ir.Module, plan: Plan) -> None:
    """Replace each zero-extended copy of an argument by out-of-bounds transfers on the argument.

    %copy = memref.alloc; fill with 0; memref.copy %arg, %copy[corner]
    vector.transfer_read %copy[%i, %j] {in_bounds}   =>   vector.transfer_read %arg[%i, %j], 0
    """
    for copy in find(module, "memref.copy"):
        argument, alloc = sorted(map(_whole, copy.operands), key=lambda end: bool(producer(end)))
        copy.erase()
        _redirect(alloc, argument)


def _whole(memory: ir.Value) -> ir.Value:
    while (op := producer(memory)) and op.name == "memref.subview":
        memory = op.operands[0]
    return memory


def _redirect(alloc: ir.Value, argument: ir.Value) -> None:
    inside = [
        have >= need for have, need in zip(argument.type.shape, alloc.type.shape, strict=True)
    ]
    for user in users(alloc):
        if user.name == "linalg.map":  # The fill.
            user.erase()
        elif user.name in ("vector.transfer_read", "vector.transfer_write"):
            flags = inside[-len(user.attributes["in_bounds"]) :]
            user.attributes["in_bounds"] = ir.ArrayAttr.get([ir.BoolAttr.get(f) for f in flags])
            user.operands[list(user.operands).index(alloc)] = argument
            if user.name == "vector.transfer_read":
                zero = arith.constant(alloc.type.element_type, 0.0, ip=ir.InsertionPoint(user))
                user.operands[len(user.operands) - 1] = zero
