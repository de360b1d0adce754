"""The types of a kernel's arguments, and the attributes of linalg ops on them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mlir import ir

from xeschedule.mlir_support import element_type
from xeschedule.program.indices import Axis
from xeschedule.program.spec import View

DYNAMIC = ir.ShapedType.get_dynamic_size()


def memref_type(view: View) -> ir.MemRefType:
    """Booleans are bytes, since LLVM 22 gets loads of i1 wrong."""
    *strides, offset = (n if isinstance(n, int) else DYNAMIC for n in (*view.strides, view.offset))
    return ir.MemRefType.get(
        [size if isinstance(size, int) else DYNAMIC for size in view.shape],
        element_type("i8" if view.dtype == "i1" else view.dtype),
        None if view.is_dense else ir.StridedLayoutAttr.get(offset, strides),
    )


def projections(loops: Sequence[Axis], operands: Iterable[Sequence[Axis]]) -> ir.ArrayAttr:
    """The indexing maps of a linalg op, from the axes that each operand runs along."""
    results = ([ir.AffineDimExpr.get(loops.index(axis)) for axis in each] for each in operands)
    maps = (ir.AffineMap.get(len(loops), 0, each) for each in results)
    return ir.ArrayAttr.get([ir.AffineMapAttr.get(each) for each in maps])


def iterators(parallel: int, reduction: int = 0) -> ir.ArrayAttr:
    kinds = [*["parallel"] * parallel, *["reduction"] * reduction]
    return ir.ArrayAttr.get([ir.Attribute.parse(f"#linalg.iterator_type<{x}>") for x in kinds])
