"""What a device can do at best: its bandwidth, its rate of DPAS, and the time of a launch."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

from xeschedule.codegen.build import LARGE_REGISTER_FILE
from xeschedule.runtime.devices import Device, context_of
from xeschedule.runtime.opencl import cl
from xeschedule.runtime.programs import Code, build_kernel, kernel_of
from xeschedule.targets import DPAS_K, DPAS_M, DPAS_N, LANES
from xeschedule.verify.timing import duration_of, reader_of

CHAINS, REPEATS = 8, 20
# Independent sums keep the engines full. The data is random, since zeros draw less power.
SOURCE = f"""
__attribute__((intel_reqd_sub_group_size({LANES})))
kernel void multiply(global int8* data, int rounds) {{
    int8 b = data[get_global_id(0)];
    short8 a = convert_short8(b);
    float8 sums[{CHAINS}];
    for (int i = 0; i < {CHAINS}; i++) sums[i] = i;
    for (int round = 0; round < rounds; round++) {{
        #pragma unroll
        for (int i = 0; i < {CHAINS}; i++)
            sums[i] = intel_sub_group_f16_f16_matrix_mad_k16(a, b, sums[i]);
    }}
    for (int i = 1; i < {CHAINS}; i++) sums[0] += sums[i];
    data[get_global_id(0)] = as_int8(sums[0]) & 0x3BFF3BFF;
}}
"""


def probe(device: Device) -> dict[str, float]:
    """By the device's own clock. The CPU device gets far less work, for its DPAS is software."""
    megabytes, subgroups, rounds = (512, 5120, 2048) if device.kind == "gpu" else (1, 16, 4)
    context = context_of(device)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    program = build_kernel(device, Code("multiply", SOURCE, LARGE_REGISTER_FILE))
    kernel, read = kernel_of(program, "multiply", 2), reader_of(device, megabytes)
    values = np.random.default_rng(0).normal(size=(subgroups * LANES, 16)).astype(np.float16)
    data = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)

    def multiply(count: int, steps: int) -> Any:
        kernel.set_args(data, np.int32(steps))
        return cl.enqueue_nd_range_kernel(queue, kernel, (count * LANES,), (min(count, 8) * LANES,))

    def seconds(enqueue: Callable[[], Any]) -> float:
        events = [enqueue() for _ in range(2 * REPEATS)]  # The first half warms the device up.
        queue.finish()
        return statistics.median(map(duration_of, events[REPEATS:]))

    flops = subgroups * rounds * CHAINS * 2 * DPAS_M * DPAS_N * DPAS_K
    return {
        "gbps": megabytes * 2**20 / seconds(lambda: read(queue)) / 1e9,
        "tflops": flops / seconds(lambda: multiply(subgroups, rounds)) / 1e12,
        "launch_seconds": seconds(lambda: multiply(1, 0)),
    }
