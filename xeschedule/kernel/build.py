"""Compiled kernels, with all that it takes to launch them."""

from __future__ import annotations

from dataclasses import dataclass, field

from xeschedule.params.record import Params
from xeschedule.payloads.program import Layer, Program
from xeschedule.targets import Target

Triple = tuple[int, int, int]


@dataclass(frozen=True)
class Launch:
    """One SPIR-V kernel and its launch, as launch.json has it."""

    name: str
    spirv: bytes = field(repr=False)
    build_options: str
    global_size: Triple  # in work-items
    local_size: Triple
    args: tuple[tuple[str, str | int], ...]  # ("buffer", name), ("i64", value) or ("i32", value)

    @property
    def groups(self) -> Triple:
        x, y, z = (
            size // local for size, local in zip(self.global_size, self.local_size, strict=True)
        )
        return x, y, z


@dataclass(frozen=True)
class Kernel:
    """The kernel of one layer. Its workgroups go along N in x, M in y and the batch in z."""

    launch: Launch
    layer: Layer
    params: Params

    def tile_of(self, group: Triple) -> Triple:
        """The batch index, first row and first column of the output that a workgroup writes."""
        x, y, batch = group
        columns, rows, _ = self.launch.groups
        first = y - y % self.params.group_m
        column, row = divmod((y - first) * columns + x, min(self.params.group_m, rows - first))
        return batch, (first + row) * self.params.wg_d0, column * self.params.wg_d1


@dataclass(frozen=True)
class Build:
    """A program compiled for a target: a kernel for each layer, to run in order."""

    program: Program
    target: Target
    kernels: tuple[Kernel, ...]
