"""Whether transform ops alone can lower a user's function as it is written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mlir import ir

from xeschedule.kinds.matmul.epilogue import SCALAR_OPS
from xeschedule.kinds.matmul.problem import FLOAT_TYPES
from xeschedule.kinds.matmul.schedule.plan import Boundary, MatmulPlan
from xeschedule.kinds.matmul.schedule.tensor_stages import MATMULS
from xeschedule.mlir_support import (
    attributes_of,
    body_of,
    children,
    find,
    producer,
    users,
)
from xeschedule.program.program import Program
from xeschedule.program.spec import Dispatch
from xeschedule.schedule.as_written import FRAME, NAMED_ELEMENTWISE
from xeschedule.schedule.scalars import needs_f32
from xeschedule.schedule.symbols import callers_of, has_tensors, symbols_of

LINALG = (*MATMULS, *NAMED_ELEMENTWISE, "linalg.fill", "linalg.generic", "linalg.transpose")
# Their result is one of their operands, so it needs no rounding.
CHOICES = ("arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf", "arith.select")


def fit_to_module(plan: MatmulPlan, module: ir.Module, name: str) -> MatmulPlan:
    """Name the function, and choose the way to bufferize it that changes no other."""
    others = symbols_of(module)
    function = others.pop(name)
    arguments = [a for a in body_of(function).arguments if isinstance(a.type, ir.RankedTensorType)]
    if not arguments:
        boundary = Boundary.MEMREFS if has_tensors(function) else Boundary.BUFFERS
        return replace(plan, function=name, boundary=boundary)
    if not callers_of(module, name) and not any(map(_would_change, others.values())):
        # A matmul that adds to an argument and is returned works in place, and needs no other.
        last = [producer(value) for value in children(function)[-1].operands]
        in_place = any(op and op.name in MATMULS and op.operands[2] in arguments for op in last)
        return replace(
            plan, function=name, boundary=Boundary.UNKNOWN if in_place else Boundary.TENSORS
        )
    uses = []
    for op in children(function):
        if op.name in LINALG:
            operands = list(op.operands)
            uses.append(tuple(operands.index(each) for each in arguments if each in operands))
            arguments = [each for each in arguments if each not in operands]
    return replace(plan, function=name, boundary=Boundary.COPIED, argument_uses=tuple(uses))


def _would_change(op: ir.Operation) -> bool:
    returns = [value for each in find(op, "func.return") for value in each.operands]
    return has_tensors(op) or any(isinstance(value.type, ir.MemRefType) for value in returns)


def why_not_plain(module: ir.Module, program: Program, links: Sequence[MatmulPlan]) -> str | None:
    """What stands in the way, if anything. `links` has the plan of each matmul."""
    function = symbols_of(module)[program.name]
    for op in children(function):
        if op.name not in FRAME + LINALG:
            return f"its {op.name}"
        if op.name in LINALG and op.name not in MATMULS:
            if not op.results:
                return f"its {op.name} on memrefs"
            if reason := _why_not_as_written(op):
                return reason
        if op.name == "arith.constant" and isinstance(op.result.type, ir.ShapedType):
            return "its embedded constants"
    matmuls = find(function, *MATMULS)
    if len(matmuls) != len(links) or any(map(_has_own_maps, matmuls)):
        return "its matmul, which is not a linalg.matmul with the usual indexing"
    transposes = sum(link.transposed(operand) for link in links for operand in "ab")
    for op, dispatch, link in zip(matmuls, program.dispatches, links, strict=True):
        if reason := _why_not_matmul(op, program, dispatch, link):
            return reason
    if len(find(function, "linalg.transpose")) != transposes:
        return "its transpose after the matmul"
    return None


def starts_from_generic(module: ir.Module, name: str) -> bool:
    """Whether an elementwise op initializes an accumulator, as one that widens a 16-bit C does."""
    starts = (producer(op.operands[2]) for op in find(symbols_of(module)[name], *MATMULS))
    return any(op and op.name in ("linalg.generic", *NAMED_ELEMENTWISE) for op in starts)


def _why_not_matmul(
    op: ir.Operation, program: Program, dispatch: Dispatch, plan: MatmulPlan
) -> str | None:
    matmul, views = plan.contraction, zip(dispatch.buffers, dispatch.spec.views, strict=True)
    if any(program.buffers[name].shape != view.shape for name, view in views):
        return "its operands that are reshaped, or have dimensions of size 1"
    if any(not view.is_dense for view in dispatch.spec.views):
        return "its strided operands"
    read = [dispatch.buffers[load.source] for load in (matmul.a, matmul.b, *matmul.inputs)]
    if len(set(read)) < len(read):
        return "its argument that is read twice"
    a, b, _ = (each.type.shape[-2:] for each in op.operands)
    if (*a, b[1]) != (plan.problem.m, plan.problem.k, plan.problem.n):
        return "its matmuls, which are not in the order of their kernels"
    for operand, value in zip("ab", op.operands, strict=False):
        source = producer(value)
        if bool(source and source.name == "linalg.transpose") != plan.transposed(operand):
            return "the ops before its matmul"
    if matmul.result != matmul.total and any(len(users(each)) != 1 for each in op.results):
        return "the several uses of its matmul"
    return None


def _why_not_as_written(op: ir.Operation) -> str | None:
    """The reader rewrites or folds much that a stock LLVM would get as it stands."""
    for inner in find(op)[:-1]:
        if inner.name in ("linalg.yield", "arith.constant"):
            continue
        types = {str(value.type) for value in (*inner.operands, *inner.results)}
        if inner.name not in SCALAR_OPS or not types <= {*FLOAT_TYPES, "i1"}:
            return f"its {inner.name} on {' and '.join(sorted(types))}"
        if inner.name not in CHOICES and needs_f32(inner.name, inner.operands[0].type):
            return f"its {inner.name} on {inner.operands[0].type}, whose rounding it would drop"
    for each in attributes_of(op).get("indexing_maps", ()):
        axes = [axis.position for axis in each.value.results if isinstance(axis, ir.AffineDimExpr)]
        if axes != sorted(axes):
            return "its transpose after the matmul"
    return None


def _has_own_maps(matmul: ir.Operation) -> bool:
    """Whether it does more than share an operand over the batch."""
    if "indexing_maps" not in matmul.attributes:
        return False
    loops = "bmnk" if matmul.name == "linalg.batch_matmul" else "mnk"
    maps = [each.value.results for each in matmul.attributes["indexing_maps"]]
    axes = ["".join(loops[ir.AffineDimExpr(axis).position] for axis in each) for each in maps]
    return [each.removeprefix("b") for each in axes] != ["mk", "kn", "mn"]
