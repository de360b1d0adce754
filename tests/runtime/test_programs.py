"""Built binaries in the disk cache."""

import subprocess
import sys
from dataclasses import replace

import no_card
import numpy as np
import pytest
from runtime_support import SMALL, cpu

from xeschedule import cache
from xeschedule.errors import CompileError
from xeschedule.runtime import programs
from xeschedule.runtime.opencl import cl
from xeschedule.runtime.programs import Code, build_kernel, build_kernels
from xeschedule.runtime.usm import heap_of

CALL = f"""
import sys, numpy as np, xeschedule as xs
from xeschedule import cache
kernel = xs.compile(xs.Matmul(8, 32, 32, accumulate=False), {SMALL}, device="cpu")
result = kernel(np.ones((8, 32), "f2"), np.ones((32, 32), "f2"))
print(result.min(), cache.misses["spirv"], cache.misses["device"], "mlir.ir" in sys.modules)
"""
ON_THE_DRIVER = """
import os, xeschedule as xs
from xeschedule import cache
from xeschedule.runtime.devices import select_device
from xeschedule.runtime.launcher import Launcher
from xeschedule.runtime.opencl import cl
from xeschedule.runtime.sizes import Sizes
from xeschedule.runtime.usm import heap_of
heap, launches = heap_of(select_device("gpu")), xs.compile(xs.Matmul(64, 64, 64)).build.launches
launchers = [Launcher(heap, launches, Sizes([])) for _ in range(2)]
memory = {name: heap.allocate(64 * 64 * 4, shared=name != "a") for name in "abc"}
# With no card, the driver waits for ever on whatever it submits. So stop short of that.
launchers[1]._set_pointers({name: each.address for name, each in memory.items()})
print(cache.misses["device"], heap.find(memory["b"].address + 100)[1], flush=True)
os._exit(0)
"""


def storing(number):
    return Code("store", f"kernel void store(global int* out) {{ *out = {number}; }}")


def stored_by(program):
    heap, kernel = heap_of(cpu()), cl.Kernel(program, "store")
    memory = heap.allocate(4)
    heap.set_pointer(kernel.int_ptr, 0, memory.address)
    cl.enqueue_nd_range_kernel(heap.queue, kernel, (1,), None)
    return heap.download(memory.address, (), np.dtype("i4"))


def builds(*codes, device=None):
    before = cache.misses["device"]
    build_kernels(device or cpu(), codes)
    return cache.misses["device"] - before


def test_a_second_process_builds_nothing_and_loads_no_mlir(empty_cache):
    cpu()
    lines = [subprocess.check_output([sys.executable, "-c", CALL], text=True) for _ in range(2)]
    assert lines == ["32.0 1 1 True\n", "32.0 0 0 False\n"]


def test_the_key_covers_the_code_the_driver_and_its_settings(monkeypatch):
    assert [builds(storing(1), storing(1)), builds(storing(1)), builds(storing(2))] == [1, 0, 1]
    assert builds(storing(1), device=replace(cpu(), driver_version="newer")) == 1
    monkeypatch.setenv("CL_CONFIG_CPU_STREAMING_ALWAYS", "False")
    assert builds(storing(1)) == 1


def test_a_binary_that_is_damaged_or_refused_is_rebuilt(empty_cache):
    builds(storing(3))
    (entry,) = cache.entries()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert builds(storing(3)) == 1
    cache.write(entry.stem, b"no binary")
    assert [builds(storing(3)), builds(storing(3))] == [1, 0]
    assert stored_by(build_kernel(cpu(), storing(3))) == 3


def test_many_kernels_are_built_by_workers(monkeypatch):
    monkeypatch.setattr(programs, "cores", lambda: 2)
    monkeypatch.setattr(programs, "_build", None)  # Not in this process.
    codes, seen = [storing(number) for number in range(6)], []
    built = build_kernels(cpu(), codes, lambda *counts: seen.append(counts))
    assert [stored_by(built[code]) for code in codes] == list(range(6))
    assert seen == [(done, 6) for done in range(7)]
    with pytest.raises(CompileError, match="undeclared identifier 'typo0'"):
        build_kernels(cpu(), [storing(f"typo{number}") for number in range(6)])


def test_intels_driver_reloads_its_binary_and_takes_our_pointers(tmp_path, empty_cache):
    done = no_card.run(tmp_path, "-c", ON_THE_DRIVER)
    assert done.stdout == "1 100\n", done.stderr
