"""Queue a program's launches, setting only the arguments that have changed since the last call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from xeschedule.codegen.build import Launch
from xeschedule.errors import XeScheduleError
from xeschedule.program.indices import Size
from xeschedule.runtime.opencl import cl
from xeschedule.runtime.programs import Code, Progress, build_kernels, kernel_of
from xeschedule.runtime.session import INTEGERS
from xeschedule.runtime.sizes import Sizes
from xeschedule.runtime.usm import Heap, totals


def sizes_in(launches: Sequence[Launch]) -> Iterator[Size]:
    for launch in launches:
        yield from launch.global_size
        yield from (value for _, value in launch.args if not isinstance(value, str))


class Launcher:
    """Each launch has a kernel handle of its own, which remembers its arguments."""

    def __init__(
        self,
        heap: Heap,
        launches: Sequence[Launch],
        sizes: Sizes,
        option: str = "",
        progress: Progress | None = None,
    ) -> None:
        """`option` is added to every launch's build options."""
        self._heap, self._sizes = heap, sizes
        codes = [
            Code(each.name, each.spirv, " ".join(filter(None, [each.build_options, option])))
            for each in launches
        ]
        programs = build_kernels(heap.device, codes, progress)
        # For each launch: the handle, the global size and the local size.
        self._calls: list[list[Any]] = []
        # The arguments that take a buffer, by its name, and those that take a size, by its place.
        self._pointers: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._numbers: dict[int, list[tuple[Any, int]]] = defaultdict(list)
        self._grids: dict[tuple[Size, ...], list[list[Any]]] = defaultdict(list)
        for launch, code in zip(launches, codes, strict=True):
            handle = kernel_of(programs[code], launch.name, len(launch.args))
            self._calls.append([handle, launch.global_size, launch.local_size])
            if not all(isinstance(size, int) for size in launch.global_size):
                self._grids[launch.global_size].append(self._calls[-1])
            for index, (kind, value) in enumerate(launch.args):
                if isinstance(value, str):
                    self._pointers[value].append((handle.int_ptr, index))
                elif isinstance(value, int):
                    handle.set_arg(index, INTEGERS[kind](value))
                else:
                    self._numbers[sizes.places[value]].append((handle, index))
        self._addresses: dict[str, int] = {}
        self._values: list[int] = []
        self._generation = heap.generation

    def enqueue(self, addresses: Mapping[str, int], values: list[int]) -> None:
        """`values` are those of the sizes."""
        queue, enqueue = self._heap.queue, cl.enqueue_nd_range_kernel
        try:
            self._set_pointers(addresses)
            if values != self._values:
                self._set_numbers(values)
            for handle, grid, workgroup in self._calls:
                if grid:
                    enqueue(queue, handle, grid, workgroup)
            queue.flush()
        except cl.Error as error:
            raise XeScheduleError(f"{self._heap.device} could not run a kernel: {error}") from None
        totals["launches"] += len(self._calls)

    def _set_pointers(self, addresses: Mapping[str, int]) -> None:
        earlier, set_pointer = self._addresses, self._heap.set_pointer
        if self._generation != self._heap.generation:
            earlier.clear()
            self._generation = self._heap.generation
        for name, takers in self._pointers.items():
            if (address := addresses[name]) != earlier.get(name):
                earlier.pop(name, None)  # in case this is interrupted
                for handle, index in takers:
                    set_pointer(handle, index, address)
                earlier[name] = address

    def _set_numbers(self, values: list[int]) -> None:
        earlier, self._values = self._values, []
        for place, takers in self._numbers.items():
            if not earlier or earlier[place] != values[place]:
                number = np.int64(values[place])
                for handle, index in takers:
                    handle.set_arg(index, number)
        for sizes, calls in self._grids.items():
            grid = self._sizes.shape(sizes, values)
            for call in calls:
                call[1] = grid if min(grid) > 0 else None
        self._values = values
