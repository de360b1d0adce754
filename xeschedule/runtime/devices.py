"""The OpenCL devices that can run our kernels: Intel's GPUs, and Intel's runtime for CPUs."""

from __future__ import annotations

import functools
import os
import warnings
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from xeschedule.errors import MissingToolError, unknown
from xeschedule.runtime import cards, queries
from xeschedule.runtime.opencl import cl, environment_variable
from xeschedule.targets import Target, installed_cards, target_of_pci_id

KINDS = ("gpu", "cpu")
HOW_TO_GET = {
    "gpu": "it takes an Xe2 card, Intel's OpenCL driver (the package intel-opencl-icd) "
    "and access to /dev/dri",
    "cpu": 'run `pip install ".[cpu]"` in a checkout of xeschedule, '
    "or `pip install intel-opencl-rt intel-cmplr-lib-rt`",
}
WITHOUT_IT = 'to run on the CPU instead, pass --device cpu, or device="cpu" in Python'
_GPU_EXTENSIONS = {"cl_intel_subgroup_2d_block_io", "cl_intel_subgroup_matrix_multiply_accumulate"}
_SHARES_MEMORY = cl.device_svm_capabilities.FINE_GRAIN_SYSTEM  # The software builtins rely on it.
_INTEL = 0x8086
_EXTRA_DRIVERS = "OCL_ICD_FILENAMES"


@dataclass(frozen=True)
class Device:
    kind: str
    index: int  # among find_devices(kind)
    name: str
    driver_version: str
    target: Target | None  # None for the CPU, and for a GPU whose PCI id we do not know
    pci_id: int | None
    handle: Any = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.kind.upper()})"

    def is_a(self, target: Target) -> bool:
        return self.target is not None and self.target.name == target.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _device_at, (self.kind, self.index)


def find_devices(kind: str) -> list[Device]:
    if kind not in KINDS:
        raise unknown("device", kind, KINDS)
    handles = [handle for handle in _handles() if _kind_of(handle) == kind]
    return [_describe(kind, index, handle) for index, handle in enumerate(handles)]


def select_device(kind: str | None = None, target: Target | None = None) -> Device:
    """A device of this kind; for None, a GPU if there is one. A GPU that is `target` goes first.

    The CPU never stands in unasked for a card that is there and cannot be used.
    """
    for each in KINDS if kind is None else (kind,):
        if devices := find_devices(each):
            return min(devices, key=lambda device: target is not None and not device.is_a(target))
        if each == "gpu" and (trouble := unusable_card()):
            raise MissingToolError(f"{trouble}\n{WITHOUT_IT}")
    if kind is None:
        raise MissingToolError(f"there is no Intel GPU, nor a CPU device: {why_missing('cpu')}")
    what = "Intel GPU" if kind == "gpu" else "CPU device"
    raise MissingToolError(f"no {what} was found: {why_missing(kind)}")


def why_missing(kind: str) -> str:
    """How to get a device of this kind, given what the machine has."""
    if kind == "cpu":
        if library := _cpu_library():
            return (
                f"OpenCL did not load {library}; {HOW_TO_GET[kind]}. A program that lists OpenCL's "
                f"platforms before xeschedule does must set {_EXTRA_DRIVERS} to that file"
            )
        return HOW_TO_GET[kind]
    if trouble := unusable_card():
        return trouble
    for handle in _intel_gpus():
        return f"{handle.name.strip()} or its driver lacks 2-D block loads or DPAS"
    return HOW_TO_GET[kind]


def unusable_card() -> str | None:
    """Why a card that we know cannot be used, when OpenCL offers no usable GPU."""
    for folder, target in installed_cards():
        listed = (each for each in _intel_gpus() if queries.pci_id(each) in target.pci_ids)
        return cards.diagnose(folder, target, next((each.driver_version for each in listed), None))
    return None


@functools.cache
def context_of(device: Device) -> Any:
    try:
        return cl.Context([device.handle])
    except cl.Error as error:
        lines = [f"{device} cannot be opened by driver {device.driver_version}: {error}"]
        if device.kind == "gpu":
            lines += [cards.driver_advice(device.target), WITHOUT_IT]
        raise MissingToolError("\n".join(lines)) from None


def build(device: Device, code: bytes | str, options: str = "") -> Any:
    """A program from SPIR-V or OpenCL C, by the device's own compiler."""
    with warnings.catch_warnings():  # Its remarks are on spills, which we report ourselves.
        warnings.simplefilter("ignore", cl.CompilerWarning)
        return cl.Program(context_of(device), code).build(options, cache_dir=False)


@functools.cache
def _handles() -> list[Any]:
    """Every OpenCL device. The loader reads the variable once, and adds to the system's drivers."""
    drivers = filter(None, [os.environ.get(_EXTRA_DRIVERS), _cpu_library()])
    try:
        with environment_variable(_EXTRA_DRIVERS, os.pathsep.join(map(str, drivers))):
            platforms = cl.get_platforms()
    except cl.Error:  # There is no driver at all.
        platforms = []
    handles = []
    for platform in platforms:
        try:
            handles += platform.get_devices()
        except cl.Error:  # A driver without its hardware.
            continue
    return list(dict.fromkeys(handles))


def _intel_gpus() -> list[Any]:
    gpus = (handle for handle in _handles() if handle.type & cl.device_type.GPU)
    return [handle for handle in gpus if handle.vendor_id == _INTEL]


def _cpu_library() -> Path | None:
    """The wheel's own .icd file names a path on the machine that built it."""
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return None
    paths = (Path(file.locate()).resolve() for file in files if file.name == "libintelocl.so")
    return next((path for path in paths if path.exists()), None)


def _kind_of(handle: Any) -> str | None:
    extensions = set(handle.extensions.split())
    if handle.type & cl.device_type.GPU:
        return "gpu" if extensions >= _GPU_EXTENSIONS else None
    if handle.type & cl.device_type.CPU and "cl_intel_spirv_subgroups" in extensions:
        return "cpu" if handle.svm_capabilities & _SHARES_MEMORY else None
    return None


def _describe(kind: str, index: int, handle: Any) -> Device:
    pci_id = queries.pci_id(handle) if kind == "gpu" else None
    target = target_of_pci_id(pci_id) if pci_id else None
    return Device(kind, index, handle.name.strip(), handle.driver_version, target, pci_id, handle)


def _device_at(kind: str, index: int) -> Device:
    return find_devices(kind)[index]
