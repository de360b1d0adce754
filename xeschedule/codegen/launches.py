"""Read a kernel's grid and arguments off the host code that launches it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mlir import ir

from xeschedule.codegen.build import Triple
from xeschedule.mlir_support import producer
from xeschedule.program.expr import Constant, Expr
from xeschedule.program.indices import Size, Symbol, as_expr, as_index
from xeschedule.program.ops import PREDICATES, apply
from xeschedule.program.shapes import row_major, static_shape
from xeschedule.program.spec import View


def read_launch(
    call: ir.Operation, views: Sequence[View], symbols: Sequence[Symbol]
) -> tuple[tuple[Expr, ...], Triple, tuple[int | Expr, ...]]:
    """The workgroups, the lanes of one, and the arguments, as `Binary` has them."""

    def shape_of(memory: ir.Value) -> list[Size]:
        view, type = views[_position(memory)], memory.type
        sizes = view.shape if type.rank == len(view.shape) else [view.extent]
        return [sizes[at] if type.is_dynamic_dim(at) else n for at, n in enumerate(type.shape)]

    def number(value: ir.Value) -> Expr:
        op, dtype = producer(value), str(value.type)
        if op is None:
            return symbols[_position(value) - len(views)]
        if op.name == "arith.constant":
            return Constant(op.attributes["value"].value, dtype)
        if op.name == "memref.dim":
            return as_expr(shape_of(op.operands[0])[number(op.operands[1]).label])
        if not op.name.startswith("arith."):
            raise ValueError(f"the host computes a launch's argument with {op.name}")
        names = PREDICATES.get(op.name)
        predicate = names[op.attributes["predicate"].value] if names else None
        return apply(op.name, dtype, *map(number, op.operands), predicate=predicate)

    def unpacked(value: ir.Value) -> Iterator[int | Expr]:
        """A memref is passed as two pointers, an offset, its sizes and its strides."""
        if not isinstance(value.type, ir.MemRefType):
            if str(value.type) not in ("index", "i64"):
                raise ValueError(f"a kernel takes memrefs and indices, not {value.type}")
            yield number(value)
            return
        view, shape = views[_position(value)], shape_of(value)
        is_strided = isinstance(value.type.layout, ir.StridedLayoutAttr)
        offset, strides = (view.offset, view.strides) if is_strided else (0, row_major(shape))
        yield from [_position(value)] * 2
        yield from map(as_expr, (offset, *shape, *strides))

    x, y, z = static_shape(as_index(number(value)) for value in call.operands[3:6])
    args = tuple(arg for value in call.operands[6:] for arg in unpacked(value))
    return tuple(map(number, call.operands[0:3])), (x, y, z), args


def _position(argument: ir.Value) -> int:
    if op := producer(argument):
        raise ValueError(f"a kernel takes the result of {op.name}, and not a function's argument")
    return ir.BlockArgument(argument).arg_number
