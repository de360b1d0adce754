"""Whole programs on pooled memory: symbols, addresses, reuse and run-time checks."""

import gc

import numpy as np
import pytest
from runtime_support import build_for, chain, cpu

from xeschedule.codegen.executable import Executable
from xeschedule.errors import InputError
from xeschedule.program.indices import Symbol
from xeschedule.runtime import usm
from xeschedule.runtime.resident import upload
from xeschedule.runtime.runner import Runner

ROWS = Symbol("rows", 1, 4096)
RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def dirty_memory():
    """Every allocation starts as NaN, as a reused one may."""
    allocate = usm.Heap.allocate

    def dirty(heap, size, shared=True):
        memory = allocate(heap, size, shared)
        junk = np.full(memory.size, 0xFF, np.uint8)
        heap.copy(memory.address, junk.ctypes.data, junk.size, wait=True)
        return memory

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(usm.Heap, "allocate", dirty)
        yield


def integers(*shape):
    return RANDOM.integers(-2, 3, shape).astype(np.float16)


def shuffle(rows, columns):
    """A matrix whose products stay small, however many follow each other."""
    matrix = np.zeros((rows, columns), np.float16)
    matrix[RANDOM.integers(rows, size=columns), range(columns)] = RANDOM.choice([-1, 1], columns)
    return matrix


def intermediates(build):
    buffers = Executable.of(build).program.buffers.values()
    return [each for each in buffers if each.access == "scratch"]


def test_a_chain_of_12_takes_two_intermediates_and_waits_once(monkeypatch):
    build = build_for(chain(8, [32] * 13))
    assert len(intermediates(build)) == 2
    runner, x = Runner(cpu(), build), integers(8, 32)
    weights = [shuffle(32, 32) for _ in range(12)]
    arguments = {f"arg{at}": upload(array, cpu()) for at, array in enumerate([x, *weights])}
    before, waits, wait = usm.totals.copy(), [], runner.heap.wait
    monkeypatch.setattr(runner.heap, "wait", lambda: waits.append(wait()))
    result = runner(arguments)["result0"]
    assert (usm.totals - before, len(waits)) == ({"launches": 12}, 1)
    np.testing.assert_array_equal(result.numpy(), np.linalg.multi_dot([x, *weights]))


def test_reuse_keeps_padding_zero_at_every_size():
    widths = [36, 36, 40, 36, 36]
    build = build_for(chain(ROWS, widths))
    assert sorted(bool(each.padded_shape) for each in intermediates(build)) == [False, True]
    runner, weights = Runner(cpu(), build), list(map(shuffle, widths, widths[1:]))
    for rows in (33, 1, 7, 33):
        arrays = [integers(rows, 36), *weights]
        for place in (np.asarray, lambda array: upload(array, cpu())):
            given = {f"arg{at}": place(array) for at, array in enumerate(arrays)}
            result = runner(given, {ROWS: rows})["result0"].numpy()
            np.testing.assert_array_equal(result, np.linalg.multi_dot(arrays))
    for sizes, words in [({}, "rows is missing"), ({ROWS: 0}, "from 1 to 4096, not 0")]:
        with pytest.raises(InputError, match=words):
            runner(given, sizes)
    with pytest.raises(InputError, match=r"arg0 must be f16 of shape \(2, 36\)"):
        runner(given | {"arg0": arrays[0]}, {ROWS: 2})


@pytest.mark.parametrize("skew", [0, 1], ids=["aligned", "not aligned"])
def test_addresses_are_read_and_written_in_place(skew):
    runner = Runner(cpu(), build_for(chain(8, [32, 32])))
    whole = upload(integers(2048), cpu()).shared()
    x, w, y = (whole[start + skew :][:size] for start, size in [(0, 256), (256, 1024), (1280, 256)])
    addresses = {"arg0": x.ctypes.data, "arg1": w.ctypes.data, "result0": y.ctypes.data}
    for _ in range(2):
        w *= -1
        before = usm.totals["bytes_to_device"]
        assert runner(addresses) == {} and usm.totals["bytes_to_device"] == before
        np.testing.assert_array_equal(y.reshape(8, 32), x.reshape(8, 32) @ w.reshape(32, 32))


def test_shared_memory_is_found_while_it_lives_and_then_reused():
    heap = usm.heap_of(cpu())
    view = upload(integers(333), cpu()).shared()[100:]
    gc.collect()
    memory, offset = heap.find(address := view.ctypes.data)
    assert (memory.address + 200, offset) == (address, 200)
    assert heap.find(np.ones(8).ctypes.data) is heap.find(0) is None
    del memory, view
    assert heap.find(address) is None
    assert heap.allocate(666).address == address - 200


def test_the_pool_is_bounded_and_kernels_outlive_its_memory(monkeypatch):
    runner = Runner(cpu(), build_for(chain(8, [32] * 3)))
    monkeypatch.setattr(usm, "POOL_BYTES", 0)
    for _ in range(3):
        arrays = [integers(8, 32), shuffle(32, 32), shuffle(32, 32)]
        result = runner({f"arg{at}": x for at, x in enumerate(arrays)})["result0"].numpy()
        np.testing.assert_array_equal(result, np.linalg.multi_dot(arrays))
        assert not any(runner.heap._pool.values())
    with pytest.raises(InputError, match="for one buffer"):
        runner.heap.allocate(2**50)
