"""Write a build to a folder: SPIR-V, constants and launch.json."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xeschedule.codegen.build import LARGE_BUFFERS, Build, Launch
from xeschedule.codegen.executable import Executable
from xeschedule.codegen.folder import MANIFEST, check_folder, make_way, sealed
from xeschedule.codegen.native import build_binary
from xeschedule.outputs import changing
from xeschedule.program.buffers import Buffer

FORMAT_1_TYPES = ("f16", "bf16", "f32")


def write_build(
    build: Build | Executable,
    folder: str | Path,
    native: bool = False,
    sources: Mapping[str, str] | None = None,
) -> list[Path]:
    """`sources` is OpenCL C by kernel name. The folder gets the whole build or none of it."""
    folder = Path(folder)
    check_folder(folder)
    build = Executable.of(build) if isinstance(build, Build) else build
    files: dict[str, Any] = {}
    manifest: dict[str, Any] = {
        "format": max(map(_format, build.program.buffers.values())),
        "target": build.target.name,
        "buffers": {name: _buffer(each, files) for name, each in build.program.buffers.items()},
        "kernels": [_kernel(launch, files) for launch in build.launches],
    }
    twins = {launch.name for launch in build.launches if not _is_large(launch)}
    for index, (entry, launch) in enumerate(zip(manifest["kernels"], build.launches, strict=True)):
        if index not in build.main:
            entry["auxiliary"] = True
        if native:
            suffix = "large.bin" if launch.name in twins and _is_large(launch) else "bin"
            binary = build_binary(launch.spirv, launch.build_options, build.target)
            entry["native"] = _add(files, launch, suffix, binary)
        if sources and launch.name in sources:
            entry["opencl_c"] = _add(files, launch, "cl", sources[launch.name].encode())
    with changing(folder) as change:
        digests = {}
        for name, source in files.items():
            content = _allocated(source) if isinstance(source, Buffer) else source
            digests[name] = hashlib.sha256(content).hexdigest()
            change.add(name, content)
        removed, notes = make_way(folder, digests, change)
        change.add(MANIFEST, sealed(manifest, digests))
        change.commit(removed)
    for note in notes:
        logging.getLogger("xeschedule").warning("note: %s", note)
    return [folder / name for name in (*files, MANIFEST)]


def _format(buffer: Buffer) -> int:
    """The oldest format whose readers would handle it."""
    is_plain = buffer.strides is None and buffer.access != "status"
    return 1 if is_plain and buffer.dtype in FORMAT_1_TYPES else 2


def _is_large(launch: Launch) -> bool:
    return LARGE_BUFFERS in launch.build_options


def _add(files: dict[str, Any], launch: Launch, suffix: str, content: bytes) -> str:
    name = f"{launch.name}.{suffix}"
    files[name] = content
    return name


def _buffer(buffer: Buffer, files: dict[str, Any]) -> dict[str, Any]:
    entry: dict[str, Any] = {"shape": buffer.shape}
    if buffer.padded_shape:
        entry["padded_shape"] = buffer.padded_shape
    if buffer.declared_shape is not None:
        entry["declared_shape"] = buffer.declared_shape
    if buffer.strides is not None:
        entry |= {"strides": buffer.strides, "offset": buffer.offset}
    entry |= {"dtype": "i64" if buffer.dtype == "index" else buffer.dtype, "access": buffer.access}
    if buffer.access == "status":
        entry["messages"] = buffer.messages
    if buffer.data is not None:
        entry["file"] = f"{buffer.name}.raw"
        files[entry["file"]] = buffer
    return entry


def _allocated(constant: Buffer) -> Any:
    """Made one at a time as they are written, since padding copies."""
    return constant.allocated_data().reshape(-1).view(np.uint8).data


def _kernel(launch: Launch, files: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": launch.name,
        "spirv": _add(files, launch, "spv", launch.spirv),
        "build_options": launch.build_options,
        "global_size": launch.global_size,
        "local_size": launch.local_size,
        "args": [{kind: value} for kind, value in launch.args],
        "params": dict(launch.params or {}),
        "kind": launch.kind,
    }
