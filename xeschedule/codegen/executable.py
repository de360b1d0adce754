"""A build as a runtime needs it, with intermediate buffers reused by lifetime."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from xeschedule.codegen.build import Build, Launch
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.program.indices import at_most, most
from xeschedule.program.program import Program
from xeschedule.program.shapes import typical
from xeschedule.targets import Target


@dataclass(frozen=True)
class Executable:
    """What launch.json holds. The program gives the buffers, and may have no dispatches."""

    program: Program
    target: Target
    launches: tuple[Launch, ...]
    main: tuple[int, ...]  # for each dispatch, the position of the launch that does its work

    @classmethod
    def of(cls, build: Build) -> Executable:
        buffers, homes = dict(build.program.buffers), dict[str, str]()
        for tenants in _tenants(buffers, build.launches):
            home = functools.reduce(_holding, [buffers.pop(name) for name in tenants])
            buffers[tenants[0]] = replace(home, name=tenants[0], origin=None)
            homes |= dict.fromkeys(tenants, tenants[0])

        def moved(launch: Launch) -> Launch:
            args = [(kind, homes.get(x, x) if isinstance(x, str) else x) for kind, x in launch.args]
            return replace(launch, args=tuple(args))

        roles = [launch is kernel.launch for kernel in build.kernels for launch in kernel.launches]
        main = tuple(position for position, is_main in enumerate(roles) if is_main)
        launches = tuple(map(moved, build.launches))
        return cls(replace(build.program, buffers=buffers), build.target, launches, main)


def _tenants(buffers: Mapping[str, Buffer], launches: Sequence[Launch]) -> list[list[str]]:
    """Groups of intermediate buffers, in each of which no two are in use at once."""
    uses = [
        [x for _, x in each.args if isinstance(x, str) and buffers[x].access == "scratch"]
        for each in launches
    ]
    last = {name: position for position, names in enumerate(uses) for name in names}
    groups: list[list[str]] = []
    room: list[int] = []
    group_of: dict[str, int] = {}
    vacant: dict[Hashable, list[int]] = defaultdict(list)
    for position, names in enumerate(uses):
        for name in names:
            if name in group_of:
                continue
            size, choices = typical(buffers[name].size), vacant[_padding(buffers[name])]
            if choices:  # The smallest that is large enough, or else the largest.
                group = min(choices, key=lambda at: (room[at] < size, abs(room[at] - size)))
                choices.remove(group)
            else:
                group = len(groups)
                groups.append([])
                room.append(0)
            groups[group].append(name)
            group_of[name], room[group] = group, max(room[group], size)
        for name in dict.fromkeys(names):
            if last[name] == position:
                vacant[_padding(buffers[name])].append(group_of[name])
    return groups


def _padding(buffer: Buffer) -> Hashable:
    """Padding must stay zero, so buffers share memory only if they have it in the same bytes."""
    if buffer.padded_shape is None:
        return None
    return buffer.shape[-1], buffer.padded_shape[-1], ITEM_BYTES[buffer.dtype]


def _holding(one: Buffer, other: Buffer) -> Buffer:
    """A buffer that is large enough for either, whatever their symbols are."""
    if at_most(other.size, one.size):
        return one
    if at_most(one.size, other.size):
        return other
    size = most(one.size, other.size)
    if one.padded_shape is None:
        return Buffer(one.name, (size,), "i8", "scratch")
    row, pitch = one.shape[-1], one.padded_shape[-1]
    rows = size // (pitch * ITEM_BYTES[one.dtype])
    return replace(one, shape=(rows, row), padded_shape=(rows, pitch))
