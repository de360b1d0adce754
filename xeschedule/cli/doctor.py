"""`xeschedule doctor`: what is installed, and how to get the rest."""

from __future__ import annotations

import argparse
import importlib
import platform
import textwrap
from collections.abc import Iterator
from importlib import metadata

from xeschedule.tools import HOW_TO_FETCH, find_tool
from xeschedule.version import __version__

Row = tuple[str, bool, str]  # what, whether it is there, and its details or how to get it

PACKAGES = (  # what, its distribution, and a module that loads its native code
    ("MLIR", "xtc-mlir-python-bindings", "mlir.ir"),
    ("SPIR-V", "llvmlite", "llvmlite.binding"),
    ("OpenCL", "pyopencl", "xeschedule.runtime.opencl"),
    ("tuner", "optuna", "optuna"),
)
TOOLS = {
    "ocloc": "native code and its instruction counts",
    "spirv-val": "validating SPIR-V in the tests",
}

EXAMPLES = "xeschedule doctor"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def main(args: argparse.Namespace) -> int:
    print(f"xeschedule {__version__}, Python {platform.python_version()}")
    for name, found, details in (*_packages(), *_devices(), *_tools()):
        head = f"{name:<10} {'found' if found else 'missing':<8} "
        lines = textwrap.wrap(
            details, 80 - len(head), break_long_words=False, break_on_hyphens=False
        )
        print(head + ("\n" + " " * len(head)).join(lines))
    return 0


def _packages() -> Iterator[Row]:
    for name, distribution, module in PACKAGES:
        try:
            importlib.import_module(module)
            yield name, True, f"{distribution} {metadata.version(distribution)}"
        except (ImportError, OSError) as error:
            yield name, False, f"{error}; run `pip install .` in a checkout of xeschedule"


def _devices() -> Iterator[Row]:
    try:
        from xeschedule.runtime.devices import KINDS, find_devices, why_missing
    except (ImportError, OSError):
        yield "devices", False, "listing them takes pyopencl"
        return
    for kind in KINDS:
        if not (devices := find_devices(kind)):
            yield kind.upper(), False, why_missing(kind)
        for device in devices:
            details = f"{device.name}, driver {device.driver_version}"
            if kind == "gpu":
                details += f", target {device.target.name if device.target else 'unknown'}"
            yield kind.upper(), True, details


def _tools() -> Iterator[Row]:
    for name, purpose in TOOLS.items():
        path = find_tool(name)
        yield name, bool(path), str(path or f"optional, for {purpose}: {HOW_TO_FETCH}")
