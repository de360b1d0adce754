"""Small conveniences over the MLIR bindings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from mlir import ir


@contextmanager
def in_context(context: ir.Context | None = None) -> Iterator[ir.Context]:
    """Enter `context`, or else stay in the caller's, or else make one."""
    if context is None:
        context = ir.Context.current
    with fresh_context() if context is None else context as entered, ir.Location.unknown():
        yield entered


def new_context() -> AbstractContextManager[ir.Context]:
    """A context of our own, which takes its types and attributes with it when it goes."""
    return in_context(fresh_context())


def fresh_context() -> ir.Context:
    """Without threads, which one kernel has no use for, and which would keep us from forking."""
    context = ir.Context()
    context.enable_multithreading(False)
    return context


def try_parsing(text: bytes) -> None:
    """Returns whether or not the text is valid, unless it crashes the parser."""
    context = fresh_context()
    context.allow_unregistered_dialects = True
    with suppress(Exception):
        ir.Module.parse(text, context)


def find(root: ir.Operation | ir.OpView | ir.Module, *names: str) -> list[ir.Operation]:
    """The ops of these names in `root`, or all if none is given, innermost and earliest first."""
    found: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if not names or op.name in names:
            found.append(op)
        return ir.WalkResult.ADVANCE

    root.operation.walk(visit)
    return found


def producer(value: ir.Value) -> ir.Operation | None:
    """The op that defines `value`; None for a block argument."""
    return None if isinstance(value.owner, ir.Block) else value.owner.operation


def users(value: ir.Value) -> list[ir.Operation]:
    return [use.owner.operation for use in value.uses]


def symbol_name(op: ir.Operation | ir.OpView) -> str:
    return ir.StringAttr(op.attributes["sym_name"]).value


def element_type(dtype: str) -> ir.Type:
    """MLIR spells its scalar types as we do."""
    return ir.Type.parse(dtype)


def index_constant(value: int) -> ir.Value:
    attributes = {"value": ir.IntegerAttr.get(ir.IndexType.get(), value)}
    return ir.Operation.create("arith.constant", [ir.IndexType.get()], [], attributes).result


def body_of(op: ir.Operation | ir.OpView) -> ir.Block:
    return op.regions[0].blocks[0]


def children(op: ir.Operation | ir.OpView | ir.Module) -> list[ir.Operation]:
    return [child.operation for child in body_of(op.operation).operations]


def attributes_of(op: ir.Operation) -> dict[str, ir.Attribute]:
    return {name: op.attributes[name] for name in op.attributes}


def copy_module(module: ir.Module) -> ir.Module:
    with in_context(module.context):
        copy = ir.Module.create(module.operation.location)
        for name, value in attributes_of(module.operation).items():
            copy.operation.attributes[name] = value
        for op in children(module):
            op.clone(ir.InsertionPoint(copy.body))
    return copy
