from __future__ import annotations

from collections.abc import Mapping

from mlir import ir

from xeschedule.api import ParamsLike, PayloadLike
from xeschedule.driver.configure import choose_for_program
from xeschedule.driver.given import given_for_any_size
from xeschedule.driver.loading import load_payload
from xeschedule.driver.standalone import plan_standalone, standalone_text
from xeschedule.errors import InputError
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.standalone import plan_for_any_size
from xeschedule.mlir_support import children, copy_module, in_context
from xeschedule.params.request import Request
from xeschedule.schedule.pipeline import failures_of
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.sequence import append_steps, build_schedule, interpret
from xeschedule.schedule.stages import LLVM_VERSIONS
from xeschedule.schedule.standalone import schedule_text
from xeschedule.targets import get_target

TYPICAL_SIZE = 4096  # what missing parameters are chosen for, when no payload is given


class Schedule:
    """Upstream transform ops for one matmul, which run without xeschedule.

    Given the `payload`, the schedule is checked against it. Without one, it fits any matmul whose
    sizes its tiles divide, in `function` or else in the one function that has a matmul, and
    stops with an error on a payload that breaks a rule of the hardware.
    Every method raises UnsupportedError for a stage that would need one of our rewrites.
    """

    def __init__(
        self,
        payload: PayloadLike | None = None,
        params: ParamsLike = None,
        *,
        has_bias: bool = False,
        has_relu: bool = False,
        function: str | None = None,
        target: str | None = None,
    ) -> None:
        request, self._target, self._function = Request.of(params), get_target(target), function
        self._payload = None if payload is None else load_payload(payload, function)
        if self._payload:
            self._program = self._payload.program
            self._params = choose_for_program(self._program, self._target, request, stock=True)
        else:
            activation = "relu" if has_relu else None
            problem = Matmul(*[TYPICAL_SIZE] * 3, bias=has_bias, activation=activation)
            self._program = program_of(problem)
            given = given_for_any_size(self._program.dispatches[0].spec, self._target, request)
            self._params = [choose(problem, self._target, given, stock=True)]

    @property
    def params(self) -> Mapping[str, int]:
        """All of them: those that were given, and those that the model chose."""
        return self._params[0]

    def module(self, stop_at: str = "final") -> ir.Module:
        """A module whose first op is `@__transform_main`, in the caller's context if any."""
        plan = self._plan(stop_at)
        with in_context():
            return build_schedule(plan, plan.steps_between("initial", stop_at))

    def text(self, stop_at: str = "final", llvm: int = 22) -> str:
        """A file for the stock mlir-opt of that LLVM, as `emit --schedule` writes it."""
        if llvm not in LLVM_VERSIONS:
            raise InputError(f"llvm must be one of the numbers {LLVM_VERSIONS}, not {llvm!r}")
        if self._payload:
            return standalone_text(self._payload, self._params, self._target, llvm, stop_at)[0]
        plan, sizes = self._plan(stop_at, llvm), "any sizes that the tiles divide"
        return schedule_text(plan, stop_at, sizes, self._params, self._target)

    def append(self, module: ir.Value, after: str = "initial", through: str = "final") -> ir.Value:
        """Append stages at the insertion point. Takes a handle to the payload's module.

        Go on with the handle that is returned: the stages may invalidate the one that was given.
        """
        plan = self._plan(through)
        steps = plan.steps_between(after, through)
        try:
            ir.InsertionPoint.current  # noqa: B018
        except ValueError:
            raise InputError("append needs an ir.InsertionPoint in a transform sequence") from None
        with in_context(module.context):
            return append_steps(module, plan, steps)

    def to_workgroup_level(self, module: ir.Value) -> ir.Value:
        """The first half: from linalg to XeGPU with workgroup layouts."""
        return self.append(module, through="xegpu-wg")

    def from_workgroup_level(self, module: ir.Value) -> ir.Value:
        """The second half: from there to the LLVM dialect."""
        return self.append(module, after="xegpu-wg")

    def _plan(self, stop_at: str, llvm: int = 22) -> Plan:
        if self._payload:
            return plan_standalone(self._payload, self._params, self._target, llvm, stop_at)
        spec, params = self._program.dispatches[0].spec, self._params[0]
        return plan_for_any_size(spec, params, self._function, self._target, llvm, stop_at)


def get_schedule_module(
    has_bias: bool = False,
    has_relu: bool = False,
    stop_at_stage: str = "",
    params: ParamsLike = None,
    *,
    payload: PayloadLike | None = None,
    function: str | None = None,
    target: str | None = None,
) -> ir.Module:
    """The schedule up to a stage, or all of it for "". See `Schedule`."""
    schedule = Schedule(
        payload, params, has_bias=has_bias, has_relu=has_relu, function=function, target=target
    )
    return schedule.module(stop_at_stage)


def apply_schedule(schedule: ir.Module, payload: ir.Module) -> ir.Module:
    """Apply a schedule's first op to a copy of `payload`, which a failure thus leaves whole."""
    if not (isinstance(schedule, ir.Module) and isinstance(payload, ir.Module)):
        raise InputError("schedule and payload must each be an mlir.ir.Module")
    if [op.name for op in children(schedule)[:1]] != ["transform.named_sequence"]:
        raise InputError("the first op of schedule must be a transform.named_sequence")
    with in_context(payload.context):
        if schedule.context is not payload.context:
            schedule = ir.Module.parse(str(schedule))
        lowered = copy_module(payload)
        with failures_of("schedule", lowered):
            interpret(schedule, lowered)
    return lowered
