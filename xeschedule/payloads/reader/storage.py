"""Which values go through memory.

A kernel computes one sum and stores one value. So each sum should leave exactly one value behind,
from which later kernels recompute any other that they need. Only where no one value will do,
as when both `y` and `relu(y)` are returned, is a sum computed twice.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence

from xeschedule.payloads.problem import ITEM_BYTES
from xeschedule.payloads.reader.graph import Node, Ref, post_order
from xeschedule.payloads.reader.layout import is_identity
from xeschedule.payloads.reader.refusal import blaming


def stored_nodes(outputs: Sequence[Ref]) -> list[Node]:
    """The computed nodes that kernels may load, in the function's order."""
    stored = {each.node for each in outputs if is_identity(each.layout) and each.node.host}
    needed_elsewhere: dict[Node, set[Node]] = defaultdict(set)  # by their hosts
    for node in post_order(
        (each.node for each in outputs), lambda node: (each.node for each in node.operands)
    ):
        for position, operand in enumerate(node.operands):
            if (host := operand.node.host) is None:
                continue
            if node.op == "sum" and position < 2:
                stored.add(operand.node)
            elif not _fused(node, operand):
                needed_elsewhere[host.node].add(operand.node)
    for nodes in needed_elsewhere.values():
        stored |= _bottleneck(nodes, stored)
    return sorted(stored, key=lambda node: node.order)


def _fused(node: Node, operand: Ref) -> bool:
    with blaming(node.at):
        return node.op != "sum" and node.host is not None and operand.host == node.host


def _bottleneck(nodes: Collection[Node], stored: Collection[Node]) -> set[Node]:
    """One more node to store, if need be, so that `nodes` can be had without their host."""

    def below(node: Node) -> list[Node]:
        return [] if node in stored else [x.node for x in node.operands if _fused(node, x)]

    unserved: set[Node] = set()
    for node in post_order(nodes, below):
        if node not in stored and (node.op == "sum" or unserved.intersection(below(node))):
            unserved.add(node)
    frontier = {node.order: node for node in nodes if node in unserved}
    latest = sorted(-order for order in frontier)
    while latest:
        node = frontier.pop(-heapq.heappop(latest))
        if not frontier and node.dtype in ITEM_BYTES and node.op != "arith.extf":
            return {node}
        for each in unserved.intersection(below(node)):
            if each.order not in frontier:
                frontier[each.order] = each
                heapq.heappush(latest, -each.order)
    return set()
