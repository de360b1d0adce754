"""The objects that live in worker processes. Only they load the compiler or launch a kernel."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from xeschedule.errors import CompileError, InputError, WrongResultError
from xeschedule.codegen.build import Kernel
from xeschedule.kinds.matmul.tiling import Params
from xeschedule.payloads.payload import Payload
from xeschedule.program.program import Program
from xeschedule.targets import Target

if TYPE_CHECKING:
    from xeschedule.runtime.devices import Device
    from xeschedule.runtime.session import Loaded


class Compiler:
    def __init__(self, program: Program, index: int, target: Target) -> None:
        from xeschedule.codegen.compiler import compile_layer

        self._compile = lambda params: compile_layer(program, index, params, target)
        self._target = target

    def compile(self, params: Params) -> Kernel:
        try:
            return self._compile(params)
        except InputError as error:  # Other parameters may do.
            raise CompileError(str(error)) from error

    def count(self, kernel: Kernel) -> dict[str, float]:
        """What ocloc's machine code holds: scratch memory, and the mix of its K loop."""
        from xeschedule.codegen.native import build_native

        stats = build_native(kernel.launch, self._target).stats
        # Where no K loop is left, the counts would include the epilogue's.
        names = ["scratch_bytes", *["messages_per_dpas", "other_per_dpas"] * stats.looped]
        return {name: round(getattr(stats, name), 4) for name in names}

    def prebuild(self, kernel: Kernel, device: Device) -> None:
        """Fill the driver's cache, so that the device does not stand idle during the build."""
        import pyopencl as cl

        from xeschedule.runtime.devices import context_of

        with contextlib.suppress(cl.Error):  # The runner's build will report it.
            program = cl.Program(context_of(device), kernel.launch.spirv)
            program.build(kernel.launch.build_options, cache_dir=False)


class Runner:
    """Holds one layer's data and reference on one device, and the kernels loaded last."""

    def __init__(self, payload: Payload, index: int, device: Device) -> None:
        from xeschedule.verify.check import Checker

        self._checker, self._index = Checker(payload, device), index
        self._loaded: list[Loaded] = []

    def load(self, kernels: Sequence[Kernel]) -> list[tuple[int | None, str]]:
        """Each one's bytes of scratch memory, and the hash of its binary."""
        self._loaded = [self._checker.session.load(kernel) for kernel in kernels]
        return [(each.scratch_bytes, each.binary_hash) for each in self._loaded]

    def launch(self) -> None:
        """A hang shows here, under a short deadline. The check's must allow for the reference."""
        for each in self._loaded:
            self._checker.session.launch(each)

    def check(self, kernel: Kernel) -> str:
        """How much of the result was checked: "all" or "sample"."""
        report = self._checker.check_kernel(self._index, kernel)
        if not report.correct:
            raise WrongResultError(report.message)
        return report.checked

    def time(self) -> list[float]:
        from xeschedule.runtime.timing import time_kernels

        return [timing.seconds for timing in time_kernels(self._checker.session, self._loaded)]
