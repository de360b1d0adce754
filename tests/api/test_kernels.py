"""Device arrays, DLPack, pickles and saved folders."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from runtime_support import SMALL, build_for, chain, cpu
from support import CASES

import xeschedule as xs
from xeschedule.runtime.call import CompiledKernel
from xeschedule.runtime.resident import DeviceArray, upload
from xeschedule.runtime.usm import totals

RELEASE = CASES / "release_0221c60"
RANDOM = np.random.default_rng(0)
GATHER = """
!Table = memref<4x6xi16, strided<[1, 5], offset: 3>>
func.func @gather(%table: !Table, %ids: memref<3xi64>, %out: memref<3x6xi16, strided<[9, 1]>>) {
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                  iterator_types = ["parallel", "parallel"]}
      ins(%ids : memref<3xi64>) outs(%out : memref<3x6xi16, strided<[9, 1]>>) {
  ^bb0(%id: i64, %old: i16):
    %four = arith.constant 4 : i64
    %inside = arith.cmpi ult, %id, %four : i64
    cf.assert %inside, "no such row"
    %row = arith.index_cast %id : i64 to index
    %column = linalg.index 1 : index
    %value = memref.load %table[%row, %column] : !Table
    linalg.yield %value : i16
  }
  return
}"""


def integers(*shape, dtype=np.float16):
    return RANDOM.integers(-2, 3, shape).astype(dtype)


def on_cpu(*arrays):
    return [xs.to_device(array, cpu().kind) for array in arrays]


@pytest.fixture(scope="module")
def linear():
    return xs.compile(xs.Matmul(8, 32, 32, dtype="bf16"), SMALL, device=cpu().kind)


@pytest.fixture
def arrays():
    bf16 = ml_dtypes.bfloat16
    return integers(8, 32, dtype=bf16), integers(32, 32, dtype=bf16), integers(8, 32, dtype="f4")


def product(a, b, c):
    return a.astype("f4") @ b.astype("f4") + c


@pytest.fixture(scope="module")
def gather(tmp_path_factory):
    (path := tmp_path_factory.mktemp("gather") / "gather.mlir").write_text(GATHER)
    return xs.compile(path, device=cpu().kind)


def test_device_arrays_go_in_and_out_and_never_change(linear, arrays):
    (a, b, c), before = on_cpu(*arrays), totals["bytes_to_device"]
    once = linear(a, b, c)
    twice = linear(a, b, once)
    assert isinstance(twice, DeviceArray) and totals["bytes_to_device"] == before
    assert (twice.shape, twice.dtype, xs.to_device(twice)) == ((8, 32), np.float32, twice)
    np.testing.assert_array_equal(c, arrays[2])
    np.testing.assert_array_equal(once.numpy(), product(*arrays))
    np.testing.assert_array_equal(twice, product(*arrays[:2], product(*arrays)))

    mixed = linear(arrays[0], b, c)
    assert type(mixed) is np.ndarray and totals["bytes_to_device"] == before + arrays[0].nbytes
    np.testing.assert_array_equal(mixed, product(*arrays))
    for wrong, words in [((b, b, c), "must have shape"), ((c, b, c), "device array is float32")]:
        with pytest.raises(xs.InputError, match=words):
            linear(*wrong)
    with pytest.raises(xs.InputError, match="move it there"):
        linear(a, b, upload(arrays[2], replace(cpu(), index=9)))


@pytest.mark.parametrize(
    "array",
    [
        np.float32(3),
        np.ones((0, 3)),
        np.arange(24).reshape(4, 6).T[::-2],
        np.arange(3, dtype=">i2"),
    ],
    ids=["a scalar", "empty", "strided", "big-endian"],
)
def test_to_device_copies_any_layout(array):
    (resident,) = on_cpu(array)
    for each in (resident, copy.deepcopy(resident), pickle.loads(pickle.dumps(resident))):
        assert each.shape == array.shape and each.numpy().tolist() == array.tolist()


@pytest.mark.parametrize("value", ["text", None, [[1], []], np.ones(2, complex)])
def test_to_device_refuses_what_holds_no_real_numbers(value):
    with pytest.raises(xs.InputError):
        xs.to_device(value)


def test_any_dlpack_exporter_is_taken(linear, arrays):
    class Foreign:
        place = 1

        def __dlpack__(self, stream=None):  # as before DLPack had versions
            return arrays[2].__dlpack__()

        def __dlpack_device__(self):
            return self.place, 0

    np.testing.assert_array_equal(linear(*arrays[:2], Foreign()), product(*arrays))
    Foreign.place = 2
    with pytest.raises(xs.InputError, match="move it to the CPU"):
        xs.to_device(Foreign())


def test_torch_tensors_and_parameters_are_taken(linear, arrays):
    pytest.importorskip("torch.nn")  # Without PyTorch, `torch` is our folder of its tests.
    import torch

    a, b, c = (torch.tensor(each.astype("f4")) for each in arrays)
    weight = torch.nn.Parameter(b.T.contiguous().bfloat16().T)
    negated = torch.complex(c, -c).conj().imag
    assert negated.is_neg()
    np.testing.assert_array_equal(linear(a.bfloat16(), weight, negated), product(*arrays))
    (resident,) = on_cpu(weight)
    assert resident.dtype == ml_dtypes.bfloat16 and (resident.numpy() == arrays[1]).all()


def test_a_kernel_pickles_after_a_call_and_serves_threads(linear, arrays):
    linear(*arrays)
    twin = pickle.loads(pickle.dumps(linear))
    assert (twin.params, twin.spirv, repr(twin)) == (linear.params, linear.spirv, repr(linear))
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda n: twin(*arrays[:2], arrays[2] + n), range(40))
    for n, result in enumerate(results):
        np.testing.assert_array_equal(result, product(*arrays) + n)


def test_a_folder_of_the_first_release_loads_and_saves(tmp_path):
    x, w = integers(8, 32), integers(32, 36)
    expected = np.maximum(x.astype("f4") @ w, 0) @ np.ones((36, 10))
    kernel = xs.load(RELEASE / "build", device=cpu().kind)
    assert [each["auto_k"] for each in kernel.params] == [32, 64]
    np.testing.assert_array_equal(kernel(x, w), expected)
    np.testing.assert_array_equal(kernel(*on_cpu(x, w)).numpy(), expected)
    for path in kernel.save(tmp_path)[:-1]:
        assert path.read_bytes() == (RELEASE / "build" / path.name).read_bytes()


def test_equal_kernels_are_one_file_and_intermediates_are_shared(tmp_path):
    files = CompiledKernel(build_for(chain(8, [32] * 13))).save(tmp_path)
    manifest = json.loads(files[-1].read_text())
    assert (len(files), manifest["format"]) == (2, 1)
    assert [each["kind"] for each in manifest["kernels"]] == ["matmul"] * 12
    assert [each["access"] for each in manifest["buffers"].values()].count("scratch") == 2
    x, turn = integers(8, 32), np.roll(np.eye(32, dtype="f2"), 1, axis=1)
    result = xs.load(files[-1], device=cpu().kind)(x, *[turn] * 12)
    np.testing.assert_array_equal(result, np.roll(x, 12, axis=1))


def test_a_kernel_of_several_launches_loads_as_one(tmp_path):
    problem = xs.Matmul(8, 32, 64, accumulate=False, transpose_a=True)
    kernel = xs.compile(problem, SMALL | {"auto_copy_a": 1})
    kernel.save(tmp_path)
    loaded, a, b = xs.load(tmp_path, device=cpu().kind), integers(64, 8), integers(64, 32)
    assert len(loaded.build.launches) == 2 and loaded.params == kernel.params
    np.testing.assert_array_equal(loaded(a, b), a.T.astype("f4") @ b)


def test_format_2_has_integers_strides_and_checks(gather, tmp_path):
    manifest = json.loads(gather.save(tmp_path)[-1].read_text())
    table, status = manifest["buffers"]["arg0"], manifest["buffers"]["status"]
    assert (manifest["format"], table["strides"], table["offset"]) == (2, [1, 5], 3)
    assert (table["dtype"], status["access"]) == ("i16", "status")
    gather.save(tmp_path)  # It replaces its own.

    rows, ids = np.arange(24, dtype="i2").reshape(4, 6), np.array([3, 0, 3])
    as_gpu = replace(cpu(), kind="gpu")  # whose calls do not wait
    for kernel, place in [
        (pickle.loads(pickle.dumps(gather)), np.asarray),
        (xs.load(tmp_path), lambda array: upload(array, cpu())),
        (xs.load(tmp_path), lambda array: upload(array, as_gpu)),
    ]:
        with pytest.raises(xs.InputError, match=r"run-time check failed.*no such row"):
            kernel(place(rows), place(ids + 1))
        np.testing.assert_array_equal(kernel(place(rows), place(ids)), rows[ids])


def test_integers_are_converted_only_if_they_keep_their_values(gather):
    rows = np.full((4, 6), 7)
    assert (gather(rows, [0.0, 1.0, 2.0]) == 7).all()
    assert (gather(np.full((4, 6), 65535, "u2"), [0, 1, 2]) == -1).all()  # The bits are only moved.
    for table, ids in [(rows << 20, [0, 1, 2]), (rows, [0.5, 1, 2]), (rows, [np.nan, 1, 2])]:
        with pytest.raises(xs.InputError, match="cannot hold"):
            gather(table, ids)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m, _: m.update(format=3), "upgrade xeschedule"),
        (lambda m, _: m.pop("kernels"), "it lacks 'kernels'"),
        (lambda m, _: m["buffers"]["arg0"].update(dtype="f8"), "'f8' is unknown"),
        (lambda m, _: m["buffers"]["arg0"].update(shape=[8, -1]), "-1 is no integer"),
        (lambda m, _: m["buffers"]["arg1"].update(padded_shape=[32, 8]), "padding of arg1"),
        (lambda m, _: m["buffers"]["ones36"].update(shape=[4]), "144 bytes, not 16"),
        (lambda m, _: m["buffers"].pop("scratch0"), "'scratch0' is unknown"),
        (lambda m, _: m["kernels"][0].update(spirv="../k.spv"), "no file of its folder"),
        (lambda _, folder: (folder / "const0.raw").unlink(), "there is no file"),
        (lambda _, folder: (folder / "const0.raw").write_bytes(b""), "was changed after"),
    ],
)
def test_a_damaged_folder_is_refused(tmp_path, change, words):
    xs.load(RELEASE / "build").save(folder := tmp_path / "build")
    manifest = json.loads((folder / "launch.json").read_text())
    change(manifest, folder)
    (folder / "launch.json").write_text(json.dumps(manifest))
    with pytest.raises(xs.InputError, match=words):
        xs.load(folder)


def test_load_refuses_what_is_no_build(tmp_path):
    (tmp_path / "launch.json").write_text("{")
    for place in (tmp_path, tmp_path / "absent", RELEASE / "two_layers.mlir", 3):
        with pytest.raises(xs.InputError):
            xs.load(place)
