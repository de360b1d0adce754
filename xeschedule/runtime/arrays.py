"""Users' arrays: matching them to buffers, and reading and writing .npz files."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xeschedule.errors import InputError, unknown
from xeschedule.outputs import writing
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import Array, numpy_type
from xeschedule.program.program import Program

Notify = Callable[[str], None]


def caller_shape(buffer: Buffer) -> tuple[int, ...]:
    return buffer.shape if buffer.declared_shape is None else buffer.declared_shape


def arguments_of(program: Program) -> dict[str, Buffer]:
    return {name: buffer for name, buffer in program.buffers.items() if buffer.is_argument}


def outputs_of(program: Program) -> list[str]:
    return [name for name, buffer in arguments_of(program).items() if buffer.access != "read"]


def match_inputs(program: Program, given: Mapping[str, Any], notify: Notify) -> dict[str, Array]:
    """An array of the right shape and type for each buffer that is read. Outputs are left out."""
    arguments = arguments_of(program)
    for name in given:
        if name not in arguments:
            raise unknown("array", name, arguments)
    needed = {name: buffer for name, buffer in arguments.items() if buffer.access != "write"}
    if missing := [
        f"array {name} is missing: give {buffer.dtype} of shape {caller_shape(buffer)}"
        for name, buffer in needed.items()
        if name not in given
    ]:
        raise InputError("\n".join(missing))
    arrays = {name: _shaped(arguments[name], value) for name, value in given.items()}
    return {name: _converted(buffer, arrays[name], notify) for name, buffer in needed.items()}


def _shaped(buffer: Buffer, value: Any) -> Array:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{buffer.name} is not an array: {error}") from None
    if array.shape != caller_shape(buffer):
        raise InputError(f"{buffer.name} must have shape {caller_shape(buffer)}, not {array.shape}")
    return array


def _converted(buffer: Buffer, array: Array, notify: Notify) -> Array:
    dtype = numpy_type(buffer.dtype)
    if array.dtype == dtype:
        return array
    if array.dtype == np.dtype("V2") and buffer.dtype == "bf16":  # np.savez forgets the type.
        return array.view(dtype)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise InputError(f"{buffer.name} must hold real numbers, not {array.dtype}")
    with np.errstate(all="ignore"):
        wide = array.astype(np.result_type(array.dtype, np.float32), copy=False)
        converted = wide.astype(dtype)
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
