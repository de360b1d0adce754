"""The objects that live in worker processes. Only they load the compiler or launch a kernel."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from xeschedule.codegen.build import Build
from xeschedule.errors import CompileError, InputError, WrongResultError
from xeschedule.params.record import Params
from xeschedule.program.program import Program
from xeschedule.targets import Target

if TYPE_CHECKING:
    from xeschedule.runtime.devices import Device
    from xeschedule.runtime.session import Loaded


class Compiler:
    def compile(self, program: Program, params: Params, target: Target) -> Build:
        from xeschedule.codegen.compiler import build_program

        try:
            return build_program(program, [params], target)
        except InputError as error:  # Other parameters may do.
            raise CompileError(str(error)) from error

    def count(self, build: Build) -> dict[str, float]:
        """What ocloc's machine code holds: scratch memory, and the mix of its main loop."""
        from xeschedule.codegen.native import build_native

        stats = {each: build_native(each, build.target).stats for each in build.launches}
        main = stats[build.kernels[0].launch]
        # Where no loop is left, the counts would include the epilogue's.
        names = ("messages_per_dpas", "other_per_dpas") if main.looped else ()
        mix = {name: round(getattr(main, name), 4) for name in names}
        return {"scratch_bytes": max(each.scratch_bytes for each in stats.values()), **mix}

    def prebuild(self, build: Build, device: Device) -> None:
        """Fill the cache of binaries, so that the device does not stand idle during the build."""
        import pyopencl as cl

        from xeschedule.runtime.programs import Code, build_kernel

        with contextlib.suppress(cl.Error, CompileError):  # The runner's build will report it.
            for launch in build.launches:
                build_kernel(device, Code(launch.name, launch.spirv, launch.build_options))


class Runner:
    """Holds one kernel's data and reference on one device, and the builds loaded last."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._program: Program | None = None

    def prepare(self, program: Program) -> None:
        from xeschedule.verify.check import Checker

        if program != self._program:
            vars(self).pop("_checker", None)  # The device may have no room for both.
            self._loaded: list[list[Loaded]] = []
            self._checker, self._program = Checker(program, self._device), program

    def load(self, builds: Sequence[Build]) -> list[tuple[int, str]]:
        """Each one's bytes of scratch memory, and the hash of its binaries."""
        # Builds name their intermediate buffers alike, so the largest of each name serves all.
        every = (buffer for build in builds for buffer in build.program.buffers.values())
        buffers = {each.name: each for each in sorted(every, key=lambda b: b.allocated_bytes)}
        program = replace(builds[0].program, buffers=buffers)
        session = self._checker.session_for(replace(builds[0], program=program))
        self._loaded = [[session.load(each) for each in build.launches] for build in builds]
        return [
            (max(e.scratch_bytes or 0 for e in loaded), " ".join(e.binary_hash for e in loaded))
            for loaded in self._loaded
        ]

    def launch(self) -> None:
        """A hang shows here, under a short deadline. The check's must allow for the reference."""
        for loaded in self._loaded:
            for each in loaded:
                self._checker.session.launch(each)

    def check(self, build: Build) -> str:
        """How much of the result was checked: "all" or "sample"."""
        report = self._checker.check(build)
        if not report.correct:
            raise WrongResultError(report.message)
        return report.checked

    def time(self) -> list[float]:
        from xeschedule.verify.timing import time_kernels

        launches = [each for loaded in self._loaded for each in loaded]
        timings = iter(time_kernels(self._checker.session, launches))
        return [sum(next(timings).seconds for _ in loaded) for loaded in self._loaded]
