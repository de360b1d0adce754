"""The back end that `torch.compile` calls, and its totals."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func

from xeschedule import cache
from xeschedule.codegen.compiler import SECTION
from xeschedule.errors import InputError, UnsupportedError, unknown
from xeschedule.params.request import Request
from xeschedule.payloads.problem import check_precision
from xeschedule.payloads.torch.segments import split
from xeschedule.payloads.torch.table import decompositions
from xeschedule.runtime.devices import select_device
from xeschedule.runtime.usm import totals
from xeschedule.targets import get_target
from xeschedule.torch.calls import CompiledSegment

OPTIONS = {"params": None, "fallback": True, "device": None, "target": None, "precision": None}

_fallbacks: list[str] = []


@dataclass(frozen=True)
class Stats:
    """Totals for this process."""

    kernels_built: int  # that the disk cache lacked
    launches: int
    bytes_to_device: int  # copied in; what lies in the device's memory already does not count
    fallbacks: list[str]  # each op that was left to PyTorch, with the reason


def stats() -> Stats:
    return Stats(
        cache.misses[SECTION], totals["launches"], totals["bytes_to_device"], [*_fallbacks]
    )


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """PyTorch traces the ATen graph, and that of the gradients if the call needs them.

    It also takes care of arguments that alias each other, and of outputs that alias arguments.
    """
    if mode is not None:
        raise InputError(f"mode={mode!r} is a setting of Inductor's; leave it out")
    for name in options or {}:
        if name not in OPTIONS:
            raise unknown("option", name, OPTIONS)
    chosen: dict[str, Any] = {**OPTIONS, **(options or {})}
    if not isinstance(chosen["fallback"], bool):
        raise InputError(f"the option fallback must be True or False, not {chosen['fallback']!r}")
    request, target = Request.of(chosen["params"]), get_target(chosen["target"])
    device = select_device(chosen["device"], target)
    check_precision(chosen["precision"])
    runner = functools.partial(CompiledSegment, request, target, device, chosen["precision"])

    def compile_graph(graph: fx.GraphModule, _: object) -> Callable[..., Any]:
        host, reasons = split(graph, runner)
        _report([f"{op}: {reason}" for op, reason in reasons.items()], chosen["fallback"])
        return make_boxed_func(host.forward)

    _fix_head_sizes(module)
    return aot_autograd(
        fw_compiler=compile_graph,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, example_inputs)


def _fix_head_sizes(module: fx.GraphModule) -> None:
    """A kernel is written for one. Reading a size makes PyTorch compile again if it changes."""
    attention = torch.nn.functional.scaled_dot_product_attention
    for node in module.graph.find_nodes(op="call_function", target=attention):
        named = (node.kwargs.get(name) for name in ("query", "key", "value"))
        for operand in (*node.args[:3], *filter(None, named)):
            int(operand.meta["example_value"].shape[-1])


def _report(fallbacks: Sequence[str], are_allowed: bool) -> None:
    if fallbacks and not are_allowed:
        advice = 'to run these ops in PyTorch, leave out the option "fallback": False'
        raise UnsupportedError("\n".join([*fallbacks, advice]))
    for line in fallbacks:
        if line not in _fallbacks:
            _fallbacks.append(line)
            logging.getLogger("xeschedule").warning("xeschedule leaves to PyTorch %s", line)
