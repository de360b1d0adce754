"""Run kernels, and compare what they write with the reference.

Each kernel is held to its spec, on what the device itself gave it to read, so that no error bound
grows along a model. That finds the faults of code generation. The specs are in turn held to the
payload, which finds those of reading and partitioning it.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from xeschedule.codegen.build import Build, Kernel
from xeschedule.errors import InputError
from xeschedule.payloads.payload import Payload
from xeschedule.program.dtypes import Array
from xeschedule.program.program import Program
from xeschedule.program.spec import Dispatch
from xeschedule.runtime.arrays import match_inputs
from xeschedule.runtime.devices import Device
from xeschedule.runtime.session import Session
from xeschedule.verify.data import STYLES, exact_inputs, realistic_inputs
from xeschedule.verify.kernel import KernelCheck
from xeschedule.verify.payload import SpotCheck, compare_with_module
from xeschedule.verify.report import Report, Tally
from xeschedule.verify.sampling import cpu_seconds, host_seconds, sample_of

__all__ = ["Checker", "Report", "alone"]

_CPU_SECONDS = 1.0  # of running, beyond which the CPU takes a sample
_HOST_SECONDS = 16.0  # of working out the reference, beyond which any device's results are sampled
_SPECIAL_SHARE = 1 / 8  # of those. The special values lie in the first workgroup.


def alone(program: Program, dispatch: Dispatch) -> Program:
    """One kernel of a program, with its buffers as arguments, except for constants."""

    def access(name: str) -> Any:
        if name not in dispatch.writes:
            return "read"
        return "readwrite" if name in dispatch.reads else "write"

    buffers = {n: replace(program.buffers[n], access=access(n)) for n in dispatch.buffers}
    return Program(program.name, buffers, (dispatch,))


class Checker:
    """Holds inputs, what is known of the reference and a session, for any number of checks.

    A program, unlike a payload, is held to its specs alone. Without `inputs`, the data is random,
    and such that sums are exact in any order. Kernels then run a second time, on data that also
    holds NaN, infinities and zeros.
    """

    def __init__(
        self,
        subject: Payload | Program,
        device: Device,
        inputs: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> None:
        self.payload = subject if isinstance(subject, Payload) else Payload(subject)
        self.program, self.seed = self.payload.program, seed
        self.session = Session(device, self.program)
        self._styles = iter(STYLES if inputs is None else ())
        self._special: _DataSet | None = None
        if inputs is None:
            self._draw(next(self._styles))
        else:
            matched = match_inputs(self.program, inputs, warnings.warn)
            self._ordinary = _DataSet(self.payload, matched, seed)

    @property
    def inputs(self) -> Mapping[str, Array]:
        return self._ordinary.inputs

    def session_for(self, build: Build) -> Session:
        """Parameters may add intermediate buffers, which then take a new session."""
        room = {name: each.allocated_bytes for name, each in self.session.program.buffers.items()}
        if any(room.get(n, 0) < each.allocated_bytes for n, each in build.program.buffers.items()):
            self.session = Session(self.session.device, build.program)
        return self.session

    def check(self, build: Build, whole: bool = False) -> Report:
        """With `whole`, every workgroup runs, and the session is left holding the results.

        An InputError says that the inputs fail one of the program's own checks.
        """
        session, kernels = self.session_for(build), build.kernels
        special = self._special and self._special.check(session, kernels, _SPECIAL_SHARE, False)[0]
        report, failed = self._ordinary.check(session, kernels, 1, whole)
        if report.correct and failed:
            if style := next(self._styles, None):
                self._draw(style)
                return self.check(build, whole)
            way_out = "; random data does not pass it, so give --inputs" if self._special else ""
            raise InputError(failed + way_out)
        if report.correct and special and not special.correct:
            return replace(special, message=f"on data with NaN and infinities, {special.message}")
        return report

    def _draw(self, style: str) -> None:
        plain, special = (exact_inputs(self.program, self.seed, s, style) for s in (False, True))
        self._ordinary = _DataSet(self.payload, plain, self.seed)
        self._special = _DataSet(self.payload, special, self.seed)


class _DataSet:
    def __init__(self, payload: Payload, inputs: Mapping[str, Array], seed: int) -> None:
        self.payload, self.program, self.inputs, self.seed = payload, payload.program, inputs, seed
        self._spots = SpotCheck(payload.problem, inputs, seed) if payload.problem else None
        self._checks = [
            KernelCheck(dispatch, len(self.program.dispatches) == 1, self._spots)
            for dispatch in self.program.dispatches
        ]

    def check(
        self, session: Session, kernels: Sequence[Kernel], effort: float, whole: bool
    ) -> tuple[Report, str | None]:
        """The verdict, and the message of the run-time check that failed, if one did."""
        program, tally, observed = self.program, Tally(), dict[str, Array]()
        host = sum(host_seconds(dispatch.spec) for dispatch in program.dispatches)
        is_small, run_all = host <= _HOST_SECONDS * effort, whole or session.device.kind == "gpu"
        interprets = is_small and self.payload.source is not None
        # A sample leaves gaps. Where there is time, the reference fills them.
        fills = interprets or (is_small and len(kernels) > 1)
        share = math.inf if is_small else _HOST_SECONDS * effort / host / 2
        if not run_all:
            seconds = cpu_seconds(kernels) + (0 if fills else host)
            share = min(share, _CPU_SECONDS * effort / max(seconds, 1e-9))

        session.upload(self.inputs)
        is_faithful = True  # Each kernel has read what those before it would write.
        for index, (check, kernel) in enumerate(zip(self._checks, kernels, strict=True)):
            sample = sample_of(kernel, share, self.seed) if share < 1 else None
            check.run(session, kernel, tally, sample, run_all=run_all, complete=fills)
            if tally.failures():
                where = f"kernel {index + 1} of {len(kernels)}: " if len(kernels) > 1 else ""
                report = tally.report()
                return replace(report, message=where + report.message), None
            if interprets:
                observed |= session.download(check.dispatch.writes)
            elif sample and not (run_all or fills) and index + 1 < len(kernels):
                session.upload(realistic_inputs(program, check.dispatch.writes, self.seed))
                is_faithful = False

        failed = _failed_check(session) if is_faithful else None
        if interprets:
            compare_with_module(self.payload, self.inputs, observed, failed, tally)
        elif self.payload.source:
            tally.remarks.append(
                "the module is too large to interpret, so each kernel was held to its spec only"
            )
        if self._spots and is_faithful:
            tally.faults += self._spots.faults
        return tally.report(), failed


def _failed_check(session: Session) -> str | None:
    try:
        session.check_status()
    except InputError as error:
        return str(error)
    return None
