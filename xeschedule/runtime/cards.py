"""Why a card on the PCI bus cannot be used, and the way to mend that."""

from __future__ import annotations

import os
from pathlib import Path

from xeschedule.targets import Target

DEVICE_FILES = Path("/dev/dri")
# The first release of Intel's compute-runtime that has the card's PCI id.
LEAST_DRIVER = {
    "b580": "24.31",
    "b570": "24.31",
    "b50": "24.31",
    "b60": "25.18",
    "b65": "25.27",
    "b70": "25.27",
}
RELEASES = "https://github.com/intel/compute-runtime/releases"


def diagnose(folder: Path, target: Target, listed_by: str | None) -> str:
    """`folder` is the card's in sysfs, and `listed_by` the version of a driver that lists it."""
    if listed_by:
        cause = f"its OpenCL driver, {listed_by}, lacks 2-D block loads or DPAS"
    else:
        cause = _access_fault(folder) or "no OpenCL driver lists it: none is installed, or too old"
    return f"this machine's {target.product} cannot be used: {cause}\n{driver_advice(target)}"


def driver_advice(target: Target | None) -> str:
    least = LEAST_DRIVER.get(target.name) if target else None
    version = f", {least} or later" if least else ""
    return (
        f"it takes Intel's compute-runtime{version}: install the newest intel-opencl-icd from "
        f"{RELEASES}, since a distribution's own, such as Ubuntu 24.04's, can be too old"
    )


def _access_fault(folder: Path) -> str | None:
    if not (folder / "driver").exists():
        return "no kernel driver has taken it; boot a newer Linux, with the xe module's firmware"
    if (driver := (folder / "driver").resolve().name) not in ("xe", "i915"):
        return f"the kernel driver {driver} holds it; bind it to xe"
    for node in folder.glob("drm/renderD*"):
        path = DEVICE_FILES / node.name
        if not path.exists():
            return f"{path} is missing; start a container with --device /dev/dri"
        if not os.access(path, os.R_OK | os.W_OK):
            return f"you may not open {path}; run `sudo usermod -aG render $USER`, and log in again"
    return None
