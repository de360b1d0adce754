"""Whether transform ops alone can lower a user's function as it is written, for any kind."""

from __future__ import annotations

from collections.abc import Iterator

from mlir import ir

from xeschedule.isolation.forks import isolated
from xeschedule.mlir_support import find, new_context
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.sequence import interpret, print_schedule
from xeschedule.schedule.standalone import Obstacle
from xeschedule.schedule.symbols import host_arguments, is_device_work, symbols_of

NORMALIZE = "start from the function that emit --normalize --stop-at initial prints"
FRAME = (
    "arith.constant",
    "bufferization.materialize_in_destination",
    "bufferization.to_tensor",
    "func.return",
    "tensor.empty",
)
NAMED_ELEMENTWISE = (
    *(f"linalg.{name}" for name in ("broadcast", "elementwise", "map", "add", "sub", "mul", "div")),
    *(f"linalg.{name}" for name in ("max", "min", "negf", "exp", "log", "tanh", "erf", "powf")),
    *(f"linalg.{name}" for name in ("abs", "ceil", "floor", "sqrt", "rsqrt", "square", "select")),
)


def module_obstacles(module: ir.Module, name: str, copies: bool = False) -> Iterator[Obstacle]:
    """From what surrounds the function. `copies` says that it copies its arguments on the host."""
    if copies or host_arguments(module, name):
        yield f"@{name} with operands in host memory", "bufferized", "add --normalize"
    # Upstream outlines kernels, and converts host code, only for a whole module.
    if find(module, "gpu.launch"):
        yield "a function beside another's gpu.launch", "bufferized", "outline that one first"
    if any(is_device_work(op) for symbol, op in symbols_of(module).items() if symbol != name):
        yield "one function of several that are for the device", "xevm", ""


def lowers_to_kernels(module: ir.Module, plan: Plan, count: int, copies: bool = False) -> bool:
    """By a dry run, in a process of its own, since a schedule that does not fit can abort."""
    schedule = print_schedule(plan, plan.steps_between("initial", "bufferized"))
    try:
        isolated(_dry_run, str(module), schedule, plan.function, count, copies)
    except RuntimeError:
        return False
    return True


def _dry_run(payload: str, schedule: str, name: str, count: int, copies: bool) -> None:
    """Raises unless all of the function's work ends up in so many foralls, each with one store."""
    with new_context():
        interpret(ir.Module.parse(schedule), module := ir.Module.parse(payload))
        function = symbols_of(module)[name]
        foralls = find(function, "scf.forall")
        inside = [op for each in foralls for op in find(each, "memref.alloc", "memref.copy")]
        outside = [] if copies else find(function, "memref.alloc", "memref.copy")
        is_stray = inside or len(outside) >= count or any("copy" in op.name for op in outside)
        stores = [len(find(each, "vector.transfer_write")) for each in foralls]
        transfers = ("vector.transfer_read", "vector.transfer_write", "linalg.generic")
        on_host = len(find(function, *transfers)) - sum(len(find(x, *transfers)) for x in foralls)
        if is_stray or on_host or stores != [1] * count:
            raise ValueError("not fused")
