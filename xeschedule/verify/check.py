"""Run kernels, and compare what they write with the reference."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xeschedule.errors import WrongResultError
from xeschedule.codegen.build import Build, Kernel, Triple
from xeschedule.driver.configure import choose_for_program
from xeschedule.params.request import Request
from xeschedule.program.dtypes import NUMPY_TYPES, Array
from xeschedule.payloads.payload import Payload
from xeschedule.program.program import Layer
from xeschedule.runtime.arrays import match_inputs
from xeschedule.verify.data import exact_inputs
from xeschedule.runtime.devices import Device
from xeschedule.verify.reference.bounds import Bounds
from xeschedule.verify.reference.problem import Region, expected_region
from xeschedule.verify.report import Report, Tally
from xeschedule.verify.sampling import cpu_seconds, sample_groups
from xeschedule.runtime.session import Session, unpadded
from xeschedule.targets import get_target

__all__ = ["Checker", "Report"]

_CPU_SECONDS = 1.0  # of running, beyond which the CPU takes a sample
_BAND = 2**22  # elements compared at once
# A GPU runs everything, but beyond these sizes NumPy works out only a sample of it.
_MOST_ELEMENTS = 2**26
_MOST_FLOPS = 2**40


class Checker:
    """Holds a payload's inputs, its reference and a session, for any number of checks.

    Without `inputs`, the data is random, and such that sums are exact in any order. Kernels then
    run a second time, on data that also holds NaN, infinities and zeros.
    """

    def __init__(
        self,
        payload: Payload,
        device: Device,
        inputs: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> None:
        self.payload, self.program = payload, payload.program
        self.session = Session(device, self.program)
        self._special: _DataSet | None = None
        if inputs is None:
            self.inputs = exact_inputs(self.program, seed)
            special = exact_inputs(self.program, seed, special=True)
            self._special = _DataSet(payload, self.session, special, seed)
        else:
            self.inputs = match_inputs(self.program, inputs, warnings.warn)
        self._ordinary = _DataSet(payload, self.session, self.inputs, seed)

    def check(self, build: Build, whole: bool = False) -> Report:
        """With `whole`, every workgroup runs, and the session is left holding the results."""
        return self._report(lambda data, seconds: data.check(build.kernels, seconds), whole)

    def check_kernel(self, index: int, kernel: Kernel) -> Report:
        """One layer's kernel, fed with the reference's values for the layers before it."""
        return self._report(lambda data, seconds: data.check_kernel(index, kernel, seconds))

    def _report(self, check: Callable[[_DataSet, float], Report], whole: bool = False) -> Report:
        # The special values lie in the first workgroup, so a small sample will do.
        special = check(self._special, _CPU_SECONDS / 8) if self._special else None
        report = check(self._ordinary, math.inf if whole else _CPU_SECONDS)
        if report.correct and special and not special.correct:
            return replace(special, message=f"on data with NaN and infinities, {special.message}")
        return report


class _DataSet:
    """Checks kernels on one set of inputs. The CPU runs a sample of what takes over `seconds`."""

    def __init__(
        self, payload: Payload, session: Session, inputs: Mapping[str, Array], seed: int
    ) -> None:
        self.payload, self.program, self.session = payload, payload.program, session
        self.inputs, self.seed = inputs, seed
        self._known_regions: dict[str, Bounds] = {}

    def check(self, kernels: Sequence[Kernel], seconds: float) -> Report:
        tally = Tally()
        is_quick = self.session.device.kind == "gpu" or cpu_seconds(kernels) <= seconds
        if len(kernels) > 1 and (is_quick or self._unknown):
            self._check_chain(kernels, tally)
        else:
            for index, kernel in enumerate(kernels):
                self._check_alone(index, kernel, seconds / len(kernels), tally)
        return tally.report()

    def check_kernel(self, index: int, kernel: Kernel, seconds: float) -> Report:
        tally = Tally()
        if self._unknown & {view.buffer for view in kernel.layer.views}:
            others = self._default_kernels
            self._check_chain([*others[:index], kernel, *others[index + 1 :]], tally)
        else:
            self._check_alone(index, kernel, seconds, tally)
        return tally.report()

    def _check_alone(self, index: int, kernel: Kernel, seconds: float, tally: Tally) -> None:
        layer, out = kernel.layer, kernel.layer.out.buffer
        on_cpu = self.session.device.kind == "cpu"
        groups = sample_groups(kernel, seconds, self.seed) if on_cpu or _is_huge(layer) else None
        tally.groups += math.prod(kernel.launch.groups)
        tally.groups_checked += len(groups) if groups else math.prod(kernel.launch.groups)
        before = {view.buffer: self._value_before(index, view.buffer) for view in layer.views}
        self.session.upload(before)
        if not self._launch(kernel, groups if on_cpu else None, tally):
            return

        regions = [_tile(kernel, group) for group in groups] if groups else list(_bands(layer))
        self._compare(layer, regions, tally, None if self.payload.problem else self._reference)
        if groups and on_cpu:  # Put the tiles back, so that a stray store is all that differs.
            with self.session.mapped(out, write=True) as memory:
                for region in regions:
                    _matrices(layer, memory)[region] = _matrices(layer, before[out])[region]
        else:
            del before[out]
        self._require_unchanged(before, tally)

    def _check_chain(self, kernels: Sequence[Kernel], tally: Tally) -> None:
        from xeschedule.verify.reference.module import interpret

        before = {name: self._value_before(0, name) for name in self.program.buffers}
        self.session.upload(before)
        if not all(self._launch(kernel, None, tally) for kernel in kernels):
            return
        writers = {kernel.layer.out.buffer: kernel.layer for kernel in kernels}
        reference = interpret(self.payload, self.inputs, self.session.download(writers))
        for name, layer in writers.items():
            if name in reference or self.program.buffers[name].is_argument:
                self._compare(layer, list(_bands(layer)), tally, reference)
        self._require_unchanged({n: v for n, v in before.items() if n not in writers}, tally)

    def _launch(self, kernel: Kernel, groups: Sequence[Triple] | None, tally: Tally) -> bool:
        try:
            self.session.launch(self.session.load(kernel), groups)
        except WrongResultError as error:
            tally.faults.append(str(error))
            return False
        return True

    def _compare(
        self, layer: Layer, regions: list[Region], tally: Tally, module: dict[str, Bounds] | None
    ) -> None:
        name = layer.out.buffer
        if module is not None:
            # An argument that is copied onto itself needs no kernel.
            written = {each.out.buffer for each in self.program.layers}
            lost = [n for n in module if n not in written and not self._is_as_given(n, module[n])]
            if lost or name not in module:
                odd = lost[0] if lost else name
                tally.faults.append(f"the payload and its kernels disagree on writing {odd}")
                return
            whole = module[name].map(functools.partial(_matrices, layer))
        with self.session.mapped(name) as memory:
            values = _matrices(layer, memory)
            for region in regions:
                expected = self._problem_region(region) if module is None else whole[region]
                tally.compare(name, region, values[region], expected)

    def _is_as_given(self, name: str, value: Bounds) -> bool:
        given = self.inputs.get(name)
        return given is not None and bool(value.admits(given.reshape(value.shape)).all())

    def _require_unchanged(self, arrays: Mapping[str, Array], tally: Tally) -> None:
        for name, array in arrays.items():
            buffer, bits = self.program.buffers[name], f"u{array.itemsize}"
            with self.session.mapped(name) as memory:
                now, then = (
                    unpadded(buffer, memory).view(bits),
                    array.reshape(buffer.shape).view(bits),
                )
                pieces = np.nditer((now, then), ["external_loop", "buffered"], buffersize=2**18)
                if not all(np.array_equal(pair[0], pair[1]) for pair in pieces):
                    tally.faults.append(f"the kernel changed {name} where it had nothing to write")

    def _value_before(self, index: int, name: str) -> Array:
        """What a buffer holds when a layer starts. NaN stands where nothing was written yet."""
        buffer = self.program.buffers[name]
        dtype = NUMPY_TYPES[buffer.dtype]
        if any(layer.out.buffer == name for layer in self.program.layers[:index]):
            return self._reference[name].middle().astype(dtype, copy=False).reshape(buffer.shape)
        if buffer.data is not None:
            return buffer.data.astype(dtype, copy=False)
        if name in self.inputs:
            return self.inputs[name].reshape(buffer.shape)
        return np.broadcast_to(np.array(np.nan, dtype), buffer.shape)

    def _problem_region(self, region: Region) -> Bounds:
        problem, key = self.payload.problem, repr(region)
        assert problem is not None
        if (found := self._known_regions.get(key)) is None:
            found = expected_region(problem, self.inputs, region)
            if sum(each.low.size for each in self._known_regions.values()) < _MOST_ELEMENTS:
                self._known_regions[key] = found
        return found

    @functools.cached_property
    def _reference(self) -> dict[str, Bounds]:
        from xeschedule.verify.reference.module import interpret

        return interpret(self.payload, self.inputs)

    @functools.cached_property
    def _unknown(self) -> set[str]:
        """Buffers whose contents between layers only a run can give, and not the reference."""
        names = [layer.out.buffer for layer in self.program.layers]
        scratch = [each for each in self.program.buffers.values() if each.access == "scratch"]
        return {n for n in names if names.count(n) > 1} | {
            s.name for s in scratch if s.holds is None
        }

    @functools.cached_property
    def _default_kernels(self) -> Sequence[Kernel]:
        from xeschedule.codegen.compiler import build_program

        target = get_target(self.session.device.target)
        params = choose_for_program(self.program, target, Request.of(None))
        return build_program(self.program, params, target).kernels


def _is_huge(layer: Layer) -> bool:
    return math.prod(map(layer.size, "bmn")) > _MOST_ELEMENTS or layer.problem.flops > _MOST_FLOPS


def _matrices(layer: Layer, array: Array) -> Array:
    """A layer's output, padded or not, along the batch, M and N."""
    return array.reshape(layer.size("b"), layer.size("m"), -1)[..., : layer.size("n")]


def _tile(kernel: Kernel, group: Triple) -> Region:
    batch, row, column = kernel.tile_of(group)
    rows, columns = kernel.params.wg_d0, kernel.params.wg_d1
    return slice(batch, batch + 1), slice(row, row + rows), slice(column, column + columns)


def _bands(layer: Layer) -> Iterator[Region]:
    """The whole output, in parts of a bounded size."""
    b, m, n, k = map(layer.size, "bmnk")
    columns = min(n, max(math.isqrt(_BAND), _BAND // max(m, k)))
    rows = min(m, _BAND // columns)
    matrices = max(1, _BAND // max(rows * columns, rows * k, k * columns))
    for batch in range(0, b, matrices):
        for row in range(0, m, rows):
            for column in range(0, n, columns):
                yield (
                    slice(batch, batch + matrices),
                    slice(row, row + rows),
                    slice(column, column + columns),
                )
