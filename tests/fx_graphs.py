"""Run a PyTorch function through the front end, with NumPy in place of the kernels."""

import numpy as np
import torch
from graphs import KINDS
from programs import simulate
from torch._functorch.aot_autograd import aot_function, make_boxed_func

from xeschedule.payloads.partition import partition
from xeschedule.payloads.torch.segments import split
from xeschedule.payloads.torch.sizes import symbols_for
from xeschedule.payloads.torch.table import decompositions
from xeschedule.program.dtypes import numpy_type

DECOMPOSITIONS = decompositions()


def traced(function, runner, seen, dynamic=False):
    """`seen` gains each op of the graph, with the reason if it is left to PyTorch."""

    def compiler(module, _):
        host, reasons = split(module, runner)
        seen.update({str(node.target): None for node in module.graph.nodes} | reasons)
        return make_boxed_func(host)

    return aot_function(
        function,
        compiler,
        decompositions=DECOMPOSITIONS,
        keep_inference_input_mutations=True,
        dynamic=dynamic,
    )


def simulated(segment):
    def run(values, *tensors):
        symbols = symbols_for(values)
        graph, orders = segment.read(symbols)
        arrays = {f"arg{n}": _array(x, graph.buffers[f"arg{n}"]) for n, x in enumerate(tensors)}
        sizes = {symbols[name]: value for name, value in values.items()}
        found = simulate(partition(graph, KINDS), arrays, sizes)
        if "status" in found and found["status"][0]:
            raise IndexError(graph.buffers["status"].messages[found["status"][0] - 1])
        for n, tensor in enumerate(tensors):
            if f"arg{n}" in found:
                tensor.copy_(_tensor(found[f"arg{n}"], tensor.dtype))
        return [
            _tensor(found[f"result{n}"], node.meta["val"].dtype).permute(np.argsort(order).tolist())
            for n, (node, order) in enumerate(zip(segment.outputs, orders, strict=True))
        ]

    return run


def _array(tensor, buffer):
    raw = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.flatten()).view(torch.uint8)
    return raw.numpy().view(numpy_type(buffer.dtype)).reshape(tensor.shape)


def _tensor(array, dtype):
    return torch.frombuffer(bytearray(array.tobytes()), dtype=dtype).reshape(array.shape)
