"""Cut a graph into kernels, from its outputs towards its inputs."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from xeschedule.errors import UnsupportedError
from xeschedule.payloads.graph import Computed, Graph, Input, Node
from xeschedule.payloads.planner import Decisions, Match, Planner
from xeschedule.program.buffers import Buffer
from xeschedule.program.expr import collect, post_order
from xeschedule.program.loops import Load
from xeschedule.program.program import Program
from xeschedule.program.spec import Dispatch

MOST_VIEWS = 48  # A kernel takes at most 255 arguments, and a flat memref is five of them.


class Matcher(Protocol):
    def match(self, root: Computed, planner: Planner) -> Match | None: ...


def partition(graph: Graph, kinds: Sequence[Matcher]) -> Program:
    """Each kernel goes to the first of `kinds` that takes it."""
    decisions = Decisions()
    while True:
        before = Decisions(dict(decisions.pitches), set(decisions.detached))
        planner = Planner(graph, decisions)
        matches = _ordered(_matches(planner, kinds, before), planner)
        if decisions == before:
            return _program(planner, matches)


def _matches(planner: Planner, kinds: Sequence[Matcher], before: Decisions) -> list[Match]:
    matches, written, numbers = [], set[Node](), itertools.count()
    waiting = sorted((-node.depth, -node.serial, next(numbers), node) for node in planner.homes)
    while waiting:
        root = heapq.heappop(waiting)[-1]
        if root in written:
            continue
        assert isinstance(root, Computed)
        match = next(filter(None, (kind.match(root, planner) for kind in kinds)), None)
        if match and len(match.dispatch.buffers) > MOST_VIEWS:
            raise UnsupportedError(
                f"one op uses {len(match.dispatch.buffers)} arrays, and a kernel's arguments hold "
                f"{MOST_VIEWS}; split it into several ops"
            )
        if match:
            matches.append(match)
        elif planner.decisions.detached == before.detached:
            raise UnsupportedError("no kind of kernel computes one of the results")
        written.update(match.writes if match else [root])
        for node in filter(planner.needs_kernel, match.reads if match else ()):
            heapq.heappush(waiting, (-node.depth, -node.serial, next(numbers), node))
    return matches


def _ordered(matches: Sequence[Match], planner: Planner) -> list[Match]:
    """As the front end made them, but an argument is overwritten only after its last use.

    Where that cannot be, its new contents wait in an intermediate buffer.
    """
    writers = {node: at for at, match in enumerate(matches) for node in match.writes}
    readers: dict[str, list[int]] = defaultdict(list)
    for at, match in enumerate(matches):
        for node in match.reads:
            if isinstance(node, Input):
                readers[node.name].append(at)

    def earlier(at: int) -> list[int]:
        producers = [writers[node] for node in matches[at].reads if node in writers]
        users = [other for name in matches[at].dispatch.writes for other in readers[name]]
        return sorted({*producers, *users} - {at}, key=serial)

    def serial(at: int) -> int:
        return matches[at].writes[0].serial

    order = post_order(sorted(range(len(matches)), key=serial), earlier)
    places = {at: place for place, at in enumerate(order)}
    is_cyclic = any(places[other] > place for at, place in places.items() for other in earlier(at))
    for match in matches:
        for name in match.dispatch.writes:
            if readers[name] and (is_cyclic or _races(match.dispatch, name)):
                planner.decisions.detached.add(name)
    return [matches[at] for at in places]


def _races(dispatch: Dispatch, buffer: str) -> bool:
    """Whether a kernel reads an element of a buffer that another of its lanes writes."""
    loads = collect(Load, *dispatch.spec.results)
    own = (load for load in loads if dispatch.buffers[load.source] == buffer)
    return any(load not in dispatch.spec.stores for load in own)


def _program(planner: Planner, matches: Sequence[Match]) -> Program:
    placed = {buffer.name: buffer for buffer in planner.buffers.values()}
    read = {node.name for match in matches for node in match.reads if isinstance(node, Input)}

    def with_access(buffer: Buffer) -> Buffer:
        if buffer.is_argument and buffer.name in planner.graph.outputs:
            return replace(buffer, access="readwrite" if buffer.name in read else "write")
        return buffer

    buffers = {n: with_access(placed.get(n, each)) for n, each in planner.graph.buffers.items()}
    names = {name: name for name in buffers}
    counters = {"scratch": itertools.count(), "const": itertools.count()}
    for old in (name for match in matches for name in match.dispatch.buffers if name not in names):
        stem = "scratch" if placed[old].data is None else "const"
        names[old] = f"{stem}{next(counters[stem])}"
        buffers[names[old]] = replace(placed[old], name=names[old])
    dispatches = (
        replace(match.dispatch, buffers=tuple(names[name] for name in match.dispatch.buffers))
        for match in matches
    )
    return Program(planner.graph.name, buffers, tuple(dispatches))
