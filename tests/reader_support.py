"""Write small modules, and run the programs that are read from them."""

import numpy as np
from support import missing

from xeschedule.errors import MissingToolError
from xeschedule.program.dtypes import NUMPY_TYPES
from xeschedule.driver.loading import payload_from_text
from xeschedule.program.folding import evaluate, rounded


def read(text, function=None):
    return payload_from_text(text.encode(), "m.mlir", function).program


def integers(program, seed=0):
    """Small whole numbers for every argument that is read, so that sums are exact."""
    random = np.random.default_rng(seed)
    return {
        name: random.integers(-2, 3, each.declared_shape or each.shape).astype(np.float64)
        for name, each in program.buffers.items()
        if each.is_argument and each.access != "write"
    }


def written(program):
    return [name for name, each in program.buffers.items() if "write" in each.access]


def run_kernels(program, arrays):
    """Compile with the default parameters, and run on the CPU."""
    from xeschedule.codegen.compiler import build_program
    from xeschedule.driver.configure import choose_for_program
    from xeschedule.params.request import Request
    from xeschedule.runtime.devices import select_device
    from xeschedule.runtime.session import Session
    from xeschedule.targets import DEFAULT_TARGET

    try:
        session = Session(select_device("cpu"), program)
    except MissingToolError as error:
        missing(str(error))
    params = choose_for_program(program, DEFAULT_TARGET, Request.of(None))
    session.upload(arrays)
    for kernel in build_program(program, params, DEFAULT_TARGET).kernels:
        session.launch(session.load(kernel))
    return {name: x.astype(np.float64) for name, x in session.download(written(program)).items()}


def simulate(program, arrays):
    """What the kernels would give, far sooner. Like them, it computes over the padding too."""
    memory = {}
    for name, buffer in program.buffers.items():
        memory[name] = np.zeros(buffer.allocated_shape, NUMPY_TYPES[buffer.dtype])
        data = arrays.get(name, buffer.data)
        _corner(memory[name], buffer)[...] = np.nan if data is None else data.reshape(buffer.shape)
    for layer in program.layers:
        _simulate_layer(program, layer, memory)
    results = {}
    for name in written(program):
        buffer = program.buffers[name]
        shape = buffer.shape if buffer.declared_shape is None else buffer.declared_shape
        results[name] = _corner(memory[name], buffer).reshape(shape).astype(np.float64)
    return results


def _corner(array, buffer):
    return array[..., : buffer.shape[-1]] if buffer.padded_shape else array


def _simulate_layer(program, layer, memory):
    sizes = dict.fromkeys("bmnk", 1)
    for view in layer.views:
        for axis, size in zip(view.axes, program.shape_of(layer, view), strict=True):
            sizes[axis] = max(sizes[axis], size)

    def load(view, axes):
        """Zeros beyond its edges, and a dimension for each of `axes`."""
        array = memory[view.buffer].reshape(program.shape_of(layer, view))
        whole = np.zeros([sizes[axis] for axis in view.axes], array.dtype)
        whole[tuple(map(slice, array.shape))] = array
        whole = whole.transpose(np.argsort([axes.index(axis) for axis in view.axes]))
        return whole.reshape([sizes[axis] if axis in view.axes else 1 for axis in axes])

    total = load(layer.a, "bmk").astype(np.float64) @ load(layer.b, "bkn").astype(np.float64)
    values = [rounded(total + (load(layer.init, "bmn") if layer.init else 0), "f32")]
    for step in layer.epilogue[1:]:
        if step.op == "input":
            values.append(load(layer.inputs[step.value], "bmn"))
            assert values[-1].dtype == NUMPY_TYPES[step.dtype]
        elif step.op == "constant":
            values.append(rounded(np.array([step.value]), step.dtype))
        else:
            operands = [values[index] for index in step.operands]
            values.append(evaluate(step.op, step.dtype, operands, step.value))
    out = memory[layer.out.buffer].reshape(-1, *program.shape_of(layer, layer.out)[-2:])
    assert values[-1].dtype == out.dtype
    out[...] = values[-1][tuple(map(slice, out.shape))]


def assert_matches_recording(run, program, path):
    """PyTorch rounds an activation once where its export rounds each step, hence the slack."""
    recorded = dict(np.load(path.with_suffix(".npz")))
    results = run(program, {name: x for name, x in recorded.items() if name.startswith("arg")})
    assert sorted(results) == [name for name in sorted(recorded) if name.startswith("result")]
    ulp = 2**-7 if program.layers[0].problem.dtype == "bf16" else 2**-10
    for name, result in results.items():
        scale = np.abs(recorded[name]).mean()
        np.testing.assert_allclose(result, recorded[name], rtol=3 * ulp, atol=4 * ulp * scale)
