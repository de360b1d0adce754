"""Which top-level ops of a module refer to which."""

from __future__ import annotations

from mlir import ir

from xeschedule.errors import UnsupportedError
from xeschedule.mlir_support import attributes_of, body_of, children, find, producer, symbol_name


def symbols_of(module: ir.Module) -> dict[str, ir.Operation]:
    return {symbol_name(op): op for op in children(module) if "sym_name" in op.attributes}


def callers_of(module: ir.Module, name: str) -> list[str]:
    return [other for other, op in symbols_of(module).items() if name in _references(op)]


def host_arguments(module: ir.Module, name: str) -> set[int]:
    """The positions of the arguments that a caller in the module may pass in host memory.

    A memref is in device memory if gpu.alloc made it, or if it enters the module from outside.
    """
    symbols, found = symbols_of(module), set()
    for caller in callers_of(module, name):
        calls = [op for op in find(symbols[caller]) if name in _named_by(op)]
        from_outside = [] if callers_of(module, caller) else _arguments(symbols[caller])
        for call in calls:
            if call.name != "func.call":
                return set(range(len(_arguments(symbols[name]))))
            for position, value in enumerate(call.operands):
                op = producer(value)
                on_device = op.name == "gpu.alloc" if op else value in from_outside
                if not (on_device and isinstance(value.type, ir.MemRefType)):
                    found.add(position)
    return found


def _arguments(function: ir.Operation) -> list[ir.Value]:
    return list(body_of(function).arguments) if function.name == "func.func" else []


def connected_to(module: ir.Module, name: str) -> set[str]:
    """The symbols that references join to `name`, in either direction, and `name` itself."""
    references = {symbol: _references(op) for symbol, op in symbols_of(module).items()}
    found, pending = set(), {name}
    while pending:
        found.add(symbol := pending.pop())
        callers = {other for other, names in references.items() if symbol in names}
        pending |= (references.get(symbol, set()) | callers) - found
    return found


def require_top_level(module: ir.Module, name: str) -> None:
    if name not in symbols_of(module):
        raise UnsupportedError(f"@{name} is in a nested module; give that module alone")


def is_device_work(root: ir.Operation) -> bool:
    """Whether it is a kernel, or holds what is yet to become one. The last stage takes neither."""
    names = {op.name for op in find(root)}
    is_linalg = any(name.startswith("linalg.") for name in names)
    return is_linalg or has_tensors(root) or not names.isdisjoint(("gpu.module", "gpu.launch"))


def has_tensors(root: ir.Operation) -> bool:
    values = [value for op in find(root) for value in (*op.operands, *op.results)]
    types = [value.type for value in values]
    if "function_type" in root.attributes and root.name == "func.func":
        signature = ir.TypeAttr(root.attributes["function_type"]).value
        types += [*signature.inputs, *signature.results]
    return any(isinstance(type, ir.RankedTensorType | ir.UnrankedTensorType) for type in types)


def _references(root: ir.Operation) -> set[str]:
    if root.name == "gpu.module":  # A symbol table of its own.
        return set()
    return {name for op in find(root) for name in _named_by(op)}


def _named_by(op: ir.Operation) -> set[str]:
    names = set()
    for value in attributes_of(op).values():
        if isinstance(value, ir.FlatSymbolRefAttr):
            names.add(value.value)
        elif isinstance(value, ir.SymbolRefAttr):
            names.add(value.value[0])
    return names
