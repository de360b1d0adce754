"""Where the optional programs are: on PATH, or in the folder that fetch_tools.py fills."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from xeschedule.errors import MissingToolError

HOW_TO_FETCH = "run scripts/fetch_tools.py from a checkout of xeschedule"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "xeschedule"


def tools_folder() -> Path:
    return Path(os.environ.get("XESCHEDULE_TOOLS") or cache_folder() / "tools")


def find_tool(name: str) -> Path | None:
    """PATH wins, because the ocloc there belongs to the installed driver."""
    found = shutil.which(name) or shutil.which(name, path=tools_folder() / "bin")
    return Path(found) if found else None


def require_tool(name: str) -> Path:
    if found := find_tool(name):
        return found
    raise MissingToolError(f"{name} was not found; put it on PATH, or {HOW_TO_FETCH}")
