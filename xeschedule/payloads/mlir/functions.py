"""Which of a module's functions to compile."""

from __future__ import annotations

import functools

from mlir import ir

from xeschedule.errors import InputError, UnsupportedError, unknown
from xeschedule.mlir_support import children, find, symbol_name
from xeschedule.payloads.mlir import advice
from xeschedule.payloads.mlir.source import Source
from xeschedule.program.expr import post_order

MAX_INLINED_OPS = 50_000  # that calls may add to the ops that a module spells out
_MOST_LISTED = 8
_MATMUL_WORDS = ("matmul", "matvec", "vecmat", "contract", "dot")


class Symbols:
    """Each module's symbol table, which takes a walk over the module to make."""

    def __init__(self) -> None:
        self._table = functools.cache(ir.SymbolTable)

    def referenced(self, op: ir.Operation, attribute: str) -> ir.Operation:
        """The symbol that one of an op's attributes names."""
        scope = op.parent
        while scope.name not in ("builtin.module", "gpu.module"):
            scope = scope.parent
        return self._table(scope)[ir.FlatSymbolRefAttr(op.attributes[attribute]).value].operation

    def callees(self, function: ir.Operation) -> list[ir.Operation]:
        return [self.referenced(call, "callee") for call in find(function, "func.call")]


def choose_function(source: Source, name: str | None) -> ir.Operation:
    """The named one, or else the only one with a matmul, or else the only one that none calls."""
    functions = [each for each in find(source.module, "func.func") if _has_body(each)]
    if not functions:
        dialect = next((op.name.partition(".")[0] for op in children(source.module)), "")
        way_out = advice.for_dialect(dialect)
        raise UnsupportedError(f"{source.name} has no func.func: {way_out}")
    symbols = Symbols()
    if name is not None:
        chosen = [each for each in functions if name in (n := symbol_name(each), f"@{n}")]
        if not chosen:
            raise unknown("function", name, map(symbol_name, functions))
    else:
        # Where none will do, reading the first will say why.
        chosen = (
            _entry_points(functions, symbols) or _outermost(functions, symbols) or functions[:1]
        )
    if len(chosen) > 1:
        listed = chosen[:_MOST_LISTED]
        places = ", ".join(f"{symbol_name(each)} ({source.where(each)})" for each in listed)
        if len(chosen) > len(listed):
            places += f" and {len(chosen) - len(listed)} more"
        raise InputError(
            f"several functions could be the payload: {places}; choose one with --function"
        )
    if _inlined_ops(chosen[0], symbols) > MAX_INLINED_OPS:
        raise UnsupportedError(
            f"{source.where(chosen[0])}: inlining the calls of @{symbol_name(chosen[0])} would add "
            f"over {MAX_INLINED_OPS:,} ops; choose a function that it calls, with --function"
        )
    return chosen[0]


def _inlined_ops(function: ir.Operation, symbols: Symbols) -> int:
    """How many ops inlining would add. Recursion counts as nothing: the tracer refuses it."""
    sizes: dict[ir.Operation, int] = {}
    written = 0
    for each in post_order([function], symbols.callees):
        own = len(find(each))
        written += own
        sizes[each] = own + sum(sizes.get(callee, 0) for callee in symbols.callees(each))
    return sizes[function] - written


def _entry_points(functions: list[ir.Operation], symbols: Symbols) -> list[ir.Operation]:
    """A private function counts as part of its callers, unless those only drive it."""

    @functools.cache
    def helpers(function: ir.Operation) -> list[ir.Operation]:
        callees = symbols.callees(function)
        loops = any(op.name.startswith(("scf.", "affine.")) for op in find(function))
        if loops or not all(map(_has_body, callees)):
            return []
        return [callee for callee in callees if _is_private(callee)]

    inner = {helper for function in functions for helper in helpers(function)}
    with_matmul: set[ir.Operation] = set()
    for each in post_order(functions, helpers):
        if with_matmul.intersection(helpers(each)) or any(map(_is_matmul, find(each))):
            with_matmul.add(each)
    return [each for each in functions if each in with_matmul and each not in inner]


def _outermost(functions: list[ir.Operation], symbols: Symbols) -> list[ir.Operation]:
    """Those that no other calls, leaving out any that drives a test through external functions."""
    whole = [each for each in functions if all(map(_has_body, symbols.callees(each)))]
    called = {callee for each in whole for callee in symbols.callees(each)}
    uncalled = [each for each in whole if each not in called]
    return [each for each in uncalled if not _is_private(each)] or uncalled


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
