"""Helpers for the runtime's tests."""

import functools
import itertools

import numpy as np
from graphs import matmul
from support import missing

from xeschedule.codegen.compiler import build_program
from xeschedule.driver.configure import choose_for_program
from xeschedule.driver.loading import load_payload
from xeschedule.errors import MissingToolError
from xeschedule.kinds.registry import KINDS
from xeschedule.params.request import Request
from xeschedule.payloads.graph import Graph
from xeschedule.payloads.partition import partition
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import numpy_type
from xeschedule.runtime.devices import select_device
from xeschedule.targets import DEFAULT_TARGET
from xeschedule.verify.reference.spec import expected, whole

# Small subgroup tiles make short kernels, which link quickly.
SMALL = {"auto_wg_d0": 32, "auto_wg_d1": 32, "auto_sg_d0": 16, "auto_sg_d1": 16, "auto_k": 16}
SMALL_FLAGS = [word for key, value in SMALL.items() for word in ("--set", f"{key}={value}")]


def cpu():
    try:
        return select_device("cpu")
    except MissingToolError as error:
        return missing(str(error))


def build_of(payload, **params):
    return build_for(payload.program, **params)


def build_for(program, **params):
    request = Request.of(SMALL | params)
    chosen = choose_for_program(program, DEFAULT_TARGET, request)
    return build_program(program, chosen, DEFAULT_TARGET)


@functools.cache
def compiled(source, **params):
    payload = load_payload(source)
    return payload, build_of(payload, **params)


def chain(rows, widths):
    """A program of matmuls, one after another."""
    graph = Graph("chain")
    node = graph.argument(Buffer("arg0", (rows, widths[0]), "f16"))
    for at, shape in enumerate(itertools.pairwise(widths), 1):
        node = matmul(node, graph.argument(Buffer(f"arg{at}", shape, "f16")))
    graph.result(Buffer("result0", node.shape, "f16"), node)
    return partition(graph, KINDS)


def expected_of(problem, inputs):
    """The reference's bounds on the whole result of a problem."""
    program = load_payload(problem).program
    (dispatch,), memories = program.dispatches, []
    for buffer in map(program.buffers.get, dispatch.buffers):
        memory = np.zeros(buffer.allocated_shape, numpy_type(buffer.dtype))
        memory[..., : buffer.shape[-1]] = inputs.get(buffer.name, 0)
        memories.append(memory.ravel())
    return expected(dispatch.spec, memories, whole(dispatch.spec))[0]
