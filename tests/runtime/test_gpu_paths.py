"""What the runtime does only for a GPU, with the CPU device standing in for the card."""

from dataclasses import replace

import numpy as np
import pytest
from runtime_support import compiled, cpu

from xeschedule.errors import InputError
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.program.buffers import Buffer
from xeschedule.runtime import memory
from xeschedule.runtime.opencl import cl
from xeschedule.runtime.session import Session
from xeschedule.verify import timing


def test_padding_and_intermediate_buffers_are_zeroed_in_dirty_memory(monkeypatch):
    gpu, allocate = replace(cpu(), kind="gpu"), cl.Buffer

    def dirty(context, flags, size):
        junk = np.full(size, 0xFF, np.uint8)
        return allocate(context, flags | cl.mem_flags.COPY_HOST_PTR, hostbuf=junk)

    monkeypatch.setattr(cl, "Buffer", dirty)
    buffers = [
        Buffer("padded", (3, 5), "f16", "write", padded_shape=(3, 32)),
        Buffer("between", (3, 32), "f32", "scratch"),
        Buffer("plain", (3, 32), "f16", "read"),
    ]
    program = replace(program_of(Matmul(32, 32, 32)), buffers={b.name: b for b in buffers})
    session = Session(gpu, program)
    for name, byte in [("padded", 0), ("between", 0), ("plain", 0xFF)]:
        with session.mapped(name) as array:
            assert set(array.tobytes()) == {byte}


def test_the_host_must_hold_all_of_a_gpus_buffers_at_once(monkeypatch):
    gpu, buffers = replace(cpu(), kind="gpu"), program_of(Matmul(64, 64, 64)).buffers.values()
    total = sum(each.allocated_bytes for each in buffers)
    monkeypatch.setattr(memory, "free_host_memory", lambda: total)
    memory.require_device_memory(gpu, buffers)
    monkeypatch.setattr(memory, "free_host_memory", lambda: total - 1)
    with pytest.raises(InputError, match="is free"):
        memory.require_device_memory(gpu, buffers)


@pytest.mark.parametrize("cold", [1e-5, 0.02], ids=["a short kernel", "a slow first launch"])
def test_the_warm_up_lasts_50_ms(monkeypatch, cold):
    payload, build = compiled(Matmul(8, 10, 36, accumulate=False, activation="relu"))
    session, launches = Session(cpu(), payload.program), []
    loaded = session.load(build.kernels[0])

    def enqueue(kernel):
        """Each event is its own duration."""
        launches.append(1e-5 if launches else cold)
        return launches[-1:]

    monkeypatch.setattr(session, "enqueue", enqueue)
    monkeypatch.setattr(timing, "duration_of", float)
    monkeypatch.setattr(timing, "reader_of", lambda *_: lambda queue: None)
    monkeypatch.setattr(cl, "wait_for_events", lambda events: None)
    timing.time_kernels(session, [loaded], repeats=1)
    assert 0.05 <= sum(launches[:-1]) < 0.06
