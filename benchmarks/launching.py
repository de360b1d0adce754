"""What the disk cache saves a second process, and the host's time for each launch.

python benchmarks/launching.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import xeschedule as xs
from xeschedule.runtime.devices import select_device
from xeschedule.runtime.opencl import cl
from xeschedule.runtime.session import Session

FIRST_CALL = """
import os, numpy as np, xeschedule as xs
start = sum(os.times()[:4])
for rows in {}:
    kernel = xs.compile(xs.Matmul(rows, 768, 768, bias=True, activation="gelu", accumulate=False))
    kernel(np.ones((rows, 768), "f2"), np.ones((768, 768), "f2"), np.ones(768, "f4"))
print(sum(os.times()[:4]) - start)
"""


def first_calls(rows):
    """CPU time in two new processes that share a cache, from after `import xeschedule` on."""
    with tempfile.TemporaryDirectory() as folder:
        # An installed package runs from bytecode, which a run on another cache writes here.
        bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        command = [sys.executable, "-c", FIRST_CALL.format(rows)]
        caches = ({"XESCHEDULE_CACHE": f"{folder}/{name}"} for name in ("other", "own", "own"))
        runs = (subprocess.check_output(command, env=os.environ | bytecode | x) for x in caches)
        return [float(each) for each in runs][1:]


def chain(length):
    x, w = "tensor<8x32xf16>", "tensor<32x32xf16>"
    steps = (
        f"%x{at + 1} = linalg.matmul ins(%x{at}, %w : {x}, {w}) outs(%zero : {x}) -> {x}"
        for at in range(length)
    )
    text = f"""func.func @chain(%x0: {x}, %w: {w}) -> {x} {{
        %zero = arith.constant dense<0.0> : {x}
        {" ".join(steps)}
        return %x{length} : {x}
    }}"""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "chain.mlir").write_text(text)
        return xs.compile(path)


def launch_times(length, rounds=300):
    """The calling thread's CPU time for each launch: ours, and with every argument set before."""
    kernel = chain(length)
    x, w = xs.to_device(np.ones((8, 32), "f2")), xs.to_device(np.eye(32, dtype="f2"))
    session = Session(select_device(), kernel.build.program)
    queue = cl.CommandQueue(session.context)  # The session's own records times.
    loaded = map(session.load, kernel.build.launches)
    calls = [(each.handle, each.launch.global_size, each.launch.local_size) for each in loaded]

    def ours():
        nonlocal x
        x = kernel(x, w)
        x.memory.heap.wait()

    def bare():
        for handle, grid, workgroup in calls:
            cl.enqueue_nd_range_kernel(queue, handle, grid, workgroup)
        queue.finish()

    def timed(work):
        start = time.thread_time()
        work()
        return (time.thread_time() - start) / length

    samples = []
    for _ in range(rounds):
        with session.running():
            theirs = timed(bare)
        samples.append((timed(ours), theirs))
    assert (x.numpy() == 1).all()
    return [statistics.median(each) for each in zip(*samples, strict=True)]


def main():
    print(f"measured on {select_device()}")
    checks = {}
    for rows in ([128], [1, 8, 32, 77, 128, 197]):
        first, second = first_calls(rows)
        text = f"compile and first call, M in {rows}: {first:.2f} s, then {second:.2f} s"
        checks[f"{text}: {second / first:.2f} (under 0.1)"] = second < 0.1 * first
    for length in (12, 200):
        ours, bare = launch_times(length)
        text = f"a launch of a chain of {length}: {ours * 1e6:.1f} µs, bare {bare * 1e6:.1f} µs"
        checks[f"{text}: {ours / bare:.2f} (under 2)"] = ours < 2 * bare
    for text, met in checks.items():
        print(f"{'met   ' if met else 'MISSED'} {text}")
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
