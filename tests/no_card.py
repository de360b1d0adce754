"""Start Python on Intel's real GPU driver, which then presents a Battlemage device with no card.

Programs build and launches are accepted, but no launch or transfer ever completes.
"""

import os
import subprocess
import sys

from support import missing, need_tool

from xeschedule.tools import tools_folder

SETTINGS = {
    "NEOReadDebugKeys": "1",
    "ProductFamilyOverride": "bmg",
    "HardwareInfoOverride": "5x4x8",
    "SetCommandStreamReceiver": "2",
    "UseAubStream": "0",
    "UseExternalAllocatorForSshAndDsh": "0",
    "UseBindlessMode": "0",
}


def python():
    """The words that start the interpreter. Run it in a temporary folder: it may leave files."""
    return [str(need_tool("with-intel-driver")), sys.executable]


def environment():
    vendors = tools_folder() / "vendors"
    if not any(vendors.glob("*.icd")):
        missing("Intel's GPU driver is missing: run scripts/fetch_tools.py all")
    return os.environ | SETTINGS | {"OCL_ICD_VENDORS": str(vendors)}


def run(folder, *words):
    """Python with these arguments, in `folder`, which also takes the driver's cache."""
    return subprocess.run(
        [*python(), *words],
        env=environment() | {"XDG_CACHE_HOME": str(folder)},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
