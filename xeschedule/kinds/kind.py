"""All that the rest of xeschedule asks of a kind of kernel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from xeschedule.errors import UnsupportedError

if TYPE_CHECKING:
    from mlir import ir

    from xeschedule.params.knobs import Knob
    from xeschedule.params.record import Params
    from xeschedule.params.space import Floats, Space
    from xeschedule.params.tables import Tables
    from xeschedule.params.tuned import Outline
    from xeschedule.payloads.graph import Computed
    from xeschedule.payloads.partition import Matcher
    from xeschedule.payloads.payload import Payload
    from xeschedule.payloads.planner import Match, Planner
    from xeschedule.payloads.problem import Problem
    from xeschedule.program.indices import Axis
    from xeschedule.program.program import Program
    from xeschedule.program.spec import KernelSpec
    from xeschedule.schedule.plan import Plan
    from xeschedule.targets import Coefficients, Target

Triple = tuple[int, int, int]


@dataclass(frozen=True)
class Estimate:
    """The model's guess, for a kernel together with any that its parameters add."""

    seconds: float
    tflops: float
    gbps: float  # the least bytes that must move, over the time
    bound: str  # the largest of `terms`
    terms: Mapping[str, float]  # the seconds that each resource would take if alone


class Kind(ABC):
    """Only `module_of`, `build`, `plan` and `standalone` may load MLIR.

    They and `expand` take specs with symbols. The others get numbers in place of symbols, and the
    parameters that they give must then be right, if slow, for every other value.
    """

    name: ClassVar[str]
    knobs: ClassVar[tuple[Knob, ...]]
    problems: ClassVar[tuple[type[Problem], ...]] = ()  # that flags can ask for
    coefficients: ClassVar[Coefficients]  # of its estimate, before any calibration

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(knob.name for knob in self.knobs)

    def program_of(self, problem: Any, kinds: Sequence[Matcher]) -> Program:
        """Of one of `problems`, named FUNCTION. A graph is partitioned among `kinds`."""
        raise NotImplementedError

    def module_of(self, problem: Any) -> ir.Module:
        """As linalg, with a memref for each buffer. In the caller's context if there is one."""
        raise NotImplementedError

    @abstractmethod
    def match(self, root: Computed, planner: Planner) -> Match | None:
        """The kernel that computes `root`, if this kind should."""

    @abstractmethod
    def describe(self, spec: KernelSpec) -> str:
        """A line for people, such as `77x3072x768 bf16->f32, bias, gelu`."""

    @abstractmethod
    def violations(self, spec: KernelSpec, given: Mapping[str, int]) -> list[str]:
        """A line for each rule that some or all of the parameters break, with a way out."""

    @abstractmethod
    def default(
        self,
        spec: KernelSpec,
        target: Target,
        given: Mapping[str, int],
        *,
        strict: bool = True,
        stock: bool = False,
    ) -> Params:
        """Complete and legal parameters that keep the given values, or InputError.

        Without `strict`, values that cannot fit the registers are completed too, to be priced.
        With `stock`, what a stock LLVM can lower is worth any amount of speed.
        """

    @abstractmethod
    def space(self, spec: KernelSpec, target: Target, pinned: Mapping[str, int]) -> Space:
        """The legal parameters that are worth the tuner's time."""

    @abstractmethod
    def seconds(self, spec: KernelSpec, space: Space, target: Target) -> Floats:
        """The estimated time of every point."""

    @abstractmethod
    def estimate(
        self, spec: KernelSpec, params: Params, target: Target, spill_bytes: int | None = None
    ) -> Estimate:
        """`spill_bytes`, from the compiled kernel, replaces the guess at spills."""

    def with_precision(self, spec: KernelSpec, precision: str) -> KernelSpec:
        """With its products of f32 cut to that precision, if that makes it faster."""
        return spec

    def elastic(self, spec: KernelSpec) -> Sequence[Axis]:
        """The axes that grow with the batch or the tokens. A tuned entry serves a range of each."""
        return spec.axes[:-1] or spec.axes

    def outline(self, spec: KernelSpec) -> Outline | None:
        """The nearest problem, by which tuned files and studies of format 1 know a kernel."""
        return None

    @property
    def tables(self) -> Tables | None:
        """The JSON tables in which another program keeps this kind's parameters."""
        return None

    def reordered(self, spec: KernelSpec, space: Space) -> Space:
        """The same points with their workgroups in other orders, for `tune --search-group-m`."""
        return space[:0]

    def unforeseen_seconds(
        self, spec: KernelSpec, params: Params, target: Target, counted: Mapping[str, float]
    ) -> float:
        """What the counts of the compiled kernel's main loop add to its estimate."""
        return 0.0

    def expand(self, spec: KernelSpec, params: Params) -> Program | None:
        """The kernels that run in this one's place, if these parameters call for several.

        The spec's views are on buffers named "0", "1" and so on; the program lists only the
        intermediate buffers that it adds. Its kernels of this kind get these parameters, and the
        others their defaults. None of them is expanded again.
        """
        return None

    @abstractmethod
    def build(self, spec: KernelSpec, params: Params | None, name: str) -> ir.Module:
        """The stage `initial`: a function of a memref for each view and an index for each symbol.

        A memref has the view's type, or else is flat and starts where the view's buffer does.
        Without `params`, it is plain linalg at the true sizes, which the reader takes back.
        """

    @abstractmethod
    def plan(self, spec: KernelSpec, params: Params, name: str, target: Target) -> Plan:
        """The steps that take that function through the stages, to a single launch."""

    @abstractmethod
    def tile_of(
        self, spec: KernelSpec, params: Params, group: Triple
    ) -> Mapping[str, slice] | None:
        """What a workgroup writes, along the spec's axes by name; None if that is no box."""

    def standalone(
        self, payload: Payload, params: Sequence[Params], target: Target, llvm: int, stop_at: str
    ) -> Plan:
        """The plan of a schedule that a stock LLVM can apply to the payload up to `stop_at`."""
        from xeschedule.schedule.standalone import OUR_WAY

        raise UnsupportedError(f"{self.name} kernels have no standalone schedule; {OUR_WAY}")
