"""Which of a module's functions to compile."""

from __future__ import annotations

from mlir import ir

from xeschedule.errors import InputError, UnsupportedError, unknown
from xeschedule.mlir_support import find, symbol_name
from xeschedule.payloads.reader.graph import post_order
from xeschedule.payloads.source import Source

_MATMUL_WORDS = ("matmul", "matvec", "vecmat", "contract", "dot")


def choose_function(source: Source, name: str | None) -> ir.Operation:
    """The named one, or else the only one with a matmul."""
    functions = [each for each in find(source.module, "func.func") if _has_body(each)]
    if not functions:
        raise UnsupportedError(
            f"{source.name} has no matmul, since it defines no func.func; "
            'export it with output_type="linalg-on-tensors"'
        )
    if name is not None:
        chosen = [each for each in functions if name in (n := symbol_name(each), f"@{n}")]
        if not chosen:
            raise unknown("function", name, map(symbol_name, functions))
    else:
        # Where none has a matmul, reading the first will say what it has instead.
        chosen = _entry_points(functions) or functions[:1]
    if len(chosen) > 1:
        places = ", ".join(f"{symbol_name(each)} ({source.where(each)})" for each in chosen)
        raise InputError(f"several functions have a matmul: {places}; choose one with --function")
    return chosen[0]


def referenced(op: ir.Operation, attribute: str) -> ir.Operation:
    """The symbol that one of an op's attributes names."""
    scope = op.parent
    while scope.name not in ("builtin.module", "gpu.module"):
        scope = scope.parent
    return ir.SymbolTable(scope)[ir.FlatSymbolRefAttr(op.attributes[attribute]).value].operation


def _entry_points(functions: list[ir.Operation]) -> list[ir.Operation]:
    """A private function counts as part of its callers, unless those only drive it."""

    def helpers(function: ir.Operation) -> list[ir.Operation]:
        callees = [referenced(call, "callee") for call in find(function, "func.call")]
        loops = any(op.name.startswith(("scf.", "affine.")) for op in find(function))
        if loops or not all(map(_has_body, callees)):
            return []
        return [callee for callee in callees if _is_private(callee)]

    inner = {helper for function in functions for helper in helpers(function)}
    return [
        function
        for function in functions
        if function not in inner
        and any(_is_matmul(op) for each in post_order([function], helpers) for op in find(each))
    ]


def _is_matmul(op: ir.Operation) -> bool:
    if op.name == "linalg.generic":
        reduces = any("reduction" in str(each) for each in op.attributes["iterator_types"])
        return reduces and bool(find(op, "arith.mulf", "math.fma"))
    return op.name.startswith("linalg.") and any(word in op.name for word in _MATMUL_WORDS)


def _has_body(function: ir.Operation) -> bool:
    return len(function.regions[0].blocks) > 0


def _is_private(function: ir.Operation) -> bool:
    attributes = function.attributes
    return "sym_visibility" in attributes and attributes["sym_visibility"].value == "private"
