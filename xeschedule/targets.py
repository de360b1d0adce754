"""Devices and instruction limits, as data.

The limits come from Khronos' cl_intel_subgroup_2d_block_io 1.1 and
cl_intel_subgroup_matrix_multiply_accumulate 1.1.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, TypeVar

from xeschedule.errors import InputError, unknown

LANES = 16
REGISTER_BYTES = 64
LINE_BYTES = 64  # of a cache line
LANE_MESSAGE_BYTES = 16  # the most that we have one lane move in one message
ENGINES_PER_CORE = 8
THREADS_PER_ENGINE = {128: 8, 256: 4}  # by registers a thread
MAX_SUBGROUPS = {grf: threads * ENGINES_PER_CORE for grf, threads in THREADS_PER_ENGINE.items()}
MAX_SLM_BYTES = 128 * 1024  # of shared local memory (SLM), in a workgroup and in a core

ASSUMED_LAUNCH_SECONDS = 3e-6
CALIBRATION_FORMAT = 1

DPAS_M, DPAS_N, DPAS_K = 8, 16, 16

# One 2-D block message moves one or two blocks, side by side, of 16 columns and 2**i rows.
BLOCK_COLUMNS = 16
MAX_BLOCKS = 2
MAX_BLOCK_ROWS = 32

# The surface that such a message addresses, in bytes and rows.
BASE_ALIGNMENT = 64
PITCH_ALIGNMENT = 16
MIN_WIDTH = 64
MAX_WIDTH = 2**24
MAX_HEIGHT = 2**24


def dpas_builtin(dtype: str, rows: int) -> tuple[str, str]:
    """For f16, bf16 or i8: its name, and its parameters as they are mangled."""
    vector, (depth, total) = (
        f"Dv{rows}_" if rows > 1 else "",
        (32, "i") if dtype == "i8" else (16, "f"),
    )
    last = "S0_" if vector + total == "Dv8_i" else vector + total  # B's type is not spelled twice.
    return f"intel_sub_group_{dtype}_{dtype}_matrix_mad_k{depth}", f"{vector}sDv8_i{last}"


@dataclass(frozen=True)
class Coefficients:
    """Positive numbers that an estimate is fitted by. A subclass has them as its fields."""

    group: ClassVar[str]


C = TypeVar("C", bound=Coefficients)


@dataclass(frozen=True)
class Target:
    name: str
    product: str
    cores: int
    peak_tflops: float  # f16, dense
    bandwidth_gbs: float
    l2_mb: float
    ocloc_device: str
    pci_ids: tuple[int, ...]
    ops_per_core_clock: int = 2048
    # Rows that are a multiple of this many bytes apart lie in the same channels of memory.
    conflict_pitch: int | None = None
    # What `xeschedule calibrate` found: "launch_seconds", and names such as "matmul.l2_bytes".
    calibration: tuple[tuple[str, float], ...] = field(default=(), repr=False)

    @property
    def launch_seconds(self) -> float:
        return dict(self.calibration).get("launch_seconds", ASSUMED_LAUNCH_SECONDS)

    def coefficients(self, shipped: C) -> C:
        """Of a kind's estimate: those that it ships with, or this device's own."""
        prefix = f"{shipped.group}."
        own = {k.removeprefix(prefix): x for k, x in self.calibration if k.startswith(prefix)}
        names = own.keys() & vars(shipped)
        return replace(shipped, **{name: own[name] for name in names}) if names else shipped

    def calibrated(self, coefficients: Coefficients) -> Target:
        named = {f"{coefficients.group}.{name}": x for name, x in vars(coefficients).items()}
        return replace(self, calibration=tuple((dict(self.calibration) | named).items()))

    @property
    def clock_ghz(self) -> float:
        """The clock at which the cores reach `peak_tflops`."""
        return self.peak_tflops * 1e3 / (self.cores * self.ops_per_core_clock)

    @property
    def chip(self) -> str:
        """The architecture's name in MLIR, which knows Xe2 as "bmg"."""
        return "pvc" if self.ocloc_device == "pvc" else "bmg"


# No L2 size is published for b570, b50, b60, b65 and lnl: theirs are assumptions that scale the
# B580's with the width of the memory bus, or take the same die's.
TARGETS = {
    target.name: target
    for target in (
        Target("b580", "Arc B580", 20, 116.7, 456, 18, "bmg-g21", (0xE20B, 0xE209), 2048, 3072),
        Target("b570", "Arc B570", 18, 103.2, 380, 15, "bmg-g21", (0xE20C,)),
        Target("b50", "Arc Pro B50", 16, 85, 224, 12, "bmg-g21", (0xE212,)),
        Target("b60", "Arc Pro B60", 20, 98, 456, 18, "bmg-g21", (0xE211,), 2048, 3072),
        Target("b65", "Arc Pro B65", 20, 98.3, 608, 24, "bmg-g31", (0xE222,)),
        Target("b70", "Arc Pro B70", 32, 183.5, 608, 24, "bmg-g31", (0xE223,)),
        Target("lnl", "Arc 140V", 8, 33.6, 136.5, 8, "lnl-m", (0x64A0,)),
        Target("pvc", "Max 1100", 56, 355.5, 1229, 108, "pvc", (0x0BD9, 0x0BDA, 0x0BDB), 4096),
    )
}
DEFAULT_TARGET = TARGETS["b580"]
PCI_DEVICES = Path("/sys/bus/pci/devices")


def target_of_pci_id(pci_id: int) -> Target | None:
    return next((target for target in TARGETS.values() if pci_id in target.pci_ids), None)


def installed_target(devices: Path | None = None) -> Target | None:
    """The first known Intel GPU on the PCI bus. Reading sysfs spares loading a driver."""
    return next((target for _, target in installed_cards(devices)), None)


def installed_cards(devices: Path | None = None) -> Iterator[tuple[Path, Target]]:
    """Each with its folder in sysfs."""
    for device in sorted((devices or PCI_DEVICES).glob("*")):
        try:
            vendor, product = (int((device / n).read_text(), 16) for n in ("vendor", "device"))
        except (OSError, ValueError):
            continue
        if vendor == 0x8086 and (target := target_of_pci_id(product)):
            yield device, target


def get_target(target: str | Target | None) -> Target:
    """The named target; for None, the GPU in this machine, or else the B580.

    It has this user's calibration, if there is one.
    """
    if target is None:
        target = installed_target() or DEFAULT_TARGET
    if not isinstance(target, Target):
        if not isinstance(target, str) or target not in TARGETS:
            raise unknown("target", target, TARGETS)
        target = TARGETS[target]
    path = calibration_file(target.name)
    if target.calibration or not os.access(path, os.R_OK):
        return target
    try:
        stored = json.loads(path.read_bytes())
        values = {name: float(value) for name, value in stored["coefficients"].items()}
        if stored["format"] != CALIBRATION_FORMAT or not all(
            0 < x < math.inf for x in values.values()
        ):
            raise ValueError
    except (ValueError, TypeError, KeyError, AttributeError):
        raise InputError(
            f"{path} is not a calibration that this version can read; delete it, or run "
            "`xeschedule calibrate` again"
        ) from None
    return replace(target, calibration=tuple(values.items()))


def calibration_file(name: str) -> Path:
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return folder / "xeschedule" / f"calibration-{name}.json"
