"""Write a build to a folder: SPIR-V, constants and launch.json."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xeschedule.codegen.build import Build, Launch
from xeschedule.codegen.folder import FORMAT, MANIFEST, check_folder, make_way, sealed
from xeschedule.codegen.native import build_binary
from xeschedule.outputs import changing
from xeschedule.program.buffers import Buffer


def write_build(
    build: Build, folder: str | Path, native: bool = False, sources: Mapping[str, str] | None = None
) -> list[Path]:
    """`sources` is OpenCL C by kernel name. The folder gets the whole build or none of it."""
    folder = Path(folder)
    check_folder(folder)
    files: dict[str, Any] = {}
    manifest: dict[str, Any] = {
        "format": FORMAT,
        "target": build.target.name,
        "buffers": {name: _buffer(each, files) for name, each in build.program.buffers.items()},
        "kernels": [_kernel(launch, files) for launch in build.launches],
    }
    for entry, launch in zip(manifest["kernels"], build.launches, strict=True):
        if native:
            binary = build_binary(launch.spirv, launch.build_options, build.target)
            entry["native"] = _add(files, launch, "bin", binary)
        if sources:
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


def _add(files: dict[str, Any], launch: Launch, suffix: str, content: bytes) -> str:
    name = f"{launch.name}.{suffix}"
    files[name] = content
    return name


def _buffer(buffer: Buffer, files: dict[str, Any]) -> dict[str, Any]:
    entry: dict[str, Any] = {"shape": buffer.shape}
    if buffer.padded_shape:
        entry["padded_shape"] = buffer.padded_shape
    if buffer.declared_shape:
        entry["declared_shape"] = buffer.declared_shape
    entry |= {"dtype": buffer.dtype, "access": buffer.access}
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
