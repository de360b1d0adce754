"""A conversion's kernels on a device. A GPU may hang, so it is used from a worker process."""

from __future__ import annotations

from typing import Any

import numpy as np

from xeschedule.codegen.build import Launch
from xeschedule.errors import CompileError, WrongResultError, XeScheduleError
from xeschedule.insight.conversions import Conversion
from xeschedule.insight.layouts import kernels
from xeschedule.isolation.workers import Failure, Worker
from xeschedule.program.dtypes import numpy_type
from xeschedule.program.shapes import static_shape
from xeschedule.runtime.devices import Device
from xeschedule.runtime.session import Session
from xeschedule.verify.timing import time_kernels

BUILD_SECONDS, RUN_SECONDS = 120.0, 20.0


class Bench:
    def __init__(self, conversion: Conversion, device: Device) -> None:
        self._conversion = conversion
        self._session = Session(device, kernels.program_of(conversion))

    def build(self, *launches: Launch) -> None:
        for each in launches:
            self._session.load(each)

    def check(self, launch: Launch) -> None:
        check_copy(self._session, launch, self._conversion)

    def time(self, *launches: Launch) -> list[float]:
        loaded = [self._session.load(each) for each in launches]
        return [timing.seconds for timing in time_kernels(self._session, loaded)]


class GuardedBench:
    """A Bench with deadlines. A device that hangs or crashes is an error, and not a finding."""

    def __init__(self, conversion: Conversion, device: Device) -> None:
        self._worker = Worker(Bench, conversion, device)
        self._where = f"{device} could not run {conversion.name!r}"

    def check(self, launch: Launch) -> None:
        self._call("check", launch)

    def time(self, *launches: Launch) -> list[float]:
        return self._call("time", *launches)

    def close(self) -> None:
        self._worker.close()

    def _call(self, method: str, *launches: Launch) -> Any:
        try:
            self._worker.call("build", *launches, deadline=BUILD_SECONDS)
            return self._worker.call(method, *launches, deadline=RUN_SECONDS)
        except Failure as failure:
            if failure.outcome == "build-error":
                raise CompileError(str(failure)) from None
            if failure.outcome == "wrong-result":
                raise WrongResultError(str(failure)) from None
            raise XeScheduleError(
                f"{self._where}: {failure}; check its driver, or use --device cpu"
            ) from None


def check_copy(session: Session, launch: Launch, conversion: Conversion) -> None:
    """Raises WrongResultError unless random bits come through. The CPU copies two of the tiles."""
    buffer, type = session.program.buffers[kernels.INPUT], numpy_type(conversion.dtype)
    bits = np.dtype(f"u{type.itemsize}")
    shape = static_shape(buffer.shape)
    # Finite, and never the zero that the output starts as.
    data = np.random.default_rng(0).integers(1, 7 << (8 * bits.itemsize - 4), shape, bits)
    session.upload({kernels.INPUT: data.view(type)})
    expected, groups = data, None
    if session.device.kind == "cpu":
        (rows, columns), (across, down, _) = conversion.shape, launch.groups
        expected, groups = np.zeros_like(data), [(1, 0, 0), (across - 2, down - 1, 0)]
        for x, y, _ in groups:
            tile = np.s_[y * rows : (y + 1) * rows, x * columns : (x + 1) * columns]
            expected[tile] = data[tile]
    session.launch(session.load(launch), groups)
    wrong = session.download([kernels.OUTPUT])[kernels.OUTPUT].view(bits) != expected
    if wrong.any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        raise WrongResultError(
            f"the kernel lost or changed {wrong.sum()} elements, the first at row "
            f"{row % conversion.shape[0]}, column {column % conversion.shape[1]} of a tile"
        )
