"""Read a folder that `files.write_build` wrote, in any format."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from xeschedule.codegen.build import Launch, Triple
from xeschedule.codegen.executable import Executable
from xeschedule.codegen.folder import FORMAT, MANIFEST
from xeschedule.errors import InputError
from xeschedule.params.record import Params
from xeschedule.program.buffers import Access, Buffer
from xeschedule.program.dtypes import ITEM_BYTES, numpy_type
from xeschedule.program.program import Program
from xeschedule.program.shapes import static_shape
from xeschedule.targets import get_target

WAY_OUT = "compile it again"


def read_build(folder: Path) -> Executable:
    """`folder` may also be the launch.json in it."""
    path = folder if folder.name == MANIFEST and not folder.is_dir() else folder / MANIFEST
    text = _read(path)
    try:
        return _Reader(path, json.loads(text)).executable()
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is damaged, or was not written by xeschedule ({fault}); {WAY_OUT}"
        ) from None


class _Reader:
    def __init__(self, path: Path, manifest: dict[str, Any]) -> None:
        self.path, self.manifest = path, manifest
        self._files: dict[str, bytes] = {}

    def executable(self) -> Executable:
        (version,) = _numbers([self.manifest["format"]], 1)
        if version > FORMAT:
            raise InputError(
                f"{self.path} has format {version}, and the newest known here is {FORMAT}; "
                "upgrade xeschedule"
            )
        buffers = {name: self._buffer(name, x) for name, x in self.manifest["buffers"].items()}
        kernels = self.manifest["kernels"]
        launches = tuple(self._launch(entry, buffers) for entry in kernels)
        main = tuple(at for at, entry in enumerate(kernels) if not entry.get("auxiliary"))
        program = Program(self.path.resolve().parent.name, buffers, ())
        return Executable(program, get_target(self.manifest["target"]), launches, main)

    def _buffer(self, name: str, entry: dict[str, Any]) -> Buffer:
        optional: dict[str, Any] = {
            key: _numbers(entry[key])
            for key in ("padded_shape", "declared_shape", "strides")
            if key in entry
        }
        buffer = Buffer(
            name,
            _numbers(entry["shape"]),
            _one_of(entry["dtype"], ITEM_BYTES),
            _one_of(entry["access"], get_args(Access)),
            fixed="strides" in entry,
            offset=_numbers([entry.get("offset", 0)])[0],
            messages=tuple(map(str, entry.get("messages", ()))),
            **optional,
        )
        shape, padded = static_shape(buffer.shape), optional.get("padded_shape")
        if padded and (padded[:-1] != shape[:-1] or padded[-1] < shape[-1]):
            raise ValueError(f"the padding of {name} does not fit its shape")
        if "file" not in entry:
            return buffer
        raw = np.frombuffer(self._file(entry["file"]), np.uint8)
        if raw.size != buffer.allocated_bytes:
            raise ValueError(f"{entry['file']} has {raw.size} bytes, not {buffer.allocated_bytes}")
        data = raw.view(numpy_type(buffer.dtype)).reshape(padded or shape)
        return replace(buffer, data=data[..., : shape[-1]] if padded else data)

    def _launch(self, entry: dict[str, Any], buffers: Collection[str]) -> Launch:
        args = []
        for each in entry["args"]:
            (kind,) = each.keys() & {"buffer", "i64", "i32"}
            if kind == "buffer":
                args.append((kind, _one_of(each[kind], buffers)))
            else:
                limit = 2 ** (int(kind[1:]) - 1)
                args.append((kind, _numbers([each[kind]], -limit, limit)[0]))
        name = entry["name"]
        return Launch(
            _one_of(name, [Path(name).name]),  # `save` makes a file's name of it.
            self._file(entry["spirv"]),
            str(entry["build_options"]),
            _triple(entry["global_size"]),
            _triple(entry["local_size"]),
            tuple(args),
            str(entry.get("kind", "matmul")),  # Format 1 had no other at first.
            Params(entry.get("params", {})),
        )

    def _file(self, name: str) -> bytes:
        if Path(name).name != name:
            raise ValueError(f"{name!r} is no file of its folder")
        if name not in self._files:
            path = self.path.with_name(name)
            content = self._files[name] = _read(path)
            recorded = self.manifest.get("sha256", {}).get(name)
            if recorded not in (None, hashlib.sha256(content).hexdigest()):
                raise InputError(
                    f"{path} was changed after xeschedule wrote it; {WAY_OUT}, or to load it as it "
                    f"is, delete its line under sha256 in {MANIFEST}"
                )
        return self._files[name]


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"there is no file {path}; name a folder that compile or save wrote")
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _numbers(values: Any, least: int = 0, limit: int = 2**63) -> tuple[int, ...]:
    for value in values:
        if type(value) is not int or not least <= value < limit:
            raise ValueError(f"{value!r} is no integer from {least} to {limit - 1}")
    return tuple(values)


def _triple(values: Any) -> Triple:
    x, y, z = _numbers(values, 1)
    return x, y, z


def _one_of(value: Any, known: Collection[str]) -> Any:
    if value not in known:
        raise ValueError(f"{value!r} is unknown")
    return value
