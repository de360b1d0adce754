"""Run one kernel, and hold what it writes to its spec, given what the device held before."""

from __future__ import annotations

import contextlib
import functools
import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from xeschedule.codegen.build import Kernel
from xeschedule.errors import WrongResultError
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import FLOATS, Array, numpy_type
from xeschedule.program.shapes import static_shape
from xeschedule.program.spec import Dispatch
from xeschedule.runtime.session import Session
from xeschedule.verify.reference.bounds import Bounds
from xeschedule.verify.reference.spec import Region, addresses, bands, expected, whole
from xeschedule.verify.report import Index, Tally
from xeschedule.verify.sampling import Sample

Observer = Callable[[Buffer, Array, Bounds], None]  # gets addresses, and the bounds at them

_MOST_REMEMBERED = 2**26  # elements
_PIECE = 2**20
_UNLIKELY = 0x5A  # what an integer holds until it is written


def unwritten(buffer: Buffer) -> Array:
    """What an output starts as, so that a missing store shows."""
    value = np.array(np.nan if buffer.dtype in FLOATS else _UNLIKELY)
    return np.broadcast_to(value.astype(numpy_type(buffer.dtype)), static_shape(buffer.shape))


class KernelCheck:
    """Of any kernel for one dispatch. With `remember`, the inputs must be the same each time."""

    def __init__(self, dispatch: Dispatch, remember: bool, observer: Observer | None) -> None:
        self.dispatch, self.observer = dispatch, observer
        self._room = _MOST_REMEMBERED if remember else 0
        self._known: dict[Region, list[Bounds]] = {}

    def run(
        self,
        session: Session,
        kernel: Kernel,
        tally: Tally,
        sample: Sample | None = None,
        *,
        run_all: bool = True,
        complete: bool = False,
    ) -> None:
        """Compare the sample, or else everything. Unless `run_all`, only the sample runs.

        With `complete`, the reference then supplies what the other workgroups would have written.
        """
        dispatch, buffers = self.dispatch, session.program.buffers
        groups = None if run_all or not sample else sample.groups
        tally.groups += math.prod(kernel.launch.groups)
        tally.groups_checked += sample.count if sample else math.prod(kernel.launch.groups)
        session.upload(
            {n: unwritten(buffers[n]) for n in dispatch.writes if n not in dispatch.reads}
        )
        with _mapped(session, dispatch.buffers) as memory:
            before = {name: memory[name].copy() for name in dispatch.writes}
            sums = {name: _checksum(each) for name, each in memory.items() if name not in before}
        try:
            for launch in kernel.launches:
                session.launch(session.load(launch), groups if launch == kernel.launch else None)
        except WrongResultError as error:
            tally.faults.append(str(error))
            return

        with _mapped(session, dispatch.buffers) as memory:
            changed = [name for name, then in sums.items() if _checksum(memory[name]) != then]
            if not changed:
                regions = sample.regions if sample else [whole(dispatch.spec)]
                for band in (band for each in regions for band in bands(dispatch.spec, each)):
                    self._compare(buffers, before, memory, band, tally)
                if not sample or (groups and kernel.launch == kernel.launches[-1]):
                    changed = [name for name in before if _differ(before[name], memory[name])]
        tally.faults += [f"the kernel changed {n} where it had nothing to write" for n in changed]
        if groups and complete:
            self._complete(session, before, sample.regions if sample else [])

    def _compare(
        self,
        buffers: Mapping[str, Buffer],
        before: Mapping[str, Array],
        now: Mapping[str, Array],
        region: Region,
        tally: Tally,
    ) -> None:
        """What is compared is copied to `before`, so that only stray stores then differ."""
        for name, places, bounds in self._results({**now, **before}, region):
            buffer = buffers[name]
            values = before[name][places] = now[name][places]
            tally.compare(name, values, bounds, functools.partial(_index, buffer, places))
            if self.observer:
                self.observer(buffer, places, bounds)

    def _complete(self, session: Session, before: Mapping[str, Array], done: list[Region]) -> None:
        spec = self.dispatch.spec
        with _mapped(session, self.dispatch.buffers, write=list(before)) as memory:
            for band in bands(spec, whole(spec)):
                for name, places, bounds in self._results({**memory, **before}, band):
                    memory[name][places] = bounds.middle()
            for region in done:  # `before` has the device's own values there.
                for store, places in zip(spec.stores, addresses(spec, region), strict=True):
                    name = self.dispatch.buffers[store.source]
                    memory[name][places] = before[name][places]

    def _results(
        self, memory: Mapping[str, Array], region: Region
    ) -> Iterator[tuple[str, Array, Bounds]]:
        spec, names = self.dispatch.spec, self.dispatch.buffers
        if (results := self._known.get(region)) is None:
            results = expected(spec, [memory[name] for name in names], region)
            self._room -= sum(each.low.size for each in results)
            if self._room >= 0:
                self._known[region] = results
        written = (names[store.source] for store in spec.stores)
        return zip(written, addresses(spec, region), results, strict=True)


@contextlib.contextmanager
def _mapped(
    session: Session, names: Sequence[str], write: Sequence[str] = ()
) -> Iterator[dict[str, Array]]:
    with contextlib.ExitStack() as stack:
        yield {
            name: stack.enter_context(session.mapped(name, write=name in write)).reshape(-1)
            for name in dict.fromkeys(names)
        }


def _checksum(memory: Array) -> int:
    return zlib.crc32(memory.view(np.uint8).data)


def _differ(then: Array, now: Array) -> bool:
    """In any bit, except that padding may turn from 0 to -0."""
    bits = f"u{now.itemsize}"
    for start in range(0, now.size, _PIECE):
        x, y = then[start : start + _PIECE], now[start : start + _PIECE]
        other = x.view(bits) != y.view(bits)
        if x[other].astype(bool).any() or y[other].astype(bool).any():
            return True
    return False


def _index(buffer: Buffer, places: Array, at: Index) -> Index:
    address = np.atleast_1d(places)[at]
    return tuple(map(int, np.unravel_index(address, static_shape(buffer.allocated_shape))))
