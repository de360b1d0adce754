"""Users' arrays: matching them to buffers, and reading and writing .npz files."""

from __future__ import annotations

import functools
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xeschedule.errors import InputError, unknown
from xeschedule.outputs import writing
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import FLOATS, Array, numpy_type
from xeschedule.program.expr import walk
from xeschedule.program.loops import Load
from xeschedule.program.ops import is_op
from xeschedule.program.program import Program
from xeschedule.program.shapes import static, static_shape
from xeschedule.runtime.dlpack import from_dlpack
from xeschedule.runtime.resident import DeviceArray

Notify = Callable[[str], None]


def caller_shape(buffer: Buffer) -> tuple[int, ...]:
    return static_shape(buffer.caller_shape)


def outputs_of(program: Program) -> list[str]:
    return program.outputs


def unpadded(buffer: Buffer, memory: Array) -> Array:
    """The elements of a buffer, in its shape, as a view of all that it allocates."""
    if buffer.strides is not None:
        steps = [stride * memory.itemsize for stride in static_shape(buffer.strides)]
        start = static(buffer.offset) * memory.itemsize
        return np.ndarray(static_shape(buffer.shape), memory.dtype, memory.view("u1"), start, steps)
    return memory[..., : buffer.shape[-1]] if buffer.padded_shape else memory


def check_status(buffer: Buffer, contents: Array) -> None:
    if code := int(contents.flat[0]):
        is_known = 0 < code <= len(buffer.messages)
        message = buffer.messages[code - 1] if is_known else f"its number is {code}"
        raise InputError(f"a run-time check failed: {message}")


def host_array(value: Any, name: str) -> Array:
    """Of real numbers, from NumPy, from DLPack, or from whatever else NumPy converts."""
    try:
        is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        array = from_dlpack(value) if is_foreign else np.asarray(value)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise InputError(f"{name} is not an array that can be read: {error}") from None
    if array.dtype == np.dtype("V2"):  # np.savez forgets the type of bf16.
        return array.view(numpy_type("bf16"))
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def match_inputs(program: Program, given: Mapping[str, Any], notify: Notify) -> dict[str, Any]:
    """An array of the right shape and type for each buffer that is read. Outputs are left out."""
    return Signature(program).match(given, notify)


class Signature:
    """What a program takes, worked out once for all its calls."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.types = {
            name: (caller_shape(buffer), numpy_type(buffer.dtype))
            for name, buffer in program.arguments.items()
        }
        self.inputs = [name for name in self.types if program.buffers[name].access != "write"]

    def match(self, given: Mapping[str, Any], notify: Notify) -> dict[str, Any]:
        """A device array stays one."""
        for name in given:
            if name not in self.types:
                raise unknown("array", name, self.types)
        if missing := [
            f"array {name} is missing: give {self.program.buffers[name].dtype} "
            f"of shape {self.types[name][0]}"
            for name in self.inputs
            if name not in given
        ]:
            raise InputError("\n".join(missing))
        arrays = {name: self._shaped(name, value) for name, value in given.items()}
        return {name: self._typed(name, arrays[name], notify) for name in self.inputs}

    def _shaped(self, name: str, value: Any) -> Array | DeviceArray:
        array = value if isinstance(value, DeviceArray) else host_array(value, name)
        if array.shape != self.types[name][0]:
            raise InputError(f"{name} must have shape {self.types[name][0]}, not {array.shape}")
        return array

    def _typed(self, name: str, array: Array | DeviceArray, notify: Notify) -> Array | DeviceArray:
        buffer, dtype = self.program.buffers[name], self.types[name][1]
        if array.dtype == dtype:
            return array
        # MLIR's integers are signless, so unsigned ones pass as bits unless a kernel signs them.
        is_unsigned = dtype.kind == "i" and array.dtype == f"u{dtype.itemsize}"
        if is_unsigned and name not in self._signed:
            return array if isinstance(array, DeviceArray) else array.view(dtype)
        if isinstance(array, DeviceArray):
            raise InputError(
                f"{name} must be {buffer.dtype}, and the device array is {array.dtype}; "
                "convert it before to_device"
            )
        return _rounded(buffer, array, notify) if buffer.dtype in FLOATS else _exact(buffer, array)

    @functools.cached_property
    def _signed(self) -> set[str]:
        return {
            dispatch.buffers[load.source]
            for dispatch in self.program.dispatches
            for op in walk(dispatch.spec.results)
            if is_op(op, "arith.extsi", "arith.sitofp") and isinstance(load := op.operands[0], Load)
        }


def _exact(buffer: Buffer, array: Array) -> Array:
    with np.errstate(all="ignore"):
        converted = array.astype(numpy_type(buffer.dtype))
    if (changed := converted != array).any():
        raise InputError(
            f"{buffer.name} holds {array[changed][0]}, which {buffer.dtype} cannot hold; "
            "convert it yourself"
        )
    return converted


def _rounded(buffer: Buffer, array: Array, notify: Notify) -> Array:
    with np.errstate(all="ignore"):
        wide = array.astype(np.result_type(array.dtype, np.float32), copy=False)
        converted = wide.astype(numpy_type(buffer.dtype))
        changed = (converted.astype(wide.dtype) != wide) & ~np.isnan(wide)
    if (overflows := changed & np.isinf(converted)).any():
        raise InputError(
            f"{buffer.name} holds {wide[overflows][0]}, which is too large for {buffer.dtype}; "
            "scale it down, or convert it yourself"
        )
    if count := np.count_nonzero(changed):
        notify(f"{count} values of {buffer.name} were rounded from {array.dtype} to {buffer.dtype}")
    return converted


def read_npz(path: Path) -> dict[str, Array]:
    advice = "write it with numpy.savez(file, name=array, ...)"
    try:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise InputError(f"{path} is not an .npz file; {advice}")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                return {name: archive[name] for name in archive.files}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        pickled = "pickle" in str(error)
        fault = (
            "holds pickled objects, which are never loaded" if pickled else f"is damaged ({error})"
        )
        raise InputError(f"{path} {fault}; {advice}") from None


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """NumPy's format has no bf16, so that is widened to f32."""
    portable: dict[str, Any] = {
        name: array.astype(np.float32) if array.dtype == numpy_type("bf16") else array
        for name, array in arrays.items()
    }
    with writing(path) as file:
        np.savez(file, **portable)
