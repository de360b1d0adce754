"""The types of a kernel's arguments."""

from __future__ import annotations

from mlir import ir

from xeschedule.mlir_support import element_type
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
