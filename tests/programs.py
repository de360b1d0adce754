"""Run a program: on the CPU device, or far sooner from its specs in NumPy."""

import numpy as np
from support import missing

from xeschedule.errors import MissingToolError
from xeschedule.program.dtypes import numpy_type
from xeschedule.program.evaluate import evaluate
from xeschedule.program.indices import as_expr, dot


class AnyKind:
    """Takes whatever is left, for tests that build no kernel."""

    def match(self, root, planner):
        return planner.match("any", planner.nest(root).simplified())


def run_kernels(program, arrays, params=None):
    """Compile, and run on the CPU. Gives the outputs by name."""
    from xeschedule.codegen.compiler import build_program
    from xeschedule.driver.configure import choose_for_program
    from xeschedule.params.request import Request
    from xeschedule.runtime.devices import select_device
    from xeschedule.runtime.session import Session
    from xeschedule.targets import DEFAULT_TARGET

    chosen = choose_for_program(program, DEFAULT_TARGET, Request(params or {}))
    build = build_program(program, chosen, DEFAULT_TARGET)
    try:
        session = Session(select_device("cpu"), build.program)
    except MissingToolError as error:
        missing(str(error))
    session.upload(arrays)
    for launch in build.launches:
        session.launch(session.load(launch))
    return session.download(program.outputs)


def simulate(program, arrays, sizes=None):
    """What the specs say that the kernels give. Reading outside a buffer is an IndexError."""
    buffers = {name: buffer.bind(sizes or {}) for name, buffer in program.buffers.items()}
    memory = {}
    for name, buffer in buffers.items():
        memory[name] = np.zeros(
            np.prod(buffer.allocated_shape, dtype=int), numpy_type(buffer.dtype)
        )
        if (data := arrays.get(name, buffer.data)) is not None:
            memory[name][_addresses(buffer)] = np.reshape(data, buffer.caller_shape)
    for dispatch in program.dispatches:
        values = [as_expr(size) for size in dispatch.sizes]
        known = {symbol: as_expr(value) for symbol, value in (sizes or {}).items()}
        spec = dispatch.spec.with_sizes(dict(zip(dispatch.spec.symbols, values, strict=True)))
        _simulate(spec.with_sizes(known), [memory[name] for name in dispatch.buffers])
    written = [name for name, each in buffers.items() if each.access not in ("read", "scratch")]
    return {name: memory[name][_addresses(buffers[name])] for name in written}


def _addresses(buffer):
    if buffer.strides is not None:
        grid = np.indices(buffer.shape)
        return buffer.offset + sum(x * step for x, step in zip(grid, buffer.strides, strict=True))
    shape = buffer.allocated_shape
    whole = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    return whole[tuple(map(slice, buffer.shape))].reshape(buffer.caller_shape)


def _simulate(spec, memories):
    def read(position):
        view = spec.views[position]
        steps = zip(np.indices(view.shape, sparse=True), view.strides, strict=True)
        return np.asarray(memories[position][view.offset + sum(x * step for x, step in steps)])

    results = [evaluate(result, spec.axes, read) for result in spec.results]
    for store, result in zip(spec.stores, results, strict=True):
        view = spec.views[store.source]
        address = as_expr(view.offset + dot(store.indices, view.strides))
        memories[store.source][evaluate(address, spec.axes, read)] = result
