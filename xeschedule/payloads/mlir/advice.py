"""The way out for a module that LLVM 22 cannot read, or an op that the tracer cannot."""

from __future__ import annotations

import re

from mlir import ir

from xeschedule.payloads.mlir.refusal import name_of

_IREE = "it is IREE's own; give the func.func of linalg ops that goes into iree-compile"
_DIALECTS = {
    "torch": 'export the model with output_type="linalg-on-tensors"',
    "tm_tensor": "torch-mlir uses it for what linalg lacks, such as attention, scans and sorts; "
    "export the part of the model that has none",
    "tosa": "lower it first, with `mlir-opt --tosa-to-linalg-pipeline`",
    "stablehlo": "lower it first, with `stablehlo-opt --stablehlo-legalize-to-linalg`",
    **dict.fromkeys(["util", "hal", "flow", "stream", "iree_linalg_ext"], _IREE),
}
# The parser's words for an op that it does not know, in the custom form and in the generic one.
_UNKNOWN_DIALECT = re.compile(r"Dialect `(\w+)' not found")
_REMOVED_OP = re.compile(r"'linalg\.((?:batch_)?matmul)_transpose_([ab])'")
_PRODUCER = re.compile(rb"MLIR(\d{1,4})\.")  # in the header of bytecode


def for_dialect(dialect: str) -> str:
    return _DIALECTS.get(dialect, "lower the module to a func.func of linalg ops first")


def for_op(op: ir.Operation) -> str:
    """Why an op that nothing reads is refused."""
    dialect = op.name.partition(".")[0]
    values = [*op.results, *op.operands]
    subject = (
        f"the op {'that gives' if len(op.results) else 'on'} {name_of(values[0])}"
        if values
        else "this op"
    )
    if dialect in ("scf", "cf"):
        return (
            f"{subject} is control flow that cannot be unrolled; "
            "use scf.for with constant bounds, or choose with arith.select"
        )
    if dialect in ("linalg", "tensor", "memref", "bufferization", "affine", "func"):
        return f"{subject} is not supported; restate it as a linalg.generic"
    return f"{subject} is of the dialect {dialect}, which is not supported: {for_dialect(dialect)}"


def for_diagnostic(message: str) -> str:
    """The parser's message, with a way out where we know one."""
    if removed := _REMOVED_OP.search(message):
        name, operand = removed.groups()
        batch = "b, " if name == "batch_matmul" else ""
        accesses = ("k, m", "k, n", "m, n") if operand == "a" else ("m, k", "n, k", "m, n")
        maps = ", ".join(f"affine_map<({batch}m, n, k) -> ({batch}{each})>" for each in accesses)
        return f"LLVM 22 no longer has {removed[0]}; write `linalg.{name} indexing_maps = [{maps}]`"
    if unknown := _UNKNOWN_DIALECT.match(message):
        return f"the dialect {unknown[1]} is not supported: {for_dialect(unknown[1])}"
    return message


def for_bytecode(data: bytes) -> str:
    """Why bytecode could not be read. A development build may be newer than its number says."""
    producer = _PRODUCER.search(data[:64])
    if producer and int(producer[1]) > 22:
        cause = f"This is newer bytecode, from LLVM {int(producer[1])}, than LLVM 22 can read"
    else:
        cause = "This bytecode is damaged, or is newer than LLVM 22 can read"
    return f"{cause}. Text works: print the module with the tool that made it, or save str(module)"
