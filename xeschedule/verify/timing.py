"""Time kernels from a cold cache."""

from __future__ import annotations

import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xeschedule.runtime.devices import Device, build, context_of
from xeschedule.runtime.opencl import cl
from xeschedule.runtime.session import Loaded, Session
from xeschedule.verify.data import realistic_inputs

_FEWEST_SAMPLES, _MOST_SAMPLES = 5, 100
_QUEUED_CALLS = 20
_MOST_QUEUED = 256  # rounds in one batch of the warm-up
_CACHES_TO_READ = 4  # No cache evicts in perfect order.
_UNKNOWN_GPU_CACHE_MB = 32
# Reading leaves no dirty lines to be written back while the next kernel is timed.
_EVICT = """
kernel void evict(global uint4* junk) {
    uint4 value = junk[get_global_id(0)];
    if (!(value.x | value.y | value.z | value.w)) junk[0] = 1;
}
"""


@dataclass(frozen=True)
class Timing:
    samples: tuple[float, ...]  # in seconds

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples)


def time_kernels(
    session: Session,
    loaded: Sequence[Loaded],
    *,
    repeats: int | None = None,
    seconds: float = 0.1,
    warm_up: float = 0.05,
    seed: int = 0,
) -> list[Timing]:
    """Each kernel's time from a cold cache, on random data that replaces the buffers' contents.

    The kernels take turns, so that a drifting clock treats all alike. Each is timed `repeats`
    times, or by default for about `seconds`. The host waits only after the last launch is queued:
    a GPU that idles between launches slows down.
    """
    if not loaded:
        return []
    used = {value for each in loaded for kind, value in each.launch.args if kind == "buffer"}
    names = [n for n, each in session.program.buffers.items() if n in used and each.data is None]
    session.upload(realistic_inputs(session.program, names, seed))

    with session.running():
        evict = reader_of(session.device, flushed_bytes(session.device) // 2**20)
        first = [session.enqueue(each)[0] for each in loaded]
    one_round = max(sum(map(duration_of, first)), 1e-6)
    if repeats is None:
        repeats = min(max(int(seconds * len(loaded) / one_round), _FEWEST_SAMPLES), _MOST_SAMPLES)

    events: list[list[Any]] = [[] for _ in loaded]
    with session.running():
        # Launches speed up as the clock rises, so add up the time that they really took. One
        # batch runs while the host waits for the batch before it.
        rounds = min(math.ceil(warm_up / one_round / 8), _MOST_QUEUED)
        busy, batch = 0.0, first
        while busy < warm_up:
            previous = batch
            batch = [session.enqueue(each)[0] for _ in range(rounds) for each in loaded]
            cl.wait_for_events(previous)
            busy += max(sum(map(duration_of, previous)), len(previous) * 1e-6)
        for round_ in range(repeats):
            for turn in range(len(loaded)):
                index = (round_ + turn) % len(loaded)
                evict(session.queue)
                events[index] += session.enqueue(loaded[index])
    return [Timing(tuple(map(duration_of, each))) for each in events]


def duration_of(event: Any) -> float:
    return (event.profile.end - event.profile.start) * 1e-9


def time_in_queue(session: Session, loaded: Sequence[Loaded]) -> float:
    """By `queued_seconds`, for all of these launches together."""
    flush = reader_of(session.device, flushed_bytes(session.device) // 2**20)
    with session.running():
        return queued_seconds(
            lambda: [session.enqueue(each) for each in loaded],
            lambda: flush(session.queue),
            session.queue.finish,
        )


def queued_seconds(
    call: Callable[[], object], flush: Callable[[], object], wait: Callable[[], object]
) -> float:
    """What a call adds to a queue that flushes the cache, by the host's clock.

    One library's events cover a kernel alone, and another's the gaps around it too. This needs no
    events, so it treats both alike.
    """

    def batch(*work: Callable[[], object]) -> float:
        wait()
        start = time.perf_counter()
        for each in work * _QUEUED_CALLS:
            each()
        wait()
        return (time.perf_counter() - start) / _QUEUED_CALLS

    batch(flush, call)
    return max(
        0.0, statistics.median(batch(flush, call) - batch(flush) for _ in range(_FEWEST_SAMPLES))
    )


def flushed_bytes(device: Device) -> int:
    """So many, once read, leave nothing else in the cache."""
    assumed = _UNKNOWN_GPU_CACHE_MB if device.kind == "gpu" else 1
    reported = device.handle.global_mem_cache_size / 2**20
    megabytes = max(reported, device.target.l2_mb if device.target else assumed)
    return _CACHES_TO_READ * math.ceil(megabytes) * 2**20


@functools.lru_cache(maxsize=1)
def reader_of(device: Device, megabytes: int) -> Callable[[Any], Any]:
    """Queues a read of so much memory. It is random, or the GPU would compress it."""
    size = megabytes * 2**20
    junk = np.frombuffer(np.random.default_rng(0).bytes(size), np.uint8)
    memory = cl.Buffer(context_of(device), cl.mem_flags.COPY_HOST_PTR, hostbuf=junk)
    kernel = cl.Kernel(build(device, _EVICT), "evict")

    def evict(queue: Any) -> Any:
        kernel.set_arg(0, memory)
        return cl.enqueue_nd_range_kernel(queue, kernel, (size // 16,), None)

    return evict
