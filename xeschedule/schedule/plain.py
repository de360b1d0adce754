"""Whether transform ops alone can lower a user's function as it is written."""

from __future__ import annotations

from dataclasses import replace

from mlir import ir

from xeschedule.isolation import in_child_process
from xeschedule.mlir_support import body_of, children, find, new_context, producer, users
from xeschedule.payloads.program import Program
from xeschedule.schedule.plan import Boundary, Plan
from xeschedule.schedule.sequence import build_schedule, interpret
from xeschedule.schedule.stages import steps_between
from xeschedule.schedule.symbols import callers_of, has_tensors, symbols_of
from xeschedule.schedule.tensor_stages import MATMULS, NAMED_ELEMENTWISE

FRAME = (
    "arith.constant",
    "bufferization.materialize_in_destination",
    "bufferization.to_tensor",
    "func.return",
    "tensor.empty",
)
LINALG = (*MATMULS, *NAMED_ELEMENTWISE, "linalg.fill", "linalg.generic", "linalg.transpose")


def fit_to_module(plan: Plan, module: ir.Module, name: str) -> Plan:
    """Name the function, and choose the way to bufferize it that changes no other."""
    others = symbols_of(module)
    function = others.pop(name)
    arguments = [a for a in body_of(function).arguments if isinstance(a.type, ir.RankedTensorType)]
    if not arguments:
        return replace(plan, function=name, boundary=Boundary.MEMREFS)
    if not callers_of(module, name) and not any(map(_would_change, others.values())):
        # A matmul that adds to an argument and is returned works in place, and needs no other.
        last = [producer(value) for value in children(function)[-1].operands]
        in_place = any(op and op.name in MATMULS and op.operands[2] in arguments for op in last)
        return replace(
            plan, function=name, boundary=Boundary.MODULE if in_place else Boundary.TENSORS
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


def why_not_plain(module: ir.Module, program: Program, plan: Plan) -> str | None:
    """What stands in the way, if anything."""
    function, (layer,) = symbols_of(module)[program.name], program.layers
    for op in children(function):
        if op.name not in FRAME + LINALG:
            return f"its {op.name}"
        if op.name in LINALG and not op.results:
            return f"its {op.name} on memrefs"
    if not all(buffer.is_argument for buffer in program.buffers.values()):
        return "its embedded constants"
    if any(len(program.buffers[view.buffer].shape) != len(view.axes) for view in layer.views):
        return "its operands with dimensions of size 1"
    if len({view.buffer for view in (layer.a, layer.b, *layer.inputs)}) < 2 + len(layer.inputs):
        return "its argument that is read twice"
    matmuls = find(function, *MATMULS)
    if len(matmuls) != 1 or _has_own_maps(matmuls[0]):
        return "its matmul, which is not a linalg.matmul with the usual indexing"
    sources = [_source(operand) for operand in matmuls[0].operands]
    expected = [["linalg.transpose"] * view.is_transposed for view in (layer.a, layer.b)]
    if sources[:2] != expected or sources[2] not in ([], ["linalg.fill"]):
        return "the ops before its matmul"
    if len(users(matmuls[0].result)) != 1:
        return "the several uses of its matmul"
    text = str(module)  # The caller's context may rely on threads, which a child does not have.
    try:
        with new_context():
            in_child_process(lambda: _rehearse(ir.Module.parse(text), program.name, plan))
    except RuntimeError:
        return "its epilogue, which does not fuse"
    return None


def _has_own_maps(matmul: ir.Operation) -> bool:
    if "indexing_maps" not in matmul.attributes:
        return False
    batch = "b, " * (matmul.name == "linalg.batch_matmul")
    maps = (f"affine_map<({batch}m, n, k) -> ({batch}{axes})>" for axes in ("m, k", "k, n", "m, n"))
    return matmul.attributes["indexing_maps"] != ir.Attribute.parse(f"[{', '.join(maps)}]")


def _source(value: ir.Value) -> list[str]:
    """The linalg ops between an argument and `value`."""
    op = producer(value)
    return [op.name, *_source(op.operands[0])] if op and op.name in LINALG else []


def _rehearse(module: ir.Module, name: str, plan: Plan) -> bytes:
    """Raises unless all of the function's work ends up in one forall, with one store."""
    interpret(build_schedule(plan, steps_between("initial", "bufferized")), module)
    function = symbols_of(module)[name]
    (forall,) = find(function, "scf.forall")
    scope = forall if plan.boundary is Boundary.COPIED else function
    stray = find(scope, "memref.alloc", "memref.copy")
    stray += [op for op in children(function) if op.name.startswith(("vector.", "linalg."))]
    if stray or len(find(forall, "vector.transfer_write")) != 1:
        raise ValueError("not fused")
    return b""
