"""A payload's schedule, and the form of the payload that it is written for."""

from __future__ import annotations

from collections.abc import Sequence

from xeschedule.driver.loading import load_payload
from xeschedule.errors import UnsupportedError
from xeschedule.kinds.registry import kind_of
from xeschedule.params.record import Params
from xeschedule.payloads.payload import Payload
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.standalone import OUR_WAY, schedule_text
from xeschedule.targets import Target


def plan_standalone(
    payload: Payload, params: Sequence[Params], target: Target, llvm: int, stop_at: str
) -> Plan:
    """The plan of a schedule that needs none of our rewrites up to `stop_at`, or an error."""
    kinds = {kind_of(each.spec) for each in payload.program.dispatches}
    if len(kinds) != 1:
        names = " and ".join(sorted(kind.name for kind in kinds)) or "none"
        raise UnsupportedError(
            f"a schedule is for one kind of kernel, and @{payload.program.name} takes {names}; "
            f"give each its own function, or {OUR_WAY}"
        )
    return kinds.pop().standalone(payload, params, target, llvm, stop_at)


def standalone_text(
    payload: Payload, params: Sequence[Params], target: Target, llvm: int, stop_at: str
) -> tuple[str, list[str]]:
    """The schedule as a file, and notes on what its kernel lacks beside ours."""
    plan = plan_standalone(payload, params, target, llvm, stop_at)
    problem = "; ".join(kind_of(e.spec).describe(e.spec) for e in payload.program.dispatches)
    return schedule_text(plan, stop_at, problem, params, target), plan.notes(stop_at)


def normalized(payload: Payload) -> Payload:
    """The one kernel of a payload, in a function of the form that the schedule is written for."""
    program = payload.program
    if (count := len(program.dispatches)) != 1:
        raise UnsupportedError(
            f"--normalize takes one kernel, not {count}; give each its own function"
        )
    if padded := [each for each in program.buffers.values() if each.padded_shape]:
        rows = f"rows of {padded[0].shape[-1]} need padding to {padded[0].allocated_shape[-1]}"
        raise UnsupportedError(f"--normalize cannot take {padded[0].name}, whose {rows}; {OUR_WAY}")
    if payload.problem:
        return payload
    spec = program.dispatches[0].spec
    return load_payload(kind_of(spec).build(spec, None, program.identifier))
