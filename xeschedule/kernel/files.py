"""Write a build to a folder: SPIR-V, constants and launch.json."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xeschedule.errors import InputError
from xeschedule.kernel.build import Build, Kernel
from xeschedule.kernel.native import build_binary
from xeschedule.payloads.dtypes import allocated_data
from xeschedule.payloads.program import Buffer

FORMAT = 1


def write_build(
    build: Build, folder: str | Path, native: bool = False, sources: Mapping[str, str] | None = None
) -> list[Path]:
    """`sources` is OpenCL C by kernel name. Nothing is written unless every kernel builds."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder")
    files: dict[str, Any] = {}
    manifest: dict[str, Any] = {
        "format": FORMAT,
        "target": build.target.name,
        "buffers": {name: _buffer(each, files) for name, each in build.program.buffers.items()},
        "kernels": [_kernel(kernel, files) for kernel in build.kernels],
    }
    for entry, kernel in zip(manifest["kernels"], build.kernels, strict=True):
        if native:
            binary = build_binary(kernel.launch.spirv, kernel.launch.build_options, build.target)
            entry["native"] = _add(files, kernel, "bin", binary)
        if sources:
            entry["opencl_c"] = _add(files, kernel, "cl", sources[kernel.launch.name].encode())
    files["launch.json"] = (json.dumps(manifest, indent=1) + "\n").encode()
    stale = _listed_by(folder / "launch.json")
    folder.mkdir(parents=True, exist_ok=True)
    for name in stale - files.keys():
        (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(_allocated(content) if isinstance(content, Buffer) else content)
    return [folder / name for name in files]


def _listed_by(manifest: Path) -> set[str]:
    """The files of an earlier build here, which would pass for part of this one."""
    try:
        old = json.loads(manifest.read_bytes())
        entries = [*old["kernels"], *old["buffers"].values()]
        names = {
            each.get(key) for each in entries for key in ("spirv", "native", "opencl_c", "file")
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return set()
    return names & {path.name for path in manifest.parent.iterdir()}


def _add(files: dict[str, Any], kernel: Kernel, suffix: str, content: bytes) -> str:
    name = f"{kernel.launch.name}.{suffix}"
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
    return allocated_data(constant).reshape(-1).view(np.uint8).data


def _kernel(kernel: Kernel, files: dict[str, Any]) -> dict[str, Any]:
    launch = kernel.launch
    return {
        "name": launch.name,
        "spirv": _add(files, kernel, "spv", launch.spirv),
        "build_options": launch.build_options,
        "global_size": launch.global_size,
        "local_size": launch.local_size,
        "args": [{kind: value} for kind, value in launch.args],
        "params": dict(kernel.params),
    }
