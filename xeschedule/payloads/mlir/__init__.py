"""From a user's module to a Program.

`trace` runs the function symbolically, and yields a `graph` whose edges carry a `layout`.
`storage` chooses the values that go through memory, and `layers` makes a kernel for each, with
steps from `epilogues` and sizes from `axes`.
"""

from __future__ import annotations

from xeschedule.errors import UnsupportedError
from xeschedule.mlir_support import in_context, symbol_name
from xeschedule.payloads.padding import pad_buffers
from xeschedule.program.program import Program
from xeschedule.payloads.mlir.functions import choose_function
from xeschedule.payloads.mlir.layers import program_from
from xeschedule.payloads.mlir.refusal import Refusal, blaming
from xeschedule.payloads.mlir.trace import trace
from xeschedule.payloads.mlir.source import Source


def read_program(source: Source, name: str | None) -> Program:
    """The named function, or else the only one with a matmul. Errors give the op and its line."""
    with in_context(source.module.context):
        function = choose_function(source, name)
        try:
            with blaming(function):
                traced = trace(source, function)
                if not any(output.contents.node.has_sum for output in traced.outputs):
                    raise UnsupportedError(
                        f"@{symbol_name(function)} has no matmul whose result it returns or "
                        "writes to a memref, so there is nothing to compile"
                    )
                return pad_buffers(program_from(symbol_name(function), traced))
        except Refusal as refusal:
            place = f"{source.where(refusal.op)}: {refusal.op.name}"
            lines = (f"{place}: {line}" for line in str(refusal.error).splitlines())
            raise type(refusal.error)("\n".join(lines)) from None
